"""Finds the nodes that a cluster has lost since some moment, such as the start of its tests."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from provisioner.health.checks.expectation import Expectation, ExpectedPool
from provisioner.health.checks.nodes import Node
from provisioner.health.checks.scope import read_nodes
from provisioner.health.client.kube import Kube
from provisioner.health.client.transport import KubeError
from provisioner.health.diagnostics.evidence import node_events
from provisioner.health.redaction import one_line
from provisioner.text import counted

_LOSSES = {
    "NodeNotReady": "was NotReady for a while",
    "Rebooted": "was rebooted",
    "DeletingNode": "was removed",
    "RemovingNode": "was removed",
}
# Kubernetes stamps whole seconds, by a clock that differs a little from ours.
_CLOCK_ERROR = 2


def lost_nodes(
    kube: Kube,
    pools: Sequence[ExpectedPool],
    since: float,
    ignored_pools: Collection[str] = (),
    *,
    only_pools: bool = False,
) -> list[str]:
    """Describe each loss after `since`, in epoch seconds. An autoscaler's scale-down is none.

    With `only_pools`, the nodes of other pools are not read.
    """
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(since + _CLOCK_ERROR))
    nodes = read_nodes(kube, Expectation(pools=tuple(pools), only_pools=only_pools))
    nodes = [node for node in nodes if node.pool not in ignored_pools]
    fixed = {pool.name for pool in pools if pool.max_nodes is not None}
    losses: dict[str, str] = {}
    # Only events tell of a node that has gone from an autoscaling pool. They last an hour.
    with suppress(KubeError):
        events = [event for event in node_events(kube) if event.last_seen > stamp]
        if ignored_pools or only_pools:
            # An event does not name the pool, so a node that has gone may have been an ignored one.
            listed = {node.name for node in nodes}
            events = [event for event in events if event.ref.name in listed]
        scaled_down = {event.ref.name for event in events if event.reason == "ScaleDown"}
        for event in sorted(events, key=lambda event: event.last_seen):
            if event.reason in _LOSSES and event.ref.name not in scaled_down:
                losses[event.ref.name] = _LOSSES[event.reason]
    for node in nodes:
        if node.created > stamp:
            if node.pool in fixed:
                losses[node.name] = "is new in a pool of fixed size"
        elif node.unready and not node.scaling_down:
            losses[node.name] = f"is NotReady ({node.unready})"
        elif node.changed > stamp and not node.unready:
            losses.setdefault(node.name, _LOSSES["NodeNotReady"])
    lines = [f"node {name} {loss}" for name, loss in losses.items()]
    return [one_line(line) for line in (*lines, *_shortfalls(nodes, pools))]


def _shortfalls(nodes: Sequence[Node], pools: Sequence[ExpectedPool]) -> Iterator[str]:
    for pool in pools:
        if (count := sum(node.pool == pool.name for node in nodes)) < pool.min_nodes:
            yield f"pool {pool.name} has {count} of its {counted(pool.min_nodes, 'node')}"

"""The steps of a drain: cordon, look for Pods that would be lost, and empty one node at a time."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from provisioner.drain import cordons
from provisioner.drain.cordons import OldNode
from provisioner.drain.pods import (
    Pod,
    evict,
    names_of,
    pods_to_move,
    refuse_bare_pods,
    refuse_stranded_pods,
)
from provisioner.drain.replacements import ReadyCounts, check_replaced, ready_counts
from provisioner.drain.waiting import DrainError, NotYet, Waiting
from provisioner.errors import ProvisionError
from provisioner.health import Kube
from provisioner.health.checks.nodes import node_of
from provisioner.text import counted

# A Pod that tolerates a cordon may be put back on an old node, and is evicted this often at most.
_PASSES = 3
UNCORDON_SECONDS = 30.0
# Finding out why a Pod is not ready takes a listing, so it is done at only one poll in this many.
_EXPLAIN_EVERY = 4


def _one_by_one(calls: Sequence[Callable[[], None]]) -> None:
    for call in calls:
        call()


def cordon_and_name_pods(kube: Kube, pool: str) -> str:
    """Cordon a pool's nodes, and name the Pods that would have to move. Nothing is evicted."""
    nodes = cordons.nodes_of(kube, [pool])
    for node in nodes:
        cordons.cordon(kube, node)
    return names_of(_pods_on(kube, nodes))


class Drain:
    """Empties the nodes of some pools, which have GKE's names. One thread uses it.

    Every wait ends at `until` on `clock`. To stop a drain, have `sleep` raise a `ProvisionError`.
    """

    def __init__(
        self,
        kube: Kube,
        pools: Sequence[str],
        *,
        until: float,
        poll: float,
        sleep: Callable[[float], None] = time.sleep,
        clock: Callable[[], float] = time.monotonic,
        on_progress: Callable[[str], None] = lambda line: None,
        # Makes the calls that uncordon the nodes, which may go side by side.
        call_each: Callable[[Sequence[Callable[[], None]]], None] = _one_by_one,
    ) -> None:
        self._kube, self._pools, self._call_each = replace(kube, clock=clock), pools, call_each
        self._waiting = Waiting(until, poll, sleep, clock, on_progress)
        self._repeat = self._waiting.repeat

    def run(self, *, other_pools_grow: bool = False) -> None:
        """Return with the nodes cordoned and empty, or uncordon them and raise."""
        try:
            self._empty_all(other_pools_grow)
        except ProvisionError as error:
            try:
                self.uncordon()
            except ProvisionError as failure:
                message = f"{error}. The old nodes may still be cordoned: {failure}"
                raise DrainError(message, error.error_class) from error
            raise

    def uncordon(self) -> None:
        """Undo the cordons that any drain has set on these pools, within `UNCORDON_SECONDS`."""
        kube = self._kube.within(UNCORDON_SECONDS)
        failure = None
        for _ in range(_PASSES):
            try:
                nodes = cordons.nodes_of(kube, self._pools)
                self._call_each([partial(cordons.uncordon, kube, node) for node in nodes])
                return
            except ProvisionError as error:
                failure = error
        raise DrainError(str(failure)) from failure

    def prepare_to_shrink(self, to: int) -> ReadyCounts:
        """Return once GKE could take all but so many nodes, and lose no Pod and break no budget."""
        nodes = self._nodes()
        pods = self._repeat(partial(_pods_on, self._kube, nodes)) if len(nodes) > to else []
        refuse_bare_pods(pods)
        for pod in {pod.controller: pod for pod in pods if not pod.terminating}.values():
            self._repeat(partial(self._evict_all, [pod], dry_run=True))
        return self._repeat(partial(ready_counts, self._kube, pods))

    def await_replacements(self, counts: ReadyCounts) -> None:
        awaited, polls = dict(counts), itertools.count(1)
        reason = ""

        def check() -> None:
            nonlocal reason
            explain = next(polls) % _EXPLAIN_EVERY == 0
            try:
                check_replaced(self._kube, awaited, explain=explain)
            except NotYet as waiting:
                # The last explanation stands for as long as the counts are the same.
                reason = reason if not explain and reason.startswith(str(waiting)) else str(waiting)
                raise NotYet(reason) from None

        self._repeat(check)

    def _empty_all(self, other_pools_grow: bool) -> None:
        for done in itertools.count():
            nodes = self._nodes()
            for node in nodes:
                self._waiting.sleep(0)
                self._repeat(partial(cordons.cordon, self._kube, node))
            pods = self._repeat(partial(_pods_on, self._kube, nodes))
            refuse_bare_pods(pods)
            if done == 0:
                self._refuse_stranded(pods, other_pools_grow)
                for node in nodes:
                    if node.awaited:  # An earlier drain ended before its replacements were ready.
                        self._settle(node, node.awaited)
            if not pods:
                return
            if done == _PASSES:
                raise DrainError(
                    f"{names_of(pods)} came back to the cordoned nodes. Give such a Pod a node"
                    " selector, or take away its toleration of node.kubernetes.io/unschedulable",
                    "invalid",
                )
            in_use = {pod.node for pod in pods}
            nodes = [node for node in nodes if node.name in in_use]
            for number, node in enumerate(nodes, 1):
                self._empty(node, f"{number} of {len(nodes)}")

    def _empty(self, node: OldNode, position: str) -> None:
        self._waiting.sleep(0)
        pods = self._repeat(partial(self._pods_of, node))
        refuse_bare_pods(pods)
        self._waiting.on_progress(f"draining {node.name} ({position}): {counted(len(pods), 'Pod')}")
        counts = self._repeat(partial(ready_counts, self._kube, pods))
        self._repeat(partial(cordons.note_awaited, self._kube, node, counts))
        self._repeat(partial(self._evict_all, [pod for pod in pods if not pod.terminating]))
        # Until the controllers have seen the evictions, they count the old Pods as ready.
        self._waiting.pause()
        self._repeat(partial(self._check_gone, node, {pod.uid for pod in pods}))
        self._settle(node, counts)

    def _settle(self, node: OldNode, counts: ReadyCounts) -> None:
        self.await_replacements(counts)
        self._repeat(partial(cordons.note_awaited, self._kube, node, {}))

    def _evict_all(self, left: list[Pod], *, dry_run: bool = False) -> None:
        """Evict what the budgets allow, and remove it from `left`."""
        refusals = {}
        for pod in list(left):
            self._waiting.sleep(0)
            # A budget that has refused one Pod would refuse its siblings too.
            if pod.controller in refusals:
                continue
            if budget := evict(self._kube, pod, dry_run=dry_run):
                refusals[pod.controller] = f"{pod.ref}, which may not be evicted yet: {budget}"
            else:
                left.remove(pod)
        if refusals:
            raise NotYet(next(iter(refusals.values())))

    def _check_gone(self, node: OldNode, evicted: set[str]) -> None:
        left = [pod for pod in self._pods_of(node) if pod.uid in evicted]
        self._evict_all([pod for pod in left if not pod.terminating])
        if left:
            raise NotYet(f"{left[0].ref} to stop")

    def _refuse_stranded(self, pods: Sequence[Pod], other_pools_grow: bool) -> None:
        nodes = self._repeat(lambda: [node_of(one) for one in self._kube.items("nodes")])
        others = [node for node in nodes if node.pool not in self._pools]
        refuse_stranded_pods(pods, self._pools, None if other_pools_grow else others)

    def _nodes(self) -> list[OldNode]:
        return self._repeat(partial(cordons.nodes_of, self._kube, self._pools))

    def _pods_of(self, node: OldNode) -> list[Pod]:
        return [pod for pod in pods_to_move(self._kube, node.name) if _can_hold_up(pod, node)]


def _pods_on(kube: Kube, nodes: Sequence[OldNode]) -> list[Pod]:
    by_name = {node.name: node for node in nodes}
    pods = pods_to_move(kube) if nodes else ()
    return [pod for pod in pods if pod.node in by_name and _can_hold_up(pod, by_name[pod.node])]


def _can_hold_up(pod: Pod, node: OldNode) -> bool:
    # Only a node's kubelet can finish the deletion of its Pods.
    return node.ready or not pod.terminating

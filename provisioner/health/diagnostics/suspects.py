"""Finds likely causes that no status reports as a fault, such as slow disks and CPU limits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from provisioner.health.checks.nodes import Node
from provisioner.health.checks.pods import owner_of
from provisioner.health.checks.problems import Ref
from provisioner.health.checks.workloads import pod_spec_of
from provisioner.health.client.kube import Json, quantity
from provisioner.health.diagnostics.evidence import Event
from provisioner.nested import dig
from provisioner.text import counted

_TIGHT_CPU = 0.2
# pd-standard's speed grows with its size. The other types are fast enough at any size.
_READ_IOPS_PER_GB = 0.75
_WRITE_IOPS_PER_GB = 1.5
_SLOW_BELOW_GB = 400
# A node that turned Ready this long after it joined had probably been Ready before.
_JOIN_SECONDS = 15 * 60
_MAX_NAMED = 3


def tight_cpu_limits(ref: Ref, document: Json) -> Iterator[str]:
    """Check a DaemonSet or its pod, since admission may add a limit that the template lacks."""
    if ref.namespace != "kube-system":
        return
    daemon, spec = ref, pod_spec_of(document)
    if ref.kind == "Pod":
        daemon, spec = owner_of(document) or ref, document.get("spec") or {}
    if daemon.kind != "DaemonSet":
        return
    for container in spec.get("containers") or ():
        limit = dig(container, "resources", "limits", "cpu")
        if 0 < quantity(limit) <= _TIGHT_CPU:
            yield (
                f"{daemon}: container {container['name']} has a CPU limit of {limit}."
                " If it is throttled while many pods start, connections on its node can time out."
            )


def node_suspects(
    nodes: Sequence[Node], outages: Sequence[Event], cluster: Mapping[str, Any]
) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for event in outages:
        counts[event.ref.name] += event.count
    down = [node for node in nodes if node.unready]
    flapping = [
        node for node in nodes if counts[node.name] > bool(node.unready) or _recovered_late(node)
    ]
    pools = {pool.get("name"): pool.get("config") or {} for pool in cluster.get("nodePools") or ()}
    disks = (_slow_disk(node, pools.get(node.pool) or {}) for node in (*down, *flapping))
    yield from dict.fromkeys(filter(None, disks))
    if down:
        yield f"NotReady: {_first_few([node.name for node in down])}."
    if flapping:
        names = [
            f"{node.name} (NotReady {counted(max(counts[node.name], 1), 'time')})"
            for node in flapping
        ]
        yield f"Flapping: {_first_few(names)}."
    for alarm in sorted({alarm for node in nodes for alarm in node.alarms}):
        yield f"{alarm}: {_first_few([node.name for node in nodes if alarm in node.alarms])}."


def _recovered_late(node: Node) -> bool:
    if node.unready or not (node.created and node.changed):
        return False
    created, changed = (
        datetime.fromisoformat(stamp[:19]) for stamp in (node.created, node.changed)
    )
    return (changed - created).total_seconds() > _JOIN_SECONDS


def _slow_disk(node: Node, config: Mapping[str, Any]) -> str | None:
    disk_type = config.get("diskType") or node.labels.get("cloud.google.com/gke-boot-disk")
    declared = int(config.get("diskSizeGb") or 0)
    # The node's own figure is its file system's, which is a little smaller than the disk.
    size = declared or round(quantity(node.capacity.get("ephemeral-storage")) / 2**30)
    if disk_type != "pd-standard" or not 0 < size < _SLOW_BELOW_GB:
        return None
    return (
        f"Slow disks: {f'pool {node.pool}' if node.pool else node.name} boots from"
        f" {'' if declared else 'about '}{size} GB of pd-standard, which allows"
        f" {size * _READ_IOPS_PER_GB:g} read and {size * _WRITE_IOPS_PER_GB:g} write IOPS."
        " Throttled I/O stalls the kubelet, and nodes go NotReady."
        " Set disk_type to pd-balanced or pd-ssd."
        " `provision up --update` moves a running cluster: see docs/updating-pools.md."
    )


def _first_few(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more} more" if more > 0 else "")

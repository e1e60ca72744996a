"""Works out how much of each of Compute's quotas a cluster's nodes take."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from provisioner.emulator.compute.quotas import Demand, Quotas, disk_metric
from provisioner.emulator.gke.records import Cluster, Pool
from provisioner.emulator.locations import region_of
from provisioner.emulator.scenario.compute import CPU_FAMILIES, REGIONAL_METRICS

_ON_PLAIN_CPUS = ("E2", "N1", "F1", "G1", "CUSTOM")
_BUILT_IN_GPUS = {"a2-highgpu": "a100", "a2-ultragpu": "a100-80gb", "a3": "h100", "g2": "l4"}


def node_demand(cluster: Cluster, pools: Iterable[Pool], quotas: Quotas) -> Demand:
    region = region_of(cluster.location)
    demand: Counter[tuple[str | None, str]] = Counter()
    for pool in pools:
        for metric, amount in _per_node(cluster, pool):
            # Spot nodes draw on the standard quota unless a preemptible one was granted.
            preemptible = "PREEMPTIBLE_CPUS" if metric.endswith("CPUS") else f"PREEMPTIBLE_{metric}"
            if pool.spot and preemptible in REGIONAL_METRICS and quotas.limit(region, preemptible):
                metric = preemptible
            scope = None if metric.endswith("ALL_REGIONS") else region
            demand[scope, metric] += pool.nodes * amount
    return demand


def _per_node(cluster: Cluster, pool: Pool) -> Iterator[tuple[str, int]]:
    family = pool.machine_type.partition("-")[0].upper()
    if family in _ON_PLAIN_CPUS or family in CPU_FAMILIES:
        yield "CPUS" if family in _ON_PLAIN_CPUS else f"{family}_CPUS", pool.node_cpus
    if not pool.machine_type.startswith(tuple(_BUILT_IN_GPUS)):
        yield "CPUS_ALL_REGIONS", pool.node_cpus
    for model, count in _gpus(pool):
        metric = f"NVIDIA_{model.upper().replace('-', '_')}_GPUS"
        if metric in REGIONAL_METRICS:
            yield metric, count
        yield "GPUS_ALL_REGIONS", count
    if disks := disk_metric(pool.disk_type):
        yield disks, int(pool.config.get("diskSizeGb") or 100)
    if not (cluster.private_nodes or pool.body.get("networkConfig", {}).get("enablePrivateNodes")):
        yield "IN_USE_ADDRESSES", 1
    yield "INSTANCES", 1


def _gpus(pool: Pool) -> Iterator[tuple[str, int]]:
    """Yield each GPU model with its count: those declared, or else those of the machine type."""
    for one in pool.config.get("accelerators", ()):
        model = re.sub("^nvidia-(tesla-)?", "", one["acceleratorType"])
        yield model, int(one.get("acceleratorCount", 1))
    for prefix, model in _BUILT_IN_GPUS.items():
        if pool.machine_type.startswith(prefix) and not pool.accelerators:
            stated = re.search(r"-(\d+)g$", pool.machine_type)
            yield model, int(stated[1]) if stated else {24: 2, 48: 4, 96: 8}.get(pool.node_cpus, 1)

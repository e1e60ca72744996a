"""Works out how much of each of Compute's quotas a cluster's nodes take."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from provisioner.emulator.compute.accelerators import GPUS
from provisioner.emulator.compute.quotas import Demand, Quotas, disk_metric
from provisioner.emulator.gke.records import Cluster, Pool
from provisioner.emulator.locations import region_of
from provisioner.emulator.scenario.compute import CPU_FAMILIES, REGIONAL_METRICS

_ON_PLAIN_CPUS = ("E2", "N1", "F1", "G1", "CUSTOM")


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
    if pool.machine_type not in GPUS and not pool.tpus:
        yield "CPUS_ALL_REGIONS", pool.node_cpus
    if pool.tpus and pool.tpus.family.quota:
        yield pool.tpus.family.quota, pool.tpus.chips
    implied = GPUS.get(pool.machine_type)
    for name, count in [implied] if implied else pool.gpus.items():
        model = re.sub("^nvidia-(tesla-)?", "", name)
        metric = f"NVIDIA_{model.upper().replace('-', '_')}_GPUS"
        if metric in REGIONAL_METRICS:
            yield metric, count
        yield "GPUS_ALL_REGIONS", count
    if disks := disk_metric(pool.disk_type):
        yield disks, int(pool.config.get("diskSizeGb") or 100)
    if not (cluster.private_nodes or pool.body.get("networkConfig", {}).get("enablePrivateNodes")):
        yield "IN_USE_ADDRESSES", 1
    yield "INSTANCES", 1

"""A frozen view of one cluster, and the variables that lead a command to clusters."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from provisioner.errors import ProvisionError
from provisioner.gke import labels
from provisioner.state.choice import Choice, Purchase
from provisioner.state.records import (
    BaseClusterRecord,
    ClusterState,
    RunRecord,
)


@dataclass(frozen=True)
class Pool:
    """The machines that one of a cluster's pools got."""

    name: str
    # A pool with several choices has a generated name in GKE.
    gke_name: str
    zones: tuple[str, ...]
    machine_type: str
    accelerators: tuple[str, ...]
    purchase: Purchase

    @classmethod
    def of(cls, name: str, gke_name: str, got: Choice) -> Pool:
        return cls(name, gke_name, got.zones, got.machine_type, got.accelerators, got.purchase)


@dataclass(frozen=True)
class Cluster:
    """One cluster of a run. `context` names it in the kubeconfig, wherever it ended up."""

    profile: str
    name: str
    project: str
    location: str
    context: str
    version: str | None
    state: ClusterState
    kubeconfig: Path | None = field(default=None, repr=False)
    # These four are None until GKE has shown them. The first two are names, not paths.
    network: str | None = None
    subnetwork: str | None = None
    pod_range: str | None = None
    id: str | None = None
    # Somebody else keeps it, so only the run's pools in it are deleted.
    existing: bool = False
    # What a Pod needs in order to run on those pools. Both are empty where there are none.
    node_selector: dict[str, str] = field(default_factory=dict, hash=False)
    tolerations: list[dict[str, str]] = field(default_factory=list, hash=False)
    # In an existing cluster, only the run's own.
    pools: tuple[Pool, ...] = ()

    @classmethod
    def of(
        cls, run: RunRecord, record: BaseClusterRecord, kubeconfig: Path | None = None
    ) -> Cluster:
        where = record.project, record.location, record.context
        known = record.profile, record.name, *where, record.version, record.state, kubeconfig
        at = record.placement
        cluster = cls(*known, at.network, at.subnetwork, at.pod_range, record.id, not record.ours)
        cluster = replace(cluster, pools=_pools(run, record))
        if not (visiting := [one for one in run.pools_of(record) if one.visiting and not one.gone]):
            return cluster
        own = labels.run_on_nodes(run.id)
        given = (taint for pool in visiting if pool.wanted for taint in pool.taints)
        tolerations = [
            {"key": key, "operator": "Equal", "value": value, "effect": effect}
            for key, value, effect in dict.fromkeys([(labels.RUN, own, "NoSchedule"), *given])
        ]
        return replace(cluster, node_selector={labels.RUN: own}, tolerations=tolerations)

    def api_client(self) -> Any:
        """Return a new `kubernetes.client.ApiClient` for this cluster."""
        from provisioner import health

        return health.api_client(kubeconfig_of(self), self.context)


def _pools(run: RunRecord, record: BaseClusterRecord) -> tuple[Pool, ...]:
    # In a run that has been updated, the pools that came with the cluster have records too.
    inline = {} if run.updated else record.placement.pools
    pools = [Pool.of(name, name, got) for name, got in inline.items()]
    for one in (one for one in run.pools_of(record) if one.in_use):
        got = replace(one.choice, zones=one.zones or one.choice.zones or record.placement.zones)
        pools.append(Pool.of(one.pool, one.name, got))
    return tuple(pools)


def kubeconfig_of(cluster: Cluster) -> Path:
    if cluster.kubeconfig is None:
        raise ProvisionError(f"{cluster.name} was not handed over, so it is in no kubeconfig.")
    return cluster.kubeconfig


def tester_env(clusters: Sequence[Cluster]) -> dict[str, str]:
    """Return KUBECONFIG, kubetest2's comma-separated lists, and the pools as JSON."""
    visited = next((cluster for cluster in clusters if cluster.node_selector), None)
    compact = json.JSONEncoder(separators=(",", ":")).encode
    files = dict.fromkeys(str(cluster.kubeconfig) for cluster in clusters if cluster.kubeconfig)
    return {
        "KUBECONFIG": os.pathsep.join(files),
        "GKE_CLUSTER_PROJECTS": ",".join(cluster.project for cluster in clusters),
        "GKE_CLUSTER_NAMES": ",".join(cluster.name for cluster in clusters),
        "GKE_CLUSTER_LOCATIONS": ",".join(cluster.location for cluster in clusters),
        "GKE_CLUSTER_CONTEXTS": ",".join(cluster.context for cluster in clusters),
        "GKE_CLUSTER_VERSIONS": ",".join(cluster.version or "" for cluster in clusters),
        "GKE_CLUSTER_NETWORKS": ",".join(cluster.network or "" for cluster in clusters),
        "GKE_CLUSTER_SUBNETWORKS": ",".join(cluster.subnetwork or "" for cluster in clusters),
        "GKE_CLUSTER_POD_RANGES": ",".join(cluster.pod_range or "" for cluster in clusters),
        "GKE_CLUSTER_IDS": ",".join(cluster.id or "" for cluster in clusters),
        "GKE_POOLS": compact(
            [{"cluster": one.name, **asdict(pool)} for one in clusters for pool in one.pools]
        ),
        "GKE_NODE_SELECTOR": compact(visited.node_selector if visited else {}),
        "GKE_TOLERATIONS": compact(visited.tolerations if visited else []),
    }

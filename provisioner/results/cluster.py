"""A frozen view of one cluster, and the variables that lead a command to clusters."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from provisioner.errors import ProvisionError
from provisioner.state.records import (
    ClusterRecord,
    ClusterState,
)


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

    @classmethod
    def of(cls, record: ClusterRecord, kubeconfig: Path | None = None) -> Cluster:
        where = record.project, record.location, record.context
        known = record.profile, record.name, *where, record.version, record.state, kubeconfig
        at = record.placement
        return cls(*known, at.network, at.subnetwork, at.pod_range, record.id)

    def api_client(self) -> Any:
        """Return a new `kubernetes.client.ApiClient` for this cluster."""
        from provisioner import health

        return health.api_client(kubeconfig_of(self), self.context)


def kubeconfig_of(cluster: Cluster) -> Path:
    if cluster.kubeconfig is None:
        raise ProvisionError(f"{cluster.name} was not handed over, so it is in no kubeconfig.")
    return cluster.kubeconfig


def tester_env(clusters: Sequence[Cluster]) -> dict[str, str]:
    """Return KUBECONFIG, and kubetest2's comma-separated lists."""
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
    }

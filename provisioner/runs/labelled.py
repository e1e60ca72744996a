"""Lists a project's clusters, each with the run that its labels name."""

from __future__ import annotations

from dataclasses import dataclass

from provisioner.gke import labels
from provisioner.gke.resources import GkeCluster
from provisioner.policy.names import ending_of
from provisioner.resources.cluster.by_label import SearchLimits, list_project
from provisioner.runs.workspace import Workspace


@dataclass(frozen=True)
class Listed:
    name: str
    location: str
    deleting: bool
    # Empty unless the cluster carries a token.
    run_id: str
    # This tells runs with one id apart.
    token_ending: str
    owner: str | None


def list_clusters(workspace: Workspace, project: str) -> tuple[list[Listed], list[str]]:
    """Return the clusters, and the reasons why those may not be all."""
    clusters, problems = list_project(workspace.world, project, SearchLimits())
    return [_listed(cluster) for cluster in clusters], problems


def _listed(cluster: GkeCluster) -> Listed:
    found, token = cluster.labels, cluster.labels.get(labels.TOKEN, "")
    return Listed(
        cluster.address.name,
        cluster.address.location,
        cluster.status == "STOPPING",
        found.get(labels.RUN, "") if token else "",
        ending_of(token),
        found.get(labels.OWNER),
    )

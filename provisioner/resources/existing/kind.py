"""Reads somebody else's cluster for the engine. There is no call here that changes one."""

from __future__ import annotations

from provisioner.engine.world import World
from provisioner.errors import Failure
from provisioner.gke.resources import Address, GkeCluster
from provisioner.nested import dig
from provisioner.policy.ownership import Found
from provisioner.resources.cluster.kind import placement_of
from provisioner.state.records import ExistingClusterRecord


class ExistingClusterKind:
    """`engine.kind.ReadableKind` for existing clusters. Any thread may use it."""

    def __init__(self, world: World, poll: float) -> None:
        self._world, self._poll = world, poll

    def get(self, record: ExistingClusterRecord) -> Found | None:
        cluster = self._world.gke(self._poll).cluster(Address(*record.address))
        if cluster is None:
            return None
        return Found(
            cluster.id,
            status_of(cluster),
            # Any token and expiry in its labels are another run's.
            token=None,
            expires_at=None,
            created_at=cluster.created_at,
            reachable=cluster.api_server is not None,
            version=cluster.version,
            placement=placement_of(cluster),
            failure=why_unusable(cluster),
            details=cluster,
        )


def status_of(cluster: GkeCluster) -> str:
    """GKE may put a whole cluster in ERROR for one job's failed pool, which stops no other job."""
    excused = cluster.status == "ERROR" and cluster.own_status == "RUNNING"
    return "DEGRADED" if excused else cluster.status


def why_unusable(cluster: GkeCluster) -> Failure | None:
    name, status = cluster.address.name, status_of(cluster)
    if dig(cluster.json, "autopilot", "enabled"):
        problem = f"{name} is an Autopilot cluster, and `existing_cluster` needs a Standard one."
        return Failure("invalid", problem)
    if status == "STOPPING":
        return Failure("not_found", f"{name} is being deleted.")
    if status != "ERROR":
        return None
    conditions = (one.get("message") for one in cluster.json.get("conditions", ()))
    causes = dict.fromkeys(filter(None, (cluster.json.get("statusMessage"), *conditions)))
    said = f" GKE says: {' '.join(causes)}" if causes else ""
    return Failure("bringup", f"{name} has the status ERROR, and its owner must repair it.{said}")

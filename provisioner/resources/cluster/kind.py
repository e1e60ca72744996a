"""Creates, reads and deletes a GKE cluster for the engine. Labels carry the proof of ownership."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from provisioner.engine.kind import Listed, Progress
from provisioner.engine.world import World
from provisioner.gke import labels
from provisioner.gke.classification import has_causes
from provisioner.gke.client import CallError, Gke, TooLate
from provisioner.gke.resources import Address, GkeCluster
from provisioner.gke.transport import Json
from provisioner.nested import dig
from provisioner.policy.ownership import Found, owner_of
from provisioner.policy.pools import pools_of
from provisioner.resources.cluster.request import Releases, request_body
from provisioner.resources.create_errors import CreateErrors
from provisioner.spec import Spec
from provisioner.state.choice import Choice
from provisioner.state.records import BaseClusterRecord, ClusterRecord, Placement, RunRecord

_PLACEMENT_FIELDS = "network", "subnetwork", "clusterIpv4Cidr"


class ClusterKind:
    """`engine.kind.Kind` for clusters. Any thread may use it."""

    def __init__(self, world: World, poll: float, spec: Spec | None = None) -> None:
        self._world, self._poll = world, poll
        self._profiles = {profile.name: profile for profile in spec.up} if spec else {}
        self._releases = Releases(world, poll)

    @cached_property
    def _gke(self) -> Gke:
        return self._world.gke(self._poll)

    def create(self, run: RunRecord, record: ClusterRecord) -> str | None:
        profile = self._profiles[record.profile]
        release = self._releases.choose(profile, run, record)
        body = request_body(self._world, profile, run, record, release)
        try:
            send_by, patterns = record.send_by or 0, profile.retry_patterns
            return self._gke.create(address(record), body, send_by, patterns).name
        except TooLate:
            return None

    def get(self, record: ClusterRecord) -> Found | None:
        cluster = self._gke.cluster(address(record))
        return self._found(record, cluster) if cluster else None

    def list(self, project: str, records: Sequence[ClusterRecord]) -> Listed:
        listing = self._gke.clusters(project)
        clusters = {cluster.address: cluster for cluster in listing.clusters}
        shown = ((record, clusters.get(address(record))) for record in records)
        found = {record.key: self._found(record, cluster) for record, cluster in shown if cluster}
        return Listed(found, complete=not listing.missing_zones)

    def operation(
        self, record: ClusterRecord, name: str | None, found: Found | None
    ) -> Progress | None:
        at = address(record)
        operation = self._gke.operation(at, name) if name else self._gke.create_operation(at)
        if operation is None:
            return None
        conditions = _conditions(found.details) if found else {}
        pools = found.details.unmarked_pools if found else ()
        return self._errors(record).progress(self._gke, operation, conditions, pools)

    def delete(self, run: RunRecord, record: ClusterRecord, found: Found) -> str:
        try:
            operation = self._gke.delete(address(record))
        except CallError as error:
            if error.error_class == "busy":
                self._delete_other_pools(record, found.details)
            raise
        self._warn_of_visitors(run, record, found.details)
        return operation.name

    def _warn_of_visitors(self, run: RunRecord, record: ClusterRecord, cluster: GkeCluster) -> None:
        """Other runs may be using the cluster as their `existing_cluster`."""
        for pool in (one for one in cluster.pools if one.status != "STOPPING"):
            if labels.EXPIRES in pool.node_labels and (other := pool.labels.get(labels.RUN)):
                message = f"{record.name} takes pool {pool.name} of run {other} with it."
                self._world.say("warning", message, run.id)

    def _delete_other_pools(self, record: ClusterRecord, cluster: GkeCluster) -> None:
        """A pool's create can block the cluster's delete for 35 minutes, while the others bill."""
        if not (stuck := next((p for p in cluster.pools if p.status == "PROVISIONING"), None)):
            return
        for pool in cluster.pools:
            if pool.status not in ("PROVISIONING", "STOPPING"):
                with contextlib.suppress(CallError):
                    self._gke.delete_pool(cluster.address, pool.name)
                    why = f"since the create of {stuck.name} blocks the cluster's delete"
                    self._world.say("notice", f"{record.name}: deleting pool {pool.name}, {why}")

    def _found(self, record: ClusterRecord, cluster: GkeCluster) -> Found:
        creating, conditions = cluster.status == "PROVISIONING", _conditions(cluster)
        impaired = not creating and cluster.impaired and has_causes(conditions)
        broken = cluster.own_status == "ERROR" or impaired
        return Found(
            cluster.id,
            cluster.own_status,
            cluster.labels.get(labels.TOKEN),
            labels.expiry(cluster.labels),
            cluster.created_at,
            reachable=cluster.api_server is not None,
            version=cluster.version,
            placement=replace(placement_of(cluster), pools=_own_pools(cluster)),
            failure=self._errors(record).failure(conditions) if broken else None,
            evidence=self._errors(record).new_evidence(conditions) if creating else None,
            details=cluster,
        )

    def _errors(self, record: ClusterRecord) -> CreateErrors:
        profile, names = self._profiles.get(record.profile), (record.project, record.name)
        return CreateErrors(record, names, profile.retry_patterns if profile else ())


def address(record: ClusterRecord) -> Address:
    return Address(*record.address)


def placement_of(cluster: GkeCluster) -> Placement:
    network, subnet, pods = (cluster.json.get(key) or None for key in _PLACEMENT_FIELDS)
    return Placement(network, subnet, pods, zones=tuple(cluster.json.get("locations", ())))


def _own_pools(cluster: GkeCluster) -> dict[str, Choice]:
    """Leave out the pools that GKE adds by itself, and those that have records of their own."""
    if cluster.status == "PROVISIONING" or dig(cluster.json, "autopilot", "enabled"):
        return {}
    asked = (one.json for one in cluster.unmarked_pools)
    own = [pool for pool in asked if not dig(pool, "autoscaling", "autoprovisioned")]
    return {pool.name: pool.choice for pool in pools_of({**cluster.json, "nodePools": own})}


def read_cluster(world: World, run: RunRecord, record: BaseClusterRecord) -> GkeCluster | None:
    """Read a cluster of either kind once. Return None unless it is the one that the run has."""
    if isinstance(record, ClusterRecord):
        return read_own(world, run, record)
    cluster = world.gke(run.timing.poll).cluster(Address(*record.address))
    return cluster if cluster and record.id in (None, cluster.id) else None


def read_own(world: World, run: RunRecord, record: ClusterRecord) -> GkeCluster | None:
    """Read the record's cluster once, outside the loop. Return None unless it is there and ours."""
    found = ClusterKind(world, run.timing.poll).get(record)
    return found.details if found and owner_of(record, found, run.timing.settle) == "ours" else None


def _conditions(cluster: GkeCluster) -> Json:
    """Return the parts of a cluster that hold causes, in a form that fits beside an operation's."""
    own = [*cluster.json.get("conditions", ())]
    if message := cluster.json.get("statusMessage"):
        own.append({"message": message})
    # Every poll comes here, so a healthy cluster gives an empty result, which needs no parsing.
    troubled = [pool.json for pool in cluster.unmarked_pools if pool.has_conditions]
    return {"conditions": own, "nodePools": troubled} if own or troubled else {}

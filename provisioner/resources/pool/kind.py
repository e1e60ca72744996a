"""Creates, reads and deletes a node pool for the engine. Its labels prove whose it is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from provisioner.engine.kind import Listed, Progress
from provisioner.engine.world import World
from provisioner.errors import Failure
from provisioner.gke import labels
from provisioner.gke.client import Gke, TooLate
from provisioner.gke.resources import Address, GkeCluster, GkePool
from provisioner.gke.transport import Json
from provisioner.policy.ownership import Found
from provisioner.resources.create_errors import CreateErrors
from provisioner.resources.pool.request import request_body
from provisioner.resources.pool.workloads import require_no_workloads
from provisioner.spec import Spec
from provisioner.state.records import PoolRecord, RunRecord


class PoolKind:
    """`engine.kind.CancellableKind` for node pools. Any thread may use it."""

    def __init__(self, world: World, poll: float, spec: Spec | None = None) -> None:
        self._world, self._poll = world, poll
        self._profiles = {profile.name: profile for profile in spec.up} if spec else {}

    @cached_property
    def _gke(self) -> Gke:
        return self._world.gke(self._poll)

    def create(self, run: RunRecord, record: PoolRecord) -> str | None:
        profile = self._profiles[record.profile]
        body, send_by = request_body(profile, run, record, self._world.owner), record.send_by or 0
        try:
            at = cluster_address(record)
            return self._gke.create_pool(at, body, send_by, profile.retry_patterns).name
        except TooLate:
            return None

    def get(self, record: PoolRecord) -> Found | None:
        if record.inline:
            cluster = self._gke.cluster(cluster_address(record))
            return self._found_in(cluster, record) if cluster else None
        pool = self._gke.pool(cluster_address(record), record.name)
        return self._found(record, pool) if pool else None

    def list(self, project: str, records: Sequence[PoolRecord]) -> Listed:
        """A cluster's description holds its pools."""
        addresses, complete = {cluster_address(record) for record in records}, True
        if len(addresses) == 1:
            clusters = tuple(filter(None, map(self._gke.cluster, addresses)))
        else:
            listing = self._gke.clusters(project)
            clusters, complete = listing.clusters, not listing.missing_zones
        by_address = {cluster.address: cluster for cluster in clusters}
        around = ((record, by_address.get(cluster_address(record))) for record in records)
        shown = ((record, self._found_in(cluster, record)) for record, cluster in around if cluster)
        return Listed({record.key: found for record, found in shown if found}, complete)

    def operation(
        self, record: PoolRecord, name: str | None, found: Found | None
    ) -> Progress | None:
        at, gke = cluster_address(record), self._gke
        operation = gke.operation(at, name) if name else gke.create_operation(at, record.name)
        if operation is None:
            return None
        conditions, pools = (_conditions(found.details), [found.details]) if found else ({}, [])
        return self._errors(record).progress(gke, operation, conditions, pools)

    def cancel(self, run: RunRecord, record: PoolRecord, found: Found) -> None:
        self._refuse_if_it_has_workloads(run, record, found)
        self._gke.cancel(cluster_address(record), str(record.operation))

    def delete(self, run: RunRecord, record: PoolRecord, found: Found) -> str:
        self._refuse_if_it_has_workloads(run, record, found)
        return self._gke.delete_pool(cluster_address(record), record.name).name

    def _refuse_if_it_has_workloads(self, run: RunRecord, record: PoolRecord, found: Found) -> None:
        """Only `down` and the expiry take a pool whatever runs on it."""
        if not record.may_hold_workloads:
            return
        expired = (found.expires_at or math.inf) <= self._world.runtime.clock.google_now()
        # A pool that an earlier run of the id has left may have outlived its cluster's record.
        in_use = any(one.wanted for one in run.all_clusters if one.token in record.prerequisites)
        if in_use and not (record.visiting and expired):
            cluster = self._gke.cluster(cluster_address(record))
            require_no_workloads(self._world, self._gke, cluster, found.details)

    def _found_in(self, cluster: GkeCluster, record: PoolRecord) -> Found | None:
        if not (pool := next((one for one in cluster.pools if one.name == record.name), None)):
            return None
        found = self._found(record, pool)
        if not record.inline or pool not in cluster.unmarked_pools:
            return found
        # Our cluster made it, so it has that one's id and is as much ours as that is.
        ours = not record.visiting and cluster.labels.get(labels.TOKEN) == record.parent
        return replace(found, id=cluster.id, token=record.token if ours else None)

    def _found(self, record: PoolRecord, pool: GkePool) -> Found:
        creating, conditions = pool.status == "PROVISIONING", _conditions(pool)
        failure = None
        if pool.failed:
            unexplained = Failure("unknown", f"Its status is {pool.status}.", symptom=True)
            failure = self._errors(record).failure(conditions) if conditions else unexplained
        return Found(
            # GKE gives a pool no id and no time of creation.
            id=None,
            created_at=None,
            status=pool.status,
            token=pool.labels.get(labels.TOKEN),
            expires_at=labels.expiry(pool.node_labels),
            version=pool.json.get("version") or None,
            zones=tuple(pool.json.get("locations", ())),
            failure=failure,
            evidence=self._errors(record).new_evidence(conditions) if creating else None,
            details=pool,
        )

    def _errors(self, record: PoolRecord) -> CreateErrors:
        profile = self._profiles.get(record.profile)
        names = record.project, record.cluster, record.name
        return CreateErrors(record, names, profile.retry_patterns if profile else ())


def cluster_address(record: PoolRecord) -> Address:
    return Address(record.project, record.location, record.cluster)


def _conditions(pool: GkePool) -> Json:
    """Return the pool's causes, in a form that fits beside an operation's."""
    return {"nodePools": [pool.json]} if pool.has_conditions else {}

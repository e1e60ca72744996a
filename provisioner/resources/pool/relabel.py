"""Puts a later expiry on a visiting pool. Only a node label changes, so its nodes stay."""

from __future__ import annotations

from functools import partial

from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.gke import labels
from provisioner.gke.classification import classify, has_causes
from provisioner.gke.client import CallError, Gke
from provisioner.gke.resources import GkePool
from provisioner.policy.outcomes import INTERRUPTED, as_time
from provisioner.policy.ownership import owner_of
from provisioner.resources.pool.kind import PoolKind, cluster_address
from provisioner.state.records import PoolRecord, RunRecord

# An upgrade, or another job's work, can keep a shared cluster busy for half an hour.
_POLLS_TO_WAIT = 360
_STALE_ETAG = 409


def relabel_pools(world: World, run: RunRecord, expires_at: int | None) -> list[PoolRecord]:
    """Return the wanted visiting pools, once each shows the expiry or a later one."""
    records = [pool for pool in run.pools if pool.visiting and pool.wanted]
    left = [_PoolRelabel(world, run, record, expires_at) for record in records]
    for _ in range(_POLLS_TO_WAIT):
        if not (left := [change for change in left if not change.advance()]):
            return records
        world.runtime.sleep(run.timing.poll)
        if world.cancellation.requested:
            raise ProvisionError(INTERRUPTED.message, INTERRUPTED.error_class)
    raise ProvisionError(f"{left[0].record.name}: {left[0].waiting_for}", "busy")


class _PoolRelabel:
    """One pool's change. GKE runs one operation on a pool at a time, so none can undo it later."""

    def __init__(
        self, world: World, run: RunRecord, record: PoolRecord, expires_at: int | None
    ) -> None:
        self._world, self._timing, self._expires_at = world, run.timing, expires_at
        self._operation: str | None = None
        self.record, self.waiting_for = record, ""

    def advance(self) -> bool:
        """Take the next step, and return whether the pool shows the expiry."""
        gke = self._world.gke(self._timing.poll)
        if self._is_being_updated(gke):
            return False
        pool = gke.retry(self._read)
        if (labels.expiry(pool.node_labels) or 0) >= as_time(self._expires_at):
            return True
        new = {**pool.node_labels, labels.EXPIRES: labels.expiry_text(self._expires_at)}
        try:
            self._operation = gke.set_node_labels(cluster_address(self.record), pool, new).name
            self.waiting_for = "GKE does not show its new label."
        except CallError as error:
            if not (error.repeatable or error.status == _STALE_ETAG):
                raise
            if error.failure.is_busy and not self.waiting_for:
                self._world.say(
                    "notice", f"{self.record.name}: waiting to move its expiry: {error}"
                )
            self.waiting_for = str(error)
        return False

    def _is_being_updated(self, gke: Gke) -> bool:
        if self._operation is None:
            return False
        operation = gke.retry(partial(gke.operation, cluster_address(self.record), self._operation))
        if operation.done and has_causes(operation.json):
            failure = classify(operation.json)
            raise ProvisionError(failure.message, failure.error_class)
        self._operation = None if operation.done else self._operation
        return not operation.done

    def _read(self) -> GkePool:
        record = self.record
        found = PoolKind(self._world, self._timing.poll).get(record)
        if found.status == "PROVISIONING" if found else not record.seen:
            raise ProvisionError(f"{record.name} is still being created. Try again later.", "busy")
        if found is None or found.status == "STOPPING":
            raise ProvisionError(f"{record.name} has been deleted.", "not_found")
        if owner_of(record, found, self._timing.settle) != "ours":
            raise ProvisionError(f"{record.name} no longer carries this run's token.", "not_found")
        pool: GkePool = found.details
        return pool

"""Puts a later expiry on a run's clusters. The janitor goes by that label, so it moves first."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from provisioner.engine.world import World
from provisioner.errors import MAX_TRIES, Failure, ProvisionError
from provisioner.gke import labels
from provisioner.gke.classification import classify, has_causes
from provisioner.gke.client import CallError, Gke
from provisioner.gke.resources import GkeCluster, Operation
from provisioner.policy.outcomes import NewExpiry, as_time, label_expiry
from provisioner.policy.ownership import owner_of
from provisioner.resources.cluster.kind import ClusterKind, address
from provisioner.resources.pool.relabel import relabel_pools
from provisioner.state.records import ClusterRecord, RunRecord

_MAX_POLLS = 120


def relabel(world: World, run: RunRecord, expires_at: int | None) -> NewExpiry:
    """Return once all that is wanted shows the expiry or a later one, and will keep it."""
    gke = world.gke(run.timing.poll)
    label = label_expiry(run, expires_at)
    changes = [
        Relabel(world, run, record, partial(_with_expiry, run.id, record.token, label))
        for record in run.clusters
        if record.wanted
    ]
    what = "cluster"
    try:
        started = [gke.retry(change.start) for change in changes]
        for change, operation in zip(changes, started, strict=True):
            change.wait(operation)
        _outlast_other_relabels(gke, changes)
        what = "pool"
        pools = relabel_pools(world, run, label)
    except ProvisionError as error:
        message = f"Run {run.id} keeps its expiry, since a {what} was not relabelled: {error}"
        raise ProvisionError(message, error.error_class) from None
    relabelled = *(change.record for change in changes), *pools
    return NewExpiry(expires_at, frozenset(record.key for record in relabelled), label)


def _outlast_other_relabels(gke: Gke, changes: Sequence[Relabel]) -> None:
    """GKE accepts a second relabel while one is running, and keeps the one that ends last.

    Its sender may have been killed. Once our labels show, GKE refuses any relabel that has not seen
    them, so only those that are running by then can still undo ours.
    """
    for _ in range(MAX_TRIES):
        for change in changes:
            gke.retry(change.confirm)
        parents = dict.fromkeys(address(change.record).parent for change in changes)
        listed = {parent: gke.retry(partial(gke.operations, parent)) for parent in parents}
        for change in changes:
            for other in listed[address(change.record).parent]:
                if other.updates(change.record.name) and not change.follow(other).done:
                    raise ProvisionError(f"{change.record.name} is being updated.", "busy")
        if all(gke.retry(change.shown) for change in changes):
            return
    raise ProvisionError("Something else keeps changing its labels.", "busy")


def _with_expiry(
    run_id: str, token: str, expires_at: int | None, old: Mapping[str, str]
) -> Mapping[str, str]:
    late_enough = (labels.expiry(old) or 0) >= as_time(expires_at)
    return old if late_enough else {**old, **labels.ownership(run_id, token, expires_at)}


@dataclass(frozen=True)
class Relabel:
    """One change to the labels of one of the run's clusters."""

    world: World
    run: RunRecord
    record: ClusterRecord
    # Gives the labels that the cluster should have, from those that it has.
    change: Callable[[Mapping[str, str]], Mapping[str, str]]

    def start(self) -> Operation | None:
        """Send the new labels, unless the cluster has them."""
        cluster = self._read()
        if self._shown_on(cluster):
            return None
        return self.world.gke(self.run.timing.poll).set_labels(cluster, self.change(cluster.labels))

    def shown(self) -> bool:
        return self._shown_on(self._read())

    def follow(self, operation: Operation, every: float | None = None) -> Operation:
        """Return the operation once it is done, or as it stands after many polls."""
        gke, at = self.world.gke(self.run.timing.poll), address(self.record)
        for polls in range(_MAX_POLLS):
            if operation.done:
                break
            self.world.runtime.sleep((every or self.run.timing.poll) if polls else 0)
            operation = gke.retry(partial(gke.operation, at, operation.name))
        return operation

    def wait(self, operation: Operation | None) -> None:
        if operation and (ended := self.follow(operation)).done and has_causes(ended.json):
            failure = classify(ended.json)
            raise ProvisionError(failure.message, failure.error_class)

    def confirm(self) -> None:
        # GKE lets two racing relabels both succeed, so another's may have overwritten this one.
        if (again := self.start()) is None:
            return
        self.wait(again)
        if not self.shown():
            failure = Failure("busy", f"{self.record.name} does not show its new label.")
            raise CallError(failure, refused=True)

    def _read(self) -> GkeCluster:
        record, timing = self.record, self.run.timing
        found = ClusterKind(self.world, timing.poll).get(record)
        if record.creating and (found is None or found.status == "PROVISIONING"):
            raise ProvisionError(f"{record.name} is still being created. Try again later.", "busy")
        if found is None or found.status == "STOPPING":
            raise ProvisionError(f"{record.name} has been deleted.", "not_found")
        if owner_of(record, found, timing.settle) != "ours":
            raise ProvisionError(f"{record.name} no longer carries this run's token.", "not_found")
        cluster: GkeCluster = found.details
        return cluster

    def _shown_on(self, cluster: GkeCluster) -> bool:
        return self.change(cluster.labels) == cluster.labels

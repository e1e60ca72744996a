"""Replaces a spare's labels with those of the run that has claimed it.

GKE refuses to delete a cluster while it is relabelling it, and without the ledger only the labels
lead to the run. So this ends before `setup` starts and before the run is handed over. It also ends
before any further pool is sent, since a starved pool could block the relabel for 35 minutes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

from provisioner.engine.deadlines import call_by
from provisioner.engine.loop import Loop
from provisioner.engine.workers import Lane
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.gke import labels
from provisioner.gke.resources import Operation
from provisioner.policy.outcomes import as_time, label_expiry
from provisioner.policy.up import is_sound
from provisioner.resources.cluster.relabel import Relabel
from provisioner.resources.cluster.request import request_body
from provisioner.resources.cluster.tracking import cluster_of, tracked_clusters
from provisioner.spec import Release, Spec
from provisioner.state.records import ClusterRecord, Key, RunRecord

_RELABELS = Lane("claim labels", 16)
# In seconds. A job is waiting, so the operation is polled more often than a create is. The job
# waits for much less than a create would take, and then goes on with the spare's labels.
_POLL, _LONGEST_WAIT = 1.0, 120.0


class ClaimLabels:
    """A part of Up's loop, for claimed clusters that were not yet running at the claim."""

    def __init__(self, loop: Loop, spec: Spec, tried: Iterable[Key]) -> None:
        self._loop, self._spec, self._tried = loop, spec, set(tried)

    def act(self) -> None:
        for one, record in tracked_clusters(self._loop):
            run, cluster = one.ledger.run, cluster_of(one)
            if not run.spare or run.state != "creating" or one.key in self._tried:
                continue
            if cluster and isinstance(record, ClusterRecord) and is_sound(run, record):
                self._tried.add(one.key)
                if labels.is_spare(cluster.labels.get(labels.RUN, "")):
                    job = partial(put_on_own_labels, self._loop.world, self._spec, run, record)
                    self._loop.workers.start(_RELABELS, one.key, job, lambda _: None)
                else:
                    # Its pools may now be sent.
                    self._loop.workers.wake()

    def changing(self) -> set[Key]:
        return {key for key in self._tried if self._loop.workers.running(_RELABELS, key)}

    def unfinished(self, run: RunRecord) -> frozenset[str]:
        """Return the tokens of the claimed clusters whose relabel is under way or still to come."""
        claimed = (c for one in run.attempts if one.cause == "spare" for c in run.clusters_of(one))
        finished = self._tried - self.changing()
        return frozenset(one.token for one in claimed if one.key not in finished)


def put_on_own_labels(world: World, spec: Spec, run: RunRecord, record: ClusterRecord) -> None:
    """Return once GKE has finished the change. A failure is only a warning."""
    profile = next(one for one in spec.up if one.name == record.profile)
    own = request_body(world, profile, run, record, Release(None))["resourceLabels"]
    change = Relabel(world, run, record, partial(_claimed, run, own))
    poll = min(run.timing.poll, _POLL)
    until = world.runtime.now() + min(_LONGEST_WAIT, spec.timeout / 4)

    def start() -> Operation | None:
        # After a signal the cluster is about to be deleted, and a relabel would block that.
        return None if world.cancellation.requested else change.start()

    def relabel() -> None:
        if operation := world.gke(poll).retry(start, until=until):
            change.wait(change.follow(operation, every=poll))

    try:
        call_by(world, until, "GKE", relabel)
    except ProvisionError as error:
        # Whoever deleted the cluster or stopped the job has no use for the labels.
        if error.error_class not in ("not_found", "interrupted"):
            world.say("warning", f"{record.name} may keep the spare's labels: {error}", run.id)


def _claimed(run: RunRecord, own: Mapping[str, str], old: Mapping[str, str]) -> dict[str, str]:
    """The expiry is never lowered: a janitor that sees only labels must leave the job its TTL."""
    dropped = (*labels.OPTIONAL, *(run.spare.labels if run.spare else ()))
    least = label_expiry(run, run.expires_at)
    new = {key: value for key, value in old.items() if key not in dropped} | dict(own)
    new |= labels.ownership(run.id, own[labels.TOKEN], least)
    if (labels.expiry(old) or 0) > as_time(least):
        new[labels.EXPIRES] = old[labels.EXPIRES]
    return labels.within_limit(new)

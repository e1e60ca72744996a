"""Checks a running spare within seconds: reads its clusters from GKE, then surveys each once.

Nothing here creates, deletes or stores anything.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from provisioner.engine.world import World
from provisioner.errors import Failure
from provisioner.gke.resources import GkeCluster
from provisioner.policy.observations import absorb_into
from provisioner.policy.spares.versions import wrong_version
from provisioner.resources.cluster.commands import ClusterTask
from provisioner.resources.cluster.identity import note_meanwhile
from provisioner.resources.cluster.kind import ClusterKind
from provisioner.resources.cluster.request import settings_of
from provisioner.spec import Profile, Spec
from provisioner.state.records import ClusterRecord, RunRecord
from provisioner.workflows.check import all_or_first_failure, read_afresh, survey
from provisioner.workflows.giving_up import UpControl
from provisioner.workflows.stocks import QUICK_POLL, QUICK_TRIES

# A cluster's own workloads may still be starting for this many seconds after its create has ended.
_STARTING = 60.0
# An unhealthy spare gets only this many polls to recover, since the next spare may be healthy.
_POLLS_TO_RECOVER = 6


@dataclass(frozen=True)
class FreshRead:
    """One of a spare's clusters as GKE has just shown it, with its record brought up to date."""

    record: ClusterRecord
    cluster: GkeCluster
    # Its create ended so long ago that one healthy survey is enough.
    has_started: bool

    @property
    def can_be_surveyed(self) -> bool:
        return self.record.running and self.cluster.api_server is not None


def read_clusters(world: World, spec: Spec, run: RunRecord) -> list[FreshRead] | Failure:
    """Read each of the run's wanted clusters. One that is lost or upgraded is a failure."""
    reads = [partial(_read, world, spec, run, one) for one in run.clusters if one.wanted]
    return all_or_first_failure(world, reads, math.inf, "The spare")


def survey_clusters(
    world: World,
    spec: Spec,
    run: RunRecord,
    reads: Sequence[FreshRead],
    control: UpControl,
    until: float,
    *,
    readiness: bool,
) -> list[ClusterRecord] | Failure:
    """Return the clusters' records once each has passed one readiness survey."""
    profiles = {profile.name: profile for profile in spec.up}
    tasks = [ClusterTask(world.runtime) for _ in reads]

    def cancel() -> None:
        for task in tasks:
            task.cancel()

    surveys = [
        partial(_survey, world, run, read, profiles[read.record.profile], task, readiness)
        for read, task in zip(reads, tasks, strict=True)
    ]
    try:
        with control.waking(cancel):
            return all_or_first_failure(world, surveys, until, "The spare")
    finally:
        cancel()


def _read(world: World, spec: Spec, run: RunRecord, record: ClusterRecord) -> FreshRead | Failure:
    kind = ClusterKind(world, QUICK_POLL, spec)
    read = read_afresh(world, kind, run, record, poll=QUICK_POLL, tries=QUICK_TRIES)
    if isinstance(read, Failure):
        return read
    record, reading = read
    cluster = reading.details
    profile = next(one for one in spec.up if one.name == record.profile)
    if wrong := wrong_version(settings_of(profile, run, record), cluster):
        return Failure("invalid", f"{record.name} is {wrong}.")
    ended_at = (reading.operation and reading.operation.ended_at) or record.ended_at or math.inf
    return FreshRead(record, cluster, ended_at < world.runtime.now() - _STARTING)


def _survey(
    world: World,
    run: RunRecord,
    read: FreshRead,
    profile: Profile,
    task: ClusterTask,
    readiness: bool,
) -> ClusterRecord | Failure:
    record = read.record
    if not (readiness and profile.readiness):
        return record
    identity, timeout = note_meanwhile(world, read.cluster), _POLLS_TO_RECOVER * run.timing.poll
    failure = survey(world, run, record, read.cluster, profile, task, timeout=timeout, passes=1)
    return failure or absorb_into(record, identity(), world.runtime.now())

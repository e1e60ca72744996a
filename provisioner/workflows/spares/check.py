"""Checks a running spare within seconds: reads its clusters from GKE, then surveys each once.

Nothing here creates, deletes or stores anything.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from provisioner.engine.reader import Reader
from provisioner.engine.world import World
from provisioner.errors import REPEATABLE, Failure, ProvisionError
from provisioner.gke.resources import GkeCluster
from provisioner.policy.observations import Observation, absorb
from provisioner.policy.outcomes import INTERRUPTED
from provisioner.policy.spares.versions import wrong_version
from provisioner.resources.cluster.check import check_cluster
from provisioner.resources.cluster.commands import Cancelled, ClusterTask
from provisioner.resources.cluster.identity import note_meanwhile
from provisioner.resources.cluster.kind import ClusterKind
from provisioner.resources.cluster.request import settings_of
from provisioner.results import Event, EventKind
from provisioner.runtime import Backoff
from provisioner.spec import Profile, Spec
from provisioner.state.records import ClusterRecord, RunRecord
from provisioner.workflows.giving_up import UpControl
from provisioner.workflows.spares.reading import QUICK_POLL, QUICK_TRIES, call_all

T = TypeVar("T")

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
    return _all_or_first_failure(world, reads, math.inf)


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
            return _all_or_first_failure(world, surveys, until)
    finally:
        cancel()


def _read(world: World, spec: Spec, run: RunRecord, record: ClusterRecord) -> FreshRead | Failure:
    runtime, kind = world.runtime, ClusterKind(world, QUICK_POLL, spec)
    reader = Reader(kind, runtime.clock, record, run.timing.settle, False, wait_for_operation=False)
    for tries in range(1, QUICK_TRIES + 1):
        reading = reader.read()
        error = None if reading.found else reading.error
        if not error or error.error_class not in REPEATABLE or tries == QUICK_TRIES:
            break
        runtime.sleep(Backoff(runtime, QUICK_POLL).delay(tries))
    if error:
        return Failure(error.error_class, f"{record.name} cannot be read: {error.message}")
    record = _after(run, record, reading.observations, runtime.now())
    if record.failure or record.deleting or not reading.found:
        lost = f"{record.name} has been deleted, or has lost its provision-token label."
        return record.failure or Failure("not_found", lost)
    profile = next(one for one in spec.up if one.name == record.profile)
    if wrong := wrong_version(settings_of(profile, run, record), reading.found.details):
        return Failure("invalid", f"{record.name} is {wrong}.")
    ended_at = (reading.operation and reading.operation.ended_at) or record.ended_at or math.inf
    return FreshRead(record, reading.found.details, ended_at < runtime.now() - _STARTING)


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

    def say(kind: EventKind, line: str) -> None:
        where = run.id, record.profile, record.location, record.name
        world.emit(Event(kind, f"{record.name}: {line}", world.runtime.now(), *where))

    identity = note_meanwhile(world, read.cluster)
    check = partial(check_cluster, world, run, record, read.cluster, profile)
    try:
        check(say=say, sleep=task.sleep, timeout=_POLLS_TO_RECOVER * run.timing.poll, passes=1)
    except Cancelled:
        return INTERRUPTED
    except ProvisionError as error:
        # Only the first line is stored, since the rest may quote the cluster's logs.
        first, _, rest = str(error).partition("\n")
        if rest:
            say("warning", str(error))
        return Failure(error.error_class, f"{record.name}: {first}")
    return _after(run, record, identity(), world.runtime.now())


def _after(
    run: RunRecord, record: ClusterRecord, seen: Sequence[Observation], now: float
) -> ClusterRecord:
    return absorb(replace(run, clusters=(record,)), {record.key: seen}, now).clusters[0]


def _all_or_first_failure(
    world: World, calls: Sequence[Callable[[], T | Failure]], until: float
) -> list[T] | Failure:
    problems: list[str] = []
    results = list(call_all(world, until, dict(enumerate(calls)), problems, "The spare").values())
    if world.cancellation.requested:
        return INTERRUPTED
    failures = [one for one in results if isinstance(one, Failure)]
    failures += [Failure("timeout", problem) for problem in problems]
    return failures[0] if failures else [one for one in results if not isinstance(one, Failure)]

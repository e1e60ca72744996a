"""Checks resources that exist already, with plain calls. It changes and stores nothing."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from provisioner.engine.deadlines import call_all
from provisioner.engine.kind import ReadableKind
from provisioner.engine.reader import Reader
from provisioner.engine.world import World
from provisioner.errors import REPEATABLE, Failure, ProvisionError
from provisioner.gke.resources import GkeCluster
from provisioner.health.readiness import STEADY_POLLS
from provisioner.policy.call_state import Reading
from provisioner.policy.observations import absorb_into
from provisioner.policy.outcomes import INTERRUPTED
from provisioner.resources.cluster.commands import Cancelled, ClusterTask
from provisioner.resources.readiness.check import check_cluster
from provisioner.results import EventKind
from provisioner.runtime import Backoff
from provisioner.spec import Profile
from provisioner.state.records import BaseClusterRecord, Record, RunRecord

T = TypeVar("T")


def read_afresh(
    world: World,
    kind: ReadableKind[Any],
    run: RunRecord,
    record: Record,
    *,
    poll: float,
    tries: float = math.inf,
    until: float = math.inf,
) -> tuple[Record, Reading] | Failure:
    """Return the record as a read brings it up to date, if its resource is there and ours."""
    runtime, failures = world.runtime, 0
    reader = Reader(kind, runtime.clock, record, run.timing.settle, False, wait_for_operation=False)
    while not (reading := reader.read()).found and (error := reading.error):
        failures += 1
        pause = Backoff(runtime, poll).delay(failures, reading.retry_after)
        in_time = failures < tries and runtime.now() + pause < until
        if error.error_class not in REPEATABLE or not in_time or world.cancellation.requested:
            return Failure(error.error_class, f"{record.name} cannot be read: {error.message}")
        runtime.sleep(pause)
    record = absorb_into(record, reading.observations, runtime.now())
    if record.failure:
        return record.failure
    if record.disowned:
        return Failure("unknown", f"{record.name} has lost its provision-token label.")
    if record.deleting or not reading.found:
        return Failure("not_found", f"{record.name} was deleted from outside this run.")
    return record, reading


def survey(
    world: World,
    run: RunRecord,
    record: BaseClusterRecord,
    cluster: GkeCluster,
    profile: Profile,
    task: ClusterTask,
    *,
    timeout: float,
    passes: int = STEADY_POLLS,
    wait_for_gke_until: float = math.inf,
) -> Failure | None:
    """Wait until the cluster passes readiness, or return why it has not."""

    def say(kind: EventKind, line: str) -> None:
        world.say_of(kind, run, record, line)

    check = partial(check_cluster, world, run, record, cluster, profile, say=say, sleep=task.sleep)
    try:
        check(
            timeout=timeout,
            passes=passes,
            after_setup=record.set_up,
            wait_for_gke_until=wait_for_gke_until,
        )
    except Cancelled:
        return INTERRUPTED
    except ProvisionError as error:
        # Only the first line is stored, since the rest may quote the cluster's logs.
        first, _, rest = str(error).partition("\n")
        if rest:
            say("warning", str(error))
        return Failure(error.error_class, f"{record.name}: {first}")
    return None


def all_or_first_failure(
    world: World, calls: Sequence[Callable[[], T | Failure]], until: float, who: str
) -> list[T] | Failure:
    """Make the calls side by side. `who` is named if one of them has not ended in time."""
    problems: list[str] = []
    results = list(call_all(world, until, dict(enumerate(calls)), problems, who).values())
    if world.cancellation.requested:
        return INTERRUPTED
    failures = [one for one in results if isinstance(one, Failure)]
    failures += [Failure("timeout", problem) for problem in problems]
    # A call that was cancelled because another had failed does not say why.
    failures.sort(key=lambda failure: failure == INTERRUPTED)
    return failures[0] if failures else [one for one in results if not isinstance(one, Failure)]

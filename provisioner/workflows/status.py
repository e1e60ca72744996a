"""Brings stored runs up to date with what Google shows now, in memory only."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from provisioner.engine.deadlines import call_all
from provisioner.engine.reader import Reader
from provisioner.engine.world import World
from provisioner.errors import REPEATABLE, ProvisionError, UsageError
from provisioner.gke.classification import with_advice
from provisioner.policy.observations import Observation, absorb
from provisioner.resources import kinds
from provisioner.runtime import Backoff
from provisioner.state.records import Key, ResourceRecord, RunRecord

_TRIES = 3


@dataclass
class Status:
    runs: list[RunRecord] = field(default_factory=list)
    # The resources that could not be read, so that their state is only the ledger's, and why.
    unconfirmed: set[Key] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)


def ask_google(world: World, runs: Sequence[RunRecord], timeout: float) -> Status:
    """A ready run that has lost a cluster or a pool is shown as failed, as `up` would find it."""
    until, problems = world.runtime.now() + timeout, list[str]()
    reads: dict[Key, Callable[[], Sequence[Observation]]] = {}
    for run in runs:
        live = [record for record in run.resources if record.may_exist]
        try:
            if live:
                world.check_endpoint(run.id, run.endpoint)
            reads |= {record.key: partial(_read, world, run, record) for record in live}
        except UsageError as error:
            problems.append(str(error))
    observed = call_all(world, until, reads, problems, "Google")
    status = Status(problems=list(dict.fromkeys(problems)))
    for stored in runs:
        status.unconfirmed |= {r.key for r in stored.resources if r.may_exist} - observed.keys()
        run = absorb(stored, observed, now := world.runtime.clock.google_now())
        needed = *run.all_clusters, *(pool for pool in run.pools if pool.won)
        lost = any(one.state in ("gone", "deleting", "failed") for one in needed if not one.doom)
        if run.state == "ready" and lost:
            run = replace(run, state="down" if run.expired(now) else "failed")
        status.runs.append(run)
    return status


def _read(world: World, run: RunRecord, record: ResourceRecord) -> Sequence[Observation]:
    kind, clock = kinds(world, run.timing.poll)[record.kind], world.runtime.clock
    doomed = record.doom is not None
    reader = Reader(kind, clock, record, run.timing.settle, doomed, wait_for_operation=False)

    def read() -> Sequence[Observation]:
        reading = reader.read()
        if reading.error and reading.owner == "unknown":
            why = f"Cannot ask Google about {record.name}: {with_advice(reading.error)}"
            raise ProvisionError(why, reading.error.error_class)
        return reading.observations

    def passing(error: BaseException) -> bool:
        return isinstance(error, ProvisionError) and error.error_class in REPEATABLE

    return Backoff(world.runtime, min(run.timing.poll, 1)).retrying(passing, _TRIES)(read)

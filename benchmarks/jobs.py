"""CI jobs in virtual time: one that uses the production loop, one that models kubetest2's policy.

Each brings its clusters up, tests for a while, and takes them down.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from provisioner.engine.world import World
from provisioner.gke.resources import Address, Operation
from provisioner.state.store import Store
from tests.support.virtual import PROJECT, Process, Sim, spec

ZONES = ("us-central1-a", "us-central1-b", "us-central1-c")
TESTS_TAKE = 30 * 60
# kubetest2 leaves the waiting to gcloud, which asks this often.
GCLOUD_POLL = 5
# The model is given a pattern for the stockout that lists no error, or it would fail there.
_RETRIED = ("does not have enough resources available to fulfill", "Current errors: .")


class Outcome(NamedTuple):
    ready_after: float
    exit_after: float
    # The names of the clusters that were handed to the tests. A job that failed has none.
    winners: Sequence[str]
    error: str = ""


class Summary(NamedTuple):
    limit: float
    ready: float
    ready_p95: float
    exit: float
    extra_clusters: float
    wasted: float
    tried_first_zone: float
    failed: int


@dataclass(frozen=True)
class Job:
    """Every cluster's name starts with the job's, and a dash."""

    name: str
    count: int
    settings: dict[str, Any]


def use_store(process: Process, store: Store | None) -> Process:
    """Give a process that has not begun another store than the emulated bucket."""
    if store:
        process.world = replace(process.world, store=store)
    return process


def provision(sim: Sim, job: Job, store: Store | None, world: World) -> Outcome:
    places = {"location": ZONES[0], "retry_locations": ZONES[1:]}
    wanted = spec(name=job.name, count=job.count, **places, **job.settings)
    up = _finished(use_store(sim.up(wanted, job.name), store), world)
    if up.result.state == "ready":
        world.runtime.sleep(up.ended_at + TESTS_TAKE - sim.now)
    # Polling until a cluster has gone is needed only for one that cannot be deleted yet.
    stuck = any(record.creating for record in up.result.clusters)
    _finished(use_store(sim.down(job.name, until="gone" if stuck else "now"), store), world)
    winners = [record.name for record in up.result.clusters if record.wanted]
    ready_at = up.ready_at or math.inf
    failure = up.result.failure
    error = f"{failure.error_class}: {failure.message}" if failure else ""
    return Outcome(ready_at - up.started_at, up.ended_at - up.started_at, winners, error)


def _finished(process: Process, world: World) -> Process:
    while process.ended_at is None:
        world.runtime.sleep(60)
    if process.error:
        raise process.error
    return process


def error_of(world: World, at: Address, operation: Operation) -> str:
    """Wait for an operation as gcloud does. Return its error, which is empty after a success."""
    gke = world.gke(GCLOUD_POLL)
    while not (operation := gke.operation(at, operation.name)).done:
        world.runtime.sleep(GCLOUD_POLL)
    return str(operation.json.get("statusMessage", ""))


def kubetest2_model(job: Job, world: World) -> Outcome:
    """Wait for the whole group; on a stockout, send its deletes and go to the next zone.

    The model is charged nothing for starting gcloud, nor for sending the deletes.
    """
    runtime, gke = world.runtime, world.gke(GCLOUD_POLL)
    started, results = runtime.now(), runtime.mailbox()

    def create(at: Address) -> None:
        body = {"name": at.name, "initialNodeCount": 3}
        results.put(error_of(world, at, gke.create(at, body, math.inf, patterns=())))

    for attempt, zone in enumerate(ZONES):
        group = [Address(PROJECT, zone, f"{job.name}-{attempt}-{n}") for n in range(job.count)]
        for at in group:
            runtime.spawn(partial(create, at))
        errors = [error for _ in group if (error := results.get(timeout=86400))]
        if not errors:
            took = runtime.now() - started
            runtime.sleep(TESTS_TAKE)
            for at in group:
                gke.delete(at)
            return Outcome(took, took, [at.name for at in group])
        if not any(pattern in error for pattern in _RETRIED for error in errors):
            break
        for at in group:
            runtime.spawn(partial(gke.delete, at))
    raise RuntimeError(f"{job.name} failed: {errors}")

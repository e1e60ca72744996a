"""Says how each create of a ledger went, under the zone and the machines that it asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from provisioner.errors import ErrorClass
from provisioner.state.choice import Choice, supplies
from provisioner.state.records import AttemptRecord, PoolRecord, ResourceRecord, RunRecord
from provisioner.state.records.causes import why_try_failed

UNKNOWN_MACHINES = "machines not recorded"


@dataclass(frozen=True)
class Try:
    """An attempt's clusters, or one try of a pool that is created on its own."""

    # The zone that has all the nodes, or else the cluster's location.
    location: str
    machines: str
    started_at: float
    # Both are None if it only lost a race, was cancelled, or has not ended.
    error_class: ErrorClass | None
    time_to_ready: float | None


def cluster_try(run: RunRecord, attempt: AttemptRecord) -> Try:
    """A pool that is created on its own adds neither its failure nor its time to this."""
    clusters = run.clusters_of(attempt)
    ends = (one.ended_at if tries_during_up(run, one) else one.ready_at for one in clusters)
    times = [time for time in ends if time is not None]
    won = attempt.outcome == "won" and bool(times)
    return Try(
        _zone_or(attempt.location, attempt.choices or ()),
        machines_of(attempt),
        attempt.started_at,
        None if attempt.failed_pool else attempt_error(run, attempt),
        max(max(times) - attempt.started_at, 0) if won else None,
    )


def pool_try(run: RunRecord, pool: PoolRecord) -> Try:
    return Try(
        _zone_or(pool.location, [pool.choice]),
        pool.choice.supply,
        pool.started_at,
        pool_error(run, pool),
        None if pool.ready_at is None else max(pool.ready_at - pool.started_at, 0),
    )


def machines_of(attempt: AttemptRecord) -> str:
    machines = attempt.machines if attempt.choices is None else supplies(attempt.choices)
    return machines or UNKNOWN_MACHINES


def attempt_error(run: RunRecord, attempt: AttemptRecord) -> ErrorClass | None:
    """Return why the attempt failed, be it in a cluster or in a pool."""
    # An attempt that was made again once the run's own clusters had freed its quota or range
    # says nothing about the location.
    freed = any(
        (later.cause, later.group, later.route_index)
        == ("freed", attempt.group, attempt.route_index)
        for later in run.attempts[attempt.number :]
    )
    if freed or attempt.outcome == "won":
        return None
    if attempt.failure:
        return attempt.failure.error_class
    # A slow stockout is given up on Compute's evidence, long before GKE reports a failure.
    clusters = run.clusters_of(attempt)
    if any(
        one.evidence and one.ready_at is None and not tries_during_up(run, one) for one in clusters
    ):
        return "stockout"
    classes = (cluster.failure.error_class for cluster in clusters if cluster.failure)
    return next((one for one in classes if one != "interrupted"), None)


def pool_error(run: RunRecord, pool: PoolRecord) -> ErrorClass | None:
    freed = any(
        (later.cause, later.route_index) == ("freed", pool.route_index)
        and later.started_at > pool.started_at
        for later in other_tries(run, pool)
    )
    if freed or pool.ready_at is not None or not (failure := why_try_failed(pool)):
        return None
    return None if failure.error_class == "interrupted" else failure.error_class


def other_tries(run: RunRecord, pool: PoolRecord) -> list[PoolRecord]:
    """Return the other tries of the same pool in the same cluster."""
    same = pool.prerequisites, pool.pool, pool.addition
    others = (one for one in run.pools if one is not pool)
    return [one for one in others if (one.prerequisites, one.pool, one.addition) == same]


def tries_during_up(run: RunRecord, cluster: ResourceRecord) -> list[PoolRecord]:
    return [one for one in run.pools_of(cluster) if not (one.inline or one.addition)]


def _zone_or(location: str, choices: Sequence[Choice]) -> str:
    zones = {zone for choice in choices for zone in choice.zones or [location]}
    return zones.pop() if len(zones) == 1 else location

"""Reduces one ledger to the few facts that a history counts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from provisioner.fleet.tries import (
    Try,
    attempt_error,
    cluster_try,
    other_tries,
    pool_error,
    pool_try,
)
from provisioner.fleet.visits import Visit, has_a_starved_pool, visits
from provisioner.policy.outcomes import as_time
from provisioner.state.records import AttemptRecord, ClusterRecord, RunRecord

_YEAR_3000 = 32_503_680_000


@dataclass(frozen=True)
class RunSummary:
    started_at: float
    tries: tuple[Try, ...]
    visits: tuple[Visit, ...]
    # Each profile's locations in the spec's order, before any shuffling or reordering.
    routes: dict[str, tuple[str, ...]]
    ready: bool
    saved_by_failover: bool
    used_spare: bool
    wasted_seconds: float

    @property
    def plausible(self) -> bool:
        """A ledger's format allows any number, infinity too, and one would spoil every total."""
        times = [self.started_at, self.wasted_seconds]
        times += [t for one in self.tries for t in (one.started_at, one.time_to_ready or 0)]
        return all(0 <= seconds < _YEAR_3000 for seconds in times)


def summarise(run: RunRecord, now: float, project: str | None = None) -> RunSummary:
    """With a `project`, the attempts and clusters of the run's other projects are left out."""
    profiles = {one.name: one for one in run.profiles if project in (None, one.project)}
    # A claimed spare says nothing about how creates go in its location.
    own = [one for one in run.attempts if one.cause != "spare"]
    own = [one for one in own if project is None or one.profile in profiles]
    pools = [one for one in run.pools if one.sends and one.profile in profiles]
    # An attempt on an existing cluster creates only its pools.
    creates = (one for one in own if all(cluster.ours for cluster in run.clusters_of(one)))
    won = {attempt.group: attempt for attempt in run.attempts if attempt.outcome == "won"}
    # A run that has been taken down no longer says whether it was handed over.
    all_won = bool(won) and all(attempt.group in won for attempt in run.attempts)
    ready = run.state == "ready" or (run.state == "down" and all_won)
    moved = any(
        attempt.number < winner.number
        and attempt.route_index != winner.route_index
        and (attempt_error(run, attempt) or has_a_starved_pool(run, attempt))
        for attempt in run.attempts
        if project is None or attempt.profile in profiles
        # A pool starves on a spare as on any cluster, but an unhealthy spare is no stockout.
        if attempt.cause != "spare" or attempt.failed_pool or not attempt.failure
        if (winner := won.get(attempt.group))
    )
    moved = moved or any(
        other.route_index != pool.route_index
        and other.started_at < pool.started_at
        and pool_error(run, other)
        for pool in pools
        if pool.won and not pool.addition
        for other in other_tries(run, pool)
    )
    routes = {
        profile.name: tuple(e.location for e in sorted(profile.route, key=lambda e: e.spec_index))
        for profile in profiles.values()
    }
    return RunSummary(
        run.started_at,
        (*(cluster_try(run, one) for one in creates), *(pool_try(run, one) for one in pools)),
        tuple(visits(run, own)),
        routes,
        ready=ready,
        saved_by_failover=ready and moved,
        used_spare=run.served_by_spare,
        wasted_seconds=sum(_wasted(run, own, ready, now)),
    )


def _wasted(
    run: RunRecord, attempts: list[AttemptRecord], ready: bool, now: float
) -> Iterator[float]:
    """Yield the seconds of each cluster that existed and that no job got."""
    run_ended = max((attempt.ended_at or 0 for attempt in run.attempts), default=0)
    useful = (None, "won") if ready or run.state == "creating" else (None,)
    for attempt in (attempt for attempt in attempts if attempt.outcome not in useful):
        given_up = run_ended if attempt.outcome == "won" else attempt.ended_at or 0
        for cluster in (one for one in run.clusters if one.attempt == attempt.number):
            if cluster.sent_at is not None and (cluster.seen or cluster.operation):
                yield max(_end_of(run, cluster, given_up, now) - cluster.sent_at, 0)


def _end_of(run: RunRecord, cluster: ClusterRecord, given_up: float, now: float) -> float:
    """Return about when a cluster's delete was sent.

    `gone_at` is only when somebody looked, which may be hours after the delete.
    """
    at_once = cluster.doom != "down" and not cluster.delete_failure
    if at_once and cluster.ended_at and (cluster.deleting or cluster.gone):
        return max(cluster.ended_at, given_up)
    return min(cluster.gone_at or now, as_time(run.expires_at))

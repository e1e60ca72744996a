"""Decides which of a group's attempts have won or failed, and whether a failure ends the run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from provisioner.errors import REPEATABLE, Failure
from provisioner.policy.dependencies import dependencies_of
from provisioner.policy.failover.failures import (
    failure_of,
    is_specific_to_the_location,
    is_worth_repeating,
    named,
)
from provisioner.policy.failover.groups import Group
from provisioner.policy.failover.next_location import tried_early, untried
from provisioner.policy.failover.obstacles import (
    Obstacles,
    blocked_by_own_clusters,
    other_runs_in_the_way,
)
from provisioner.policy.failover.pool_tries import pools_in
from provisioner.policy.failover.rounds import may_go_round
from provisioner.spec import is_zone
from provisioner.state.records import AttemptRecord, RunRecord
from provisioner.state.records.causes import evidence_of, explained


def settle_attempts(
    run: RunRecord, group: Group, now: float, obstacles: Mapping[int, Obstacles]
) -> tuple[RunRecord, Failure | None]:
    """Record which attempts have won or failed. Also return a failure that ends the run."""
    live = [attempt for attempt in group.attempts(run) if attempt.outcome in (None, "won")]
    failures = {attempt: _gravest_failure(run, group, attempt) for attempt in live}
    for attempt in live:
        if attempt.outcome is None and not failures[attempt] and _ready(run, attempt):
            for other in live:
                ended = replace(other, ended_at=now, failure=failures[other])
                run = run.with_attempt(
                    replace(ended, outcome="won" if other == attempt else "abandoned")
                )
            return run, None
    earlier_candidate = False
    for attempt, failure in failures.items():
        failed_pool = None
        if failure is None:
            failed_pool, failure = _pool_failure(run, group, attempt, now)
        if failure is None:
            earlier_candidate = True
            continue
        is_open = attempt.outcome is None
        attempt = replace(attempt, failure=failure, failed_pool=failed_pool, ended_at=now)
        others = other_runs_in_the_way(run, attempt, failure, obstacles) if is_open else "none"
        if others is None:
            continue
        if others != "none" or (is_open and blocked_by_own_clusters(run, attempt, failure)):
            run = run.with_attempt(replace(attempt, outcome="deferred"))
            continue
        run = run.with_attempt(replace(attempt, outcome="failed"))
        # Without racing or reordering this location might never have been tried, so an error that
        # is specific to it must not fail the run.
        optional = earlier_candidate or tried_early(run, group, attempt)
        # `any` means only the zones that offer the machine. In a zonal cluster, it does not choose
        # the zone of a further pool.
        chosen = run.entry_of(attempt).zone and not (failed_pool and is_zone(attempt.location))
        not_offered = chosen and failure.error_class == "unsupported_location"
        # A pool's create is the same on a spare as on a new cluster, and so is its failure.
        bad_spare = attempt.cause == "spare" and not failed_pool
        existing = (one for one in run.clusters_of(attempt) if not one.ours)
        unusable = any(one.failure and not one.seen for one in existing)
        local = unusable or is_specific_to_the_location(failure)
        dropped = bad_spare or not_offered or (optional and local)
        if not (is_open and (dropped or group.retries(failure) or may_repeat(run, group, attempt))):
            message = f"{attempt.profile} failed in {attempt.location}: {failure.message}"
            return run, replace(failure, message=message)
    return run, None


def _ready(run: RunRecord, attempt: AttemptRecord) -> bool:
    return all(c.ready_at is not None and run.has_all_pools(c) for c in run.clusters_of(attempt))


def stockout_evidence(run: RunRecord, attempt: AttemptRecord) -> str | None:
    """Return evidence that the create of one of the attempt's clusters is short of machines."""
    return next(filter(None, map(evidence_of, run.clusters_of(attempt))), None)


def is_suspected(run: RunRecord, group: Group, attempt: AttemptRecord) -> bool:
    """Whether a cluster shows a stockout, or a pool has shown one with each of its choices."""
    if group.suspects(stockout_evidence(run, attempt)):
        return True
    return any(pool.starving for pool in pools_in(run, group, attempt))


def _pool_failure(
    run: RunRecord, group: Group, attempt: AttemptRecord, now: float
) -> tuple[str | None, Failure | None]:
    """Return the name and the failure of a pool that ends the attempt, if there is one."""
    pools = pools_in(run, group, attempt)
    for pool in pools:
        if failure := pool.fatal_failure():
            return pool.route.pool, failure
    for pool in pools:
        if (failure := pool.out_of_choices()) and not _is_kept(run, group, attempt, failure, now):
            return pool.route.pool, failure
    return None, None


def _is_kept(
    run: RunRecord, group: Group, attempt: AttemptRecord, failure: Failure, now: float
) -> bool:
    """Whether the clusters stay for the next round, since no better place is left in this one."""
    others = (a for a in group.attempts(run) if a.outcome is None and a.number != attempt.number)
    has_rival = any(not stockout_evidence(run, other) for other in others)
    last = not has_rival and not untried(run, group, group.attempts(run))
    return last and may_go_round(run, group, failure, now)


def _gravest_failure(run: RunRecord, group: Group, attempt: AttemptRecord) -> Failure | None:
    """Return the attempt's gravest failure: one that is not retried outranks one that is."""
    clusters = run.clusters_of(attempt)
    failures = [failure for c in clusters if (failure := failure_of(c))]
    failures += [
        named(part, f) for part in dependencies_of(run, clusters) if (f := failure_of(part))
    ]
    failures = [explained(failure, *clusters) for failure in failures]

    def mildness(failure: Failure) -> tuple[bool, bool]:
        repeatable = failure.error_class in REPEATABLE
        return repeatable or group.retries(failure), repeatable

    return min(failures, key=mildness, default=None)


def may_repeat(run: RunRecord, group: Group, attempt: AttemptRecord) -> bool:
    """Whether a transient error ended the attempt, and its location may be tried again."""
    made = sum(
        a.route_index == attempt.route_index and a.cause == "repeat" for a in group.attempts(run)
    )
    return is_worth_repeating(attempt.failure, made)

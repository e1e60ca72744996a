"""Decides which of a group's attempts have won or failed, and whether a failure ends the run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from provisioner.errors import REPEATABLE, Failure
from provisioner.policy.dependencies import dependencies_of
from provisioner.policy.groups import Group
from provisioner.policy.next_location import tried_early
from provisioner.policy.obstacles import Obstacles, blocked_by_own_clusters, other_runs_in_the_way
from provisioner.state.records import AttemptRecord, ResourceRecord, RunRecord

_MAX_REPEATS = 2
_LOCATION_ERRORS = ("quota_location", "unsupported_location", "network")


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
        if failure is None:
            earlier_candidate = True
            continue
        is_open = attempt.outcome is None
        attempt = replace(attempt, failure=failure, ended_at=now)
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
        dropped = attempt.cause == "spare" or (optional and _is_specific_to_the_location(failure))
        if not (is_open and (dropped or group.retries(failure) or may_repeat(run, group, attempt))):
            message = f"{attempt.profile} failed in {attempt.location}: {failure.message}"
            return run, replace(failure, message=message)
    return run, None


def _is_specific_to_the_location(failure: Failure) -> bool:
    # An organization may allow some locations and forbid others, which is a `permission` error.
    forbidden = "constraints/gcp.resourceLocations" in failure.message
    return (failure.error_class in _LOCATION_ERRORS or forbidden) and not failure.final


def _ready(run: RunRecord, attempt: AttemptRecord) -> bool:
    return all(cluster.ready_at is not None for cluster in run.clusters_of(attempt))


def stockout_evidence(run: RunRecord, attempt: AttemptRecord) -> str | None:
    """Return evidence of a stockout. It lapses once GKE has found the machines after all."""
    unmet = (
        c for c in run.clusters_of(attempt) if not c.running or (c.failure and c.failure.symptom)
    )
    return next((cluster.evidence for cluster in unmet if cluster.evidence), None)


def _gravest_failure(run: RunRecord, group: Group, attempt: AttemptRecord) -> Failure | None:
    """Return the attempt's gravest failure: one that is not retried outranks one that is."""
    clusters = run.clusters_of(attempt)
    failures = [failure for c in clusters if (failure := _resource_failure(c))]
    for part in dependencies_of(run, clusters):
        if failure := _resource_failure(part):
            named = failure.message.startswith(part.name)
            failures.append(
                failure if named else replace(failure, message=f"{part.name}: {failure.message}")
            )
    stockout = next((f.message for f in failures if f.error_class == "stockout"), None)
    if failures and (evidence := stockout or stockout_evidence(run, attempt)):
        failures = [
            Failure("stockout", f"{evidence} Then: {f.message}") if f.symptom else f
            for f in failures
        ]

    def mildness(failure: Failure) -> tuple[bool, bool]:
        repeatable = failure.error_class in REPEATABLE
        return repeatable or group.retries(failure), repeatable

    return min(failures, key=mildness, default=None)


def _resource_failure(record: ResourceRecord) -> Failure | None:
    if record.failure:
        return record.failure
    if record.gone or record.deleting:
        return Failure("not_found", f"{record.name} was deleted from outside this run.")
    if record.disowned and (record.seen or record.ended_at is not None):
        return Failure("unknown", f"{record.name} has lost its provision-token label.")
    return None


def may_repeat(run: RunRecord, group: Group, attempt: AttemptRecord) -> bool:
    """Whether a transient error ended the attempt, and its location may be tried again."""
    failure = attempt.failure
    if failure is None or failure.error_class not in REPEATABLE or failure.final:
        return False
    made = sum(
        a.route_index == attempt.route_index and a.cause == "repeat" for a in group.attempts(run)
    )
    return made < _MAX_REPEATS

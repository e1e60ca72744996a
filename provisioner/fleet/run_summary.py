"""Reduces one ledger to the few facts that a history counts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from provisioner.errors import ErrorClass
from provisioner.policy.outcomes import as_time
from provisioner.state.choice import supplies
from provisioner.state.records import AttemptRecord, ClusterRecord, RunRecord

UNKNOWN_MACHINES = "machines not recorded"
_YEAR_3000 = 32_503_680_000


@dataclass(frozen=True)
class AttemptSummary:
    profile: str
    location: str
    machines: str
    started_at: float
    error_class: ErrorClass | None
    time_to_ready: float | None


@dataclass(frozen=True)
class RunSummary:
    started_at: float
    attempts: tuple[AttemptSummary, ...]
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
        times += [t for one in self.attempts for t in (one.started_at, one.time_to_ready or 0)]
        return all(0 <= seconds < _YEAR_3000 for seconds in times)


def summarise(run: RunRecord, now: float, project: str | None = None) -> RunSummary:
    """With a `project`, the attempts and clusters of the run's other projects are left out."""
    profiles = {one.name: one for one in run.profiles if project in (None, one.project)}
    # A claimed spare says nothing about how creates go in its location.
    own = [one for one in run.attempts if one.cause != "spare"]
    own = [one for one in own if project is None or one.profile in profiles]
    attempts = {attempt: _summarise_attempt(run, attempt) for attempt in own}
    won = {attempt.group: attempt for attempt in run.attempts if attempt.outcome == "won"}
    # A run that has been taken down no longer says whether it was handed over.
    all_won = bool(won) and all(attempt.group in won for attempt in run.attempts)
    ready = run.state == "ready" or (run.state == "down" and all_won)
    saved = ready and any(
        summary.error_class
        and attempt.number < winner.number
        and attempt.route_index != winner.route_index
        for attempt, summary in attempts.items()
        if (winner := won.get(attempt.group))
    )
    routes = {
        profile.name: tuple(e.location for e in sorted(profile.route, key=lambda e: e.spec_index))
        for profile in profiles.values()
    }
    return RunSummary(
        run.started_at,
        tuple(attempts.values()),
        routes,
        ready=ready,
        saved_by_failover=saved,
        used_spare=run.served_by_spare,
        wasted_seconds=sum(_wasted(run, own, ready, now)),
    )


def _summarise_attempt(run: RunRecord, attempt: AttemptRecord) -> AttemptSummary:
    clusters = run.clusters_of(attempt)
    times = [cluster.ready_at for cluster in clusters if cluster.ready_at is not None]
    won = attempt.outcome == "won" and bool(times)
    # An attempt that was made again once the run's own clusters had freed its quota or range
    # says nothing about the location.
    freed = any(
        (later.cause, later.group, later.route_index)
        == ("freed", attempt.group, attempt.route_index)
        for later in run.attempts[attempt.number :]
    )
    machines = attempt.machines if attempt.choices is None else supplies(attempt.choices)
    return AttemptSummary(
        attempt.profile,
        attempt.location,
        machines or UNKNOWN_MACHINES,
        attempt.started_at,
        None if won or freed else _error_class(attempt, clusters),
        max(max(times) - attempt.started_at, 0) if won else None,
    )


def _error_class(attempt: AttemptRecord, clusters: list[ClusterRecord]) -> ErrorClass | None:
    """A slow stockout is given up on Compute's evidence, long before GKE reports a failure."""
    if attempt.failure:
        return attempt.failure.error_class
    if any(cluster.evidence and cluster.ready_at is None for cluster in clusters):
        return "stockout"
    classes = (cluster.failure.error_class for cluster in clusters if cluster.failure)
    return next((one for one in classes if one != "interrupted"), None)


def _wasted(
    run: RunRecord, attempts: list[AttemptRecord], ready: bool, now: float
) -> Iterator[float]:
    """Yield the seconds of each cluster that existed and that no job got."""
    run_ended = max((attempt.ended_at or 0 for attempt in run.attempts), default=0)
    useful = (None, "won") if ready or run.state == "creating" else (None,)
    for attempt in (attempt for attempt in attempts if attempt.outcome not in useful):
        given_up = run_ended if attempt.outcome == "won" else attempt.ended_at or 0
        for cluster in run.clusters_of(attempt):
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

"""A frozen view of each try that a run has made, be it of clusters or of one pool."""

from __future__ import annotations

from dataclasses import dataclass, field

from provisioner.errors import ErrorClass
from provisioner.state.choice import request_in_words, supplies
from provisioner.state.records import AttemptRecord, PoolRecord, RunRecord
from provisioner.state.records.causes import why_try_failed


@dataclass(frozen=True)
class Attempt:
    """One try of a profile in one location or, with `pool`, of one choice of that pool."""

    profile: str
    location: str
    # "won", "failed", "abandoned" or, while it is a candidate, None.
    outcome: str | None
    error_class: ErrorClass | None
    message: str | None
    started_at: float
    ended_at: float | None
    clusters: tuple[str, ...]
    # Its clusters were a spare's, so its times say nothing of how long a create takes.
    from_spare: bool = False
    pool: str | None = field(default=None, kw_only=True)
    # Empty where GKE was left to choose among the zones of a region.
    zones: tuple[str, ...] = field(default=(), kw_only=True)
    # Such as "g2-standard-8+nvidia-l4+spot".
    machines: str | None = field(default=None, kw_only=True)
    # The location, with the machines and their zones wherever it does not tell those.
    where: str = field(default="", kw_only=True)

    @property
    def subject(self) -> str:
        return f"{self.profile}, pool {self.pool}" if self.pool else self.profile


def attempts_of(run: RunRecord) -> tuple[Attempt, ...]:
    """Return each attempt, followed by the tries of its pools."""
    found = []
    for attempt in run.attempts:
        found.append(_of_clusters(run, attempt))
        tries = (one for one in run.pools if one.attempt == attempt.number and not one.inline)
        found += map(_of_pool, tries)
    return tuple(found)


def _of_clusters(run: RunRecord, attempt: AttemptRecord) -> Attempt:
    records, choices = run.clusters_of(attempt), attempt.choices or ()
    # An attempt that was abandoned has its clusters' final errors, if any came later.
    failure = attempt.failure or next((c.failure for c in records if c.failure), None)
    has_fallbacks = any(entry.variant for entry in run.profile(attempt.profile).route)
    return Attempt(
        attempt.profile,
        attempt.location,
        "failed" if attempt.outcome == "deferred" else attempt.outcome,
        failure.error_class if failure else None,
        failure.message if failure else None,
        attempt.started_at,
        attempt.ended_at,
        tuple(record.name for record in records),
        attempt.cause == "spare",
        zones=tuple(sorted({zone for choice in choices for zone in choice.zones})),
        machines=supplies(choices) if choices else attempt.machines,
        where=request_in_words(attempt.location, choices, () if has_fallbacks else choices),
    )


def _of_pool(pool: PoolRecord) -> Attempt:
    failure, failed = why_try_failed(pool), pool.failure and pool.cancelled_at is None
    given_up = "abandoned" if pool.doom or pool.gone else None
    return Attempt(
        pool.profile,
        pool.location,
        "won" if pool.won or pool.draining else "failed" if failed else given_up,
        failure.error_class if failure else None,
        failure.message if failure else None,
        pool.started_at,
        pool.ready_at or pool.ended_at,
        (pool.cluster,),
        pool=pool.pool,
        zones=pool.choice.zones,
        machines=pool.choice.supply,
        where=f"{', '.join(pool.choice.zones) or pool.location} with {pool.choice.supply}",
    )

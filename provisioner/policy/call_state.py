"""The errors and retries of one process's calls about a resource, updated after each call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from provisioner.errors import REPEATABLE, Failure
from provisioner.policy.observations import Ended, Failed, NotDeleted, Observation
from provisioner.policy.ownership import Found, Owner

# Gives the pause after so many failures in a row, and the server's Retry-After.
Delay = Callable[[int, float | None], float]

_MAX_FAILED_DELETES = 3
# A change of roles can take minutes to spread, so a refused read is repeated for this many polls.
_POLLS_LOCKED_OUT = 60
_RETRY_AFTER_A_SIGNAL = 0.2


@dataclass(frozen=True)
class Reading:
    """The result of one read of a resource, and of the delete that may have followed it."""

    began: float
    owner: Owner = "unknown"
    # Set only if the resource is ours.
    found: Found | None = None
    # The kind's own view of the create operation, for diagnostics.
    operation: Any = None
    error: Failure | None = None
    retry_after: float | None = None
    observations: tuple[Observation, ...] = ()
    # The run has expired by its ledger, but the resource itself carries a later expiry.
    not_expired: bool = False

    @property
    def details(self) -> Any:
        """The kind's own view of the resource, if that is there and ours."""
        return self.found.details if self.found else None

    @property
    def create_ended(self) -> bool:
        return any(isinstance(observation, Ended) for observation in self.observations)


@dataclass(frozen=True)
class CallState:
    """None of this has to survive a crash, so none of it is in the ledger."""

    # When the last read that did not find the resource began.
    missed_at: float | None = None
    # The latest error, the count of errors in a row, and when the first of those came.
    error: Failure | None = None
    retry_after: float | None = None
    errors: int = 0
    erring_since: float = 0.0

    delete_tried: bool = False
    next_delete_at: float = 0.0
    failed_deletes: int = 0
    given_up: bool = False
    not_expired: bool = False


def after_read(
    calls: CallState, reading: Reading, should_delete: bool, now: float, delay: Delay
) -> CallState:
    error, missed = reading.error, reading.owner in ("nobody's", "unknown")
    calls = replace(
        calls,
        missed_at=reading.began if missed else calls.missed_at,
        error=error,
        retry_after=reading.retry_after,
        errors=calls.errors + 1 if error else 0,
        erring_since=calls.erring_since if calls.errors else reading.began,
        given_up=calls.given_up or (should_delete and is_lasting(error)),
    )
    if any(isinstance(seen, NotDeleted) and seen.operation for seen in reading.observations):
        failed = calls.failed_deletes + 1
        calls = replace(calls, failed_deletes=failed, given_up=failed > _MAX_FAILED_DELETES)
        return replace(calls, next_delete_at=now + delay(failed, None))
    return calls


def after_delete_try(
    calls: CallState, reading: Reading, now: float, poll: float, delay: Delay, *, cancelled: bool
) -> CallState:
    next_at = now if reading.create_ended else now + poll
    calls = replace(
        calls, delete_tried=True, next_delete_at=next_at, not_expired=reading.not_expired
    )
    calls = after_read(calls, reading, True, now, delay)
    next_at = calls.next_delete_at
    if reading.error:
        next_at = now + delay(calls.errors, reading.retry_after)
    if cancelled:
        next_at = min(next_at, now + _RETRY_AFTER_A_SIGNAL)
    return replace(calls, next_delete_at=next_at)


def after_signal(calls: CallState, *, deleting: bool) -> CallState:
    """A signal leaves only seconds, so each delete that is not yet accepted is retried at once."""
    return replace(calls, delete_tried=deleting, next_delete_at=0, errors=0, error=None)


def observed(
    calls: CallState, reading: Reading, should_delete: bool, now: float, poll: float
) -> tuple[Observation, ...]:
    """Return the observations to store. `calls` has already been updated with `reading`."""
    error = reading.error
    if error and should_delete:
        return *reading.observations, NotDeleted(error)
    locked_out = is_lasting(error) and reading.owner == "unknown"
    if error and locked_out and now > calls.erring_since + _POLLS_LOCKED_OUT * poll:
        return *reading.observations, Failed(replace(error, final=True))
    return reading.observations


def is_lasting(error: Failure | None) -> bool:
    return error is not None and error.error_class not in REPEATABLE

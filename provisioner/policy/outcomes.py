"""How a run ends or gets a later expiry, as changes to its record.

To doom a resource is to record that it must be deleted, and why.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import Literal

from provisioner.errors import Failure
from provisioner.policy.dependencies import needed_tokens
from provisioner.state.records import Doom, Key, NetworkRecord, Record, ResourceRecord, RunRecord

INTERRUPTED = Failure("interrupted", "Stopped by a signal.")


@dataclass(frozen=True)
class Ending:
    """Why Up stops before its run is ready."""

    state: Literal["failed", "interrupted", "down"]
    failure: Failure | None = None
    # Leave the clusters that exist, for the user to look at.
    keep: bool = False
    # It ran out of time, so running it again later may work.
    exhausted: bool = False


@dataclass(frozen=True)
class NewExpiry:
    """An expiry that is already on the labels of the resources in `relabelled`."""

    expires_at: int | None
    relabelled: frozenset[Key]
    # What the labels say, which on a claimed spare may be later.
    label: int | None


def doom(run: RunRecord, reason: Doom, which: Callable[[ResourceRecord], bool]) -> RunRecord:
    def change(record: Record) -> Record:
        return replace(record, doom=reason) if record.wanted and which(record) else record

    return run.with_resources(change)


def doom_unneeded(run: RunRecord, reason: Doom, spared: Container[str] = ()) -> RunRecord:
    """Doom the network parts that no wanted cluster depends on, but for the tokens `spared`."""
    needed = needed_tokens(run)

    def unneeded(record: ResourceRecord) -> bool:
        kept = record.token in needed or record.token in spared
        return isinstance(record, NetworkRecord) and not kept

    return doom(run, reason, unneeded)


def fail(
    run: RunRecord, failure: Failure | None, now: float, *, keep: bool, exhausted: bool = False
) -> RunRecord:
    run = replace(_abandon(run, now), state="failed", failure=failure, exhausted=exhausted)
    run = doom(run, "rollback", lambda record: not (keep and _is_worth_keeping(run, record)))
    return doom_unneeded(run, "rollback")


def _is_worth_keeping(run: RunRecord, record: ResourceRecord) -> bool:
    """An existing cluster stays in the run only as the way to what the run has done in it."""
    if record.ours:
        return record.may_exist
    pools = run.pools_of(record)
    return record.ready_at is not None or any(one.wanted and one.may_exist for one in pools)


def roll_back(run: RunRecord, ending: Ending, now: float) -> RunRecord:
    """End a run that is still creating. One that was handed over is never rolled back."""
    if run.state != "creating":
        return run
    if ending.state == "down":
        return take_down(run, now)
    if ending.state == "failed":
        return fail(run, ending.failure, now, keep=ending.keep, exhausted=ending.exhausted)
    run = replace(_abandon(run, now), state="interrupted", failure=ending.failure)
    return doom(run, "interrupted", lambda record: True)


def may_be_rolled_back(run: RunRecord) -> bool:
    """Whether the run was never handed over, and its `up` would not have kept it on a failure."""
    return run.state == "creating" and not run.keep_on_failure


def roll_back_if_failed(run: RunRecord, now: float) -> RunRecord:
    """End a run that no `up` is left to fail over, if a cluster or a visiting pool has failed."""
    failure = next((one.failure for one in run.expiring if one.failure and not one.doom), None)
    return fail(run, failure, now, keep=False) if failure else run


def end_without_deleting(run: RunRecord, ending: Ending) -> RunRecord:
    """Return how Up reports a run that somebody may be using. This is never stored."""
    if run.state not in ("creating", "ready"):
        return run
    return replace(run, state=ending.state, failure=ending.failure, exhausted=ending.exhausted)


def take_down(run: RunRecord, now: float, profile: str | None = None) -> RunRecord:
    """Doom one profile's resources, or all. A live `up` creates no more of them."""
    profiles = tuple(
        replace(p, down=True) if profile in (None, p.name) else p for p in run.profiles
    )
    run = replace(_abandon(run, now, profile), profiles=profiles)
    if all(p.down for p in profiles) and run.state in ("creating", "ready"):
        run = replace(run, state="down")
    run = doom(run, "down", lambda record: profile in (None, record.profile))
    # While Up goes on, another profile's next attempt may need what none needs now.
    return run if run.state == "creating" else doom_unneeded(run, "down")


def move_expiry(run: RunRecord, new: NewExpiry) -> RunRecord:
    """The ledger's expiry only grows, and never passes the label of anything that is wanted."""
    covered = all(one.key in new.relabelled for one in run.expiring if one.wanted)
    later = as_time(new.expires_at) > as_time(run.expires_at)
    if not (covered and later):
        return run
    spare = run.spare and replace(run.spare, label_expiry=_later(run.spare.label_expiry, new.label))
    return replace(run, expires_at=new.expires_at, spare=spare)


def label_expiry(run: RunRecord, expires_at: int | None) -> int | None:
    """Return what the labels must say for the run to have this expiry.

    A claimed spare's label may be late enough already. It still moves by a second, which tells a
    janitor that has read the ledger before the change to leave the cluster.
    """
    if run.spare is None:
        return expires_at
    known, moved = run.spare.label_expiry, as_time(expires_at) > as_time(run.expires_at)
    return _later(expires_at, known and known + moved)


def latest_expired_label(run: RunRecord, now: float) -> float:
    """Return the latest expiry label that lets a cluster of an expired run be deleted."""
    return max(now, as_time(run.spare.label_expiry)) if run.spare else now


def expiry_after(ttl: float | None, now: float) -> int | None:
    return None if ttl is None or now + ttl == math.inf else math.ceil(now + ttl)


def as_time(expires_at: int | None) -> float:
    return math.inf if expires_at is None else expires_at


def _later(one: int | None, other: int | None) -> int | None:
    return max(one, other, key=as_time)


def _abandon(run: RunRecord, now: float, profile: str | None = None) -> RunRecord:
    for attempt in run.attempts:
        if attempt.outcome is None and profile in (None, attempt.profile):
            run = run.with_attempt(replace(attempt, outcome="abandoned", ended_at=now))
    return run

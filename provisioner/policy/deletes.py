"""When to delete a resource, and how long to wait for that."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Literal

from provisioner.errors import MAX_TRIES
from provisioner.policy.call_state import CallState
from provisioner.policy.outcomes import latest_expired_label
from provisioner.policy.ownership import Found
from provisioner.spec import Timing
from provisioner.state.records import Record, ResourceRecord, RunRecord

# How long cleanup waits: until resources are confirmed gone; until their deletes are accepted,
# except those that are stuck in their create; or only to send what Google will take now.
WaitUntil = Literal["gone", "accepted", "now"]
# Chooses the resources that a workflow deletes, given the time.
ShouldDelete = Callable[[RunRecord, ResourceRecord, float], bool]

CLEANUP_TIMEOUT = 45 * 60.0
# The longest pause that a command with `--no-wait` accepts before a try.
LONGEST_SHORT_PAUSE = 5.0
_TRIES_WITHOUT_WAITING = 4
# The first is a time for a try. The other two are times until which to wait.
_NEVER, _FOREVER, _NOT_AT_ALL = math.inf, math.inf, -math.inf


def shared_poll(polls: Collection[float]) -> float:
    """Return one interval for polling several runs: the nearest to the default in their range."""
    return min(max(Timing().poll, min(polls)), max(polls))


def is_doomed(run: RunRecord, record: ResourceRecord, now: float) -> bool:
    return record.doom is not None


def is_doomed_or_expired(run: RunRecord, record: ResourceRecord, now: float) -> bool:
    """Expiry is never recorded as a doom, since a fresh read of the label may overrule it."""
    return record.doom is not None or run.expired(now)


def goes_with_its_project(run: RunRecord, record: ResourceRecord) -> bool:
    """A leased project is released at the run's end, and Boskos then wipes it."""
    return run.is_leased(record, "held")


def close_unsent(run: RunRecord, should_delete: ShouldDelete, now: float) -> RunRecord:
    """Mark as gone each resource that is to be deleted and was never created."""

    def change(record: Record) -> Record:
        unsent = record.ours and not record.gone and not record.may_exist
        closed = unsent and should_delete(run, record, now)
        return replace(record, gone_at=now) if closed else record

    return run.with_resources(change)


def close_uses(run: RunRecord, should_delete: ShouldDelete, now: float) -> RunRecord:
    """End the run's use of each existing cluster that it has finished with. That takes no call.

    An expiry does so only once the pools have gone, since their labels may overrule it.
    """

    def change(record: Record) -> Record:
        if record.ours or record.gone or not should_delete(run, record, now):
            return record
        over = record.doom or all(pool.gone for pool in run.pools_of(record))
        return replace(record, gone_at=now) if over else record

    return run.with_resources(change) if run.existing_clusters else run


def follow_parents(run: RunRecord) -> RunRecord:
    """Doom each resource whose parent is doomed, and mark as gone each whose parent has gone."""

    def change(record: Record) -> Record:
        parent = run.parent_of(record)
        if parent is None or parent.wanted or record.gone:
            return record
        record = replace(record, doom=record.doom or parent.doom)
        return replace(record, gone_at=parent.gone_at, deleting=False) if parent.gone else record

    return run.with_resources(change) if any(one.parent for one in run.resources) else run


def next_try_at(record: ResourceRecord, calls: CallState) -> float:
    """Return when to read the resource with a view to deleting it."""
    if calls.not_expired:
        return _NEVER
    if not calls.delete_tried:
        return 0
    if record.may_cancel and record.seen and not (calls.given_up or record.disowned):
        return calls.next_delete_at
    # While a create or a delete is running, the polls show when it ends.
    blocked = (record.creating or record.deleting or record.disowned) and not calls.errors
    return _NEVER if calls.given_up or blocked else calls.next_delete_at


def after_fresh_read(
    run: RunRecord, record: ResourceRecord, found: Found, now: float, *, create_just_ended: bool
) -> Literal["delete", "wait", "not expired", "no expiry"]:
    """Decide about a resource that a read has just proved ours."""
    if record.doom is None and found.expires_at is None:
        return "no expiry"
    if record.doom is None and (found.expires_at or 0) > latest_expired_label(run, now):
        return "not expired"
    creating = found.status == "PROVISIONING" and record.ended_at is None
    stopping = found.status == "STOPPING" and not record.delete_failed
    # A create's final error goes into the ledger before the delete removes its traces.
    return "wait" if creating or stopping or record.deleting or create_just_ended else "delete"


def undeletable(record: ResourceRecord, calls: CallState) -> bool:
    return calls.given_up or record.disowned


def worth_waiting_until(
    record: ResourceRecord, calls: CallState, until: WaitUntil, grace: float
) -> float:
    """Return the time after which cleanup no longer waits for this resource."""
    if undeletable(record, calls) or calls.not_expired:
        return _NOT_AT_ALL
    if until == "gone":
        return _FOREVER
    if record.deleting:
        return _FOREVER if until == "accepted" and record.delete_is_checked_late else _NOT_AT_ALL
    retrying = _FOREVER if _may_be_accepted_at_once(record, calls) else _NOT_AT_ALL
    if until == "now":
        return retrying
    if record.creating:
        stuck = record.evidence or (record.failure and record.failure.error_class == "stockout")
        return _NOT_AT_ALL if stuck else max((record.sent_at or 0) + grace, retrying)
    if calls.errors < MAX_TRIES:
        return _FOREVER
    # A cluster that is busy with a repair or an upgrade is awaited as long as a create is.
    return calls.erring_since + grace if _busy(calls) else _NOT_AT_ALL


def blocked_parent_worth_waiting_until(children: Iterable[ResourceRecord], grace: float) -> float:
    """A cancelled create ends in about a minute. Cleanup waits for others for their own sake."""
    return max(
        child.cancelled_at + grace if child.cancelled_at else _NOT_AT_ALL for child in children
    )


def far_enough(
    record: ResourceRecord, until: WaitUntil, dependents: Iterable[ResourceRecord] = ()
) -> bool:
    """Whether the delete has got as far as was asked."""
    if record.gone or until == "gone":
        return record.gone
    # A create that is stuck is GKE's doing, and must not fail a green job.
    stuck = any(one.creating for one in (record, *dependents))
    return record.deleting or (until == "accepted" and stuck)


def _busy(calls: CallState) -> bool:
    return calls.error is not None and calls.error.is_busy


def _may_be_accepted_at_once(record: ResourceRecord, calls: CallState) -> bool:
    """Whether a delete is due, or has only met a transient error."""
    if not calls.errors:
        return not record.creating
    put_off = (calls.retry_after or 0) > LONGEST_SHORT_PAUSE
    return not _busy(calls) and not put_off and calls.errors < _TRIES_WITHOUT_WAITING

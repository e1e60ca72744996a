"""Deletes resources, each after a fresh read that proves it ours. Every workflow deletes here."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

from provisioner.engine.deadlines import DELETES_END
from provisioner.engine.dependents import Dependents
from provisioner.engine.kind import CancellableKind
from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.reader import Reader, with_error, with_observations
from provisioner.engine.sender import CREATES
from provisioner.engine.workers import Lane
from provisioner.errors import Failure
from provisioner.gke.client import CallError
from provisioner.policy.call_state import Reading
from provisioner.policy.deletes import (
    WaitUntil,
    after_fresh_read,
    blocked_parent_worth_waiting_until,
    next_try_at,
    worth_waiting_until,
)
from provisioner.policy.observations import CancelSent, Deleting
from provisioner.policy.ownership import Found
from provisioner.state.records import ResourceRecord, RunRecord

# After a signal there is time for only a few round trips, so nearly all deletes must go at once.
DELETES = Lane("delete", 128)
# However short a timeout is, each delete gets this many seconds for its first try.
SHORTEST_TIMEOUT = 2.0
# A read that began longer ago than this many seconds is made again.
_FRESH_FOR = 1.0
_NO_EXPIRY = Failure("invalid", "Its expiry label is missing or malformed, so it is left.")


class Deleter:
    """Holds the only call to delete."""

    def __init__(
        self,
        loop: Loop,
        # Time-boxed work that a delete waits for, unless a signal has come.
        held_back: Callable[[Tracked], bool] = lambda one: False,
        *,
        dry_run: bool = False,
        # Cleanup that waits only for acceptance does not stay for these while others must go first.
        left_for_later: Callable[[RunRecord, ResourceRecord], bool] = lambda run, record: False,
    ) -> None:
        self._loop, self._held_back, self._dry_run = loop, held_back, dry_run
        self._left_for_later, self._first_tries_until = left_for_later, math.inf

    def act(self) -> None:
        loop, cancelled = self._loop, self._loop.world.cancellation.requested
        dependents = Dependents(loop)
        for one in loop.live():
            if (
                not one.should_delete
                or loop.workers.running(DELETES, one.key)
                or dependents.of(one)
            ):
                continue
            at = next_try_at(one.record, one.calls)
            if at > loop.now():
                loop.wake_at(at)
            elif cancelled or not self._held_back(one):
                job = partial(self._read_and_delete, loop.reader(one), one.last_look, cancelled)
                then = partial(loop.take_reading, one.key, delete_try=True)
                loop.workers.start(DELETES, one.key, job, then)

    def waiting(self, until: WaitUntil, deadline: float) -> bool:
        """Whether there is still something to stay for. It sets the loop's timer for the end."""
        loop, cancellation = self._loop, self._loop.world.cancellation
        self._first_tries_until = min(self._first_tries_until, loop.now() + SHORTEST_TIMEOUT)
        first_deadline, end = max(deadline, self._first_tries_until), -math.inf
        if cancellation.requested:
            until, deadline = "now", cancellation.requested_at + DELETES_END
            first_deadline = deadline
            # A create's reply names its operation, which saves `down` the wait for `settle`.
            end = deadline if loop.workers.any_running(CREATES) else end
        dependents = Dependents(loop)
        for one in (one for one in loop.live() if one.should_delete):
            if first := dependents.of(one):
                end = max(end, min(self._stay_for_dependents(one, first, until), deadline))
            elif not one.calls.delete_tried:
                end = max(end, first_deadline)
            else:
                end = max(end, min(self._stay_until(one, until), deadline))
        loop.wake_at(end)
        return loop.now() < end

    def _stay_for_dependents(self, one: Tracked, first: list[Tracked], until: WaitUntil) -> float:
        """A delete that has to wait for others is worth it only while all of those are going."""
        later = until == "accepted" and self._left_for_later(one.ledger.run, one.record)
        if until == "now" or later or self._dry_run:
            return -math.inf

        def stay_for(other: Tracked) -> float:
            if not other.should_delete or other.undeletable:
                return -math.inf
            going = other.record.deleting or not other.calls.delete_tried
            return math.inf if going else self._stay_until(other, until)

        return min(map(stay_for, first))

    def _stay_until(self, one: Tracked, until: WaitUntil) -> float:
        if self._loop.workers.running(DELETES, one.key) and not one.calls.errors:
            return math.inf
        if self._dry_run:
            return -math.inf
        run, grace = one.ledger.run, one.ledger.run.timing.cleanup_grace
        if until == "accepted" and (children := run.creating_in(one.record)):
            return blocked_parent_worth_waiting_until(children, grace)
        return worth_waiting_until(one.record, one.calls, until, grace)

    def _read_and_delete(self, reader: Reader, reading: Reading | None, cancelled: bool) -> Reading:
        if reading is None or reader.now() > reading.began + _FRESH_FOR:
            reading = reader.read(operations=not cancelled)
        record, ours = reader.record, reading.found
        if ours is None:
            return reading
        run, now = self._loop.tracked[record.key].ledger.run, reader.clock.google_now()
        step = after_fresh_read(run, record, ours, now, create_just_ended=reading.create_ended)
        if step == "no expiry":
            return replace(reading, error=_NO_EXPIRY)
        # The read may have taken long enough for the decision to have been withdrawn.
        withdrawn = not self._loop.tracked[record.key].should_delete
        if step == "wait" and record.may_cancel and not (self._dry_run or withdrawn):
            return with_observations(reading, _cancel(reader, run, ours))
        if step != "delete" or self._dry_run or withdrawn:
            return replace(reading, not_expired=step == "not expired")
        try:
            operation = self._loop.own_kind(record).delete(run, record, ours)
            return with_observations(reading, Deleting(operation))
        except CallError as error:
            # Google words its refusal to delete a busy resource in several ways.
            if ours.status != "RUNNING" and error.error_class == "invalid":
                return replace(reading, error=Failure("busy", str(error)))
            return replace(reading, error=None) if error.not_found else with_error(reading, error)


def _cancel(reader: Reader, run: RunRecord, ours: Found) -> CancelSent:
    """Most projects are not allowed to cancel a create, so a refusal is no error."""
    try:
        cast(CancellableKind[Any], reader.kind).cancel(run, reader.record, ours)
    except CallError:
        return CancelSent(accepted=False)
    return CancelSent(accepted=True)

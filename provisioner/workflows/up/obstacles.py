"""Waits for other runs' resources that are being deleted, and that may be in an attempt's way.

`run` ends once its deletes are accepted, so its clusters keep their quota, ranges and names for
some minutes. Only the store's own runs and spares are known, and nothing of theirs is changed.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from provisioner.engine.deadlines import call_all, call_by
from provisioner.engine.loop import Loop
from provisioner.engine.workers import Lane
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.gke.client import CallError
from provisioner.policy.deletes import is_doomed_or_expired
from provisioner.policy.failover.obstacles import Obstacles, may_hold, refusals
from provisioner.state.ledger import Ledger, open_run_ids, read_run
from provisioner.state.records import AttemptRecord, ResourceRecord, RunRecord
from provisioner.workflows.stocks import read_stocks

_READS = Lane("obstacles", 4)
_STORE_TIMEOUT = 10.0
# A delete that is due may have no process left to send it, so the wait ends after this many polls
# that show none going or gone.
_IDLE_POLLS = 6


@dataclass(frozen=True)
class _Wait:
    state: Obstacles
    records: tuple[ResourceRecord, ...] = ()
    idle_polls: int = 0
    next_poll: float = math.inf


class ObstacleWatch:
    """A part of Up's loop. It reads the store only after a create has been refused."""

    def __init__(self, loop: Loop, ledger: Ledger) -> None:
        self._loop, self._ledger = loop, ledger
        self._waits: dict[int, _Wait] = {}

    def snapshot(self) -> dict[int, Obstacles]:
        """Return what is known by attempt. One that is missing has yet to be looked up."""
        return {number: wait.state for number, wait in self._waits.items()}

    def act(self) -> None:
        loop, run = self._loop, self._ledger.run
        for attempt in run.attempts if run.state == "creating" else ():
            number, wait = attempt.number, self._waits.get(attempt.number)
            if attempt.outcome not in (None, "deferred") or loop.workers.running(_READS, number):
                continue
            if wait is None and attempt.cause != "freed" and refusals(run, attempt):
                job = partial(self._look_up, run, attempt)
                loop.workers.start(_READS, number, job, partial(self._looked_up, number))
            elif wait and loop.now() >= wait.next_poll:
                job = partial(self._poll, wait)
                loop.workers.start(_READS, number, job, partial(self._waits.__setitem__, number))
            elif wait:
                loop.wake_at(wait.next_poll)

    def _look_up(self, run: RunRecord, attempt: AttemptRecord) -> _Wait:
        world, refused = self._loop.world, refusals(run, attempt)
        found = tuple(
            record
            for other in _stored_runs(world)
            if other.id != run.id and other.endpoint == run.endpoint
            for record in other.resources
            if _was_going(other, record, attempt.started_at, world.runtime.now())
            and any(may_hold(record, *refusal) for refusal in refused)
        )
        return self._poll(_Wait("going", found)) if found else _Wait("none")

    def _looked_up(self, number: int, wait: _Wait) -> None:
        self._waits[number] = wait
        if wait.records:
            names = ", ".join(record.name for record in wait.records)
            message = f"may be in the way, and being deleted by another run: {names}"
            self._loop.world.say("notice", message, self._ledger.run.id)

    def _poll(self, wait: _Wait) -> _Wait:
        left, progress = [], False
        for record in wait.records:
            try:
                found = self._loop.kinds[record.kind].get(record)
            except CallError:
                left.append(record)
                continue
            if found and found.token == record.token:
                left.append(record)
                progress |= found.status == "STOPPING" and not record.delete_failed
            else:
                progress = True
        idle_polls = 0 if progress else wait.idle_polls + 1
        if not left or idle_polls > _IDLE_POLLS:
            return _Wait("gone")
        return _Wait("going", tuple(left), idle_polls, self._loop.now() + self._loop.poll)


def _was_going(run: RunRecord, record: ResourceRecord, since: float, now: float) -> bool:
    """One that has gone since the attempt began may still have been in its way."""
    due = record.deleting or is_doomed_or_expired(run, record, now)
    existed = record.seen or record.operation is not None
    return due and existed and not record.disowned and (record.gone_at or since) >= since


def _stored_runs(world: World) -> Sequence[RunRecord]:
    """What cannot be read in time is left out, and the create's own error then stands."""
    store, until = world.store, world.runtime.now() + _STORE_TIMEOUT
    runs = [spare.run for slot in read_stocks(world, until).slots.values() for spare in slot.spares]
    with contextlib.suppress(ProvisionError):
        run_ids = call_by(world, until, store.location, partial(open_run_ids, store))
        reads = {one: partial(read_run, store, one, retired=False) for one in run_ids}
        runs += filter(None, call_all(world, until, reads, []).values())
    return runs

"""Reads the stockout board before a run, and tells it what the run finds. It never fails a run."""

from __future__ import annotations

import contextlib
from functools import partial

from provisioner.engine.deadlines import NoAnswerError, call_by
from provisioner.engine.loop import Loop
from provisioner.engine.workers import Lane
from provisioner.engine.world import World
from provisioner.policy.stockout_notes import bears_on, found_empty
from provisioner.state.board import Stockout, read_board, update_board
from provisioner.state.ledger import Ledger
from provisioner.state.records import AttemptRecord, RunRecord
from provisioner.state.store import StoreError

# The board may delay a run by two seconds in all: this much to read, and the rest to write.
_READ_TIMEOUT, _WRITE_TIMEOUT = 1.0, 0.7
_WRITES = Lane("board", 1)
_WON = "won"


def recent_notes(world: World, memory: float) -> list[Stockout]:
    if not memory:
        return []
    now = world.runtime.now()
    try:
        board = call_by(world, now + _READ_TIMEOUT, "It", partial(read_board, world.store))
    except (StoreError, NoAnswerError) as error:
        world.say("notice", f"Going on without the stockout board. {error}")
        return []
    return [n for n in board if n.endpoint == world.endpoint and n.noted_at > now - memory]


class BoardWriter:
    """A part of Up's loop. It notes each stockout, and clears notes that a success disproves."""

    def __init__(self, loop: Loop, ledger: Ledger, memory: float) -> None:
        self._loop, self._ledger, self._memory = loop, ledger, memory
        # What a resumed run knew already has been written.
        self._written = {(a.number, _finding(ledger.run, a)) for a in ledger.run.attempts}
        self._until = 0.0

    def act(self) -> None:
        loop, run = self._loop, self._ledger.run
        for attempt in run.attempts if self._memory else ():
            finding = _finding(run, attempt)
            if finding and (key := (attempt.number, finding)) not in self._written:
                self._written.add(key)
                write = partial(self._write, run, attempt, finding, loop.now())
                loop.workers.start(_WRITES, key, write, lambda _: None)

    def writing(self) -> bool:
        """Whether Up, which has nothing else to wait for, should stay a moment for a write."""
        loop = self._loop
        self._until = self._until or loop.now() + _WRITE_TIMEOUT
        loop.wake_at(self._until)
        in_time = loop.now() < self._until and not loop.world.cancellation.requested
        return in_time and loop.workers.any_running(_WRITES)

    def _write(self, run: RunRecord, attempt: AttemptRecord, finding: str, now: float) -> None:
        if (choices := attempt.choices) is None:
            return
        empty = {} if finding == _WON else found_empty(finding, attempt.location, choices)
        until = now + self._memory
        new = [Stockout(run.endpoint, *found, run.id, now, until) for found in empty.items()]

        def outdated(note: Stockout) -> bool:
            if note.endpoint != run.endpoint:
                return False
            if finding == _WON:
                return bears_on(note, attempt.location, choices) and note.noted_at <= now
            return note.machines == empty.get(note.location)

        def edit(board: list[Stockout]) -> list[Stockout]:
            return [note for note in board if note.until > now and not outdated(note)] + new

        with contextlib.suppress(StoreError):
            update_board(self._loop.world.store, edit)


def _finding(run: RunRecord, attempt: AttemptRecord) -> str | None:
    """Return the words of the attempt's stockout, or that it has won."""
    if attempt.outcome == "won":
        # A spare may have got its machines long before the stockout began.
        return None if attempt.cause == "spare" else _WON
    if attempt.failure and attempt.failure.error_class == "stockout":
        return attempt.failure.message
    if attempt.outcome is None:
        return next((c.evidence for c in run.clusters_of(attempt) if c.evidence), None)
    return None

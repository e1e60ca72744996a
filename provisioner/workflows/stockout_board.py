"""Reads the stockout board before a run, and tells it what the run finds. It never fails a run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from provisioner.engine.deadlines import NoAnswerError, call_by
from provisioner.engine.loop import Loop
from provisioner.engine.workers import Lane
from provisioner.engine.world import World
from provisioner.errors import Failure
from provisioner.policy.failover.attempts import stockout_evidence
from provisioner.policy.routes.stockout_notes import bears_on, found_empty
from provisioner.state.board import Stockout, read_board, update_board
from provisioner.state.choice import Choice
from provisioner.state.ledger import Ledger
from provisioner.state.records import RunRecord
from provisioner.state.records.causes import evidence_of
from provisioner.state.store import StoreError

# The board may delay a run by two seconds in all: this much to read, and the rest to write.
_READ_TIMEOUT, _WRITE_TIMEOUT = 1.0, 0.7
_WRITES = Lane("board", 1)


class _Finding(NamedTuple):
    """What one attempt, or one try of a pool, has shown about the machines that it asked for."""

    source: int | str
    location: str
    choices: tuple[Choice, ...]
    # The words of its stockout, or None if it got them.
    stockout: str | None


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
        self._written = set(_findings(ledger.run))
        self._until = 0.0

    def act(self) -> None:
        loop, run = self._loop, self._ledger.run
        for finding in _findings(run) if self._memory else ():
            if finding not in self._written:
                self._written.add(finding)
                write = partial(self._write, run, finding, loop.now())
                loop.workers.start(_WRITES, finding, write, lambda _: None)

    def writing(self) -> bool:
        """Whether Up, which has nothing else to wait for, should stay a moment for a write."""
        loop = self._loop
        self._until = self._until or loop.now() + _WRITE_TIMEOUT
        loop.wake_at(self._until)
        in_time = loop.now() < self._until and not loop.world.cancellation.requested
        return in_time and loop.workers.any_running(_WRITES)

    def _write(self, run: RunRecord, finding: _Finding, now: float) -> None:
        _, location, choices, stockout = finding
        empty = found_empty(stockout, location, choices) if stockout else {}
        until = now + self._memory
        new = [Stockout(run.endpoint, *found, run.id, now, until) for found in empty.items()]

        def outdated(note: Stockout) -> bool:
            if note.endpoint != run.endpoint:
                return False
            if not stockout:
                return bears_on(note, location, choices) and note.noted_at <= now
            return note.machines == empty.get(note.location)

        def edit(board: list[Stockout]) -> list[Stockout]:
            return [note for note in board if note.until > now and not outdated(note)] + new

        with contextlib.suppress(StoreError):
            update_board(self._loop.world.store, edit)


def _findings(run: RunRecord) -> Iterator[_Finding]:
    for attempt in run.attempts:
        if attempt.choices is None or attempt.failed_pool:
            continue
        evidence = None if attempt.outcome else stockout_evidence(run, attempt)
        stockout = _stockout_in(attempt.failure) or evidence
        # A spare may have got its machines long before the stockout began.
        if stockout or (attempt.outcome == "won" and attempt.cause != "spare"):
            yield _Finding(attempt.number, attempt.location, attempt.choices, stockout)
    for pool in run.pools:
        stockout = None if pool.won else _stockout_in(pool.failure) or evidence_of(pool)
        if stockout or pool.won:
            yield _Finding(pool.token, pool.location, (pool.choice,), stockout)


def _stockout_in(failure: Failure | None) -> str | None:
    return failure.message if failure and failure.error_class == "stockout" else None

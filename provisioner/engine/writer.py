"""Writes ledgers on worker threads, so that a slow or locked store cannot hold up a delete."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from provisioner.engine.deadlines import WRITES_END
from provisioner.engine.workers import Lane, Workers
from provisioner.engine.world import World
from provisioner.state.ledger import Edit, Ledger, Stored
from provisioner.state.store import StoreError, or_store_error

_WRITES = Lane("write", 32)
# The loop waits this long for a write, since a bucket takes one a second, and then goes on from
# memory. After a signal it waits only as long as a disk needs.
_LONGEST_WAIT, _WAIT_AFTER_A_SIGNAL = 1.5, 0.1
# At the end, it waits this long for each further write to finish.
_LAST_WAIT = 3.0


@dataclass(frozen=True)
class Outage:
    """A ledger's writes have been slow or failing since a time."""

    since: float
    error: StoreError | None = None
    failed_at: float = -math.inf


class LedgerWriter:
    """Belongs to the loop's thread, which is the only one that changes the ledgers."""

    def __init__(self, world: World, wake_loop: Callable[[], None]) -> None:
        self._world, self._now = world, world.runtime.now
        self._workers = Workers(world.runtime, lambda: None if self._waiting else wake_loop())
        self._waiting, self._last_result_at = False, 0.0
        self._written: dict[Ledger, None] = {}
        self.outages: dict[Ledger, Outage] = {}

    def writing(self, ledger: Ledger) -> bool:
        return self._workers.running(_WRITES, ledger)

    def collect(self) -> list[Ledger]:
        """Return the ledgers that have been written since the last call."""
        self._workers.collect()
        written, self._written = list(self._written), {}
        return written

    def write(self, ledgers: Iterable[Ledger], edit: Edit, retry_after: float) -> None:
        """Save each ledger's remembered edits and then `edit`. Wait only for a healthy store."""
        began, cancellation = self._now(), self._world.cancellation
        self._waiting = True
        awaited = [
            ledger
            for ledger in ledgers
            if self._start(ledger, edit, retry_after) and ledger not in self.outages
        ]
        self._wait(
            lambda: any(map(self.writing, awaited)),
            lambda: min(
                began + _LONGEST_WAIT, max(began, cancellation.requested_at) + _WAIT_AFTER_A_SIGNAL
            ),
        )
        for ledger in filter(self.writing, awaited):
            self.outages[ledger] = Outage(began)

    def finish(self, ledgers: Iterable[Ledger], edit: Edit, until: float) -> None:
        """Give each ledger a last write, and wait for as long as writes keep finishing."""
        self._last_result_at = self._now()

        def end() -> float:
            cancelled = self._world.cancellation.requested_at + WRITES_END
            return min(until, cancelled, self._last_result_at + _LAST_WAIT)

        self._wait(self._workers.any_running, end)
        self._waiting = True
        for ledger in ledgers:
            self._start(ledger, edit, retry_after=0)
        self._wait(self._workers.any_running, end)

    def _start(self, ledger: Ledger, edit: Edit, retry_after: float) -> bool:
        outage = self.outages.get(ledger)
        if self.writing(ledger) or (outage and self._now() < outage.failed_at + retry_after):
            return False
        write, done = ledger.prepare_write(edit), partial(self._done, ledger, self._now())
        self._workers.start(_WRITES, ledger, partial(or_store_error, write), done)
        return True

    def _wait(self, busy: Callable[[], bool], end: Callable[[], float]) -> None:
        self._waiting = True
        with self._world.cancellation.waking(self._workers.wake):
            while busy() and self._now() < end():
                self._workers.collect(end() - self._now())
        # From here on a result wakes the loop, so one that came just before must be taken now.
        self._waiting = False
        self._workers.collect()

    def _done(self, ledger: Ledger, began: float, result: Stored | StoreError) -> None:
        outage = self.outages.pop(ledger, Outage(began))
        if isinstance(result, StoreError):
            self.outages[ledger] = Outage(outage.since, result, self._now())
        else:
            ledger.accept(result)
            self._written[ledger], self._last_result_at = None, self._now()

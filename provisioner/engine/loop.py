"""The loop: record what calls found, decide, write the ledger, start the next calls, and wait."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import filterfalse
from typing import Any, NamedTuple, cast

from provisioner.engine.kind import Kind, ReadableKind
from provisioner.engine.reader import Reader
from provisioner.engine.workers import Workers
from provisioner.engine.world import World
from provisioner.engine.writer import LedgerWriter
from provisioner.errors import MAX_TRIES
from provisioner.policy import call_state
from provisioner.policy.call_state import CallState, Reading
from provisioner.policy.deletes import (
    ShouldDelete,
    close_unsent,
    close_uses,
    follow_parents,
    undeletable,
)
from provisioner.policy.observations import Observation, absorb
from provisioner.policy.ownership import Found
from provisioner.results import Event, EventKind
from provisioner.runtime import Backoff
from provisioner.state.ledger import Edit, Ledger
from provisioner.state.records import Key, ResourceRecord, RunRecord

_HEARTBEAT = 60.0
# Replies that arrive this close together share one turn, and so one ledger write. A turn looks at
# every resource, so with many of them the window is longer.
_BATCH_WINDOW, _BATCH_WINDOW_PER_RESOURCE = 0.02, 0.0002


class Narration(NamedTuple):
    """How a loop puts what happens into words."""

    # Takes a run before and after a change, and the time.
    changes: Callable[[RunRecord, RunRecord, float], Iterable[Event]]
    # Takes the resources that are not gone, and how long the loop has run.
    heartbeat: Callable[[Sequence[ResourceRecord], float], str]


@dataclass(frozen=True)
class Tracked:
    """A record, and what only this process knows about its resource."""

    ledger: Ledger
    record: ResourceRecord
    # This is false for one whose parent is to be deleted, since that delete takes it too.
    should_delete: bool
    calls: CallState = field(default_factory=CallState)
    # The resource and its create operation, as they were last read.
    found: Found | None = None
    operation: Any = None
    # A read that was made on the way to its delete. The deleter uses it if it is still fresh.
    last_look: Reading | None = None

    @property
    def key(self) -> Key:
        return self.record.key

    @property
    def undeletable(self) -> bool:
        return self.should_delete and undeletable(self.record, self.calls)


def _unchanged(run: RunRecord) -> RunRecord:
    return run


def _can_wait(ledger: Ledger) -> bool:
    """A bucket takes one write a second, so the last `gone` waits for the leftovers' deletes."""
    return ledger.run.needs_only_clearing and not ledger.stored.needs_only_clearing


class Loop:
    """Owns the ledgers and `tracked`. A workflow's turn changes them only through its methods.

    It belongs to the thread that calls `run`. Other threads may call `workers.post` and `wake`.
    """

    def __init__(
        self,
        world: World,
        kinds: Mapping[str, ReadableKind[Any]],
        narration: Narration,
        poll: float,
        should_delete: ShouldDelete,
    ) -> None:
        self.world, self.kinds, self.poll = world, kinds, poll
        self.now = world.runtime.now
        self.workers = Workers(world.runtime)
        self.writer = LedgerWriter(world, self.workers.wake)
        self.tracked: dict[Key, Tracked] = {}
        # The poller reads these in the next turn, without waiting for their poll.
        self.read_soon: set[Key] = set()
        self._should_delete, self._narration = should_delete, narration
        # Each ledger, with its run as the events have described it so far.
        self._narrated: dict[Ledger, RunRecord] = {}
        self._to_write: dict[Ledger, None] = {}
        self._observed: defaultdict[Ledger, dict[Key, list[Observation]]] = defaultdict(dict)
        self._unhurried: dict[Key, Sequence[Observation]] = {}
        self._wake_at = math.inf
        self._started_at = self._heartbeat_at = self.now()
        self._signal_handled = False
        self._warned: set[str] = set()

    def add(self, ledger: Ledger, edit: Edit | None = None) -> None:
        """Begin to track a ledger's resources, after making an edit to it."""
        self._narrated[ledger] = ledger.run
        if edit:
            ledger.remember(edit)
        self._refresh(ledger, _unchanged)

    def run(self, turn: Callable[[], None], done: Callable[[], bool]) -> None:
        """Take a turn whenever a call has ended or a timer is due."""
        with self.world.cancellation.waking(self.workers.wake):
            while True:
                turn()
                if done():
                    return
                self._wait()

    def write(self, decide: Edit | None = None, assume: Edit = _unchanged) -> None:
        """Write what was observed and, with `decide`, its result on each latest stored run.

        A decision takes effect only once it is stored. `assume` takes effect in memory only.
        """
        changed = self._absorb()
        ledgers = list(self._narrated if decide else filterfalse(_can_wait, self._to_write))
        self.writer.write(
            ledgers, partial(self._closed, decide or _unchanged, self.now()), self.poll
        )
        # What `assume` gives may have changed although there is nothing to write.
        assumed = () if assume is _unchanged else self._narrated
        for ledger in dict.fromkeys((*changed, *ledgers, *assumed, *self.writer.collect())):
            self._refresh(ledger, assume)
        if self.world.cancellation.requested and not self._signal_handled:
            self._signal_handled = True
            for one in list(self.live()):
                calls = call_state.after_signal(one.calls, deleting=one.record.deleting)
                self.tracked[one.key] = replace(one, calls=calls)

    def finish_writing(
        self, until: float, decide: Edit | None = None, assume: Edit = _unchanged
    ) -> None:
        """Wait briefly for what is still unwritten."""
        if ledgers := list(dict.fromkeys((*self._absorb(), *self._to_write))):
            self.writer.finish(
                ledgers, partial(self._closed, decide or _unchanged, self.now()), until
            )
            for ledger in ledgers:
                self._refresh(ledger, assume)

    def live(self) -> Iterator[Tracked]:
        return (one for one in self.tracked.values() if not one.record.gone)

    def wake_at(self, when: float) -> None:
        """Make the next turn come by this time, unless it has passed."""
        if when > self.now():
            self._wake_at = min(self._wake_at, when)

    def delay(self, failures: int, retry_after: float | None = None) -> float:
        return Backoff(self.world.runtime, self.poll).delay(failures, retry_after)

    def own_kind(self, record: ResourceRecord) -> Kind[Any]:
        """Return all the calls for a record that is `ours`."""
        return cast(Kind[Any], self.kinds[record.kind])

    def reader(self, one: Tracked) -> Reader:
        wait = not one.should_delete and one.calls.errors < MAX_TRIES
        kind, settle = self.kinds[one.record.kind], one.ledger.run.timing.settle
        return Reader(kind, self.world.runtime.clock, one.record, settle, one.should_delete, wait)

    def observe(self, key: Key, observations: Iterable[Observation]) -> None:
        """Queue facts for the next write."""
        queued = self._observed[self.tracked[key].ledger].setdefault(key, [])
        queued.extend((*self._unhurried.pop(key, ()), *observations))

    def observe_later(self, key: Key, observations: Sequence[Observation]) -> None:
        """Keep facts that are not worth a write of their own until the resource's next ones."""
        self._unhurried[key] = observations

    def take_listed(self, key: Key, ours: Found) -> None:
        one = self.tracked[key] = replace(self.tracked[key], found=ours)
        self.observe(key, self.reader(one).shown_by(ours))

    def take_last_look(self, key: Key, reading: Reading) -> None:
        self.tracked[key] = replace(self.tracked[key], last_look=reading)

    def take_reading(self, key: Key, reading: Reading, *, delete_try: bool = False) -> None:
        one, now, error = self.tracked[key], self.now(), reading.error
        if delete_try:
            calls = call_state.after_delete_try(
                one.calls, reading, now, self.poll, self.delay, cancelled=self._signal_handled
            )
        else:
            calls = call_state.after_read(one.calls, reading, one.should_delete, now, self.delay)
        found, operation = reading.found or one.found, reading.operation or one.operation
        self.tracked[key] = replace(
            one, calls=calls, found=found, operation=operation, last_look=None
        )
        self.observe(key, call_state.observed(calls, reading, one.should_delete, now, self.poll))
        persistent = calls.errors == 3 or call_state.is_lasting(error)
        if error and persistent and not error.is_busy:
            self.warn_once(f"{one.record.name}: {error.message}")

    def try_again(self, key: Key) -> None:
        """Forget that a resource's delete was refused, since the cause may have gone."""
        if (one := self.tracked[key]).calls.errors or one.calls.given_up:
            self.tracked[key] = replace(one, calls=CallState())

    def say(self, kind: EventKind, key: Key, message: str) -> None:
        one = self.tracked[key]
        self.world.say_of(kind, one.ledger.run, one.record, message)

    def warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.world.say("warning", message)

    def _absorb(self) -> list[Ledger]:
        """Put the queued facts into the ledgers in memory, and return those that have changed."""
        changed = self.writer.collect()
        observed, self._observed = self._observed, defaultdict(dict)
        for ledger, facts in observed.items():
            if ledger.remember_if_new(partial(absorb, observed=facts, now=self.now())):
                changed.append(ledger)
                self._to_write[ledger] = None
        return changed

    def _closed(self, edit: Edit, now: float, run: RunRecord) -> RunRecord:
        run = close_unsent(follow_parents(edit(run)), self._should_delete, now)
        return close_uses(run, self._should_delete, now)

    def _refresh(self, ledger: Ledger, assume: Edit) -> None:
        """Bring `tracked` and the events up to date with a ledger."""
        now, outage = self.now(), self.writer.outages.get(ledger)
        ledger.assume(partial(self._closed, assume, now))
        run, before = ledger.run, self._narrated[ledger]
        for record in run.resources:
            due = record.ours and self._should_delete(run, record, now)
            old = self.tracked.get(record.key)
            if due and (parent := run.parent_of(record)):
                # A create that is still running blocks its parent's delete, so it goes singly.
                blocks = bool(record.doom) and record.creating and not parent.deleting
                due = blocks or not self._should_delete(run, parent, now)
            if old is None:
                self.tracked[record.key] = Tracked(ledger, record, due)
            elif old.record is not record or old.should_delete != due:
                self.tracked[record.key] = replace(old, record=record, should_delete=due)
        self._to_write.pop(ledger, None)
        if ledger.unsaved or run != ledger.stored:
            self._to_write[ledger] = None
        if outage and outage.error:
            self.warn_once(f"{outage.error} Going on from memory.")
            self.wake_at(outage.failed_at + self.poll)
        self._narrated[ledger] = run
        for event in self._narration.changes(before, run, now) if run is not before else ():
            self.world.emit(event)

    def _wait(self) -> None:
        if self.now() >= self._heartbeat_at + _HEARTBEAT:
            self._heartbeat_at = self.now()
            records = [one.record for one in self.live()]
            self.world.say(
                "heartbeat", self._narration.heartbeat(records, self.now() - self._started_at)
            )
        until, self._wake_at = min(self._wake_at, self._heartbeat_at + _HEARTBEAT), math.inf
        if self.workers.collect(until - self.now()) and self.workers.any_running():
            window = max(_BATCH_WINDOW, _BATCH_WINDOW_PER_RESOURCE * len(self.tracked))
            self.world.runtime.sleep(window)
            self.workers.collect()

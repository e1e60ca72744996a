"""One run's document in a store, and how it is read and changed.

A write applies an edit to the latest stored run and replaces the document whole, so `up`, `down`,
`extend` and janitors may all work on one run at once. If the store fails, the edits stay in memory
until a write works. A ledger that has vanished is written again. One that cannot be read, or whose
id has been given to a later run, is never overwritten.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from provisioner.state.ledger_format import UnusableLedger, decode, encode
from provisioner.state.memory import MemoryStore
from provisioner.state.records import RunRecord
from provisioner.state.store import Store, StoreError

Edit = Callable[[RunRecord], RunRecord]

# A finished run is retired to the second folder, which sweeps never list.
_OPEN = "runs"
_FINISHED = "finished"


@dataclass(frozen=True)
class Stored:
    """A run as the store showed it. `data` is None if the store has never had it."""

    data: bytes | None
    run: RunRecord
    # How many of the remembered edits the write that led to this included.
    saved_edits: int = 0


class Ledger:
    """One run: what the store last showed, with what this process has not yet been able to write.

    One thread at a time changes it.
    """

    def __init__(self, store: Store, run: RunRecord, data: bytes | None = None) -> None:
        self.store, self.is_from_labels = store, False
        # The stored run, after the remembered edits and then the assumed one.
        self.run = run
        self._stored = Stored(data, run)
        self._remembered = run
        self._unsaved: list[Edit] = []

    @classmethod
    def from_labels(cls, run: RunRecord) -> Ledger:
        """Hold a run that was rebuilt from its resources. It is stored nowhere."""
        ledger = cls(MemoryStore(), run)
        ledger.is_from_labels = True
        return ledger

    @classmethod
    def for_a_dry_run(cls, run: RunRecord) -> Ledger:
        """Hold a copy of a stored run, whose changes end with the process."""
        return cls(MemoryStore(), run)

    @classmethod
    def open(cls, store: Store, run_id: str) -> Ledger | None:
        for folder in (_OPEN, _FINISHED):
            name = f"{folder}/{run_id}.json"
            if (data := store.read(name)) is not None:
                return cls(store, _decode_named(data, store, name, run_id), data)
        return None

    @property
    def stored(self) -> RunRecord:
        return self._stored.run

    @property
    def unsaved(self) -> bool:
        return bool(self._unsaved)

    def update(self, edit: Edit) -> RunRecord:
        """Apply `edit` to the latest stored run. On StoreError, nothing here has changed."""
        self.accept(self.prepare_write(edit)())
        return self.run

    def remember(self, edit: Edit) -> None:
        """Apply `edit` in memory, and to the store with the next write that works."""
        self.run = self._remembered = edit(self._remembered)
        self._unsaved.append(edit)

    def remember_if_new(self, edit: Edit) -> bool:
        if changed := (run := edit(self._remembered)) != self._remembered:
            self.run = self._remembered = run
            self._unsaved.append(edit)
        return changed

    def assume(self, edit: Edit) -> None:
        """Show `edit` in `run` until the next change, and never store it."""
        self.run = edit(self._remembered)

    def prepare_write(self, edit: Edit) -> Callable[[], Stored]:
        """Return a call that any thread may make. Give its result to `accept`."""
        return partial(_write, self.store, self._stored, tuple(self._unsaved), edit)

    def accept(self, stored: Stored) -> None:
        del self._unsaved[: stored.saved_edits]
        self._stored = stored
        self.run = self._remembered = _apply(self._unsaved, stored.run)

    def retire(self) -> None:
        """Move a finished run to where sweeps do not look."""
        if self._stored.data is not None and not self._unsaved:
            file = f"{self.run.id}.json"
            self.store.move(f"{_OPEN}/{file}", f"{_FINISHED}/{file}", self._stored.data)


def _apply(edits: Sequence[Edit], run: RunRecord) -> RunRecord:
    for edit in edits:
        run = edit(run)
    return run


def _write(store: Store, known: Stored, unsaved: Sequence[Edit], edit: Edit) -> Stored:
    result = known

    def change(data: bytes | None) -> bytes | None:
        nonlocal result
        old = _latest(store, known, data)
        new = _apply((*unsaved, edit), old.run)
        changed = old.data is None or new != old.run
        result = Stored(encode(new) if changed else old.data, new, len(unsaved))
        return result.data if changed else None

    store.update(f"{_OPEN}/{known.run.id}.json", change)
    return result


def _latest(store: Store, known: Stored, data: bytes | None) -> Stored:
    """Return the stored run. One that has vanished has no data, and is taken from memory."""
    run_id, retired = known.run.id, data is None
    name = f"{_FINISHED if retired else _OPEN}/{run_id}.json"
    if retired:
        data = store.read(name)
    if data is None or data == known.data:
        return Stored(data, known.run)
    run = _decode_named(data, store, name, run_id)
    if known.data is None or run.started_at == known.run.started_at:
        return Stored(data, run)
    if retired:
        return Stored(None, known.run)
    # What was decided about one run must never be applied to a later one of the same id.
    raise StoreError(f"Run {run_id} has been begun afresh by another process.")


def open_run_ids(store: Store) -> list[str]:
    """Return the id of each run that is not retired."""
    return _run_ids(store, _OPEN)


def retired_run_ids(store: Store) -> list[str]:
    return _run_ids(store, _FINISHED)


def _run_ids(store: Store, folder: str) -> list[str]:
    return [name.removesuffix(".json") for name in store.names(folder) if name.endswith(".json")]


def read_run(store: Store, run_id: str, *, retired: bool) -> RunRecord | None:
    """Read the open or the retired run of an id. An id that was used again can have both."""
    name = f"{_FINISHED if retired else _OPEN}/{run_id}.json"
    return None if (data := store.read(name)) is None else _decode_named(data, store, name, run_id)


def open_ledgers(store: Store) -> Iterator[Ledger | StoreError]:
    """Yield each run that is not retired, or why it cannot be read."""
    for run_id in open_run_ids(store):
        try:
            if ledger := Ledger.open(store, run_id):
                yield ledger
        except StoreError as error:
            yield error


def _decode_named(data: bytes, store: Store, name: str, run_id: str) -> RunRecord:
    run = decode(data, f"{store.location}/{name}")
    if run.id != run_id:
        raise UnusableLedger(f"{store.location}/{name} holds run {run.id}. Name it {run.id}.json.")
    return run

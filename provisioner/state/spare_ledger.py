"""Shows one spare of a slot as an ordinary ledger, so that the engine can create and delete it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from provisioner.state.ledger import Ledger
from provisioner.state.ledger_format import decode, encode
from provisioner.state.spares import Slot, SlotId, SpareRecord, read_slot, update_slot
from provisioner.state.store import Change, Hold, Store, StoreError


class SpareStore:
    """A `Store` whose one document, under any name, is a spare's run.

    It takes no write once somebody has claimed the spare, since a claim and a write are updates of
    the same slot. One thread at a time writes through it.
    """

    useful_threads = 1

    def __init__(
        self,
        store: Store,
        at: SlotId,
        spare: SpareRecord,
        now: Callable[[], float],
        *,
        # Whether the writer checks readiness before it calls the run ready.
        checks_readiness: bool = False,
        # Hears of the spare after each update, or gets None once it has left its slot.
        on_update: Callable[[SpareRecord | None], None] = lambda spare: None,
    ) -> None:
        self.location = store.location
        self._store, self._at, self._known, self._now = store, at, spare, now
        self._data = encode(spare.run)
        self._checks_readiness, self._on_update = checks_readiness, on_update

    def ledger(self) -> Ledger:
        return Ledger(self, self._known.run, self._data)

    def read(self, name: str) -> bytes | None:
        return encode(self._current(read_slot(self._store, self._at)).run)

    def update(self, name: str, change: Change) -> None:
        new, data = self._known, self._data

        def edit(slot: Slot) -> Slot:
            nonlocal new, data
            new = old = self._current(slot)
            data = self._data if old.run == self._known.run else encode(old.run)
            if (changed := change(data)) is not None:
                new, data = replace(old, run=decode(changed, name)), changed
            if self._checks_readiness and (old.run.state, new.run.state) == ("creating", "ready"):
                new = replace(new, passed_readiness=True)
            finished = not new.in_stock and new.run.finished(self._now())
            return slot.without(new.id) if finished else slot.holding(new)

        update_slot(self._store, self._at, edit)
        self._known, self._data = new, data
        self._on_update(new)

    def names(self, folder: str, limit: int | None = None) -> list[str]:
        return []

    def move(self, name: str, to: str, content: bytes) -> None:
        """A finished spare needs no retiring: its last write has removed it."""

    def hold(self, run_id: str, term: float) -> Hold:
        return self._store.hold(run_id, term)

    def why_unwritable(self) -> str | None:
        return self._store.why_unwritable()

    def _current(self, slot: Slot) -> SpareRecord:
        known = self._known
        if (found := slot.find(known.id)) and found.claim == known.claim:
            return found
        # A spare that had left the stock was removed as finished, perhaps by another process.
        if not found and not known.in_stock:
            return known
        self._on_update(None)
        raise StoreError(f"{known.id} has been claimed or deleted.")

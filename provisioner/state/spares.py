"""Stocks of spares in a store: one document for a stock's settings, and one for each of its slots.

A bucket takes one write a second to an object. With a document for each slot, the jobs of a burst
write to different objects.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import Field, PlainSerializer, PlainValidator, TypeAdapter

from provisioner.state.ledger_format import from_document, to_document
from provisioner.state.records import RUN_ID, RunRecord, Segment
from provisioner.state.store import Store, StoreError

T = TypeVar("T")

VERSION = 1
_FOLDER, _RETIRED = "spares", "finished-spares"
_FILE = re.compile(r"([0-9a-f]{12})(?:\.(0|[1-9][0-9]{0,3}))?\.json")
_CORRUPT = (
    "is corrupt. Remove it. `provision janitor --scan` deletes its clusters once they expire."
)
_CORRUPT_STOCK = "is corrupt. Remove it, and run `provision spares fill` or `drain` again."

# A spare's run is kept as a whole ledger, with that format's own version.
_Ledger = Annotated[
    RunRecord,
    PlainValidator(lambda document: from_document(document, "A ledger in it")),
    PlainSerializer(to_document),
]


@dataclass(frozen=True)
class StockPlace:
    """An entry of a profile's list of locations."""

    location: str
    # A digest for each key that is set, since a value may be secret.
    settings: Mapping[str, str]
    labels: Mapping[str, str]


@dataclass(frozen=True)
class StockProfile:
    name: str
    project: Segment
    count: Annotated[int, Field(ge=1)]
    places: Annotated[tuple[StockPlace, ...], Field(min_length=1)]


@dataclass(frozen=True)
class StockRecord:
    """What `fill` asked for. The slots numbered below `count` are to hold a spare each."""

    id: str
    endpoint: str
    count: Annotated[int, Field(ge=0)]
    max_age: Annotated[float, Field(gt=0)]
    # The TTL that a job can still have when it claims a spare of the greatest age.
    ttl: float | None
    filled_at: float
    profiles: tuple[StockProfile, ...]


@dataclass(frozen=True)
class Claim:
    """Names the run that took a spare. Its start tells it from other runs of the same id."""

    run_id: Annotated[str, Field(pattern=RUN_ID)]
    started_at: float


@dataclass(frozen=True)
class SpareRecord:
    """A run that was begun for no job yet. Each `spec_index` in it indexes the stock's places."""

    run: _Ledger
    # Once set, the record stays only until the claimant's ledger has the clusters.
    claim: Claim | None = None
    passed_readiness: bool = False

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def in_stock(self) -> bool:
        """Whether a job may still claim it. Once this is false, it stays false."""
        return self.claim is None and self.run.state in ("creating", "ready")


@dataclass(frozen=True)
class Slot:
    """At most one spare that is in stock, and earlier ones that are not yet dealt with."""

    spares: tuple[SpareRecord, ...] = ()

    @property
    def stocked(self) -> SpareRecord | None:
        return next((spare for spare in self.spares if spare.in_stock), None)

    def find(self, spare_id: str) -> SpareRecord | None:
        return next((spare for spare in self.spares if spare.id == spare_id), None)

    def without(self, spare_id: str) -> Slot:
        return replace(self, spares=tuple(spare for spare in self.spares if spare.id != spare_id))

    def holding(self, spare: SpareRecord) -> Slot:
        others = self.without(spare.id).spares
        return replace(self, spares=tuple(sorted((*others, spare), key=lambda one: one.id)))


class SlotId(NamedTuple):
    stock: str
    number: int

    @property
    def file(self) -> str:
        return f"{self.stock}.{self.number}.json"


# These are slow to build, and a run without spares needs neither.
@cache
def _stock_adapter() -> TypeAdapter[StockRecord]:
    return TypeAdapter(StockRecord)


@cache
def _slot_adapter() -> TypeAdapter[Slot]:
    return TypeAdapter(Slot)


def list_slots(store: Store) -> dict[str, list[SlotId]]:
    """Return the slots that exist, for each stock that has any document. It takes one call."""
    found: dict[str, list[SlotId]] = {}
    for match in filter(None, map(_FILE.fullmatch, store.names(_FOLDER))):
        found.setdefault(match[1], []).extend([SlotId(match[1], int(match[2]))] if match[2] else [])
    return {stock: sorted(slots) for stock, slots in found.items()}


def read_stock(store: Store, stock_id: str) -> StockRecord | None:
    name = f"{_FOLDER}/{stock_id}.json"
    return _decode(_stock_adapter(), store.read(name), store, name)


def update_stock(
    store: Store, stock_id: str, edit: Callable[[StockRecord | None], StockRecord | None]
) -> None:
    name = f"{_FOLDER}/{stock_id}.json"

    def change(data: bytes | None) -> bytes | None:
        new = edit(old := _decode(_stock_adapter(), data, store, name))
        return _encode(_stock_adapter(), new) if new and new != old else None

    store.update(name, change)


def read_slot(store: Store, at: SlotId, stock: StockRecord | None = None) -> Slot:
    """With the stock's settings, also check that the slot's spares fit them."""
    name = f"{_FOLDER}/{at.file}"
    slot = _decode(_slot_adapter(), store.read(name), store, name) or Slot()
    if stock and not all(_fits(spare.run, stock) for spare in slot.spares):
        raise StoreError(f"{store.location}/{name} {_CORRUPT}")
    return slot


def update_slot(store: Store, at: SlotId, edit: Callable[[Slot], Slot]) -> Slot:
    """Change a slot atomically, and return it. `edit` may be called again, also on its result."""
    name, result = f"{_FOLDER}/{at.file}", Slot()

    def change(data: bytes | None) -> bytes | None:
        nonlocal result
        result = edit(old := _decode(_slot_adapter(), data, store, name) or Slot())
        return None if result == old else _encode(_slot_adapter(), result)

    store.update(name, change)
    return result


def retire_slot(store: Store, at: SlotId) -> None:
    """Move a slot to where jobs do not look, if it is empty."""
    store.move(f"{_FOLDER}/{at.file}", f"{_RETIRED}/{at.file}", _encode(_slot_adapter(), Slot()))


def retire_stock(store: Store, stock: StockRecord) -> None:
    """Move a stock's settings to where jobs do not look, unless they have changed."""
    name = f"{_FOLDER}/{stock.id}.json"
    if (data := store.read(name)) and _decode(_stock_adapter(), data, store, name) == stock:
        store.move(name, f"{_RETIRED}/{stock.id}.json", data)


def _fits(run: RunRecord, stock: StockRecord) -> bool:
    """Whether each index in the run leads somewhere."""
    if len(run.profiles) != len(stock.profiles):
        return False
    pairs = zip(run.profiles, stock.profiles, strict=True)
    entries = {(own.name, n) for own in run.profiles for n in range(len(own.route))}
    attempts = {(one.profile, number) for number, one in enumerate(run.attempts, 1)}
    return (
        all(0 <= entry.spec_index < len(its.places) for own, its in pairs for entry in own.route)
        and all((attempt.profile, attempt.route_index) in entries for attempt in run.attempts)
        and all((record.profile, record.attempt) in attempts for record in run.clusters)
    )


def _encode(adapter: TypeAdapter[T], value: T) -> bytes:
    return json.dumps({"version": VERSION, **adapter.dump_python(value)}).encode() + b"\n"


def _decode(adapter: TypeAdapter[T], data: bytes | None, store: Store, name: str) -> T | None:
    return None if data is None else _parse(adapter, data, f"{store.location}/{name}")


# A spare's Up reads its slot at every poll, and it has seldom changed.
@lru_cache(maxsize=64)
def _parse(adapter: TypeAdapter[T], data: bytes, where: str) -> T:
    try:
        document: Any = json.loads(data)
        if (version := document["version"]) == VERSION:
            return adapter.validate_python(document)
    except StoreError as error:
        raise StoreError(f"{where}: {error}") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        advice = _CORRUPT_STOCK if adapter is _stock_adapter() else _CORRUPT
        raise StoreError(f"{where} {advice}") from None
    raise StoreError(
        f"{where} has format {version!r}, and this release reads format {VERSION}. "
        "Use a newer gke-provisioner."
    )

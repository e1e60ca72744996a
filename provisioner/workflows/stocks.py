"""Reads stocks from the store, and their clusters from GKE, side by side and within a deadline."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from provisioner.engine.deadlines import call_all, call_by
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.policy.ownership import Found
from provisioner.policy.spares.offers import Shown
from provisioner.resources.cluster.kind import ClusterKind, address
from provisioner.state.records import Key
from provisioner.state.spares import (
    Slot,
    SlotId,
    SpareRecord,
    StockRecord,
    list_slots,
    read_slot,
    read_stock,
)

# A job has a way round a spare that GKE does not show, so it tries such a read only a few times,
# with the pauses and timeouts of this many seconds' poll.
QUICK_TRIES, QUICK_POLL = 3, 1.0


class Stocked(NamedTuple):
    at: SlotId
    stock: StockRecord
    spare: SpareRecord


@dataclass
class StoredStocks:
    """What the store showed. A stock or a slot that could not be read is left out."""

    read_at: float
    # None for slots whose settings do not exist.
    settings: dict[str, StockRecord | None] = field(default_factory=dict)
    slots: dict[SlotId, Slot] = field(default_factory=dict)
    unread_slots: set[SlotId] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)

    def in_stock(self) -> Iterator[Stocked]:
        for at, slot in self.slots.items():
            if (stock := self.settings.get(at.stock)) and (spare := slot.stocked):
                yield Stocked(at, stock, spare)

    def claimed(self) -> list[tuple[SlotId, SpareRecord]]:
        return [(at, one) for at, slot in self.slots.items() for one in slot.spares if one.claim]


def read_stocks(
    world: World,
    until: float,
    only: Callable[[str], bool] = lambda stock_id: True,
    # Whether the slots of a stock with these settings are worth reading.
    worth_reading: Callable[[StockRecord | None], bool] = lambda stock: True,
) -> StoredStocks:
    store, found = world.store, StoredStocks(world.runtime.now())
    try:
        listed = call_by(world, until, store.location, partial(list_slots, store))
    except ProvisionError as error:
        found.problems.append(str(error))
        return found
    reads = {name: partial(read_stock, store, name) for name in listed if only(name)}
    found.settings = call_all(world, until, reads, found.problems)
    slots = [at for name in reads if worth_reading(found.settings.get(name)) for at in listed[name]]
    reads_of_slots = {
        at: partial(read_slot, store, at, found.settings.get(at.stock)) for at in slots
    }
    found.slots = call_all(world, until, reads_of_slots, found.problems)
    found.unread_slots = set(slots) - set(found.slots)
    return found


def list_clusters(
    world: World, spares: Iterable[SpareRecord], until: float, problems: list[str]
) -> Shown:
    """Ask GKE about the spares' clusters, with one listing for each project."""
    runs = [spare.run for spare in spares]
    records = [record for run in runs for record in run.clusters if record.wanted]

    def fetch(project: str) -> dict[Key, Found | None]:
        own = [record for record in records if record.project == project]
        listed = ClusterKind(world, runs[0].timing.poll).list(project, own)
        missing = dict.fromkeys(record.key for record in own if listed.complete)
        return {**missing, **listed.found}

    fetches = {record.project: partial(fetch, record.project) for record in records}
    listings = call_all(world, until, fetches, problems, "GKE")
    return {key: found for listing in listings.values() for key, found in listing.items()}


def silent_locations(
    world: World, spares: Iterable[SpareRecord], until: float
) -> set[tuple[str, str]]:
    """Return each project and location where a spare cannot be read, although it may be listed."""
    gke = world.gke(QUICK_POLL)
    records = (record for spare in spares for record in spare.run.clusters if record.wanted)
    reads = {
        (one.project, one.location): partial(
            gke.retry, partial(gke.cluster, address(one)), QUICK_TRIES, until
        )
        for one in records
    }
    return reads.keys() - call_all(world, until, reads, []).keys()

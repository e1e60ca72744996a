"""Orders a new run's locations and its pools' choices: shuffled, and by the stockout board."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from provisioner.policy.pools import Pool, choices_of
from provisioner.policy.routes.entries import pools_at, separate_choices
from provisioner.policy.routes.stockout_notes import bears_on
from provisioner.spec import Profile, region_of
from provisioner.state.board import Stockout
from provisioner.state.records import PoolRoute, PoolRouteEntry, RouteEntry

Entry = TypeVar("Entry", RouteEntry, PoolRouteEntry)
Route = Sequence[RouteEntry]
# A random number for each entry.
Draws = Mapping[RouteEntry, float]


def shuffled(profile: Profile, route: Route, draws: Draws) -> Route:
    return _sorted_among(route, lambda entry: _overrides(profile, entry), draws.__getitem__)


def with_pools_ordered(
    profile: Profile, entry: RouteEntry, board: Sequence[Stockout], draw: Callable[[], float]
) -> RouteEntry:
    """Order the zones of each pool's machines. A fallback never moves ahead of what it follows."""

    def ordered(route: PoolRoute, choices: Sequence[Pool]) -> PoolRoute:
        notes = (_newest(board, entry.location, [choice]) for choice in choices)
        noted_at = {
            one: note.noted_at if note else 0
            for one, note in zip(route.entries, notes, strict=True)
        }
        entries: Sequence[PoolRouteEntry] = route.entries
        if profile.shuffle:
            entries = _sorted_among(entries, lambda one: one.variant, lambda one: draw())
        entries = _sorted_among(entries, lambda one: one.variant, noted_at.__getitem__)
        return replace(route, entries=tuple(entries), lately_empty=all(noted_at.values()))

    return replace(entry, pools=tuple(map(ordered, entry.pools, separate_choices(profile, entry))))


def recent_stockouts(
    profile: Profile, route: Route, board: Sequence[Stockout]
) -> dict[RouteEntry, Stockout]:
    """Return the newest note for each entry whose cluster, or every choice of a pool, has one."""
    found = {}
    for entry in route if board else ():
        own = [] if profile.existing_cluster else [pools_at(profile, entry)]
        notes = [_newest(board, entry.location, pools) for pools in own]
        for choices in separate_choices(profile, entry):
            each = [_newest(board, entry.location, [choice]) for choice in choices]
            notes += each if all(each) else []
        if any(notes):
            found[entry] = max(filter(None, notes), key=lambda note: note.noted_at)
    return found


def _newest(board: Sequence[Stockout], location: str, pools: Sequence[Pool]) -> Stockout | None:
    notes = (note for note in board if bears_on(note, location, choices_of(pools)))
    return max(notes, key=lambda note: note.noted_at, default=None)


def around_stockouts(
    profile: Profile, route: Route, notes: Mapping[RouteEntry, Stockout], draws: Draws
) -> Route:
    """Move the noted entries to the back, and record the index that each entry had before."""
    before = [replace(entry, index_before_board=index) for index, entry in enumerate(route)]
    original = dict(zip(before, route, strict=True))
    noted_at = {new: notes[old].noted_at if old in notes else 0 for new, old in original.items()}
    ordered = _sorted_among(before, lambda entry: _overrides(profile, entry), noted_at.__getitem__)
    if ordered == before:
        return route
    if ordered[0] == before[0]:
        return ordered

    # Every job of a fleet would now go to the same second location, and reach its cluster limit.
    # So the zones within each region are shuffled. The order of the regions stays.
    def peers(entry: RouteEntry) -> object:
        alike = _overrides(profile, entry), region_of(entry.location)
        return entry if noted_at[entry] else alike

    return _sorted_among(ordered, peers, lambda entry: draws[original[entry]])


def _overrides(profile: Profile, entry: RouteEntry) -> str:
    """Only entries with equal overrides change places, so on-demand never moves ahead of Spot."""
    return profile.places[entry.spec_index].overrides


def _sorted_among(
    route: Sequence[Entry], peers: Callable[[Entry], object], key: Callable[[Entry], float]
) -> Sequence[Entry]:
    """Sort each set of entries with equal `peers` within the positions that the set has."""
    sets = defaultdict(list)
    for entry in route:
        sets[peers(entry)].append(entry)
    ordered = {name: iter(sorted(entries, key=key)) for name, entries in sets.items()}
    return [next(ordered[peers(entry)]) for entry in route]

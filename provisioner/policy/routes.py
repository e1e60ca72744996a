"""The order of a profile's locations at the start of a run: shuffled, and by the stockout board."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from provisioner.policy.pools import choices_of, requested_pools
from provisioner.policy.stockout_notes import bears_on
from provisioner.spec import Profile, region_of
from provisioner.state.board import Stockout
from provisioner.state.records import RouteEntry

Route = Sequence[RouteEntry]
# A random number for each entry.
Draws = Mapping[RouteEntry, float]


def shuffled(profile: Profile, route: Route, draws: Draws) -> Route:
    return _sorted_among(route, lambda entry: _overrides(profile, entry), draws.__getitem__)


def recent_stockouts(
    profile: Profile, route: Route, board: Sequence[Stockout]
) -> dict[RouteEntry, Stockout]:
    """Return the newest note that bears on each entry, for those that have one."""
    found = {}
    for entry in route if board else ():
        choices = choices_of(
            requested_pools(profile.places[entry.spec_index].settings, entry.location)
        )
        if notes := [note for note in board if bears_on(note, entry.location, choices)]:
            found[entry] = max(notes, key=lambda note: note.noted_at)
    return found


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
    route: Route, peers: Callable[[RouteEntry], object], key: Callable[[RouteEntry], float]
) -> Route:
    """Sort each set of entries with equal `peers` within the positions that the set has."""
    sets = defaultdict(list)
    for entry in route:
        sets[peers(entry)].append(entry)
    ordered = {name: iter(sorted(entries, key=key)) for name, entries in sets.items()}
    return [next(ordered[peers(entry)]) for entry in route]

"""Which notes a stockout puts on the board, and which notes bear on a cluster's request.

A note names a zone and the machines that were asked for there. It names a region only if the nodes
were spread over several zones, and the error did not say which of them was empty.
"""

from __future__ import annotations

from collections.abc import Sequence

from provisioner.gke.classification import empty_zones, is_full_reservation
from provisioner.spec import is_zone, region_of
from provisioner.state.board import Stockout
from provisioner.state.choice import Choice, supplies


def found_empty(message: str, location: str, choices: Sequence[Choice]) -> dict[str, str]:
    """Return the machines that a stockout in `location` showed to be missing, by zone or region."""
    if is_full_reservation(message) and not any(choice.reservation for choice in choices):
        return {}
    named = [zone for zone in sorted(empty_zones(message)) if _asked_of(zone, location, choices)]
    return {
        where: machines
        for where in named or [_zone_or_region(location, choices)]
        if (machines := _asked_of(where, location, choices))
    }


def bears_on(note: Stockout, location: str, choices: Sequence[Choice]) -> bool:
    """Whether a cluster in `location` asks for the note's machines where the note was made."""
    return note.machines == _asked_of(note.location, location, choices)


def _asked_of(where: str, location: str, choices: Sequence[Choice]) -> str | None:
    """Name the machines that a cluster in `location` may ask of the zone or region `where`."""
    if not is_zone(where):
        return supplies(choices) if where == _zone_or_region(location, choices) else None
    if region_of(where) != region_of(location):
        return None
    # Autopilot, and a pool that names no zones, may get nodes in any zone of the region.
    here = [choice for choice in choices if where in choice.zones or not choice.zones]
    return supplies(here) if here or not choices else None


def _zone_or_region(location: str, choices: Sequence[Choice]) -> str:
    """Return the zone that all the nodes are in, or the region if there is no such zone."""
    region = region_of(location)
    zones = {zone for choice in choices for zone in choice.zones or [region]}
    return zones.pop() if len(zones) == 1 else region

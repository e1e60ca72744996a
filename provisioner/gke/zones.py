"""Chooses the zones of a region that are up and offer the hardware that is asked for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from urllib.parse import urlencode

from provisioner.gke.transport import Json

# Returns every page of one of the project's lists in Compute, or none if it cannot.
ReadPages = Callable[[str], list[Json]]


def is_ai_zone(zone: str) -> bool:
    """A zone such as us-central1-ai1a has accelerators, and no quota for ordinary machines."""
    return bool(re.search(r"-ai\d+[a-z]$", zone))


def usable_zones(
    zones: Iterable[str], read: ReadPages, machine_types: Iterable[str], accelerators: Iterable[str]
) -> list[str]:
    """Where Compute does not say what is offered, ordinary zones are kept and AI zones are not."""
    listed = (zone for page in read("zones") for zone in page.get("items", ()))
    usable = set(zones) - {zone.get("name") for zone in listed if zone.get("status") == "DOWN"}
    offers = [_zones_offering(read, "machineTypes", name) for name in sorted({*machine_types})]
    offers += [_zones_offering(read, "acceleratorTypes", name) for name in sorted({*accelerators})]
    if not (offers and all(offers)):
        usable = {zone for zone in usable if not is_ai_zone(zone)}
    return sorted(usable.intersection(*filter(None, offers)))


def _zones_offering(read: ReadPages, kind: str, name: str) -> set[str]:
    """Empty means unknown: the list is partial, or lacks the name, as it does a custom type's."""
    query = urlencode({"filter": f"name = {name}"})
    zones = set()
    for page in read(f"aggregated/{kind}?{query}"):
        for scope, found in page.get("items", {}).items():
            if page.get("unreachables") or found.get("warning", {}).get("code") == "UNREACHABLE":
                return set()
            if any(item.get("name") == name for item in found.get(kind, ())):
                zones.add(scope.removeprefix("zones/"))
    return zones

"""Turns a profile's places into a route: each wildcard and each `any` becomes its zones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from provisioner.gke.zones import is_ai_zone
from provisioner.policy.pools import Pool, requested_pools
from provisioner.policy.routes.entries import pools_at, separate_choices
from provisioner.spec import Place, Profile, SeparatePool, expand_places, is_zone, region_of
from provisioner.state.records import PoolRoute, PoolRouteEntry, RouteEntry

# Returns the zones of a region that are up and offer the hardware of these pools.
ZonesOffering = Callable[[str, Sequence[Pool]], Sequence[str]]


def expand(profile: Profile, offering: ZonesOffering) -> list[RouteEntry]:
    """Return the entries in the spec's order, without those where some pool has no choice."""

    def zones_of(place: Place) -> Sequence[str]:
        return offering(region_of(place.location), requested_pools(place.settings, place.location))

    plain = [
        RouteEntry(index, location, variant=profile.places[index].variant)
        for index, location in expand_places(profile.places, zones_of)
    ]
    entries = [
        replace(entry, pools=pool_routes(profile, entry, offering))
        for entry in _in_each_zone(profile, plain, offering)
    ]
    return [entry for entry in entries if all(route.entries for route in entry.pools)]


def pool_routes(
    profile: Profile, entry: RouteEntry, offering: ZonesOffering
) -> tuple[PoolRoute, ...]:
    """Return each separate pool's choices: every zone with one machine, then the next machine."""
    return tuple(
        pool_route(profile, entry, pool, offering)
        for pool in profile.places[entry.spec_index].pools
    )


def pool_route(
    profile: Profile, entry: RouteEntry, pool: SeparatePool, offering: ZonesOffering
) -> PoolRoute:
    return PoolRoute(pool.name, tuple(_pool_entries(profile, entry, pool, offering)))


def _in_each_zone(
    profile: Profile, entries: Sequence[RouteEntry], offering: ZonesOffering
) -> Iterator[RouteEntry]:
    # A zone gets one try of each machine, under its own name if that is among the locations.
    taken = {(one.location, profile.places[one.spec_index].overrides) for one in entries}
    for entry in entries:
        place = profile.places[entry.spec_index]
        if not place.settings.any_zone:
            yield entry
            continue
        for zone in zones_for(entry, pools_at(profile, entry), offering):
            if zone == entry.location or (zone, place.overrides) not in taken:
                taken.add((zone, place.overrides))
                yield replace(entry, zone=zone)


def _pool_entries(
    profile: Profile, entry: RouteEntry, pool: SeparatePool, offering: ZonesOffering
) -> Iterator[PoolRouteEntry]:
    variants = PoolRoute(pool.name, tuple(map(PoolRouteEntry, range(len(pool.variants)))))
    (requests,) = separate_choices(profile, replace(entry, pools=(variants,)))
    wildcard = entry.location != profile.places[entry.spec_index].location
    zone_is_our_choice = wildcard or (entry.zone and not is_zone(entry.location))
    for variant, (nodes, request) in enumerate(zip(pool.variants, requests, strict=True)):
        if nodes.any_zone:
            zones = zones_for(entry, [request], offering)
            yield from (PoolRouteEntry(variant, zone) for zone in zones)
        elif nodes.zones or not zone_is_our_choice or _is_offered(entry, request, offering):
            yield PoolRouteEntry(variant)


def _is_offered(entry: RouteEntry, pool: Pool, offering: ZonesOffering) -> bool:
    return set(pool.choice.zones) <= set(offering(region_of(entry.location), [pool]))


def zones_for(entry: RouteEntry, pools: Sequence[Pool], offering: ZonesOffering) -> list[str]:
    """The zone that has the cluster's other nodes comes first, and an AI zone last."""
    zones, own = offering(region_of(entry.location), pools), entry.zone or entry.location
    return sorted(zones, key=lambda zone: (zone != own, is_ai_zone(zone)))

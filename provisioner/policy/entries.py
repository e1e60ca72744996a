"""What one entry of a route asks GKE for, with `node_locations: any` resolved to its zone."""

from __future__ import annotations

from typing import Any

from provisioner.policy.pools import Pool, pools_of, requested_pools, unnamed_body
from provisioner.spec import Profile, Settings, in_zone, is_zone, pool_body
from provisioner.spec.request.body import ZONES_OF_A_REGION
from provisioner.state.records import PoolRouteEntry, RouteEntry


def settings_at(profile: Profile, entry: RouteEntry) -> Settings:
    settings = profile.places[entry.spec_index].settings
    return in_zone(settings, entry.location, entry.zone) if entry.zone else settings


def pools_at(profile: Profile, entry: RouteEntry) -> list[Pool]:
    """Return the pools in the cluster's own create, which an existing cluster does not have."""
    settings = settings_at(profile, entry)
    return [] if settings.existing_cluster else requested_pools(settings, entry.location)


def separate_body(
    profile: Profile, entry: RouteEntry, pool: str, choice: PoolRouteEntry, version: str | None
) -> dict[str, Any]:
    """Return the API's NodePool for one choice of a pool that is created on its own."""
    settings, place = settings_at(profile, entry), profile.places[entry.spec_index]
    nodes = next(one for one in place.pools if one.name == pool).variants[choice.variant]
    named = settings.zones or settings.passed("locations") or ()
    zones = len(named) or (1 if is_zone(entry.location) else ZONES_OF_A_REGION)
    return pool_body(settings, nodes, zone=choice.zone, zones=zones, version=version)


def separate_choices(profile: Profile, entry: RouteEntry) -> list[list[Pool]]:
    """Return the choices of each pool that is created on its own, in the order of its route."""
    cluster = unnamed_body(settings_at(profile, entry), entry.location) if entry.pools else {}
    return [
        pools_of({**cluster, "nodePools": bodies}, entry.location)
        for route in entry.pools
        if (bodies := [separate_body(profile, entry, route.pool, c, None) for c in route.entries])
    ]

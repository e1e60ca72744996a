"""What one entry of a route asks GKE for, with `node_locations: any` resolved to its zone."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from provisioner.policy.pools import Pool, pools_of, requested_pools, unnamed_body
from provisioner.spec import NodePool, Profile, SeparatePool, Settings, in_zone, is_zone, pool_body
from provisioner.spec.request.body import ZONES_OF_A_REGION
from provisioner.state.records import AttemptRecord, PoolRouteEntry, RouteEntry, RunRecord


def entry_in(run: RunRecord, attempt: AttemptRecord) -> RouteEntry:
    """Return the attempt's entry, in a form that fits any spec that an update has accepted.

    An update may change the fallbacks, and so the places. The first places stay: they are the
    profile's locations with the default pool's own machine.
    """
    entry = run.entry_of(attempt)
    if not (run.updated and attempt.layout):
        return entry
    return replace(entry, spec_index=attempt.layout.entry, pools=())


def settings_at(profile: Profile, entry: RouteEntry) -> Settings:
    settings = profile.places[entry.spec_index].settings
    return in_zone(settings, entry.location, entry.zone) if entry.zone else settings


def pools_at(profile: Profile, entry: RouteEntry) -> list[Pool]:
    """Return the pools in the cluster's own create, which an existing cluster does not have."""
    settings = settings_at(profile, entry)
    return [] if settings.existing_cluster else requested_pools(settings, entry.location)


def pool_named(profile: Profile, entry: RouteEntry, name: str) -> SeparatePool:
    pools = profile.every_pool[profile.places[entry.spec_index].entry]
    return next(one for one in pools if one.name == name)


def nodes_of(profile: Profile, entry: RouteEntry, pool: str, choice: PoolRouteEntry) -> NodePool:
    return pool_named(profile, entry, pool).variants[choice.variant]


def separate_body(
    profile: Profile, entry: RouteEntry, pool: str, choice: PoolRouteEntry, version: str | None
) -> dict[str, Any]:
    """Return the API's NodePool for one choice of a pool that is created on its own."""
    settings, nodes = settings_at(profile, entry), nodes_of(profile, entry, pool, choice)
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

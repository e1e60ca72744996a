"""Works out each profile's route: its locations, with wildcards expanded, in the order to try."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from provisioner.durations import format_duration
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.gke.client import CallError, Gke
from provisioner.policy.pools import Pool, hardware_of
from provisioner.policy.routes import order
from provisioner.policy.routes.entries import pool_named
from provisioner.policy.routes.zones import expand, pool_route
from provisioner.spec import Profile, Spec, known_zones
from provisioner.state.board import Stockout
from provisioner.state.records import PoolRoute, ProfileRecord, RouteEntry
from provisioner.workflows.stockout_board import recent_notes


def plan_routes(world: World, spec: Spec, projects: Mapping[str, str]) -> tuple[ProfileRecord, ...]:
    offering, board, records = _offering(world, spec), recent_notes(world, spec.stockout_memory), []
    for profile in spec.up:
        project = projects[profile.name]
        if not (expanded := expand(profile, partial(offering, project))):
            where = ", ".join(dict.fromkeys(place.location for place in profile.places))
            message = f"{profile.name}: no zone of {where} is up and offers its machines."
            raise ProvisionError(message, "unsupported_location")
        draw = world.runtime.random.random
        expanded = [order.with_pools_ordered(profile, one, board, draw) for one in expanded]
        route = _ordered(world, profile, expanded, board)
        records.append(ProfileRecord(profile.name, project, tuple(route)))
    return tuple(records)


class PoolRouter:
    """Works out the routes of the pools that an update adds."""

    def __init__(self, world: World, spec: Spec) -> None:
        self._draw, self._offering = world.runtime.random.random, _offering(world, spec)
        self._board = cache(partial(recent_notes, world, spec.stockout_memory))

    def route(self, profile: Profile, project: str, entry: RouteEntry, name: str) -> PoolRoute:
        pool = pool_named(profile, entry, name)
        route = pool_route(profile, entry, pool, partial(self._offering, project))
        if not route.entries:
            where = f"no zone that suits {entry.location} is up and offers the machines of"
            raise ProvisionError(f"{profile.name}: {where} pool {name}.", "unsupported_location")
        entry = replace(entry, pools=(route,))
        return order.with_pools_ordered(profile, entry, self._board(), self._draw).pools[0]


def _offering(world: World, spec: Spec) -> Callable[[str, str, Sequence[Pool]], Sequence[str]]:
    zones = cache(partial(_zones, world, cache(partial(world.gke, spec.timing.poll))))
    return lambda project, region, pools: zones(project, region, *hardware_of(pools))


def _zones(
    world: World,
    connect: Callable[[], Gke],
    project: str,
    region: str,
    types: frozenset[str],
    cards: frozenset[str],
) -> Sequence[str]:
    gke = connect()
    try:
        zones = gke.retry(partial(gke.zones, project, region, types, cards), tries=2)
    except CallError as error:
        zones, why = list(known_zones(region)), str(error).rstrip(".")
        world.say("notice", f"Taking the zones of {region} to be {', '.join(zones)}: {why}.")
    if not zones:
        hardware = ", ".join(sorted(types) + sorted(cards))
        world.say("notice", f"No zone of {region} is up and offers {hardware}.")
    return zones


def _ordered(
    world: World, profile: Profile, route: order.Route, board: Sequence[Stockout]
) -> order.Route:
    def draws() -> order.Draws:
        return {entry: world.runtime.random.random() for entry in route}

    if profile.shuffle:
        route = order.shuffled(profile, route, draws())
    if not (notes := order.recent_stockouts(profile, route, board)):
        return route
    ordered = order.around_stockouts(profile, route, notes, draws())
    for position, entry in enumerate(ordered):
        before = entry.index_before_board
        if before is not None and before < position and (note := notes.get(route[before])):
            ago = format_duration(world.runtime.now() - note.noted_at)
            where = entry.zone or entry.location
            why = f"it was out of {note.machines} {ago} ago (stockout board)"
            world.say("notice", f"{profile.name}: {where} moves to the back: {why}")
    return ordered

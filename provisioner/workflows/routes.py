"""Works out each profile's route: its locations, with wildcards expanded, in the order to try."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial

from provisioner.durations import format_duration
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.gke.client import CallError
from provisioner.policy import routes
from provisioner.policy.pools import hardware_of, requested_pools
from provisioner.spec import Place, Profile, Spec, expand_places, known_zones, region_of
from provisioner.state.board import Stockout
from provisioner.state.records import ProfileRecord, RouteEntry
from provisioner.workflows.stockout_board import recent_notes


def plan_routes(world: World, spec: Spec, projects: Mapping[str, str]) -> tuple[ProfileRecord, ...]:
    zones_offering = cache(partial(_zones, world, spec.timing.poll))
    board = recent_notes(world, spec.stockout_memory)

    def zones_of(project: str, place: Place) -> Sequence[str]:
        hardware = hardware_of(requested_pools(place.settings, place.location))
        return zones_offering(project, region_of(place.location), *hardware)

    records = []
    for profile in spec.up:
        project = projects[profile.name]
        expanded = expand_places(profile.places, partial(zones_of, project))
        if not expanded:
            where = ", ".join(place.location for place in profile.places)
            message = f"{profile.name}: no zone of {where} is up and offers its machines."
            raise ProvisionError(message, "unsupported_location")
        route = _ordered(world, profile, [RouteEntry(*entry) for entry in expanded], board)
        records.append(ProfileRecord(profile.name, project, tuple(route)))
    return tuple(records)


def _zones(
    world: World,
    poll: float,
    project: str,
    region: str,
    types: frozenset[str],
    cards: frozenset[str],
) -> Sequence[str]:
    gke = world.gke(poll)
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
    world: World, profile: Profile, route: routes.Route, board: Sequence[Stockout]
) -> routes.Route:
    def draws() -> routes.Draws:
        return {entry: world.runtime.random.random() for entry in route}

    if profile.shuffle:
        route = routes.shuffled(profile, route, draws())
    if not (notes := routes.recent_stockouts(profile, route, board)):
        return route
    ordered = routes.around_stockouts(profile, route, notes, draws())
    for position, entry in enumerate(ordered):
        before = entry.index_before_board
        if before is not None and before < position and (note := notes.get(route[before])):
            ago = format_duration(world.runtime.now() - note.noted_at)
            why = f"it was out of {note.machines} {ago} ago (stockout board)"
            world.say("notice", f"{profile.name}: {entry.location} moves to the back: {why}")
    return ordered

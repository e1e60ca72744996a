"""Lists where a spec may create clusters and with which machines, as `up` would try them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from provisioner.doctor.reads import Reads
from provisioner.gke.client import CallError
from provisioner.gke.transport import Json
from provisioner.policy.pools import Pool, hardware_of, pools_of, requested_pools, unnamed_body
from provisioner.policy.routes.entries import pools_at, separate_choices, settings_at
from provisioner.policy.routes.zones import ZonesOffering, zones_for
from provisioner.spec import Place, Profile, Settings, expand_places, known_zones, region_of
from provisioner.spec.values.locations import is_wildcard
from provisioner.state.records import PoolRoute, PoolRouteEntry, RouteEntry


@dataclass(frozen=True)
class PoolChoice:
    """A machine of a pool that is created on its own. With `any`, one zone stands for all."""

    pool: Pool
    # False if it has `any`, and no zone of the region offers it.
    has_zone: bool


@dataclass(frozen=True, eq=False)
class Site:
    """One of a profile's locations, with what the profile would ask for there."""

    profile: Profile
    project: str
    location: str
    settings: Settings
    # False if the location is a wildcard or the default pool has `any`, and no zone suits it.
    has_zone: bool = True
    # The choices of each pool that is created on its own. The site asks for the first ones.
    further: tuple[tuple[PoolChoice, ...], ...] = ()
    # Names the fallback that this site asks for, if any.
    fallback: str | None = None

    @property
    def region(self) -> str:
        return region_of(self.location)

    @property
    def is_new(self) -> bool:
        """Whether the run creates the cluster, as it does without `existing_cluster`."""
        return not self.settings.existing_cluster

    @cached_property
    def body(self) -> Json:
        return unnamed_body(self.settings, self.location) if self.is_new else {}

    @cached_property
    def pools(self) -> list[Pool]:
        return [*pools_of(self.body, self.location), *(first.pool for first, *_ in self.further)]

    @property
    def without_zone(self) -> list[Pool]:
        """The pools that no zone of the region can hold."""
        if not self.has_zone:
            return pools_of(self.body, self.location)
        return [first.pool for first, *_ in self.further if not first.has_zone]

    @property
    def network_path(self) -> str:
        return self.settings.network_path(self.project)

    @property
    def network_project(self) -> str:
        """The project that holds the network, which in a Shared VPC is the host."""
        return self.network_path.split("/")[1]

    def with_each_fallback(self) -> Iterator[Site]:
        """Yield this site with one further pool's fallback in place of its first choice."""
        for index, (_, *fallbacks) in enumerate(self.further):
            before, after = self.further[:index], self.further[index + 1 :]
            for one in fallbacks:
                name = f"pool {one.pool.name} as {one.pool.choice.supply}"
                yield replace(self, further=(*before, (one,), *after), fallback=name)


def route_of(reads: Reads, profile: Profile, project: str) -> list[Site]:
    """Return a profile's sites in order. A wildcard that matches no zone is left unexpanded."""
    offering = partial(_zones_offering, reads, project)

    def zones_of(place: Place) -> Sequence[str]:
        return offering(region_of(place.location), requested_pools(place.settings, place.location))

    places = profile.places
    unmet = [
        (index, place.location)
        for index, place in enumerate(places)
        if is_wildcard(place.location) and not zones_of(place)
    ]
    entries = sorted([*expand_places(places, zones_of), *unmet])
    return [_site(profile, project, RouteEntry(*entry), offering) for entry in entries]


def _zones_offering(
    reads: Reads, project: str, region: str, pools: Sequence[Pool]
) -> Sequence[str]:
    try:
        return reads.usable_zones(project, region, *hardware_of(pools))
    except CallError:
        return known_zones(region)


def _site(profile: Profile, project: str, entry: RouteEntry, offering: ZonesOffering) -> Site:
    place, has_zone = profile.places[entry.spec_index], not is_wildcard(entry.location)
    if has_zone and place.settings.any_zone:
        zones = zones_for(entry, pools_at(profile, entry), offering)
        entry, has_zone = replace(entry, zone=next(iter(zones), None)), bool(zones)

    def request(pool: str, variant: int, zone: str | None) -> Pool:
        route = PoolRoute(pool, (PoolRouteEntry(variant, zone),))
        return replace(separate_choices(profile, replace(entry, pools=(route,)))[0][0], name=pool)

    def choice(pool: str, variant: int, any_zone: bool) -> PoolChoice:
        plain = request(pool, variant, None)
        if any_zone and (zones := zones_for(entry, [plain], offering)):
            return PoolChoice(request(pool, variant, zones[0]), has_zone=True)
        return PoolChoice(plain, has_zone=not any_zone)

    further = tuple(
        tuple(choice(pool.name, n, nodes.any_zone) for n, nodes in enumerate(pool.variants))
        for pool in (place.pools if has_zone else ())
    )
    fallback = pools_at(profile, entry)[0].choice.supply if place.variant else None
    settings = settings_at(profile, entry)
    return Site(profile, project, entry.location, settings, has_zone, further, fallback)

"""Lists where a spec may create clusters, with wildcards expanded as `up` expands them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from provisioner.doctor.reads import Reads
from provisioner.gke.client import CallError
from provisioner.gke.transport import Json
from provisioner.policy.pools import Pool, hardware_of, pools_of, requested_pools, unnamed_body
from provisioner.spec import Place, Profile, Settings, expand_places, known_zones, region_of
from provisioner.spec.values.locations import is_wildcard


@dataclass(frozen=True, eq=False)
class Site:
    """One of a profile's locations, with what the profile would ask for there."""

    profile: Profile
    project: str
    location: str
    settings: Settings

    @property
    def region(self) -> str:
        return region_of(self.location)

    @cached_property
    def body(self) -> Json:
        return unnamed_body(self.settings, self.location)

    @cached_property
    def pools(self) -> list[Pool]:
        return pools_of(self.body, self.location)

    @property
    def network_path(self) -> str:
        return self.settings.network_path(self.project)

    @property
    def network_project(self) -> str:
        """The project that holds the network, which in a Shared VPC is the host."""
        return self.network_path.split("/")[1]


def route_of(reads: Reads, profile: Profile, project: str) -> list[Site]:
    """Return a profile's sites in order. A wildcard that matches no zone is left unexpanded."""

    def zones_of(place: Place) -> Sequence[str]:
        types, cards = hardware_of(requested_pools(place.settings, place.location))
        region = region_of(place.location)
        try:
            return reads.usable_zones(project, region, types, cards)
        except CallError:
            return known_zones(region)

    places = profile.places
    unmet = [
        (index, place.location)
        for index, place in enumerate(places)
        if is_wildcard(place.location) and not zones_of(place)
    ]
    entries = sorted([*expand_places(places, zones_of), *unmet])
    return [Site(profile, project, location, places[index].settings) for index, location in entries]

"""Lists the machines that a spec's pools may choose from, for `provision validate`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from provisioner.policy.pools import Pool
from provisioner.policy.routes.entries import pools_at, separate_choices
from provisioner.spec import Profile
from provisioner.state.choice import Choice
from provisioner.state.records import PoolRoute, PoolRouteEntry, RouteEntry


@dataclass(frozen=True)
class ListedChoice:
    profile: str
    pool: str
    # As the spec gives it, so it may be a wildcard.
    location: str
    choice: Choice
    any_zone: bool
    # In each zone, when the pool is created.
    num_nodes: int


def list_choices(profile: Profile) -> list[ListedChoice]:
    """Return each pool's choices in the spec's order, or none if only locations fail over."""
    if not any(one.variant or one.pools or one.settings.any_zone for one in profile.places):
        return []
    by_pool: dict[str, list[ListedChoice]] = {}
    for location, pool, any_zone in _requests(profile):
        nodes = int(pool.json["initialNodeCount"])
        listed = ListedChoice(profile.name, pool.name, location, pool.choice, any_zone, nodes)
        by_pool.setdefault(pool.name, []).append(listed)
    return [listed for choices in by_pool.values() for listed in choices]


def _requests(profile: Profile) -> Iterator[tuple[str, Pool, bool]]:
    for index, place in enumerate(profile.places):
        # The further pools are the same beside each of the default pool's fallbacks.
        further = () if place.variant else place.pools
        routes = (
            PoolRoute(pool.name, tuple(map(PoolRouteEntry, range(len(pool.variants)))))
            for pool in further
        )
        entry = RouteEntry(index, place.location, pools=tuple(routes))
        if not place.settings.existing_cluster:
            for request in pools_at(profile, entry):
                yield place.location, request, place.settings.any_zone
        for pool, requests in zip(further, separate_choices(profile, entry), strict=True):
            for nodes, request in zip(pool.variants, requests, strict=True):
                yield place.location, request, nodes.any_zone

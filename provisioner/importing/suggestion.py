"""Suggests `retry_locations` and `any` where they work with an imported profile's other keys."""

from __future__ import annotations

import re

from provisioner.nested import dig
from provisioner.spec import is_zone, known_zones, region_of
from provisioner.spec.request.fields import Json

_NEARBY_REGIONS = {
    "us": ("us-central1", "us-east1", "us-west1"),
    "europe": ("europe-west1", "europe-west4", "europe-west3"),
    "asia": ("asia-east1", "asia-southeast1", "asia-northeast1"),
}
_RANGES = ("pod_range", "service_range", "create_subnetwork")
_LONGEST_SUBNETWORK = 63
_WITH_ACCELERATORS = re.compile(r"a\dx?-|g[24]-|ct\d|tpu\d")


def suggested_locations(profile: Json) -> list[str | Json]:
    """Return none if the profile names something that only its own location is known to have."""
    location = profile["location"]
    home = region_of(location)
    pools = (profile, *profile.get("node_pools", ()))
    passed = str([profile.get("cluster"), *(pool.get("node_pool") for pool in pools)])
    if re.search(rf"[/']{home}-[a-z][/']", passed):
        return []
    nearby = _NEARBY_REGIONS.get(home.split("-")[0], _NEARBY_REGIONS["us"])
    stays = _needs_its_subnetwork(profile) or re.search(rf"/{home}/|[sS]ubnetwork'", passed)
    others = [] if stays else [region for region in nearby if region != home][:2]
    if is_zone(location):
        neighbours = [zone for zone in known_zones(home) if zone != location]
        others = neighbours[: 2 if stays else 1] + [known_zones(region)[1] for region in others]
    entries = ((one, _own_keys(profile, one, number)) for number, one in enumerate(others, 2))
    return [{"location": one, **keys} if keys else one for one, keys in entries]


def could_try_any_zone(profile: Json, pool: Json) -> bool:
    """Say whether a further pool has scarce machines, and could have as many in another zone."""
    scarce = pool.get("accelerators") or _WITH_ACCELERATORS.match(pool.get("machine_type", ""))
    location = profile["location"]
    # Nodes are counted in each zone, so a pool in several would shrink in one.
    zones = pool.get("node_locations") or profile.get("node_locations")
    in_one_zone = len(zones) == 1 if zones else is_zone(location)
    tied = re.search(rf"[/']{region_of(location)}-[a-z][/']", str(pool.get("node_pool")))
    return bool(scarce) and in_one_zone and not tied and not _names_a_reservation(pool)


def _names_a_reservation(nodes: Json) -> bool:
    return nodes.get("reservation") not in (None, "any", "none")


def _needs_its_subnetwork(profile: Json) -> bool:
    """The default network has a subnetwork called default in every region."""
    network, subnetwork = (profile.get(key, "default") for key in ("network", "subnetwork"))
    names = {network.rpartition("/")[2], subnetwork.rpartition("/")[2]}
    named_range = any("/" not in profile.get(key, "/") for key in ("pod_range", "service_range"))
    return named_range or ("subnetwork" in profile and names != {"default"})


def _as_many_zones(zones: list[str], location: str) -> list[str]:
    """The count stays, since the nodes are counted in each zone."""
    known = known_zones(region_of(location))
    return sorted(known, key=lambda zone: (zone != location, zone in zones))[: len(zones)]


def _own_pool_keys(pool: Json, location: str) -> Json:
    keys = {"name": pool["name"]}
    if zones := pool.get("node_locations"):
        keys["node_locations"] = "any" if len(zones) == 1 else _as_many_zones(zones, location)
    if _names_a_reservation(pool):
        keys["reservation"] = "any"
    return keys


def _own_keys(profile: Json, location: str, number: int) -> Json:
    home, region = region_of(profile["location"]), region_of(location)
    keys: Json = {}
    if zones := profile.get("node_locations"):
        keys["node_locations"] = _as_many_zones(zones, location)
    if region != home and f"/{home}/" in profile.get("subnetwork", ""):
        keys["subnetwork"] = profile["subnetwork"].replace(f"/{home}/", f"/{region}/")
    if _names_a_reservation(profile):
        keys["reservation"] = "any"
    pools = [_own_pool_keys(pool, location) for pool in profile.get("node_pools", ())]
    # An entry's list of pools replaces the profile's, so it names those that stay the same too.
    if any(pool.keys() != {"name"} for pool in pools):
        keys["node_pools"] = pools
    # A cluster that is being deleted still holds its ranges, and its subnetwork's name.
    for key in _RANGES:
        if "." in str(profile.get(key)):
            keys[key] = "/" + profile[key].partition("/")[2]
    if "master_range" in profile:
        keys["master_range"] = None
    if name := dig(profile, "cluster", "ipAllocationPolicy", "subnetworkName"):
        own = f"{name[: _LONGEST_SUBNETWORK - 2]}-{number}"
        keys["cluster"] = {"ipAllocationPolicy": {"subnetworkName": own}}
    return keys

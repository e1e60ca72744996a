"""Suggests `retry_locations` that work with an imported profile's other keys."""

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


def suggested_locations(profile: Json) -> list[str | Json]:
    """Return none if the profile names something that only its own location is known to have."""
    location = profile["location"]
    home = region_of(location)
    passed = str([profile.get(key) for key in ("cluster", "node_pool", "node_pools")])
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


def _needs_its_subnetwork(profile: Json) -> bool:
    """The default network has a subnetwork called default in every region."""
    network, subnetwork = (profile.get(key, "default") for key in ("network", "subnetwork"))
    names = {network.rpartition("/")[2], subnetwork.rpartition("/")[2]}
    named_range = any("/" not in profile.get(key, "/") for key in ("pod_range", "service_range"))
    return named_range or ("subnetwork" in profile and names != {"default"})


def _own_keys(profile: Json, location: str, number: int) -> Json:
    home, region = region_of(profile["location"]), region_of(location)
    keys: Json = {}
    if zones := profile.get("node_locations"):
        # The count stays, since the nodes are counted in each zone.
        choice = sorted(known_zones(region), key=lambda zone: (zone != location, zone in zones))
        keys["node_locations"] = choice[: len(zones)]
    if region != home and f"/{home}/" in profile.get("subnetwork", ""):
        keys["subnetwork"] = profile["subnetwork"].replace(f"/{home}/", f"/{region}/")
    if profile.get("reservation") not in (None, "any", "none"):
        keys["reservation"] = "any"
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

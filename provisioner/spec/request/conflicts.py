"""Finds settings that are each valid, but that contradict or that GKE would refuse together."""

import re
from collections.abc import Iterator
from typing import Any

from provisioner.nested import dig
from provisioner.spec.reading.tree import Faults, Where
from provisioner.spec.request.body import DEFAULT_POOL, legacy_pool, pool_bodies
from provisioner.spec.request.fields import Json, cluster_fields, pool_fields
from provisioner.spec.request.network_conflicts import network_faults
from provisioner.spec.request.versions import version_numbers
from provisioner.spec.settings.cluster import NOT_FOR_AUTOPILOT, RANGE_FIELDS, Settings
from provisioner.spec.settings.nodes import NodeSettings
from provisioner.spec.values.locations import is_zone, region_of
from provisioner.spec.values.names import MAX_LABELS

# The API takes these keys' settings in other fields too. A passed one must agree with the key.
_OTHER_FIELDS = {
    "cluster.initialClusterVersion": "version",
    **{f"cluster.{at}": key for key in ("pod_range", "service_range") for at in RANGE_FIELDS[key]},
    "cluster.masterAuthorizedNetworksConfig": "authorized_networks",
    "cluster.privateClusterConfig.enablePrivateNodes": "private_nodes",
    "cluster.privateClusterConfig.enablePrivateEndpoint": "private_endpoint",
    "node_pool.config.bootDisk.diskType": "disk_type",
    "node_pool.config.bootDisk.sizeGb": "disk_size_gb",
}


def settings_faults(settings: Settings) -> Faults:
    """Yield the faults that hold in any location."""
    yield from _given_both_ways(settings)
    yield from _autopilot(settings) if settings.autopilot else _pools(settings)
    yield from network_faults(settings)
    labels = len({*settings.labels, *(settings.passed("resourceLabels") or ())})
    if labels > MAX_LABELS:
        problem = f"{labels} labels. The most is {MAX_LABELS}: GKE takes 64, and 3 are reserved."
        yield settings.where("labels" if settings.labels else "cluster"), problem


def location_faults(settings: Settings, location: str, where: Where) -> Faults:
    """Yield the settings that cannot hold in `location`, which is written at `where`."""
    region = region_of(location)
    override = "An entry of retry_locations can be a mapping with its own"
    if settings.autopilot and is_zone(location):
        yield where, f"Autopilot clusters are regional. Did you mean {region}?"
    zones = [zone for pool in (settings, *settings.node_pools) for zone in pool.zones]
    if outside := [zone for zone in zones if region_of(zone) != region]:
        problem = f"node_locations has {outside[0]}, which is outside {region}."
        yield where, f"{problem} {override} node_locations."
    elif is_zone(location) and settings.zones and location not in settings.zones:
        problem = f"node_locations must include the cluster's own zone, {location}."
        yield where, f"{problem} {override} node_locations."
    home = re.search("/regions/([^/]+)/", settings.subnetwork or "")
    if home and home[1] != region:
        yield where, f"the subnetwork is in {home[1]}, not {region}. {override} subnetwork."


def _autopilot(settings: Settings) -> Faults:
    for key in sorted(settings.declared().keys() & NOT_FOR_AUTOPILOT):
        yield settings.where(key), "Autopilot manages this itself. Remove it, or autopilot."
    if settings.workload_identity is False:
        yield settings.where("workload_identity"), "cannot be turned off on Autopilot. Remove it."
    if settings.release_channel == "none":
        yield settings.where("release_channel"), "Autopilot needs a channel. Use regular."
    for key in ("logging", "monitoring"):
        if getattr(settings, key) == ():
            yield settings.where(key), "cannot be turned off on Autopilot. The least is system."


def _pools(settings: Settings) -> Faults:
    names = [settings.node_pool.get("name", DEFAULT_POOL)]
    for pool in settings.node_pools:
        if pool.name in names:
            yield pool.where("name"), f"there is already a pool called {pool.name}. Rename it."
        names.append(pool.name)
    for nodes in (settings, *settings.node_pools):
        if nodes.autoscaling:
            yield from nodes.autoscaling.faults()
        if nodes.spot and nodes.preemptible:
            yield nodes.where("preemptible"), "cannot be used with spot. Keep one."
        if nodes.node_version == "oldest":
            yield nodes.where("node_version"), "cannot be oldest. Give a version, such as 1.35."
        elif _newer(nodes.node_version or "", settings.version or ""):
            yield nodes.where("node_version"), "cannot be newer than version, the control plane's."
        if nodes.auto_upgrade is False and settings.release_channel not in (None, "none"):
            problem = "must stay on in a release channel. no_upgrades: true holds upgrades off."
            yield nodes.where("auto_upgrade"), problem
    images = [pool["config"].get("imageType", "") for pool in pool_bodies(settings)]
    if all(image.upper().startswith("WINDOWS") for image in images):
        problem = "system pods need a Linux pool. Put the Windows nodes under node_pools."
        yield settings.where("image_type"), problem


def _newer(version: str, other: str) -> bool:
    ours, theirs = version_numbers(version), version_numbers(other)
    return ours[: len(theirs)] > theirs[: len(ours)]


def _given_both_ways(settings: Settings) -> Faults:
    """Yield the keys whose field is also passed through, with another value."""
    yield from _clashes(settings, cluster_fields(settings), "cluster")
    if settings.workload_identity is False and settings.passed("workloadIdentityConfig"):
        yield _clash(settings, "workload_identity", "cluster.workloadIdentityConfig")
    legacy = legacy_pool(settings)
    if settings.passed("nodePools"):
        others = {"node_pool", "node_pools"} & settings.declared().keys()
        for key in sorted({*pool_fields(settings), *others, *(["cluster"] if legacy else [])}):
            problem = "cluster.nodePools replaces every other node setting. Use node_pools instead."
            yield settings.where(key), problem
    for key, fields in (pool_fields(settings) | {"node_pool": dict(settings.node_pool)}).items():
        for path in _differences(fields, legacy):
            yield _clash(settings, key, "cluster" + re.sub(r"^\.config", ".nodeConfig", path))
    for pool in (settings, *settings.node_pools):
        yield from _clashes(pool, pool_fields(pool), "node_pool")
        given = pool.declared()
        for path, key in _OTHER_FIELDS.items():
            if key in given and dig(given, *path.split(".")) not in (None, given[key]):
                yield _clash(pool, key, path)


def _clashes(owner: NodeSettings, own: Json, root: str) -> Faults:
    """Yield each key whose fields, in `own`, are passed differently under the key `root`."""
    for key, fields in own.items():
        for path in _differences(fields, getattr(owner, root), root):
            yield _clash(owner, key, path)


def _differences(ours: Any, theirs: Any, path: str = "") -> Iterator[str]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in sorted(ours.keys() & theirs.keys()):
            yield from _differences(ours[key], theirs[key], f"{path}.{key}")
    elif ours != theirs:
        yield path


def _clash(owner: NodeSettings, key: str, path: str) -> tuple[Where, str]:
    return owner.where(key), f"{path} sets this too, to something else. Keep one."

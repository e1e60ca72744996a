"""Compares our create request with gcloud's, field by field, as GKE would read them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from google.protobuf import json_format

from provisioner.importing.gcloud.recorder import Create
from provisioner.nested import dig, merge
from provisioner.spec import POOL_LABEL, Profile, cluster_body, pool_body
from provisioner.spec.request.fields import Json, scope_urls
from provisioner.spec.values.api_types import api_class
from provisioner.spec.values.machines import implied_gpus

# The way to a field. Here `nodePools` is a mapping from "0", "1", so that a path can enter a pool.
Path = tuple[str, ...]
Fields = dict[Path, Any]

# gcloud leaves these fields of a pool's config to GKE, and we state GKE's defaults.
_STATED = ("machineType", "diskType", "diskSizeGb")
# Autopilot takes these fields of a pool's config among the defaults for the pools that it makes.
_FOR_AUTOPILOT = ("serviceAccount", "oauthScopes", "bootDiskKmsKey")


def expected_cluster(create: Create) -> Json:
    """Return gcloud's Cluster with the deliberate differences that docs/import.md lists."""
    cluster = _with_numbered_pools(create.cluster)
    cluster.pop("name", None)
    if not any(cluster.get("masterAuth", {}).values()):
        cluster.pop("masterAuth", None)
    if not create.existing and not dig(cluster, "ipAllocationPolicy", "useRoutes"):
        cluster.setdefault("ipAllocationPolicy", {}).setdefault("useIpAliases", True)
    if dig(cluster, "networkPolicy", "enabled"):
        cluster.setdefault("addonsConfig", {})["networkPolicyConfig"] = {"disabled": False}
    if dig(cluster, "autopilot", "enabled"):
        return _without_default_pool(cluster)
    for pool in cluster["nodePools"].values():
        if pool.get("upgradeSettings") in ({"maxSurge": 1}, {"maxSurge": 1, "maxUnavailable": 0}):
            del pool["upgradeSettings"]
        if "defaultMaxPodsConstraint" in cluster:
            pool.setdefault("maxPodsConstraint", dict(cluster["defaultMaxPodsConstraint"]))
        config = pool.setdefault("config", {})
        if "imageType" in config:
            config["imageType"] = config["imageType"].upper()
        # Where gcloud sends nothing, our defaults must be turned off.
        config.setdefault("oauthScopes", [])
        pool["management"] = {"autoRepair": False, "autoUpgrade": False} | pool.get(
            "management", {}
        )
    return cluster


def _without_default_pool(cluster: Json) -> Json:
    """Keep of Autopilot's `default-pool` only what has no other place, so that it gets named."""
    config = dig(cluster.pop("nodePools"), "0", "config") or {}
    config.pop("resourceLabels", None)
    nodes = {field: config.pop(field) for field in _FOR_AUTOPILOT if field in config}
    usual = nodes == {"oauthScopes": scope_urls(["gke-default"])}
    if nodes and (not usual or dig(cluster, "autoscaling", "autoprovisioningNodePoolDefaults")):
        cluster = merge({"autoscaling": {"autoprovisioningNodePoolDefaults": nodes}}, cluster)
    return cluster | ({"nodePools": {"0": {"config": config}}} if config else {})


def our_fields(profile: Profile, project: str) -> Fields:
    """Return what a profile asks for, without our labels and with its version unresolved."""
    if profile.existing_cluster:
        return as_gke_reads(_with_numbered_pools({"nodePools": list(_separate_pools(profile))}))
    body = cluster_body(
        profile.places[0].settings,
        name="",
        project=project,
        location=profile.location,
        labels={},
        version=profile.version,
        now=0,
        expires=None,
    )
    return as_gke_reads(_with_numbered_pools(body))


def _separate_pools(profile: Profile) -> Iterator[Json]:
    place = profile.places[0]
    for pool in place.pools:
        body = pool_body(place.settings, pool.variants[0], zone=None, zones=1, version=None)
        del body["config"]["labels"][POOL_LABEL]
        yield body


def differences(expected: Fields, ours: Fields) -> set[Path]:
    """Return the paths at which the two differ, where each comes from `as_gke_reads`."""
    paths = expected.keys() | {path for path in ours if not _states_a_default(path, ours)}
    return {path for path in paths if expected.get(path) != ours.get(path)}


def _states_a_default(path: Path, ours: Fields) -> bool:
    if path[0] == "nodePools" and path[2:] == ("config", "accelerators"):
        gpus = implied_gpus(ours[(*path[:-1], "machineType")])
        sent = [(one["acceleratorType"], int(one["acceleratorCount"])) for one in ours[path]]
        return gpus is not None and sent == [(gpus.type, gpus.count)]
    return path[0] == "nodePools" and path[-1] in _STATED


def as_gke_reads(cluster: Json) -> Fields:
    """Return each field that is set, with `{}` for a message. Unknown fields are left out.

    The API's own types decide where false, 0 or an empty list means the same as no value.
    """
    pools = cluster.get("nodePools", {})
    message = api_class("Cluster").pb()()
    listed = cluster | {"nodePools": list(pools.values())}
    read = json_format.MessageToDict(json_format.ParseDict(listed, message, True))
    if pools:
        read["nodePools"] = dict(zip(pools, read["nodePools"], strict=True))
    return {path: _comparable(value) for path, value in _walk(read)}


def leaves(cluster: Json) -> Fields:
    """Return the values that hold no further field. A list counts as one value."""
    return {
        path: value for path, value in _walk(cluster) if not (isinstance(value, dict) and value)
    }


def nested(fields: Iterable[tuple[Path, Any]]) -> Json:
    """Undo `leaves`."""
    root: Json = {}
    for path, value in fields:
        parent = root
        for key in path[:-1]:
            parent = parent.setdefault(key, {})
        parent[path[-1]] = {} if value == {} else value
    return root


def describe(path: Path, value: Any, further: Mapping[str, str]) -> str:
    """Name a field as a spec would pass it, with the start of its value.

    `further` has the name of each pool but the default one, by its number.
    """
    where = ("node_pool", *path[2:]) if path[0] == "nodePools" else ("cluster", *path)
    if path[0] == "nodePools" and path[1:] and path[1] in further:
        where = ("node_pools", further[path[1]], *where)
    text = json.dumps(value)
    return f"{'.'.join(where)} = {text if len(text) <= 80 else text[:77] + '...'}"


def _with_numbered_pools(cluster: Json) -> Json:
    pools = {str(number): pool for number, pool in enumerate(cluster.get("nodePools", ()))}
    return merge(cluster | {"nodePools": pools})


def _walk(message: Mapping[str, Any], at: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in message.items():
        yield (*at, key), value
        if isinstance(value, dict):
            yield from _walk(value, (*at, key))


def _comparable(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return sorted(set(value))
    return {} if isinstance(value, dict) else value

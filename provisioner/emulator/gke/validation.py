"""Turns the body of a create request into a cluster or a pool, or refuses it as GKE would."""

from __future__ import annotations

import re
from dataclasses import replace
from ipaddress import IPv4Network
from typing import Any

from provisioner.emulator.compute.accelerators import GPUS
from provisioner.emulator.compute.quotas import Quotas
from provisioner.emulator.gke.demand import node_demand
from provisioner.emulator.gke.pool_rules import check_fields
from provisioner.emulator.gke.records import Cluster, Pool
from provisioner.emulator.gke.rendering import Address, cluster_json, pool_json
from provisioner.emulator.gke.versions import channel_and_version, node_version
from provisioner.emulator.locations import is_zone, region_of, zones_of
from provisioner.emulator.scenario.compute import Quota
from provisioner.emulator.scenario.model import Scenario
from provisioner.emulator.wire import ApiError, Json

_NAME = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")
_LABEL = re.compile(r"[a-z0-9_-]{0,63}")
# Google's libraries send enums as numbers. Those not listed are echoed, which clients accept too.
_ENUMS = {
    ("releaseChannel", "channel"): ("UNSPECIFIED", "RAPID", "REGULAR", "STABLE", "EXTENDED"),
    ("taints", "effect"): ("EFFECT_UNSPECIFIED", "NO_SCHEDULE", "PREFER_NO_SCHEDULE", "NO_EXECUTE"),
    ("workloadMetadataConfig", "mode"): ("MODE_UNSPECIFIED", "GCE_METADATA", "GKE_METADATA"),
    ("reservationAffinity", "consumeReservationType"): (
        *("UNSPECIFIED", "NO_RESERVATION", "ANY_RESERVATION", "SPECIFIC_RESERVATION"),
        "ANY_RESERVATION_THEN_FAIL",
    ),
    ("autoscaling", "locationPolicy"): ("LOCATION_POLICY_UNSPECIFIED", "BALANCED", "ANY"),
    ("placementPolicy", "type"): ("TYPE_UNSPECIFIED", "COMPACT"),
    ("networkPolicy", "provider"): ("PROVIDER_UNSPECIFIED", "CALICO"),
    ("ipAllocationPolicy", "stackType"): ("STACK_TYPE_UNSPECIFIED", "IPV4", "IPV4_IPV6"),
}


def parse_cluster(project: str, location: str, body: Json, scenario: Scenario) -> Cluster:
    try:
        cluster = _cluster(project, location, _name_enums(body), scenario)
        cluster_json(cluster, Address("", "", also_by_dns=True), scenario, now=0)
        _check_other_types(cluster)
        return cluster
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # The emulator has no schema, so it finds fields of the wrong type by rendering the cluster.
        raise ApiError(400, f"Invalid value at 'cluster': {error}") from None


def parse_pool(cluster: Cluster, body: Json, scenario: Scenario) -> Pool:
    if cluster.autopilot:
        raise ApiError(400, "Autopilot node pools cannot be accessed or modified.")
    location = cluster.location
    try:
        pool = _pool(_name_enums(body), cluster.body, location, cluster.zones, scenario)
        wanted = body.get("version", "")
        pool.version = node_version(scenario, location, cluster.channel, cluster.version, wanted)
        pool_json(cluster, pool, scenario, now=0)
        node_demand(cluster, [pool], Quotas(Quota()))
        return pool
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ApiError(400, f"Invalid value at 'node_pool': {error}") from None


def checked_labels(labels: object) -> dict[str, str]:
    if not isinstance(labels, dict) or len(labels) > 64:
        raise ApiError(400, "Invalid field 'resource_labels'. It must have at most 64 labels.")
    for key, value in labels.items():
        for part, text in (("key", key), ("value", value)):
            if not isinstance(text, str) or not _LABEL.fullmatch(text):
                raise ApiError(
                    400,
                    f"Invalid field 'resource_labels.{part}': \"{text}\". It must only contain "
                    "lowercase letters ([a-z]), numeric characters ([0-9]), underscores (_) and "
                    "dashes (-), and be at most 63 characters long.",
                )
        if not key[:1].isalpha():
            raise ApiError(
                400, f"Invalid field 'resource_labels.key': \"{key}\". It must start with a letter."
            )
    return dict(labels)


def _name_enums(value: Any, parent: str = "", key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _name_enums(inner, key, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_name_enums(inner, parent, key) for inner in value]
    names = _ENUMS.get((parent, key), ())
    return names[value] if isinstance(value, int) and 0 <= value < len(names) else value


def _cluster(project: str, location: str, body: Json, scenario: Scenario) -> Cluster:
    name = _checked_name("Cluster.name", body.get("name", ""))
    autopilot = body.get("autopilot", {}).get("enabled")
    if autopilot and is_zone(location):
        raise ApiError(400, "Autopilot clusters must be regional clusters.")
    usual_zones = [location] if is_zone(location) else zones_of(location)[:3]
    zones = _checked_zones(location, body.get("locations") or usual_zones)
    _check_private_nodes(body)
    channel, version = channel_and_version(scenario, location, body)

    def with_version(pool: Pool) -> Pool:
        wanted = pool.body.get("version", "")
        return replace(pool, version=node_version(scenario, location, channel, version, wanted))

    return Cluster(
        project=project,
        location=location,
        name=name,
        labels=checked_labels(body.get("resourceLabels", {})),
        body=body,
        version=version,
        channel=channel,
        zones=zones,
        pools=()
        if autopilot
        else tuple(map(with_version, _pools(body, location, zones, scenario))),
        requested_ranges=_requested_ranges(body),
    )


def _checked_name(field: str, name: str) -> str:
    # GKE's docs allow 40 characters, but it has been reported to refuse them.
    if len(name) >= 40:
        raise ApiError(400, f"{field} must be less than 40 characters.")
    if not _NAME.fullmatch(name):
        raise ApiError(
            400, f'Invalid value for field {field}: "{name}". Must match {_NAME.pattern}'
        )
    return name


def _check_private_nodes(body: Json) -> None:
    # The API's reference forbids the pair. GKE has been seen to take it only with a master range.
    private = body.get("privateClusterConfig", {})
    has_newer_field = "defaultEnablePrivateNodes" in body.get("networkConfig", {})
    both = private.get("enablePrivateNodes") and has_newer_field
    if both and not private.get("masterIpv4CidrBlock"):
        raise ApiError(
            400,
            "Cannot specify both private_cluster_config.enable_private_nodes and "
            "network_config.default_enable_private_nodes.",
        )


def _checked_zones(location: str, zones: list[str]) -> tuple[str, ...]:
    for zone in zones:
        if not is_zone(zone) or region_of(zone) != region_of(location):
            raise ApiError(400, f'Location "{zone}" is not a zone in the region of "{location}".')
    return tuple(zones)


def _pools(
    cluster: Json, location: str, zones: tuple[str, ...], scenario: Scenario
) -> tuple[Pool, ...]:
    count, config = cluster.get("initialNodeCount"), cluster.get("nodeConfig", {})
    if cluster.get("nodePools") and (count or config):
        raise ApiError(
            400,
            "It's invalid to specify both cluster.node_config or cluster.initial_node_count and a "
            "node pool. Please only provide a node pool.",
        )
    if not cluster.get("nodePools") and not count:
        raise ApiError(400, "Cluster.initial_node_count must be greater than zero.")
    implied = [{"name": "default-pool", "initialNodeCount": count, "config": config}]
    bodies = cluster.get("nodePools") or implied
    pools = tuple(_pool(body, cluster, location, zones, scenario) for body in bodies)
    if len({pool.name for pool in pools}) < len(pools):
        raise ApiError(400, "The names of a cluster's node pools must be unique.")
    return pools


def _with_implied_gpus(body: Json, scenario: Scenario) -> Json:
    config, omitted = body.get("config", {}), scenario.pools.omitted_accelerators
    gpus = GPUS.get(config.get("machineType"))
    if gpus is None or config.get("accelerators") or omitted == "ignore":
        return body
    if omitted == "refuse":
        raise ApiError(400, f"Machine type {config['machineType']} requires accelerators.")
    implied = [{"acceleratorType": gpus.type, "acceleratorCount": str(gpus.cards)}]
    return body | {"config": config | {"accelerators": implied}}


def _pool(
    body: Json, cluster: Json, location: str, zones: tuple[str, ...], scenario: Scenario
) -> Pool:
    zones = _checked_zones(location, body.get("locations", [])) or zones
    only_at_home = scenario.pools.outside_cluster_zone == "refuse" and is_zone(location)
    if only_at_home and location not in zones:
        raise ApiError(400, f'Node pool locations must include the cluster\'s zone "{location}".')
    body = _with_implied_gpus(body, scenario)
    config = body.get("config", {})
    machine_type = str(config.get("machineType") or "e2-medium")
    accelerators = tuple(one["acceleratorType"] for one in config.get("accelerators", ()))
    if accelerators and not config.get("machineType"):
        raise ApiError(
            400,
            f"Cannot use default machine type ({machine_type}) with GPUs; "
            "choose a different machine type.",
        )
    checked_labels(config.get("resourceLabels", {}))
    limit = body.get("maxPodsConstraint") or cluster.get("defaultMaxPodsConstraint", {})
    pool = Pool(
        name=_checked_name("Node_pool.name", body.get("name", "")),
        zones=zones,
        nodes_per_zone=int(body.get("initialNodeCount", 0)),
        machine_type=machine_type,
        accelerators=accelerators,
        spot=bool(config.get("spot") or config.get("preemptible")),
        max_pods=int(limit.get("maxPodsPerNode", 110)),
        body=body,
    )
    check_fields(pool)
    return pool


def _requested_ranges(body: Json) -> dict[str, str]:
    policy = body.get("ipAllocationPolicy", {})
    blocks = {
        "master": body.get("privateClusterConfig", {}).get("masterIpv4CidrBlock"),
        "pods": policy.get("clusterIpv4CidrBlock") or body.get("clusterIpv4Cidr"),
        "services": policy.get("servicesIpv4CidrBlock"),
        "nodes": policy.get("nodeIpv4CidrBlock"),
    }
    if not blocks["pods"] and not policy.get("clusterSecondaryRangeName"):
        blocks["pods"] = "/17" if body.get("autopilot", {}).get("enabled") else "/14"
    if blocks["nodes"] and not policy.get("createSubnetwork"):
        raise ApiError(400, "node_ipv4_cidr_block can only be set with create_subnetwork.")
    if (name := policy.get("subnetworkName")) and not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a name for a subnetwork")
    if policy.get("createSubnetwork"):
        blocks["nodes"] = blocks["nodes"] or "/22"
    for block in filter(None, blocks.values()):
        # A bare size such as /21 leaves GKE to find a free range.
        IPv4Network(f"0.0.0.0{block}" if block.startswith("/") else block)
    return {use: block for use, block in blocks.items() if block}


def _check_other_types(cluster: Cluster) -> None:
    """Read the fields that are otherwise first used when the create is half done."""
    for name in ("network", "subnetwork"):
        if not isinstance(cluster.body.get(name, ""), str):
            raise TypeError(f"{name} must be a string")
    node_demand(cluster, cluster.pools, Quotas(Quota()))

"""Guesses the spec's key for each field of a request. A guess is checked before it is kept."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from provisioner.nested import dig
from provisioner.spec.request.fields import Json, scope_urls
from provisioner.spec.values.components import ADDONS, OFF_UNLESS_LISTED, RENAMED

_POOL = "nodePools.0"
_NODES = f"{_POOL}.config"
_AUTOPILOT_NODES = "autoscaling.autoprovisioningNodePoolDefaults"
_IP_ENDPOINT = "controlPlaneEndpointsConfig.ipEndpointsConfig"
_SCOPE_PREFIX = "https://www.googleapis.com/auth/"


def _same(value: Any) -> Any:
    return value


def _channel(name: str) -> str:
    return "none" if name == "UNSPECIFIED" else name.lower()


def _autoscaling(bounds: Json) -> Json:
    fields = {"min": "minNodeCount", "max": "maxNodeCount"}
    fields |= {"total_min": "totalMinNodeCount", "total_max": "totalMaxNodeCount"}
    return {key: bounds[field] for key, field in fields.items() if bounds.get(field)}


def _accelerator(gpu: Json) -> Json:
    driver = dig(gpu, "gpuDriverInstallationConfig", "gpuDriverVersion") or ""
    keys = {
        "type": gpu.get("acceleratorType"),
        "count": int(gpu.get("acceleratorCount", 1)),
        "gpu_driver_version": driver.removeprefix("INSTALLATION_").lower(),
        "gpu_partition_size": gpu.get("gpuPartitionSize"),
    }
    return {key: value for key, value in keys.items() if value}


def _taint(taint: Json) -> str:
    value = f"={taint['value']}" if taint.get("value") else ""
    return f"{taint.get('key')}{value}:{taint.get('effect', '').title().replace('_', '')}"


def _reservation(affinity: Json) -> str:
    kind: str = affinity.get("consumeReservationType", "")
    return "".join(affinity.get("values", ())) or ("any" if kind.startswith("ANY") else "none")


def _scopes(urls: list[str]) -> list[str]:
    usual = scope_urls(["gke-default"])
    if set(usual) <= set(urls):
        urls = ["gke-default", *(url for url in urls if url not in usual)]
    return [url.removeprefix(_SCOPE_PREFIX) for url in urls]


def _addons(config: Json) -> list[str] | str:
    def is_on(name: str, state: Json) -> bool:
        return (
            not state.get("disabled") if name in OFF_UNLESS_LISTED else bool(state.get("enabled"))
        )

    return [
        n for n, field in ADDONS.items() if field in config and is_on(n, config[field])
    ] or "none"


def _components(config: Json) -> list[str] | str:
    ours = {theirs: name for name, theirs in RENAMED.items()}
    return [ours.get(name, name.lower()) for name in config.get("enableComponents", ())] or "none"


def _new_subnetwork(policy: Json) -> bool | str | None:
    return policy.get("nodeIpv4CidrBlock", True) if policy.get("createSubnetwork") else None


def _ip_range(prefix: str) -> Callable[[Json], str | None]:
    return lambda ip: ip.get(f"{prefix}Ipv4CidrBlock") or ip.get(f"{prefix}SecondaryRangeName")


def _authorized(config: Json) -> list[str]:
    return [block.get("cidrBlock") for block in config.get("cidrBlocks", ())]


# Each row is a key, the field that it is read from, and how. A spec lists its keys in this order.
_READINGS: tuple[tuple[str, str, Callable[[Any], Any]], ...] = (
    ("version", "initialClusterVersion", _same),
    ("release_channel", "releaseChannel.channel", _channel),
    ("machine_type", f"{_NODES}.machineType", _same),
    ("num_nodes", f"{_POOL}.initialNodeCount", _same),
    ("autoscaling", f"{_POOL}.autoscaling", _autoscaling),
    ("node_locations", "locations", _same),
    ("node_version", f"{_POOL}.version", _same),
    ("image_type", f"{_NODES}.imageType", str.lower),
    ("disk_type", f"{_NODES}.diskType", _same),
    ("disk_size_gb", f"{_NODES}.diskSizeGb", _same),
    ("local_ssds", f"{_NODES}.localSsdCount", _same),
    ("accelerators", f"{_NODES}.accelerators", lambda gpus: list(map(_accelerator, gpus))),
    ("spot", f"{_NODES}.spot", _same),
    ("preemptible", f"{_NODES}.preemptible", _same),
    ("reservation", f"{_NODES}.reservationAffinity", _reservation),
    ("flex_start", f"{_NODES}.flexStart", _same),
    ("tpu_topology", f"{_POOL}.placementPolicy.tpuTopology", _same),
    ("auto_repair", f"{_POOL}.management.autoRepair", _same),
    ("auto_upgrade", f"{_POOL}.management.autoUpgrade", _same),
    ("service_account", f"{_NODES}.serviceAccount", _same),
    ("service_account", f"{_AUTOPILOT_NODES}.serviceAccount", _same),
    ("scopes", f"{_NODES}.oauthScopes", _scopes),
    ("scopes", f"{_AUTOPILOT_NODES}.oauthScopes", _scopes),
    ("workload_identity", "workloadIdentityConfig.workloadPool", bool),
    ("network", "network", _same),
    ("subnetwork", "subnetwork", _same),
    ("create_subnetwork", "ipAllocationPolicy", _new_subnetwork),
    ("pod_range", "ipAllocationPolicy", _ip_range("cluster")),
    ("service_range", "ipAllocationPolicy", _ip_range("services")),
    ("max_pods_per_node", "defaultMaxPodsConstraint.maxPodsPerNode", int),
    ("private_nodes", "networkConfig.defaultEnablePrivateNodes", _same),
    ("private_endpoint", f"{_IP_ENDPOINT}.enablePublicEndpoint", lambda public: not public),
    ("master_range", "privateClusterConfig.masterIpv4CidrBlock", _same),
    ("authorized_networks", f"{_IP_ENDPOINT}.authorizedNetworksConfig", _authorized),
    ("dns_endpoint", "controlPlaneEndpointsConfig.dnsEndpointConfig.allowExternalTraffic", _same),
    ("dataplane_v2", "networkConfig.datapathProvider", lambda name: name == "ADVANCED_DATAPATH"),
    ("network_policy", "networkPolicy.enabled", _same),
    ("addons", "addonsConfig", _addons),
    ("logging", "loggingConfig.componentConfig", _components),
    ("monitoring", "monitoringConfig.componentConfig", _components),
    ("tags", f"{_NODES}.tags", _same),
    ("tags", "nodePoolAutoConfig.networkTags.tags", _same),
    ("labels", "resourceLabels", _same),
    ("node_labels", f"{_NODES}.labels", _same),
    ("taints", f"{_NODES}.taints", lambda taints: list(map(_taint, taints))),
    ("metadata", f"{_NODES}.metadata", _same),
)


def proposed_keys(cluster: Mapping[str, Any]) -> Json:
    """Return the keys that may stand for fields of this Cluster."""
    keys: Json = {}
    for key, path, read in _READINGS:
        field = dig(cluster, *path.split("."))
        if field is not None and (value := read(field)) is not None:
            keys.setdefault(key, value)
    return keys


def proposed_pool_keys(pool: Mapping[str, Any]) -> Json:
    """Return the keys that may stand for fields of a pool that is not the default one."""
    # In a profile these keys set fields of the cluster, and in a pool they set its own.
    own = {
        "locations": pool.get("locations"),
        "defaultMaxPodsConstraint": pool.get("maxPodsConstraint"),
    }
    keys = proposed_keys({"nodePools": {"0": pool}, **own})
    # A pool without this key would inherit the profile's tags.
    return keys | {"tags": keys.get("tags", [])}

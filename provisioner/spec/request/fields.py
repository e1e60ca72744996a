"""Maps each key of a spec to the API fields that it sets."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

from provisioner.spec.settings.cluster import Settings, api_channel
from provisioner.spec.settings.nodes import Accelerator, Autoscaling, NodeSettings, Taint
from provisioner.spec.values.components import ADDONS, OFF_UNLESS_LISTED, RENAMED

Json = dict[str, Any]
Table = Mapping[str, Callable[[Any], Json]]

_SCOPE_ALIASES = {
    "gke-default": (
        *("devstorage.read_only", "logging.write", "monitoring"),
        *("service.management.readonly", "servicecontrol", "trace.append"),
    ),
    "default": (
        *("devstorage.read_only", "logging.write", "monitoring.write", "pubsub"),
        *("service.management.readonly", "servicecontrol", "trace.append"),
    ),
    "cloud-source-repos": ("source.full_control",),
    "cloud-source-repos-ro": ("source.read_only",),
    "compute-ro": ("compute.readonly",),
    "compute-rw": ("compute",),
    "logging-write": ("logging.write",),
    "monitoring-read": ("monitoring.read",),
    "monitoring-write": ("monitoring.write",),
    "service-control": ("servicecontrol",),
    "service-management": ("service.management.readonly",),
    "sql": ("sqlservice",),
    "sql-admin": ("sqlservice.admin",),
    "storage-full": ("devstorage.full_control",),
    "storage-ro": ("devstorage.read_only",),
    "storage-rw": ("devstorage.read_write",),
    "trace": ("trace.append",),
    "userinfo-email": ("userinfo.email",),
}
_DATAPATHS = {True: "ADVANCED_DATAPATH", False: "LEGACY_DATAPATH"}
_DRIVERS = {"default": "DEFAULT", "latest": "LATEST", "disabled": "INSTALLATION_DISABLED"}


def scope_urls(scopes: Iterable[str]) -> list[str]:
    names = (name for scope in scopes for name in _SCOPE_ALIASES.get(scope, (scope,)))
    return sorted({n if "/" in n else f"https://www.googleapis.com/auth/{n}" for n in names})


def _at(path: str, convert: Callable[[Any], Any] = lambda value: value) -> Callable[[Any], Json]:
    """Return a function that puts a key's converted value at a dotted path."""
    inside_out = path.split(".")[::-1]
    return lambda value: reduce(lambda inner, name: {name: inner}, inside_out, convert(value))


def _accelerator(gpu: Accelerator) -> Json:
    fields: Json = {"acceleratorType": gpu.type, "acceleratorCount": gpu.count}
    if driver := _DRIVERS.get(gpu.gpu_driver_version or ""):
        fields["gpuDriverInstallationConfig"] = {"gpuDriverVersion": driver}
    if gpu.gpu_partition_size:
        fields["gpuPartitionSize"] = gpu.gpu_partition_size
    return fields


def _taint(taint: Taint) -> Json:
    effect = re.sub("(?<=.)(?=[A-Z])", "_", taint.effect).upper()
    return {"key": taint.key, "value": taint.value, "effect": effect}


def _ip_range(prefix: str, value: str) -> Json:
    field = "Ipv4CidrBlock" if "/" in value else "SecondaryRangeName"
    return {"ipAllocationPolicy": {prefix + field: value}}


def _autoscaling(bounds: Autoscaling) -> Json:
    if bounds.total_max:
        return {"totalMinNodeCount": bounds.total_min, "totalMaxNodeCount": bounds.total_max}
    return {"minNodeCount": bounds.min, "maxNodeCount": bounds.max}


def _distinct(tags: Iterable[str]) -> list[str]:
    """Drop repeats, since two different tags can become one when they are made valid."""
    return list(dict.fromkeys(tags))


def _reservation(name: str) -> Json:
    if kind := {"any": "ANY_RESERVATION", "none": "NO_RESERVATION"}.get(name):
        return {"consumeReservationType": kind}
    key = "compute.googleapis.com/reservation-name"
    return {"consumeReservationType": "SPECIFIC_RESERVATION", "key": key, "values": [name]}


def _new_subnetwork(wanted: bool | str) -> Json:
    size = {"nodeIpv4CidrBlock": wanted} if isinstance(wanted, str) else {}
    return {"createSubnetwork": bool(wanted), **size}


def _addons(names: Iterable[str]) -> Json:
    return {
        ADDONS[name]: {"disabled": False} if name in OFF_UNLESS_LISTED else {"enabled": True}
        for name in names
    }


def _components(names: Iterable[str]) -> Json:
    return {"enableComponents": [RENAMED.get(name, name.upper()) for name in names]}


_POOL: Table = {
    "name": _at("name"),
    "num_nodes": _at("initialNodeCount"),
    "machine_type": _at("config.machineType"),
    "image_type": _at("config.imageType", str.upper),
    "disk_type": _at("config.diskType"),
    "disk_size_gb": _at("config.diskSizeGb"),
    "spot": _at("config.spot"),
    "preemptible": _at("config.preemptible"),
    "reservation": _at("config.reservationAffinity", _reservation),
    "flex_start": _at("config.flexStart"),
    "local_ssds": _at("config.localSsdCount"),
    "node_version": _at("version"),
    "metadata": _at("config.metadata"),
    "accelerators": _at("config.accelerators", lambda gpus: list(map(_accelerator, gpus))),
    "service_account": _at("config.serviceAccount"),
    "scopes": _at("config.oauthScopes", scope_urls),
    "node_labels": _at("config.labels"),
    "taints": _at("config.taints", lambda taints: list(map(_taint, taints))),
    "tags": _at("config.tags", _distinct),
    "autoscaling": _at("autoscaling", lambda bounds: {"enabled": True, **_autoscaling(bounds)}),
    "max_pods_per_node": _at("maxPodsConstraint.maxPodsPerNode"),
    "node_locations": _at("locations", list),
    "auto_repair": _at("management.autoRepair"),
    "auto_upgrade": _at("management.autoUpgrade"),
}
_CLUSTER: Table = {
    "autopilot": _at("autopilot.enabled"),
    "release_channel": _at("releaseChannel.channel", api_channel),
    "labels": _at("resourceLabels"),
    "node_locations": _at("locations", list),
    "max_pods_per_node": _at("defaultMaxPodsConstraint.maxPodsPerNode"),
    "network": _at("network"),
    "subnetwork": _at("subnetwork"),
    "create_subnetwork": _at("ipAllocationPolicy", _new_subnetwork),
    "pod_range": lambda value: _ip_range("cluster", value),
    "service_range": lambda value: _ip_range("services", value),
    "network_policy": lambda on: {
        "networkPolicy": {"enabled": on} | ({"provider": "CALICO"} if on else {}),
        "addonsConfig": {"networkPolicyConfig": {"disabled": not on}},
    },
    "dataplane_v2": _at("networkConfig.datapathProvider", _DATAPATHS.get),
    "addons": _at("addonsConfig", _addons),
    "logging": _at("loggingConfig.componentConfig", _components),
    "monitoring": _at("monitoringConfig.componentConfig", _components),
    "private_endpoint": _at(
        "controlPlaneEndpointsConfig.ipEndpointsConfig.enablePublicEndpoint", operator.not_
    ),
    "private_nodes": _at("networkConfig.defaultEnablePrivateNodes"),
    "master_range": _at("privateClusterConfig.masterIpv4CidrBlock"),
    "authorized_networks": _at(
        "controlPlaneEndpointsConfig.ipEndpointsConfig.authorizedNetworksConfig",
        lambda ranges: {"enabled": True, "cidrBlocks": [{"cidrBlock": cidr} for cidr in ranges]},
    ),
    "dns_endpoint": _at("controlPlaneEndpointsConfig.dnsEndpointConfig.allowExternalTraffic"),
}
# Autopilot has no pools, so the few node settings that it takes belong to the cluster.
_AUTOPILOT: Table = {
    **_CLUSTER,
    "service_account": _at("autoscaling.autoprovisioningNodePoolDefaults.serviceAccount"),
    "scopes": _at("autoscaling.autoprovisioningNodePoolDefaults.oauthScopes", scope_urls),
    "tags": _at("nodePoolAutoConfig.networkTags.tags", _distinct),
}


def cluster_fields(settings: Settings) -> dict[str, Json]:
    """Return, for each declared key, the part of the API's Cluster that it sets."""
    return _translate(settings, _AUTOPILOT if settings.autopilot else _CLUSTER)


def pool_fields(pool: NodeSettings) -> dict[str, Json]:
    """Return, for each declared key, the part of the API's NodePool that it sets."""
    fields = _translate(pool, _POOL)
    if isinstance(pool, Settings):
        fields.pop("node_locations", None)  # In a profile, this key sets the cluster's zones.
    return fields


def _translate(settings: NodeSettings, table: Table) -> dict[str, Json]:
    declared = settings.declared()
    if settings.any_zone:
        del declared["node_locations"]  # The run chooses the zone.
    return {key: fields(declared[key]) for key, fields in table.items() if key in declared}

"""Builds a create request's Cluster from defaults, the spec's keys and passed-through fields."""

import time
from collections.abc import Mapping
from math import ceil

from provisioner.nested import dig, merge
from provisioner.spec.request.fields import Json, cluster_fields, pool_fields, scope_urls
from provisioner.spec.settings.cluster import SHARED_BY_POOLS, Settings
from provisioner.spec.settings.nodes import NodePool, NodeSettings
from provisioner.spec.settings.variants import with_implied_gpus
from provisioner.spec.values.components import OFF_UNLESS_LISTED
from provisioner.spec.values.locations import is_zone
from provisioner.spec.values.machines import boots_from_persistent_disk

DEFAULT_POOL = "default-pool"
DEFAULT_MACHINE = "e2-medium"
ZONES_OF_A_REGION = 3
# Workloads select a pool by this node label, since its name in GKE may be generated.
POOL_LABEL = "provision-pool"

_POOL_DEFAULTS: Json = {
    "name": DEFAULT_POOL,
    "config": {"machineType": DEFAULT_MACHINE},
    "management": {"autoRepair": True, "autoUpgrade": True},
}
_LONGEST_EXCLUSION = 30 * 86400


def cluster_body(
    settings: Settings,
    *,
    name: str,
    project: str,
    location: str,
    labels: Mapping[str, str],
    version: str | None,
    now: float,
    expires: float | None,
    channel: str | None = None,
) -> Json:
    """Return the API's Cluster as JSON. `location` travels in the request's path, not in here."""
    base: Json = {"name": name}
    if not settings.passed("ipAllocationPolicy", "useRoutes"):
        base["ipAllocationPolicy"] = {"useIpAliases": True}
    if version:
        base["initialClusterVersion"] = version
    if channel:
        base["releaseChannel"] = {"channel": channel}
    if settings.workload_identity and not settings.autopilot:
        # A project under a domain, example.com:ci, has the pool ci.example.com.svc.id.goog.
        pool = ".".join(reversed(project.split(":")))
        base["workloadIdentityConfig"] = {"workloadPool": f"{pool}.svc.id.goog"}
    if settings.addons is not None:
        base["addonsConfig"] = {field: {"disabled": True} for field in OFF_UNLESS_LISTED.values()}
    if settings.no_upgrades:
        base["maintenancePolicy"] = _exclusion(now, expires)
    declared = cluster_fields(settings).values()
    body = merge(base, *declared, settings.cluster, {"resourceLabels": dict(labels)})
    # The API forbids `enablePrivateNodes` beside the newer field that `private_nodes` sets. Like
    # gcloud, we send it only where a master range or a private endpoint needs it.
    private = body.get("privateClusterConfig", {})
    if settings.private_nodes and private.keys() & {"masterIpv4CidrBlock", "enablePrivateEndpoint"}:
        private["enablePrivateNodes"] = True
        if settings.private_endpoint:
            private["enablePrivateEndpoint"] = True
    if nodes := settings.autopilot and dig(body, "autoscaling", "autoprovisioningNodePoolDefaults"):
        nodes.setdefault("oauthScopes", _default_scopes(nodes.get("serviceAccount")))
    if not settings.autopilot:
        body.pop("nodeConfig", None)
        body.pop("initialNodeCount", None)
        zones = 1 if is_zone(location) else ZONES_OF_A_REGION
        body["nodePools"] = pool_bodies(settings, zones, version)
    return body


def pool_bodies(settings: Settings, zones: int = 1, version: str | None = None) -> list[Json]:
    """Return the API's NodePool for the default pool and then for each further one.

    `zones` is how many the location has, and `version` is the control plane's.
    """
    if settings.autopilot:
        return []
    if passed := settings.passed("nodePools"):
        return [_pool(_billing_labels(settings), pool) for pool in passed]
    zones = len(settings.zones or settings.passed("locations") or ()) or zones
    first = _body(settings, zones, version, _billing_labels(settings), legacy_pool(settings))
    shared = _inherited(settings)
    return [first, *(_body(nodes, zones, version, *shared) for nodes in settings.node_pools)]


def pool_body(
    settings: Settings, nodes: NodePool, *, zone: str | None, zones: int, version: str | None
) -> Json:
    """Return the API's NodePool for a pool that is created on its own, in `zone` if one is given.

    `zones` is how many the cluster has, and `version` is the control plane's.
    """
    if zone:
        nodes = nodes.model_copy(update={"node_locations": (zone,)})
    body = _body(with_implied_gpus(nodes), zones, version, *_inherited(settings))
    return merge(body, {"config": {"labels": {POOL_LABEL: nodes.name}}})


def _billing_labels(settings: Settings) -> Json:
    # GKE puts a pool's labels on its machines, which is how they reach billing reports.
    return {"config": {"resourceLabels": settings.labels}} if settings.labels else {}


def _inherited(settings: Settings) -> list[Json]:
    own = pool_fields(settings)
    return [_billing_labels(settings), *(own[key] for key in SHARED_BY_POOLS if key in own)]


def _body(nodes: NodeSettings, zones: int, version: str | None, *below: Json) -> Json:
    if nodes.flex_start:
        nodes = with_implied_gpus(nodes)
    return _pool(
        _total_bounds_start(nodes, zones),
        *below,
        *pool_fields(nodes).values(),
        tpu_slice(nodes),
        flex_start_needs(nodes),
        nodes.node_pool,
        _node_version(nodes, version),
    )


def tpu_slice(nodes: NodeSettings) -> Json:
    """Return the fields that `tpu_topology` sets. A slice of one node takes no placement."""
    if not (count := nodes.slice_nodes):
        return {}
    placement = {"placementPolicy": {"type": "COMPACT", "tpuTopology": nodes.tpu_topology}}
    # Only the autoscaler can grow a slice, so any other count is a fault of the spec.
    start = 0 if nodes.autoscaling and nodes.num_nodes == 0 else count
    return {"initialNodeCount": start, **(placement if count > 1 else {})}


def flex_start_needs(nodes: NodeSettings) -> Json:
    """Return what GKE demands beside `flexStart`: an empty pool that only the autoscaler fills."""
    if not nodes.flex_start:
        return {}
    most = nodes.slice_nodes or nodes.num_nodes or 3
    has_bounds = nodes.autoscaling or "autoscaling" in nodes.node_pool
    bounds = {} if has_bounds else {"minNodeCount": 0, "maxNodeCount": most}
    return {
        "initialNodeCount": 0,
        "autoscaling": {"enabled": True, "locationPolicy": "ANY", **bounds},
        "config": {"reservationAffinity": {"consumeReservationType": "NO_RESERVATION"}},
    }


def _total_bounds_start(nodes: NodeSettings, zones: int) -> Json:
    """Return the default of 3 nodes a zone, kept within the autoscaler's total bounds."""
    if not (bounds := nodes.autoscaling) or not bounds.total_max:
        return {}
    zones = len(nodes.zones) or zones
    wanted = max(3, ceil(bounds.total_min / zones))
    return {"initialNodeCount": min(wanted, max(1, bounds.total_max // zones))}


def _node_version(nodes: NodeSettings, version: str | None) -> Json:
    # GKE could resolve 1.X or latest to a newer build than the control plane's, and refuse that.
    if not (wanted := nodes.node_version) or not version:
        return {}
    same = wanted == "latest" or version.startswith((f"{wanted}.", f"{wanted}-"))
    return {"version": version} if same else {}


def legacy_pool(settings: Settings) -> Json:
    """Return the Cluster's own node fields as a pool's, since the API refuses them beside pools."""
    fields = {"nodeConfig": "config", "initialNodeCount": "initialNodeCount"}
    return {new: settings.cluster[old] for old, new in fields.items() if old in settings.cluster}


def _pool(*layers: Mapping[str, object]) -> Json:
    pool = merge(_POOL_DEFAULTS, *layers)
    config = pool["config"]
    config.setdefault("oauthScopes", _default_scopes(config.get("serviceAccount")))
    usual = "pd-balanced" if boots_from_persistent_disk(config["machineType"]) else None
    if disk_type := dig(config, "bootDisk", "diskType") or usual:
        config.setdefault("diskType", disk_type)
    config.setdefault("diskSizeGb", dig(config, "bootDisk", "sizeGb") or 100)
    bounds = pool.get("autoscaling", {})
    nodes = min(max(3, bounds.get("minNodeCount", 0)), bounds.get("maxNodeCount") or 3)
    pool.setdefault("initialNodeCount", nodes)
    return pool


def _default_scopes(service_account: str | None) -> list[str]:
    # As with gcloud, an account of the user's own is limited by its roles and not by scopes.
    own = service_account not in (None, "default")
    return scope_urls(["cloud-platform", "userinfo.email"] if own else ["gke-default"])


def _exclusion(now: float, expires: float | None) -> Json:
    end = min(now + _LONGEST_EXCLUSION, float("inf") if expires is None else expires)
    window = {
        "startTime": _timestamp(now),
        "endTime": _timestamp(max(end, now + 1)),
        "maintenanceExclusionOptions": {"scope": "NO_UPGRADES"},
    }
    return {"window": {"maintenanceExclusions": {"provision-no-upgrades": window}}}


def _timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))

"""Renders clusters and operations as GKE's API shows them, oddities included."""

from __future__ import annotations

from typing import NamedTuple

from provisioner.emulator.gke.records import Cluster, Operation, Pool, Problem
from provisioner.emulator.gke.versions import NO_CHANNEL
from provisioner.emulator.locations import is_zone
from provisioner.emulator.scenario.model import Scenario
from provisioner.emulator.wire import LINK, Json, project_number, timestamp

_RPC_CODES = {
    "CANCELLED": 1,
    "UNKNOWN": 2,
    "INVALID_ARGUMENT": 3,
    "DEADLINE_EXCEEDED": 4,
    "RESOURCE_EXHAUSTED": 8,
    "INTERNAL": 13,
    "UNAVAILABLE": 14,
}


class Address(NamedTuple):
    """Where a cluster's Kubernetes API is."""

    endpoint: str
    ca_certificate: str  # Base64 of the PEM.
    also_by_dns: bool = False


def cluster_json(cluster: Cluster, address: Address | None, scenario: Scenario, now: float) -> Json:
    status, problem = _shown_state(cluster, scenario)
    document = {
        **cluster.body,
        "id": cluster.id,
        "zone": cluster.location,
        "location": cluster.location,
        "locations": list(cluster.zones),
        "selfLink": f"{_link(cluster.project, cluster.location)}/clusters/{cluster.name}",
        "status": status,
        "createTime": timestamp(cluster.created_at),
        **_network_fields(cluster),
        "initialClusterVersion": cluster.version,
        "currentMasterVersion": cluster.version,
        "currentNodeVersion": cluster.pools[0].version if cluster.pools else cluster.version,
        "releaseChannel": {} if cluster.channel == NO_CHANNEL else {"channel": cluster.channel},
        "resourceLabels": dict(cluster.labels) or None,
        "labelFingerprint": cluster.label_fingerprint,
        "nodePools": [pool_json(cluster, pool, scenario, now) for pool in cluster.pools],
    }
    document["instanceGroupUrls"] = [
        url for pool in document["nodePools"] for url in pool.get("instanceGroupUrls", ())
    ]
    if cluster.pools:
        document["nodeConfig"] = document["nodePools"][0]["config"]
    if problem:
        document["conditions"] = [_condition(problem)]
        if status == "ERROR":
            document["statusMessage"] = problem.message
    if address:
        document |= _access(cluster, address)
        document["currentNodeCount"] = sum(pool.machines for pool in cluster.pools)
    return _without_empty(document)


def _shown_state(cluster: Cluster, scenario: Scenario) -> tuple[str, Problem | None]:
    """Return the cluster's status and problem, which the scenario may let its pools affect."""
    settings = scenario.pools
    if cluster.status != "RUNNING":
        return cluster.status, cluster.problem
    if cluster.pool_operations and settings.cluster_during_operation != "RUNNING":
        return settings.cluster_during_operation, cluster.problem
    failed = [pool for pool in cluster.pools if pool.status == settings.failed_status]
    if failed and settings.cluster_after_failure != "RUNNING":
        return settings.cluster_after_failure, failed[0].problem
    return cluster.status, cluster.problem


def _network_fields(cluster: Cluster) -> Json:
    plan, policy = cluster.addresses, cluster.ip_policy
    paths = {"network": plan.network, "subnetwork": plan.subnet}
    if plan.pods and not cluster.uses_routes:
        policy |= {
            "useIpAliases": True,
            **dict.fromkeys(("clusterIpv4Cidr", "clusterIpv4CidrBlock"), plan.pods),
            **dict.fromkeys(("servicesIpv4Cidr", "servicesIpv4CidrBlock"), plan.services),
        }
        policy.setdefault("clusterSecondaryRangeName", cluster.range_name("pods"))
        if "services" in plan.new_ranges:
            policy["servicesSecondaryRangeName"] = cluster.range_name("services")
        if "nodes" in plan.new_ranges:
            policy["nodeIpv4CidrBlock"] = plan.new_ranges["nodes"]
    return {
        "network": cluster.network,
        "subnetwork": cluster.subnetwork,
        "networkConfig": {**cluster.body.get("networkConfig", {}), **paths},
        "ipAllocationPolicy": policy,
        "clusterIpv4Cidr": plan.pods or None,
        "servicesIpv4Cidr": plan.services or None,
    }


def _access(cluster: Cluster, address: Address) -> Json:
    endpoints = cluster.body.get("controlPlaneEndpointsConfig", {})
    by_ip = endpoints.get("ipEndpointsConfig", {"enabled": True})
    if by_ip.get("enabled"):
        by_ip = {**by_ip, "publicEndpoint": address.endpoint}
    endpoints = {**endpoints, "ipEndpointsConfig": by_ip}
    if address.also_by_dns and "dnsEndpointConfig" in endpoints:
        by_name = {**endpoints["dnsEndpointConfig"], "endpoint": address.endpoint}
        endpoints["dnsEndpointConfig"] = by_name
    access = {
        "endpoint": address.endpoint,
        "masterAuth": {"clusterCaCertificate": address.ca_certificate},
        "controlPlaneEndpointsConfig": endpoints,
    }
    private = cluster.body.get("privateClusterConfig", {})
    if cluster.private_nodes:  # GKE shows this field whichever of the two the create set.
        private = private | {"enablePrivateNodes": True}
    if private:
        both = dict.fromkeys(("privateEndpoint", "publicEndpoint"), address.endpoint)
        access["privateClusterConfig"] = private | both
    return access


def pool_json(cluster: Cluster, pool: Pool, scenario: Scenario, now: float) -> Json:
    defaults = {"diskSizeGb": 100, "diskType": pool.disk_type, "imageType": "COS_CONTAINERD"}
    model = "spot" if pool.spot else "on-demand"
    labels = pool.labels | {"goog-gke-node-pool-provisioning-model": model}
    given: Json = {"machineType": pool.machine_type, "resourceLabels": labels}
    if taints := pool.taints:
        given["taints"] = taints
    status = "STOPPING" if cluster.status == "STOPPING" else pool.status or cluster.status
    link = _link(cluster.project, cluster.location)
    document = {
        **pool.body,
        "config": {**defaults, **pool.config, **given},
        "locations": list(pool.zones),
        "version": pool.version,
        "maxPodsConstraint": {"maxPodsPerNode": str(pool.max_pods)},
        "status": status,
        "etag": cluster.etag(pool),
        "selfLink": f"{link}/clusters/{cluster.name}/nodePools/{pool.name}",
    }
    urls = [LINK + group.path for group in pool.groups.values() if group.created_at <= now]
    if urls and (scenario.instance_groups_while_provisioning or status != "PROVISIONING"):
        document["instanceGroupUrls"] = urls
    if pool.problem:
        document["conditions"] = [_condition(pool.problem)]
        if status.endswith("ERROR"):
            document["statusMessage"] = pool.problem.message
    elif pool.status is None and cluster.problem and cluster.problem.condition:
        document["conditions"] = [_condition(cluster.problem)]
    return document


def operation_json(operation: Operation) -> Json:
    cluster, problem = operation.cluster, operation.problem
    link = _link(project_number(cluster.project), cluster.location)
    pool = f"/nodePools/{operation.pool.name}" if operation.pool else ""
    running = "ABORTING" if operation.cancelled else "RUNNING"
    document: Json = {
        "name": operation.name,
        "zone": cluster.location,  # Even a region; `location` is absent.
        "operationType": operation.type,
        "status": running if operation.ended_at is None else "DONE",
        "selfLink": f"{link}/operations/{operation.name}",
        "targetLink": f"{link}/clusters/{cluster.name}{pool}",
        "startTime": timestamp(operation.started_at),
    }
    if problem and not pool:
        document["clusterConditions"] = [_condition(problem)]
    if problem and (pool or problem.condition):
        document["nodepoolConditions"] = [_condition(problem)]
    if operation.ended_at is None:
        return document
    document["endTime"] = timestamp(operation.ended_at)
    if problem:
        document["error"] = {"code": _RPC_CODES[problem.code], "message": problem.message}
        document["statusMessage"] = document["detail"] = problem.message
    elif operation.type == "CREATE_CLUSTER":
        # A create that has succeeded still looks unfinished by this metric.
        counts = {"CLUSTER_HEALTHCHECKING": "1", "CLUSTER_HEALTHCHECKING_TOTAL": "2"}
        metrics = [{"name": name, "intValue": count} for name, count in counts.items()]
        document["progress"] = {"metrics": metrics}
    return document


def _condition(problem: Problem) -> Json:
    return _without_empty(
        {"code": problem.condition, "canonicalCode": problem.code, "message": problem.message}
    )


def _link(project: object, location: str) -> str:
    collection = "zones" if is_zone(location) else "locations"
    return f"https://container.googleapis.com/v1/projects/{project}/{collection}/{location}"


def _without_empty(document: Json) -> Json:
    return {key: value for key, value in document.items() if value not in (None, [], 0)}

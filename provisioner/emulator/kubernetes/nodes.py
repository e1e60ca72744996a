"""A cluster's nodes, as its pools describe them."""

from __future__ import annotations

from collections.abc import Iterator

from provisioner.emulator.gke.records import Cluster, Pool
from provisioner.emulator.locations import region_of
from provisioner.emulator.scenario.model import Health
from provisioner.emulator.wire import Json, timestamp

_EFFECTS = {"PREFER_NO_SCHEDULE": "PreferNoSchedule", "NO_EXECUTE": "NoExecute"}
_NO_NETWORK = (
    "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady "
    "message:Network plugin returns error: cni plugin not initialized"
)


def nodes(cluster: Cluster, health: Health) -> list[Json]:
    return [
        _node(cluster, pool, zone, name, health, has_devices=index < group.with_devices)
        for pool in cluster.pools
        for zone, group in pool.groups.items()
        for index, name in enumerate(group.vm_names(group.nodes))
    ]


def _node(
    cluster: Cluster, pool: Pool, zone: str, name: str, health: Health, *, has_devices: bool
) -> Json:
    config = pool.config
    system = "windows" if str(config.get("imageType")).upper().startswith("WINDOWS") else "linux"
    labels = {
        **config.get("labels", {}),
        "cloud.google.com/gke-nodepool": pool.name,
        "node.kubernetes.io/instance-type": pool.machine_type,
        "topology.kubernetes.io/zone": zone,
        "topology.kubernetes.io/region": region_of(zone),
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": system,
        **{f"cloud.google.com/{key}": value for key, value in _machine_labels(pool)},
    }
    taints = [
        {**taint, "effect": _EFFECTS.get(taint.get("effect", ""), "NoSchedule")}
        for taint in pool.taints
    ]
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    if not health.nodes_ready:
        ready |= {"status": "False", "reason": "KubeletNotReady", "message": _NO_NETWORK}
        taints.append({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"})
    ready["lastTransitionTime"] = timestamp(pool.ready_at or pool.created_at, "seconds")
    capacity = {
        "cpu": str(pool.node_cpus),
        "memory": f"{4 * pool.node_cpus}Gi",
        "pods": str(pool.max_pods if health.max_pods is None else health.max_pods),
    }
    # Nothing can be installed here, so a driver that the user would install counts as present.
    if has_devices and pool.accelerators:
        capacity["nvidia.com/gpu"] = str(sum(pool.gpus.values()))
    if has_devices and pool.tpus:
        capacity["google.com/tpu"] = str(pool.tpus.chips)
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": f"gce://{cluster.project}/{zone}/{name}", "taints": taints},
        "status": {
            "conditions": [ready],
            "capacity": capacity,
            "allocatable": capacity,
            "nodeInfo": {
                # The official client refuses a node that lacks any of these.
                **dict.fromkeys(("bootID", "machineID", "systemUUID", "kernelVersion"), ""),
                **dict.fromkeys(("kubeletVersion", "kubeProxyVersion"), f"v{pool.version}"),
                "architecture": "amd64",
                "operatingSystem": system,
                "osImage": "Emulated",
                "containerRuntimeVersion": "containerd://2.0.0",
            },
        },
    }


def _machine_labels(pool: Pool) -> Iterator[tuple[str, str]]:
    if pool.purchase == "reservation":
        yield "reservation-name", str(pool.reservation)
    elif pool.purchase != "on_demand":
        yield f"gke-{pool.purchase.replace('_', '-')}", "true"
    if pool.accelerators:
        yield "gke-accelerator", pool.accelerators[0]
    if pool.tpus:
        yield "gke-tpu-accelerator", pool.tpus.family.label
        yield "gke-tpu-topology", pool.topology or pool.tpus.host_topology

"""Derives from a create request what the cluster must show before it counts as ready."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from provisioner.health import Expectation, ExpectedPool
from provisioner.nested import dig
from provisioner.policy.pools import Pool, pools_of

# From 1.32.2-gke.1297000 on, GKE installs a GPU driver unless it is told not to.
_AUTOMATIC_DRIVER_SINCE = (1, 32, 3)


def expectation_of(
    cluster: Mapping[str, Any],
    *,
    zones: int,
    workloads: bool = True,
    verify: bool = True,
    after_setup: bool = False,
) -> Expectation:
    """Derive the checks from a Cluster, given as the API's JSON.

    `zones` is how many zones the cluster spans, for pools that name none of their own.
    `after_setup` says that the last `setup` command has run, so a GPU driver of the user's is due.
    """
    pools = [] if dig(cluster, "autopilot", "enabled") else pools_of(cluster, zone_count=zones)
    driverless = [pool for pool in pools if not after_setup and _needs_users_driver(pool, cluster)]
    return Expectation(
        namespaces=("kube-system",),
        workloads=workloads,
        pools=tuple(
            _verified(pool, cluster, zones, has_driver=pool not in driverless)
            if verify
            else ExpectedPool(pool.name, _fewest_nodes(pool, zones))
            for pool in pools
        ),
        taints=frozenset(
            (taint["key"], taint.get("value", ""), taint.get("effect", "").title().replace("_", ""))
            for pool in pools
            for taint in pool.config.get("taints") or ()
        ),
        starts_empty=not any(pool.nodes for pool in pools),
        lacks_gpu_driver=bool(driverless),
    )


def _fewest_nodes(pool: Pool, zones: int) -> int:
    scaling = pool.json.get("autoscaling") or {}
    if not scaling.get("enabled"):
        return pool.nodes
    # The autoscaler may shrink a pool to its minimum, but does not grow an idle one to it.
    in_all_zones = int(scaling.get("minNodeCount") or 0) * (len(pool.choice.zones) or zones)
    return min(pool.nodes, int(scaling.get("totalMinNodeCount") or in_all_zones))


def _verified(
    pool: Pool, cluster: Mapping[str, Any], zones: int, *, has_driver: bool
) -> ExpectedPool:
    max_pods = dig(pool.json, "maxPodsConstraint", "maxPodsPerNode") or dig(
        cluster, "defaultMaxPodsConstraint", "maxPodsPerNode"
    )
    # Without GKE's device plugin, the GPUs may be offered under another name.
    has_plugin = dig(pool.config, "labels", "gke-no-default-nvidia-gpu-device-plugin") != "true"
    return ExpectedPool(
        name=pool.name,
        min_nodes=_fewest_nodes(pool, zones),
        max_nodes=None if dig(pool.json, "autoscaling", "enabled") else pool.nodes,
        machine_type=pool.config.get("machineType") or None,
        vcpus=_vcpus(pool),
        max_pods=int(max_pods or 0) or None,
        version=_version_number(pool.json.get("version") or cluster.get("initialClusterVersion")),
        gpus=(sum(pool.cards.values()) or None) if has_driver and has_plugin else None,
    )


def _version_number(declared: str | None) -> str | None:
    # A kubelet's -gke.N suffix need not be its pool's, and `latest` declares no number.
    number = re.match(r"\d+\.\d+(\.\d+)?", declared or "")
    return number[0] if number else None


def _needs_users_driver(pool: Pool, cluster: Mapping[str, Any]) -> bool:
    """Return whether the pool has GPUs whose driver GKE does not install."""
    version = _version_number(cluster.get("initialClusterVersion"))
    automatic = not version or tuple(map(int, version.split("."))) >= _AUTOMATIC_DRIVER_SINCE
    default = "DEFAULT" if automatic else "INSTALLATION_DISABLED"
    return any(
        (dig(gpu, "gpuDriverInstallationConfig", "gpuDriverVersion") or default)
        == "INSTALLATION_DISABLED"
        for gpu in pool.config.get("accelerators") or ()
    )


def _vcpus(pool: Pool) -> int | None:
    # Without simultaneous multithreading, which a sandbox may turn off, a node shows fewer CPUs.
    threads = int(dig(pool.config, "advancedMachineFeatures", "threadsPerCore") or 0)
    uncertain = threads == 1 or pool.config.get("sandboxConfig") or pool.choice.shared_core
    return None if uncertain else pool.choice.vcpus

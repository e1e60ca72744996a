"""Derives from a create request what the cluster must show before it counts as ready."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from provisioner.health import Expectation, ExpectedPool
from provisioner.health.checks.accelerators import NO_GPU_PLUGIN_LABEL
from provisioner.nested import dig
from provisioner.policy.pools import Pool, pools_of
from provisioner.spec import tpu_chips

# From 1.32.2-gke.1297000 on, GKE installs a GPU driver unless it is told not to.
_AUTOMATIC_DRIVER_SINCE = (1, 32, 3)


def expectation_of(
    cluster: Mapping[str, Any],
    *,
    zones: int,
    workloads: bool = True,
    verify: bool = True,
    after_setup: bool = False,
    just_created: bool = False,
) -> Expectation:
    """Derive the checks from a Cluster, given as the API's JSON.

    `zones` is how many zones the cluster spans, for pools that name none of their own.
    `after_setup` says that the last `setup` command has run, so a GPU driver of the user's is due.
    `just_created` says that the autoscaler has had no time to shrink a pool.
    """
    pools = [] if dig(cluster, "autopilot", "enabled") else pools_of(cluster, zone_count=zones)
    driverless = [pool for pool in pools if not after_setup and _needs_users_driver(pool, cluster)]

    def expected(pool: Pool) -> ExpectedPool:
        has_plugin = dig(pool.config, "labels", NO_GPU_PLUGIN_LABEL) != "true"
        offers_gpus = has_plugin and pool not in driverless
        needed = ExpectedPool(
            pool.name,
            min_nodes=pool.nodes if just_created else _fewest_nodes(pool, zones),
            gpus=(sum(pool.cards.values()) or None) if offers_gpus else None,
            tpus=tpu_chips(pool.choice.machine_type) or None,
        )
        return _verified(needed, pool, cluster) if verify else needed

    return Expectation(
        namespaces=("kube-system",),
        workloads=workloads,
        pools=tuple(map(expected, pools)),
        taints=frozenset(taint for pool in pools for taint in pool.taints),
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


def _verified(needed: ExpectedPool, pool: Pool, cluster: Mapping[str, Any]) -> ExpectedPool:
    max_pods = dig(pool.json, "maxPodsConstraint", "maxPodsPerNode") or dig(
        cluster, "defaultMaxPodsConstraint", "maxPodsPerNode"
    )
    return replace(
        needed,
        max_nodes=None if dig(pool.json, "autoscaling", "enabled") else pool.nodes,
        machine_type=pool.config.get("machineType") or None,
        vcpus=_vcpus(pool),
        max_pods=int(max_pods or 0) or None,
        version=_version_of(pool, cluster),
    )


def _version_of(pool: Pool, cluster: Mapping[str, Any]) -> str | None:
    declared = pool.json.get("version") or cluster.get("initialClusterVersion")
    # A kubelet's -gke.N suffix need not be its pool's, and `latest` declares no number.
    number = re.match(r"\d+\.\d+(\.\d+)?", declared or "")
    return number[0] if number else None


def _needs_users_driver(pool: Pool, cluster: Mapping[str, Any]) -> bool:
    """Return whether the pool has GPUs whose driver GKE does not install."""
    version = _version_of(pool, cluster)
    automatic = not version or tuple(map(int, version.split("."))) >= _AUTOMATIC_DRIVER_SINCE
    default = "DEFAULT" if automatic else "INSTALLATION_DISABLED"
    # GPUs that only the machine type implies have no driver setting.
    gpus = pool.config.get("accelerators") or [{} for _ in pool.cards]
    return any(
        (dig(gpu, "gpuDriverInstallationConfig", "gpuDriverVersion") or default)
        == "INSTALLATION_DISABLED"
        for gpu in gpus
    )


def _vcpus(pool: Pool) -> int | None:
    # Without simultaneous multithreading, which a sandbox may turn off, a node shows fewer CPUs.
    threads = int(dig(pool.config, "advancedMachineFeatures", "threadsPerCore") or 0)
    uncertain = threads == 1 or pool.config.get("sandboxConfig") or pool.choice.shared_core
    return None if uncertain else pool.choice.vcpus

"""Refuses the combinations of a pool's fields that GKE refuses.

Few of GKE's messages for these are public, so most of the wording is the emulator's own.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from provisioner.emulator.compute.accelerators import ATTACHED_GPUS, GPUS
from provisioner.emulator.gke.records import Pool
from provisioner.emulator.wire import ApiError


def check_fields(pool: Pool) -> None:
    for check in (_size_faults, _purchase_faults, _slice_faults):
        for fault in check(pool):
            raise ApiError(400, fault)


def check_gpus(pool: Pool) -> None:
    implied = GPUS.get(pool.machine_type)
    takes_any = pool.machine_type.startswith(("n1-", "custom-"))
    for name, cards in pool.gpus.items():
        attaches = takes_any and name.removesuffix("-vws") in ATTACHED_GPUS
        if not attaches and (name.removesuffix("-vws"), cards) != implied:
            raise ApiError(
                400,
                f"[{pool.machine_type}, {cards} x {name}] features are not compatible for "
                "creating instance.",
            )


def _size_faults(pool: Pool) -> Iterator[str]:
    if pool.nodes_per_zone < 0:
        yield "Node_pool.initial_node_count must not be negative."
    scaling = pool.body.get("autoscaling", {})
    least, most, total_least, total_most = (
        int(scaling.get(f"{bound}NodeCount", 0)) for bound in ("min", "max", "totalMin", "totalMax")
    )
    if (least or most) and (total_least or total_most):
        yield "Node_pool_autoscaling cannot have both per-zone and total limits."
    if scaling.get("enabled") and (least > most or total_least > total_most):
        yield "Node_pool_autoscaling.max_node_count must be at least its min_node_count."


def _purchase_faults(pool: Pool) -> Iterator[str]:
    config, scaling = pool.config, pool.body.get("autoscaling", {})
    if config.get("spot") and config.get("preemptible"):
        yield "Only one of preemptible and spot can be set."
    if pool.reservation and pool.spot:
        yield "Spot and preemptible VMs cannot consume a reservation."
    queued = pool.body.get("queuedProvisioning", {}).get("enabled")
    if not (queued or config.get("flexStart")):
        return
    feature = "Queued_provisioning" if queued else "Flex_start"
    if config.get("reservationAffinity", {}).get("consumeReservationType") != "NO_RESERVATION":
        yield f"{feature} requires reservation affinity to be set to none."
    if pool.spot:
        yield f"{feature} cannot be used with Spot or preemptible VMs."
    if not scaling.get("enabled") or scaling.get("locationPolicy") == "BALANCED":
        yield f"{feature} requires autoscaling with the location policy ANY."
    if pool.nodes_per_zone:
        yield f"{feature} requires an initial node count of 0."


def _slice_faults(pool: Pool) -> Iterator[str]:
    placement, tpus, topology = pool.body.get("placementPolicy", {}), pool.tpus, pool.topology
    if (topology or placement.get("type") == "COMPACT") and len(pool.zones) > 1:
        yield "A node pool with compact placement must be in a single zone."
    if not topology:
        return
    if tpus is None:
        yield f"TPU topology cannot be specified with machine type {pool.machine_type}."
        return
    shaped = re.fullmatch("x".join([r"([1-9]\d*)"] * tpus.family.dimensions), topology)
    hosts, rest = divmod(math.prod(map(int, shaped.groups())), tpus.chips) if shaped else (0, 0)
    if rest or not hosts:
        yield f"TPU topology {topology} is not valid for machine type {pool.machine_type}."
    if hosts == 1:
        yield (
            "TPU topology can't be specified with single-host TPU slice pool; please remove the "
            "tpu_topology from the node pool creation request"
        )
    if tpus.family.label == "tpu7x" and not placement.get("policyName"):
        yield (
            f"Creation of a managed instance group with {pool.machine_type} machine type with "
            "placement policy is not supported. Use workload policy instead."
        )
    if pool.nodes_per_zone not in (0, hosts):
        yield (
            f"Requested invalid target size '{pool.nodes_per_zone}' for a Managed Instance Group "
            f"in the gang mode of size '{hosts}'. Should be equal to the gang size."
        )

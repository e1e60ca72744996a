"""Finds disks, GPUs and reservations that a pool's machine type or zones cannot have."""

import re

from provisioner.spec.reading.tree import Faults
from provisioner.spec.request.body import DEFAULT_MACHINE
from provisioner.spec.settings.nodes import NodeSettings
from provisioner.spec.values.machines import GPUS, refuses_disk, takes_gpus, tpu_chips

# A series that is newer than this list may have GPUs, so only GKE can judge it.
_WITHOUT_GPUS = re.compile(r"(?:[cehmtxz]\d[ad]?|n[2-9][ad]?|f1|g1)-")
_ONLY_BUILT_IN = {gpus.type for gpus in GPUS.values()}


def hardware_faults(nodes: NodeSettings) -> Faults:
    if nodes.was_refused("machine_type"):
        return
    machine = nodes.machine_type or nodes.passed_config("machineType") or DEFAULT_MACHINE
    if nodes.disk_type and refuses_disk(machine, nodes.disk_type):
        problem = f"{machine} cannot boot from {nodes.disk_type}."
        yield nodes.where("disk_type"), f"{problem} Give another, or disk_type: null."
    if gpu_problem := _gpu_problem(nodes, machine):
        yield nodes.where("accelerators"), gpu_problem
    if nodes.named_reservation and nodes.any_zone:
        yield (
            nodes.where("reservation"),
            "a reservation lies in one zone, and any tries them all. Name that zone in "
            "node_locations, or set reservation: none.",
        )
    elif nodes.reservation == "any" and tpu_chips(machine):
        yield nodes.where("reservation"), "TPUs use only a reservation that is named. Name it."


def _gpu_problem(nodes: NodeSettings, machine: str) -> str | None:
    for gpu in nodes.accelerators:
        if _WITHOUT_GPUS.match(machine):
            return f"{machine} takes no GPUs. Use an N1 machine, or accelerators: []."
        if takes_gpus(machine) and gpu.type.removesuffix("-vws") in _ONLY_BUILT_IN:
            return f"{machine} cannot have {gpu.type}. Give it one such as nvidia-tesla-t4."
        if gpu.gpu_driver_version == "latest" and (nodes.image_type or "").startswith("ubuntu"):
            return "the latest driver needs Container-Optimized OS. Use the default driver."
    return None

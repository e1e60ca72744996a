"""Knows what a machine type implies: its GPUs, its TPU chips, and the disks that it boots from."""

import re
from dataclasses import dataclass
from math import prod


@dataclass(frozen=True)
class Gpus:
    """The GPUs that are built into each machine of a type."""

    type: str
    count: int


@dataclass(frozen=True)
class Tpus:
    """The TPU chips that are built into each machine of a type."""

    # The value of the node label cloud.google.com/gke-tpu-accelerator.
    type: str
    chips: int
    # How many numbers a topology has: two, as in 4x4, or three, as in 2x2x4.
    dimensions: int


def _sized(machine: str, gpu: str, counts: dict[int, int]) -> dict[str, Gpus]:
    return {machine.format(size): Gpus(gpu, count) for size, count in counts.items()}


_BY_NAME = {count: count for count in (1, 2, 4, 8)}
GPUS = {
    **_sized("g2-standard-{}", "nvidia-l4", dict.fromkeys((4, 8, 12, 16, 32), 1)),
    **_sized("g2-standard-{}", "nvidia-l4", {24: 2, 48: 4, 96: 8}),
    **_sized("g4-standard-{}", "nvidia-rtx-pro-6000", dict.fromkeys((6, 12, 24, 48), 1)),
    **_sized("g4-standard-{}", "nvidia-rtx-pro-6000", {96: 2, 192: 4, 384: 8}),
    **_sized("a2-highgpu-{}g", "nvidia-tesla-a100", _BY_NAME),
    **_sized("a2-ultragpu-{}g", "nvidia-a100-80gb", _BY_NAME),
    **_sized("a3-highgpu-{}g", "nvidia-h100-80gb", _BY_NAME),
    "a2-megagpu-16g": Gpus("nvidia-tesla-a100", 16),
    "a3-edgegpu-8g": Gpus("nvidia-h100-80gb", 8),
    "a3-megagpu-8g": Gpus("nvidia-h100-mega-80gb", 8),
    "a3-ultragpu-8g": Gpus("nvidia-h200-141gb", 8),
    "a4-highgpu-8g": Gpus("nvidia-b200", 8),
    "a4x-highgpu-4g": Gpus("nvidia-gb200", 4),
}
TPUS = {
    **{f"ct5lp-hightpu-{n}t": Tpus("tpu-v5-lite-podslice", n, 2) for n in (1, 4, 8)},
    **{f"ct5l-hightpu-{n}t": Tpus("tpu-v5-lite-device", n, 2) for n in (1, 4, 8)},
    **{f"ct6e-standard-{n}t": Tpus("tpu-v6e-slice", n, 2) for n in (1, 4, 8)},
    "ct4p-hightpu-4t": Tpus("tpu-v4-podslice", 4, 3),
    "ct5p-hightpu-4t": Tpus("tpu-v5p-slice", 4, 3),
    "tpu7x-standard-4t": Tpus("tpu7x", 4, 3),
}
# The names of all TPU machines end in their number of chips, so newer ones are known by that.
_ANY_TPU = re.compile(r"(?:ct|tpu)\d\w*-[a-z]+-([1-9]\d?)t")
# These machines boot from pd-balanced. Newer ones take only Hyperdisk, which GKE chooses itself.
_PERSISTENT_DISK_MACHINES = re.compile(
    r"(?:custom|f1|g1|e2|n1|n2d?|t2[ad]|c2d?|c3d?|h3|m[123]|z3|a2|g2|ct3p?|ct4p|ct5(?:l|lp|p))-"
    r"(?!.*-metal)|a3-(?:high|mega|edge)gpu-"
)
_ONLY_HYPERDISK = re.compile(r"(?:[a-z]4[adx]?|ct6e|tpu7x)-|a3-ultragpu-")
_NO_HYPERDISK = re.compile(r"(?:custom|f1|g1|e2|n1|t2a|a2|g2)-")
_NO_STANDARD_DISK = re.compile(r"(?:c3d?|h3|a3|g2)-")


def implied_gpus(machine_type: str | None) -> Gpus | None:
    return GPUS.get(machine_type or "")


def takes_gpus(machine_type: str) -> bool:
    """Say whether GPUs that are not built in can be attached, which only N1 allows."""
    return machine_type.startswith(("n1-", "custom-"))


def tpu_chips(machine_type: str | None) -> int:
    """Return the TPU chips of one node, which is 0 for a machine that has none."""
    named = _ANY_TPU.fullmatch(machine_type or "")
    return int(named[1]) if named else 0


def topology_chips(topology: str) -> int:
    return prod(map(int, topology.split("x")))


def boots_from_persistent_disk(machine_type: str) -> bool:
    return bool(_PERSISTENT_DISK_MACHINES.match(machine_type))


def refuses_disk(machine_type: str, disk_type: str) -> bool:
    """Say whether these machines are known not to boot from such a disk."""
    if disk_type.startswith("hyperdisk-"):
        return bool(_NO_HYPERDISK.match(machine_type))
    too_slow = disk_type == "pd-standard" and _NO_STANDARD_DISK.match(machine_type)
    return bool(too_slow or _ONLY_HYPERDISK.match(machine_type))

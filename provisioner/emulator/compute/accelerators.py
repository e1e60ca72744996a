"""Lists the machine types that come with GPUs or TPUs.

The spec has such a table too. This one is separate, so that a mistake in either shows in tests.
"""

from __future__ import annotations

from typing import NamedTuple


class Gpus(NamedTuple):
    type: str
    cards: int


class TpuFamily(NamedTuple):
    label: str  # The value of the node label cloud.google.com/gke-tpu-accelerator.
    sizes: tuple[int, ...]  # Chips per node.
    dimensions: int  # Of a topology.
    zones: tuple[str, ...]
    quota: str | None = None


class Tpus(NamedTuple):
    family: TpuFamily
    chips: int

    @property
    def host_topology(self) -> str:
        """The topology of a slice that is a single node."""
        flat = {1: "1x1", 4: "2x2", 8: "2x4"}[self.chips]
        return flat if self.family.dimensions == 2 else f"{flat}x1"


_BY_CARDS = {cards: cards for cards in (1, 2, 4, 8)}
# Each has the number in the type's name, and the cards that go with it.
_GPU_SERIES = (
    ("g2-standard-{}", "nvidia-l4", {4: 1, 8: 1, 12: 1, 16: 1, 24: 2, 32: 1, 48: 4, 96: 8}),
    ("g4-standard-{}", "nvidia-rtx-pro-6000", {6: 1, 12: 1, 24: 1, 48: 1, 96: 2, 192: 4, 384: 8}),
    ("a2-highgpu-{}g", "nvidia-tesla-a100", _BY_CARDS),
    ("a2-megagpu-{}g", "nvidia-tesla-a100", {16: 16}),
    ("a2-ultragpu-{}g", "nvidia-a100-80gb", _BY_CARDS),
    ("a3-highgpu-{}g", "nvidia-h100-80gb", _BY_CARDS),
    ("a3-edgegpu-{}g", "nvidia-h100-80gb", {8: 8}),
    ("a3-megagpu-{}g", "nvidia-h100-mega-80gb", {8: 8}),
    ("a3-ultragpu-{}g", "nvidia-h200-141gb", {8: 8}),
    ("a4-highgpu-{}g", "nvidia-b200", {8: 8}),
)
_TPU_FAMILIES = {
    "ct4p-hightpu": TpuFamily("tpu-v4-podslice", (4,), 3, ("us-central2-b",), "TPU_PODSLICE_V4"),
    "ct5lp-hightpu": TpuFamily(
        "tpu-v5-lite-podslice",
        (1, 4, 8),
        2,
        ("us-central1-a", "us-south1-a", "us-west1-c", "us-west4-a"),
        "TPU_LITE_PODSLICE_V5",
    ),
    "ct5p-hightpu": TpuFamily("tpu-v5p-slice", (4,), 3, ("us-central1-a", "us-east5-a")),
    "ct6e-standard": TpuFamily(
        "tpu-v6e-slice",
        (1, 4, 8),
        2,
        ("us-central1-b", "us-east1-d", "us-east5-a", "us-east5-b", "europe-west4-a"),
    ),
    "tpu7x-standard": TpuFamily("tpu7x", (4,), 3, ("us-central1-c",)),
}

GPUS = {
    name.format(size): Gpus(model, cards)
    for name, model, sizes in _GPU_SERIES
    for size, cards in sizes.items()
}
TPUS = {
    f"{name}-{chips}t": Tpus(family, chips)
    for name, family in _TPU_FAMILIES.items()
    for chips in family.sizes
}
# N1 machines take these, and no other machine takes a GPU that it does not come with.
ATTACHED_GPUS = tuple(f"nvidia-tesla-{model}" for model in ("p100", "p4", "t4", "v100"))

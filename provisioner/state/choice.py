"""What a node pool asks Compute for: which machines, in which zones, and how they are bought."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Purchase = Literal["on_demand", "spot", "preemptible", "reservation", "flex_start"]
ANY_RESERVATION = "any"

# These are the guest's vCPUs, which is also what quota counts.
_SHARED_CORE = {"e2-micro": 2, "e2-small": 2, "e2-medium": 2, "f1-micro": 1, "g1-small": 1}
_SIZED = re.compile(
    r"(?:\w+-)?(?:standard|highmem|highcpu|megamem|ultramem|hypermem|custom)-(\d+)(?:-.+)?"
)


@dataclass(frozen=True)
class Choice:
    # Empty where GKE is left to choose among the zones of a region.
    zones: tuple[str, ...]
    machine_type: str
    accelerators: tuple[str, ...]
    purchase: Purchase
    # A reservation's name, or "any". An on-demand pool with "any" uses one if its zone has one.
    reservation: str | None = None

    @property
    def spot(self) -> bool:
        """Preemptible VMs count too, since they share Spot's machines, quota and price."""
        return self.purchase in ("spot", "preemptible")

    @property
    def machine(self) -> str:
        """The machine as a bill would name it, such as n1-standard-4+nvidia-tesla-t4+spot."""
        return "+".join([self.machine_type, *self.accelerators, *["spot"] * self.spot])

    @property
    def supply(self) -> str:
        """In any one zone, choices with the same supply run out together."""
        if self.reservation:
            return f"{self.machine}+reservation:{self.reservation}"
        return f"{self.machine}+flex_start" if self.purchase == "flex_start" else self.machine

    def in_words(self, location: str) -> str:
        """Name the machine and its zones, or else the cluster's `location`."""
        return f"{self.supply} in {', '.join(self.zones) or location}"

    @property
    def shared_core(self) -> bool:
        return self.machine_type in _SHARED_CORE

    @property
    def vcpus(self) -> int | None:
        """None where the name does not say, as with a2-highgpu-1g."""
        sized = _SIZED.fullmatch(self.machine_type)
        return int(sized[1]) if sized else _SHARED_CORE.get(self.machine_type)


def supplies(choices: Iterable[Choice]) -> str:
    """Name a cluster's machines for the stockout board and `history`. Autopilot has no choices."""
    return ",".join(sorted({choice.supply for choice in choices})) or "autopilot"


def request_in_words(location: str, choices: Sequence[Choice], usual: Sequence[Choice]) -> str:
    """Name a cluster's location, and its machines if they are elsewhere or not the usual ones."""
    zones = sorted({zone for choice in choices for zone in choice.zones})
    if zones not in ([], [location]):
        return f"{location} with {supplies(choices)} in {', '.join(zones)}"
    same = supplies(choices) == supplies(usual)
    return location if same else f"{location} with {supplies(choices)}"

"""Which zones exist, whether they are up, and the machines and accelerators that they offer."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property

from provisioner.emulator.compute.accelerators import ATTACHED_GPUS, GPUS, TPUS
from provisioner.emulator.locations import (
    REGIONS,
    is_ai_zone,
    region_of,
    scope_of,
    setting_for,
    zones_of,
)
from provisioner.emulator.scenario.compute import ZoneOffer
from provisioner.emulator.scenario.model import Scenario

_GENERAL_FAMILIES = "c2 c2d c3 c3d c4 c4a c4d e2 n1 n2 n2d n4 t2a t2d"
_MACHINE_TYPES = (
    *("e2-micro", "e2-small", "e2-medium", "n1-standard-1", "t2a-standard-1", "t2d-standard-1"),
    *(
        f"{family}-{shape}-{cpus}"
        for family in _GENERAL_FAMILIES.split()
        for shape in ("standard", "highmem", "highcpu")
        for cpus in (2, 4, 8, 16, 32)
    ),
    "m1-ultramem-40",
    *GPUS,
    *TPUS,
)
_ACCELERATORS = (*ATTACHED_GPUS, *(gpus.type for gpus in GPUS.values()))
_AI_ZONE = ZoneOffer(machine_types=("a3-*", "ct6e-*", "tpu7x-*"), accelerators=("nvidia-h*",))
_ORDINARY_ZONE = ZoneOffer()


class Zones:
    """Answers from the scenario's `zones` and `ai_zones`. It never changes."""

    def __init__(self, scenario: Scenario) -> None:
        self._offers = scenario.zones
        self._ai_zones = scenario.ai_zones

    @cached_property
    def regions(self) -> list[str]:
        """The regions that lists show: the well-known ones, and any that the scenario names."""
        named = (region_of(place) for place in (*self._offers, *self._ai_zones))
        return sorted({*REGIONS, *(region for region in named if "*" not in region)})

    @cached_property
    def names(self) -> list[str]:
        return [zone for region in self.regions for zone in self.in_region(region)]

    @cached_property
    def scopes(self) -> list[str]:
        return ["global", *map(scope_of, (*self.regions, *self.names))]

    @cached_property
    def machine_types(self) -> list[str]:
        return _with_named(_MACHINE_TYPES, (one.machine_types for one in self._offers.values()))

    @cached_property
    def accelerators(self) -> list[str]:
        return _with_named(_ACCELERATORS, (one.accelerators for one in self._offers.values()))

    def in_region(self, region: str) -> list[str]:
        ai_zones = (zone for zone in self._ai_zones if region_of(zone) == region)
        return sorted({*zones_of(region), *ai_zones})

    def status(self, zone: str) -> str:
        return self._offer(zone).status

    def has_machine_type(self, zone: str, name: str) -> bool:
        if name in GPUS and not self.has_accelerator(zone, GPUS[name].type):
            return False
        # A bare `*` leaves a TPU to the few zones that really have it.
        absent = name in TPUS and zone not in TPUS[name].family.zones
        patterns = self._offer(zone).machine_types
        return any(fnmatchcase(name, one) for one in patterns if not (absent and one == "*"))

    def has_accelerator(self, zone: str, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._offer(zone).accelerators)

    def _offer(self, zone: str) -> ZoneOffer:
        if is_ai_zone(zone):
            return self._offers.get(zone, _AI_ZONE)
        return setting_for(self._offers, zone) or _ORDINARY_ZONE


def cpus_of(machine_type: str) -> int:
    stated = re.search(r"-(\d+)(?:-|$)", machine_type)
    return int(stated[1]) if stated else 2


def _with_named(usual: Iterable[str], offers: Iterable[Iterable[str]]) -> list[str]:
    return sorted({*usual, *(name for offer in offers for name in offer if "*" not in name)})

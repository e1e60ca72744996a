"""Reads the node pools out of a Cluster's JSON, be it a create request or GKE's description."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from provisioner.nested import dig
from provisioner.spec import is_zone
from provisioner.spec.request.body import ZONES_OF_A_REGION

_DEFAULT_DISK_GB = 100
# These are the guest's vCPUs, which is also what quota counts.
_SHARED_CORE = {"e2-micro": 2, "e2-small": 2, "e2-medium": 2, "f1-micro": 1, "g1-small": 1}
_SIZED = re.compile(
    r"(?:\w+-)?(?:standard|highmem|highcpu|megamem|ultramem|hypermem|custom)-(\d+)(?:-.+)?"
)


class Machine(NamedTuple):
    type: str
    accelerators: tuple[str, ...]
    spot: bool

    def __str__(self) -> str:
        return "+".join([self.type, *self.accelerators, *["spot"] * self.spot])

    @property
    def shared_core(self) -> bool:
        return self.type in _SHARED_CORE

    @property
    def vcpus(self) -> int | None:
        """None where the name does not say, as with a2-highgpu-1g."""
        sized = _SIZED.fullmatch(self.type)
        return int(sized[1]) if sized else _SHARED_CORE.get(self.type)


@dataclass(frozen=True)
class Pool:
    """The nodes that a pool starts with, and what each of them has."""

    name: str
    machine: Machine
    nodes: int
    # Empty where GKE is left to choose among the zones of a region.
    zones: tuple[str, ...]
    # How many of each accelerator are attached.
    cards: Mapping[str, int]
    # A request leaves it out only for machines that need Hyperdisk.
    disk_type: str
    disk_gb: int
    private: bool
    config: Mapping[str, Any]
    json: Mapping[str, Any]


def pools_of(
    cluster: Mapping[str, Any], location: str = "", zone_count: int = ZONES_OF_A_REGION
) -> list[Pool]:
    """`zone_count` is for the pools whose zones neither the JSON nor `location` tells."""
    usual_zones = cluster.get("locations") or [location] * is_zone(location)
    by_default = dig(cluster, "networkConfig", "defaultEnablePrivateNodes")
    private = by_default or dig(cluster, "privateClusterConfig", "enablePrivateNodes")
    pools = []
    for pool in cluster.get("nodePools", ()):
        config, zones = pool.get("config", {}), tuple(pool.get("locations") or usual_zones)
        cards = {
            one["acceleratorType"]: int(one.get("acceleratorCount", 1))
            for one in config.get("accelerators", ())
        }
        spot = bool(config.get("spot") or config.get("preemptible"))
        pools.append(
            Pool(
                pool.get("name", ""),
                Machine(config.get("machineType", "default"), tuple(cards), spot),
                nodes=int(pool.get("initialNodeCount", 0)) * (len(zones) or zone_count),
                zones=zones,
                cards=cards,
                disk_type=config.get("diskType", "hyperdisk-balanced"),
                disk_gb=int(config.get("diskSizeGb", _DEFAULT_DISK_GB)),
                private=bool(pool.get("networkConfig", {}).get("enablePrivateNodes", private)),
                config=config,
                json=pool,
            )
        )
    return pools

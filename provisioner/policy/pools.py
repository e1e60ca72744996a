"""Reads the node pools out of a Cluster's JSON, be it a create request or GKE's description."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from provisioner.nested import dig
from provisioner.spec import Settings, cluster_body, implied_gpus, is_zone
from provisioner.spec.request.body import ZONES_OF_A_REGION
from provisioner.state.choice import ANY_RESERVATION, Choice, Purchase

_DEFAULT_DISK_GB = 100


@dataclass(frozen=True)
class Pool:
    """The nodes that a pool starts with, and what each of them has."""

    name: str
    choice: Choice
    nodes: int
    # How many of each GPU a node has, be it attached or built into the machine type.
    cards: Mapping[str, int]
    # A request leaves it out only for machines that need Hyperdisk.
    disk_type: str
    disk_gb: int
    private: bool
    config: Mapping[str, Any]
    json: Mapping[str, Any]

    @property
    def taints(self) -> tuple[tuple[str, str, str], ...]:
        """The key, value and effect of each, as Kubernetes writes them."""
        return tuple(
            (one["key"], one.get("value", ""), one.get("effect", "").title().replace("_", ""))
            for one in self.config.get("taints") or ()
        )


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
        machine_type = config.get("machineType", "default")
        if not cards and (built_in := implied_gpus(machine_type)):
            cards = {built_in.type: built_in.count}
        pools.append(
            Pool(
                pool.get("name", ""),
                Choice(zones, machine_type, tuple(cards), *_purchase(config)),
                nodes=int(pool.get("initialNodeCount", 0)) * (len(zones) or zone_count),
                cards=cards,
                disk_type=config.get("diskType", "hyperdisk-balanced"),
                disk_gb=int(config.get("diskSizeGb", _DEFAULT_DISK_GB)),
                private=bool(pool.get("networkConfig", {}).get("enablePrivateNodes", private)),
                config=config,
                json=pool,
            )
        )
    return pools


def _purchase(config: Mapping[str, Any]) -> tuple[Purchase, str | None]:
    """Return how a pool's machines are bought, and the reservation that they may come from."""
    if config.get("spot") or config.get("preemptible"):
        return "spot" if config.get("spot") else "preemptible", None
    if config.get("flexStart"):
        return "flex_start", None
    kind = dig(config, "reservationAffinity", "consumeReservationType")
    if kind in ("SPECIFIC_RESERVATION", "ANY_RESERVATION_THEN_FAIL"):
        names = dig(config, "reservationAffinity", "values")
        return "reservation", str(names[0]) if names else ANY_RESERVATION
    return "on_demand", ANY_RESERVATION if kind == "ANY_RESERVATION" else None


def unnamed_body(settings: Settings, location: str) -> dict[str, Any]:
    """Return a create request's Cluster, without what only a run can fill in."""
    unnamed: dict[str, Any] = {"name": "", "project": "", "labels": {}, "version": None}
    return cluster_body(settings, location=location, now=0, expires=0, **unnamed)


def requested_pools(settings: Settings, location: str) -> list[Pool]:
    """Return the pools that a create with these settings asks for. Autopilot asks for none."""
    return pools_of(unnamed_body(settings, location), location)


def choices_of(pools: Sequence[Pool]) -> tuple[Choice, ...]:
    return tuple(pool.choice for pool in pools)


def hardware_of(pools: Sequence[Pool]) -> tuple[frozenset[str], frozenset[str]]:
    """Return the machine types and the accelerators that a zone must offer to hold these pools."""
    types = frozenset(pool.choice.machine_type for pool in pools)
    # A zone that offers a machine type has the GPUs that are built into it.
    attached = (pool.cards for pool in pools if not implied_gpus(pool.choice.machine_type))
    return types, frozenset(card for cards in attached for card in cards)

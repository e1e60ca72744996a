"""Works out which of Compute's quotas a site's clusters draw on, and how much of each."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from provisioner.doctor.sites import Site
from provisioner.policy.pools import Pool
from provisioner.spec import tpu_chips

PROJECT_WIDE = (
    *("CPUS_ALL_REGIONS", "GPUS_ALL_REGIONS"),
    *("NETWORKS", "SUBNETWORKS", "ROUTERS", "FIREWALLS"),
)
# Compute lists E2_CPUS too, but E2 machines do not draw on it.
_ON_PLAIN_CPUS = ("E2", "N1", "F1", "G1", "CUSTOM")
_WITH_OWN_CPUS = ("N2", "N2D", "T2D", "T2A", "C2", "C2D", "C3", "M1", "M2", "M3")
_ONLY_GPU_QUOTA = ("A2", "A3", "A4", "A4X", "G2", "G4")
_DISKS = {"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB"}
# GKE makes at least these for each cluster: -all, -vms, -inkubelet and -exkubelet.
_GKE_FIREWALL_RULES = 4


@dataclass
class Needs:
    amounts: Counter[str] = field(default_factory=Counter)
    # The things whose quota Compute's regions do not show, as they are named to the user.
    unreadable: list[str] = field(default_factory=list)


def needs_of(site: Site, limits: Mapping[str, float]) -> Needs:
    """Return what all of a profile's clusters take at a site. `limits` are its region's."""
    needs, count = Needs(), site.profile.count
    if site.settings.autopilot:
        needs.unreadable.append("the nodes that Autopilot chooses")
    if any(pool.choice.purchase == "flex_start" for pool in site.pools):
        needs.unreadable.append("flex-start nodes, which come later")
    for pool in (pool for pool in site.pools if pool.nodes):
        for metric, amount in _per_node(pool, needs.unreadable):
            spot = "PREEMPTIBLE_CPUS" if metric.endswith("CPUS") else f"PREEMPTIBLE_{metric}"
            # Spot draws on the standard quota unless a preemptible one has been granted.
            drawn_on = spot if pool.choice.spot and limits.get(spot) else metric
            needs.amounts[drawn_on] += amount * pool.nodes * count
    if site.is_new and site.network_project == site.project:
        needs.amounts["FIREWALLS"] += (_GKE_FIREWALL_RULES + len(site.settings.firewall)) * count
    return needs


def network_needs(sites: list[Site]) -> Counter[str]:
    """Return what the run's own network takes, which these sites of one project share."""
    own = [site for site in sites if site.settings.create_network]
    return +Counter(
        NETWORKS=min(len(own), 1),
        SUBNETWORKS=len({site.region for site in own}),
        ROUTERS=len({site.region for site in own if site.settings.nat}),
    )


def _per_node(pool: Pool, unreadable: list[str]) -> Iterator[tuple[str, int]]:
    yield "INSTANCES", 1
    if not pool.private:
        yield "IN_USE_ADDRESSES", 1
    if metric := _DISKS.get(pool.disk_type):
        yield metric, pool.disk_gb
    else:
        unreadable.append(f"{pool.disk_type} disks")
    if pool.config.get("localSsdCount"):
        unreadable.append("local SSDs")
    # A reservation has taken its machines' quota already.
    if pool.choice.purchase != "reservation":
        yield from _processors(pool, unreadable)


def _processors(pool: Pool, unreadable: list[str]) -> Iterator[tuple[str, int]]:
    family, vcpus = pool.choice.machine_type.partition("-")[0].upper(), pool.choice.vcpus
    if tpu_chips(pool.choice.machine_type):
        unreadable.append("TPUs")
        return
    for card, count in pool.cards.items():
        model = re.sub("^nvidia-(tesla-)?", "", card).upper().replace("-", "_")
        yield f"NVIDIA_{model}_GPUS", count
        yield "GPUS_ALL_REGIONS", count
    if family in _ONLY_GPU_QUOTA:
        unreadable += [] if pool.cards else [f"{family} GPUs"]
        return
    if vcpus:
        yield "CPUS_ALL_REGIONS", vcpus
    if vcpus and family in (*_ON_PLAIN_CPUS, *_WITH_OWN_CPUS):
        yield "CPUS" if family in _ON_PLAIN_CPUS else f"{family}_CPUS", vcpus
    else:
        unreadable.append(f"{family} CPUs")

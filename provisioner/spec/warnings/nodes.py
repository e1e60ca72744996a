"""Warns of disks, node counts, upgrade settings and locations that are likely to flake."""

import re
from collections.abc import Sequence
from math import ceil, inf
from operator import itemgetter

from provisioner.durations import format_duration
from provisioner.nested import dig
from provisioner.spec.places import expand_places
from provisioner.spec.reading.tree import Faults
from provisioner.spec.request.body import ZONES_OF_A_REGION
from provisioner.spec.request.fields import Json
from provisioner.spec.root import Spec
from provisioner.spec.values.locations import is_zone, region_of
from provisioner.spec.values.machines import tpu_chips
from provisioner.spec.warnings.request import Request

_READ_IOPS_PER_GB = {"pd-standard": 0.75, "pd-balanced": 6.0, "pd-ssd": 30.0}
# Kubernetes' own CI stalled on disks that gave 187.5.
_LEAST_IOPS = 300
_MANAGEMENT = {
    "auto_upgrade": ("autoUpgrade", "GKE refuses auto-upgrade off. Use no_upgrades: true instead."),
    "auto_repair": ("autoRepair", "GKE has refused auto-repair off. If it does, leave that on."),
}
_SHARED_CORE = re.compile(r"(?:e2|e2-custom|f1|g1)-(?:micro|small|medium)\b")


def low_disk_iops(request: Request) -> Faults:
    for owner, pool in request.pools:
        kind, size = pool["config"].get("diskType"), pool["config"]["diskSizeGb"]
        rate = _READ_IOPS_PER_GB.get(kind)
        if rate and size * rate < _LEAST_IOPS:
            other = ", or pd-balanced" if kind == "pd-standard" else ""
            yield (
                owner.where("disk_size_gb" if owner.disk_size_gb else "disk_type"),
                f"{size} GB of {kind} gives {size * rate:g} read IOPS, and nodes can stall "
                f"below {_LEAST_IOPS}. Use {ceil(_LEAST_IOPS / rate)} GB or more{other}. "
                "`provision up --update` moves a running cluster: see docs/updating-pools.md.",
            )


def regional_node_count(request: Request) -> Faults:
    region = next((at for at in request.locations if not is_zone(at)), None)
    if not region or request.cluster.get("locations") or request.settings.any_zone:
        return
    # One node a zone is deliberate, unless the region stands in for a zone.
    least = 1 if is_zone(request.profile.location) else 2
    for owner, pool in request.pools:
        if (nodes := pool["initialNodeCount"]) >= least and not pool.get("locations"):
            yield (
                owner.where("num_nodes"),
                f"{region} is a region, where the node count is per zone: {nodes} "
                f"becomes {nodes * ZONES_OF_A_REGION} nodes, and a stockout in any "
                "one zone fails the cluster. Use a zone, or set node_locations.",
            )


def one_small_node(request: Request) -> Faults:
    grows = dig(request.cluster, "autoscaling", "enableNodeAutoprovisioning")
    if grows or request.settings.existing_cluster:
        return
    zones = min(request.zone_counts(), default=1)
    usable = [
        (owner, pool["config"]["machineType"], nodes)
        for owner, pool in request.pools
        if _takes_system_pods(pool["config"]) and (nodes := request.most_nodes(pool, zones))
    ]
    for owner, machine, nodes in usable if len(usable) == 1 else ():
        if nodes == 1 and _SHARED_CORE.match(machine):
            yield (
                owner.where("num_nodes"),
                f"system pods have only one {machine} to run on. Its shared core may not fit "
                "them all, which leaves DNS pending. Use two nodes, or e2-standard-2.",
            )


def _takes_system_pods(config: Json) -> bool:
    # GKE itself taints sandbox and Windows pools, TPUs, and GPUs with another pool beside them.
    tainted = any(taint.get("effect") != "PREFER_NO_SCHEDULE" for taint in config.get("taints", ()))
    windows = config.get("imageType", "").upper().startswith("WINDOWS")
    accelerated = config.get("accelerators") or tpu_chips(config["machineType"])
    return not (tainted or windows or accelerated or config.get("sandboxConfig"))


def no_channel(request: Request) -> Faults:
    settings = request.settings
    if settings.named_channel == "UNSPECIFIED":
        yield (
            settings.where("release_channel" if settings.release_channel else "cluster"),
            "only existing customers may create a cluster outside a release channel, and nobody "
            "may from 14 June 2027. Use a channel, with no_upgrades: true to hold upgrades off.",
        )


def turned_off(key: str, request: Request) -> Faults:
    field, risk = _MANAGEMENT[key]
    channel = request.settings.named_channel
    lead = "with no channel named a cluster lands in regular. In a channel"
    lead = f"in the {channel.lower()} channel" if channel else lead
    if channel == "UNSPECIFIED" or request.settings.existing_cluster:
        return  # The spec does not say which channel an existing cluster is in.
    for owner, pool in request.pools:
        if not pool["management"][field]:
            inherited = request.settings.mentions(key) and not owner.mentions(key)
            where = (request.settings if inherited else owner).where(key)
            yield where, f"{lead}, {risk}"


def single_region(spec: Spec, _: Sequence[Request]) -> Faults:
    for profile in spec.up:
        locations = {location for _, location in expand_places(profile.places)}
        if len(locations) > 1 and len({region_of(location) for location in locations}) == 1:
            yield (
                profile.where("retry_locations" if profile.retry_locations else "location"),
                f"all {len(locations)} locations are in {region_of(profile.location)}. A region's "
                "zones share quota and can run out together. Add a location in another region.",
            )


def retry_cut_short(spec: Spec, _: Sequence[Request]) -> Faults:
    key, limit = min(("timeout", spec.timeout), ("ttl", spec.ttl or inf), key=itemgetter(1))
    for profile in (profile for profile in spec.up if (profile.retry_for or 0) > limit):
        yield (
            profile.where("retry_for"),
            f"{key} ends the run after {format_duration(limit)}, before this time is up. "
            f"Raise {key}, with room for the last try to become ready.",
        )

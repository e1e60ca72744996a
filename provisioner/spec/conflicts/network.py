"""Finds network settings that contradict each other: ranges, subnetworks, NAT and firewall."""

from collections.abc import Iterable
from ipaddress import IPv4Network
from itertools import combinations

from provisioner.spec.reading.tree import Faults
from provisioner.spec.settings.cluster import Settings
from provisioner.spec.settings.firewall import CONTROL_PLANE

# These fields would take the cluster out of the run's network, or out of its address plan.
_PLANNED_FIELDS = (
    *("network", "subnetwork", "clusterIpv4Cidr", "privateClusterConfig.privateEndpointSubnetwork"),
    "controlPlaneEndpointsConfig.ipEndpointsConfig.privateEndpointSubnetwork",
    *(
        f"ipAllocationPolicy.{field}"
        for field in (
            *("useRoutes", "createSubnetwork", "subnetworkName"),
            *("nodeIpv4Cidr", "nodeIpv4CidrBlock"),
            *("clusterIpv4Cidr", "clusterIpv4CidrBlock", "clusterSecondaryRangeName"),
            *("servicesIpv4Cidr", "servicesIpv4CidrBlock", "servicesSecondaryRangeName"),
        )
    ),
)


def network_faults(settings: Settings) -> Faults:
    if settings.network_policy and settings.dataplane_v2:
        yield settings.where("network_policy"), "dataplane_v2 enforces it already. Remove this."
    if settings.network_policy is False and "NetworkPolicy" in (settings.addons or ()):
        yield settings.where("network_policy"), "is false, but addons has NetworkPolicy. Keep one."
    yield from _ranges(settings)
    yield from _own_network(settings) if settings.create_network else _existing_network(settings)


def _ranges(settings: Settings) -> Faults:
    if settings.create_subnetwork and settings.subnetwork:
        problem = "cannot be used with an existing subnetwork. Keep one."
        yield settings.where("create_subnetwork"), problem
    if settings.create_subnetwork:
        yield from _named_ranges(settings, "subnetwork")
    fixed = settings.fixed_ranges
    for one, other in combinations(fixed, 2):
        if fixed[one].overlaps(fixed[other]):
            yield settings.where(other), f"overlaps {one}. Give each a range of its own."


def _named_ranges(settings: Settings, new: str) -> Faults:
    for key in ("pod_range", "service_range"):
        if (value := getattr(settings, key)) and "/" not in value:
            problem = f"names a secondary range, which a new {new} lacks. Give a size: /21."
            yield settings.where(key), problem


def _existing_network(settings: Settings) -> Faults:
    if settings.nat:
        problem = "needs create_network: true. In an existing network, its owner sets up NAT."
        yield settings.where("nat"), problem
    from_control_plane = any(CONTROL_PLANE in rule.source_ranges for rule in settings.firewall)
    gke_makes_subnet = settings.create_subnetwork or settings.passed(
        "ipAllocationPolicy", "createSubnetwork"
    )
    known = {"master_range", "create_subnetwork"} & settings.fixed_ranges.keys()
    if from_control_plane and gke_makes_subnet and not known:
        problem = (
            f"the range of {CONTROL_PLANE} is not known while GKE has yet to choose the "
            "subnetwork's. Give master_range, or a whole range for create_subnetwork."
        )
        yield settings.where("firewall"), problem


def _own_network(settings: Settings) -> Faults:
    for key in ("network", "subnetwork"):
        if getattr(settings, key):
            problem = f"cannot be used with an existing {key}. Keep one."
            yield settings.where("create_network"), problem
    if not settings.create_subnetwork:
        yield from _named_ranges(settings, "network")
    for key in ("pod_range", "service_range", "create_subnetwork"):
        if getattr(settings, key) in ("/8", "/9"):
            yield settings.where(key), "is too large for create_network. The largest size is /10."
    for path in _PLANNED_FIELDS:
        if settings.passed(*path.split(".")):
            problem = (
                f"chooses the network and its ranges, so cluster.{path} cannot be set. "
                "For sizes, use pod_range, service_range and create_subnetwork."
            )
            yield settings.where("create_network"), problem


def shared_range_faults(uses: Iterable[tuple[str | None, Settings, int]]) -> Faults:
    """Yield each fixed range that two clusters in the run's own network could both get.

    `uses` gives a project, settings, and how many clusters may be created with them.
    """
    taken: dict[str | None, list[IPv4Network]] = {}
    for project, settings, clusters in uses:
        if not settings.create_network:
            continue
        others, own = taken.setdefault(project, []), settings.fixed_ranges
        for key, block in own.items():
            if clusters > 1 or settings.any_zone or any(map(block.overlaps, others)):
                other_way = "remove it" if key == "master_range" else "give only a size, like /21"
                problem = (
                    "more than one cluster in the run's network could get this range, counting "
                    f"those that a failover replaces. Give each its own, or {other_way}."
                )
                yield settings.where(key), problem
        others += own.values()

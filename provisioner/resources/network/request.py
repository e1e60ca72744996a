"""Builds the requests that create a network, a subnet, a router with NAT, and a firewall rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from provisioner.gke.transport import Json
from provisioner.policy.names import node_tag
from provisioner.policy.networks import fixed_ranges
from provisioner.policy.ranges import PICKED_RANGES
from provisioner.resources.cluster.request import settings_of
from provisioner.resources.network.description import describe
from provisioner.spec import CONTROL_PLANE, Profile, Settings, region_of
from provisioner.state.records import GLOBAL, ClusterRecord, NetworkPart, NetworkRecord, RunRecord

COLLECTIONS: dict[NetworkPart, str] = {
    "network": "networks",
    "subnet": "subnetworks",
    "router": "routers",
    "firewall": "firewalls",
}
# Where a create names the control plane's subnet. The second is deprecated.
_ENDPOINT_SECTIONS = ("controlPlaneEndpointsConfig", "ipEndpointsConfig"), ("privateClusterConfig",)
# Takes the path of a subnet that the run did not create, and returns its primary range.
RangeOf = Callable[[str], str]


def collection_of(record: NetworkRecord) -> str:
    scope = GLOBAL if record.location == GLOBAL else f"regions/{record.location}"
    return f"projects/{record.project}/{scope}/{COLLECTIONS[record.part]}"


def path_to(record: NetworkRecord) -> str:
    return f"{collection_of(record)}/{record.name}"


def request_body(
    run: RunRecord,
    record: NetworkRecord,
    profiles: Sequence[Profile],
    range_of: RangeOf,
    owner: str | None,
) -> Json:
    project = run.profile(run.attempts[record.attempt - 1].profile).project
    description = describe(run, record.token, path_to(record), project, owner)
    body: Json = {"name": record.name, "description": description}
    for network in run.networks_among(record.needs[:1]):
        body["network"] = path_to(network)
    if record.part == "network":
        return body | {"autoCreateSubnetworks": False}
    if record.part == "subnet":
        # Without this, private nodes cannot reach Google's registries unless they have NAT.
        return body | {"ipCidrRange": record.cidr, "privateIpGoogleAccess": True}
    if record.part == "router":
        nat = {
            "name": "nat",
            "natIpAllocateOption": "AUTO_ONLY",
            "sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES",
        }
        return body | {"nats": [nat]}
    if record.rule is None:  # This rule lets the run's clusters reach each other.
        sources = [PICKED_RANGES, *fixed_ranges(run, profiles, project)]
        return body | {"allowed": [{"IPProtocol": "all"}], "sourceRanges": sources}
    return _cluster_rule(run, record, record.rule, profiles, range_of) | body


def _cluster_rule(
    run: RunRecord,
    record: NetworkRecord,
    index: int,
    profiles: Sequence[Profile],
    range_of: RangeOf,
) -> Json:
    cluster = next(one for one in run.clusters if record.token in one.uses)
    settings = settings_of(next(p for p in profiles if p.name == cluster.profile), run, cluster)
    rule = settings.firewall[index]
    sources = (
        _control_plane(run, cluster, settings, range_of) if source == CONTROL_PLANE else source
        for source in rule.source_ranges
    )
    allowed = (entry.partition(":") for entry in rule.allow)
    return {
        "network": settings.network_path(cluster.project),
        "allowed": [
            {"IPProtocol": protocol} | ({"ports": [ports]} if ports else {})
            for protocol, _, ports in allowed
        ],
        "sourceRanges": list(dict.fromkeys(sources)),
        "targetTags": [node_tag(cluster.token)],
    }


def _control_plane(
    run: RunRecord, cluster: ClusterRecord, settings: Settings, range_of: RangeOf
) -> str:
    """Return the range that holds the control plane's private address."""
    network = settings.network_path(cluster.project)

    def existing(subnet: str) -> str:
        home = f"projects/{network.split('/')[1]}/regions/{region_of(cluster.location)}"
        whole = "projects/" + subnet.partition("projects/")[2]
        return range_of(whole if "/" in subnet else f"{home}/subnetworks/{subnet}")

    for section in _ENDPOINT_SECTIONS:
        if own_subnet := settings.passed(*section, "privateEndpointSubnetwork"):
            return existing(own_subnet)
    known = (
        settings.master_range,
        settings.passed("privateClusterConfig", "masterIpv4CidrBlock"),
        settings.fixed_ranges.get("create_subnetwork"),
        cluster.ranges.nodes if cluster.ranges else None,
        *(part.cidr for part in run.networks_among(cluster.needs)),
    )
    if block := next(filter(None, known), None):
        return str(block)
    # An automatic network's subnets have the network's name.
    return existing(settings.subnetwork or settings.passed("subnetwork") or network.split("/")[-1])

"""Warns of IP ranges and subnetworks that are too small, or that clusters would share."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from ipaddress import IPv4Network

from provisioner.nested import dig
from provisioner.spec.reading.tree import Faults
from provisioner.spec.request.body import ZONES_OF_A_REGION
from provisioner.spec.request.fields import Json
from provisioner.spec.root import Spec
from provisioner.spec.settings.cluster import RANGE_FIELDS, Settings
from provisioner.spec.values.locations import region_of
from provisioner.spec.warnings.request import Request

_DEFAULT_RANGES_PER_NETWORK = 31
# Two jobs of this size, each failing over once, use up a network's default ranges.
_MANY_CLUSTERS = 8


def small_pod_range(request: Request) -> Faults:
    if request.range_name("pod_range") or request.settings.existing_cluster:
        return  # Only GKE knows the size of a named range, or of an existing cluster's.
    prefix = int(request.ip_range("pod_range").partition("/")[2] or 14)
    pools = [pool for _, pool in request.pools if not _has_own_pod_range(pool)]
    for zones in request.zone_counts():
        nodes = sum(request.most_nodes(pool, zones) for pool in pools)
        needed = sum(request.most_nodes(p, zones) * _addresses_per_node(request, p) for p in pools)
        if needed > (size := 2 ** (32 - prefix)):
            yield (
                request.settings.where("pod_range"),
                f"a /{prefix} has {size:,} addresses, but {nodes:,} nodes take {needed:,} "
                f"(twice max pods each, rounded up to a power of two), so about "
                f"{size * nodes // needed:,} nodes fit. "
                f"Use a /{32 - (needed - 1).bit_length()}, or lower max_pods_per_node.",
            )


def _has_own_pod_range(pool: Json) -> bool:
    fields = ("podIpv4CidrBlock", "podRange", "createPodRange")
    return any(dig(pool, "networkConfig", field) for field in fields)


def _addresses_per_node(request: Request, pool: Json) -> int:
    limit = pool.get("maxPodsConstraint") or request.cluster.get("defaultMaxPodsConstraint") or {}
    pods: int = limit.get("maxPodsPerNode") or 110
    policies = pool.get("networkConfig"), request.cluster.get("ipAllocationPolicy")
    exact = any(dig(policy, "podCidrOverprovisionConfig", "disable") for policy in policies)
    return 1 << ((1 if exact else 2) * pods - 1).bit_length()


def default_pod_range(spec: Spec, requests: Sequence[Request]) -> Faults:
    clusters: Counter[object] = Counter()
    for first in (r for r in requests if r.settings is r.profile.places[0].settings):
        fitted = first.settings.autopilot or first.settings.create_network
        if not (fitted or first.settings.existing_cluster or first.settings.range_of("pod_range")):
            clusters[first.network] += first.profile.count
    if (most := max(clusters.values(), default=0)) >= _MANY_CLUSTERS:
        yield (
            spec.where("up"),
            f"{most} clusters take the default /14 for pods. A network fits about "
            f"{_DEFAULT_RANGES_PER_NETWORK} of those, counting other jobs' clusters and those "
            "that a failover leaves to be deleted. Set pod_range: a /20 fits 16 nodes.",
        )


def shared_subnetwork(_: Spec, requests: Sequence[Request]) -> Faults:
    users: dict[tuple[str, str, str], list[Request]] = defaultdict(list)
    for request in requests:
        # An automatic network has a subnetwork called default in every region.
        if (subnetwork := request.cluster.get("subnetwork", "default")) != "default":
            users[request.profile.name, request.network, subnetwork].append(request)
    for sharing in users.values():
        locations = {location for request in sharing for location in request.locations}
        regions = sorted({region_of(location) for location in locations})
        risk = "a failed cluster holds its addresses there until it is deleted"
        if len(regions) > 1:
            risk = f"a subnetwork lies in one region and these span {' and '.join(regions)}"
        if len(locations) > 1:
            yield (
                sharing[0].settings.where("subnetwork"),
                f"{len(locations)} locations use this subnetwork, but {risk}. "
                "Give each entry of retry_locations its own.",
            )


def fixed_range(_: Spec, requests: Sequence[Request]) -> Faults:
    for key in RANGE_FIELDS:
        claims: Counter[tuple[object, str]] = Counter()
        owners: dict[tuple[object, str], Settings] = {}
        for request in requests:
            for claim in _claims(request, key):
                # With `any`, each zone that is tried gets a cluster of its own.
                tries = ZONES_OF_A_REGION if request.settings.any_zone else 1
                claims[claim] += request.profile.count * tries
                owners.setdefault(claim, request.settings)
        # Two CIDR ranges overlap only if one contains the other. The earlier one gets the warning.
        sharers, order = claims.copy(), {claim: n for n, claim in enumerate(claims)}
        for scope, cidr in (claim for claim in claims if "/" in claim[1]):
            inner = IPv4Network(cidr)
            for prefix in range(inner.prefixlen):
                if (outer := (scope, str(inner.supernet(new_prefix=prefix)))) in claims:
                    earlier, later = sorted([outer, (scope, cidr)], key=order.__getitem__)
                    sharers[earlier] += claims[later]
        for claim, clusters in sharers.items():
            if clusters > 1:
                other_way = "remove it" if key == "master_range" else "give only a size, like /21"
                yield (
                    owners[claim].where(key),
                    f"up to {clusters} clusters would use this range, and one that is being "
                    f"deleted still holds it. Give each its own, or {other_way}.",
                )


def _claims(request: Request, key: str) -> list[tuple[object, str]]:
    """Return, for each location, the scope in which a fixed range must be unique, and the range."""
    if "." in (cidr := request.ip_range(key)):
        return [(request.network, cidr)] * len(request.locations)
    if name := request.range_name(key):
        subnetwork = request.cluster.get("subnetwork")
        return [((request.network, region_of(at), subnetwork), name) for at in request.locations]
    return []

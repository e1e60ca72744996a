"""Lists the permissions that a spec needs, by project. docs/iam.md gives the same to people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from provisioner.doctor.sites import Site
from provisioner.resources.leftovers.items import COLLECTIONS
from provisioner.spec import Spec


class Need(NamedTuple):
    purpose: str
    role: str
    permissions: tuple[str, ...]
    # Without one that is not required, a run works but does less.
    required: bool = True


def _each(service: str, kinds: str, verbs: str) -> tuple[str, ...]:
    return tuple(f"{service}.{kind}.{verb}" for kind, verb in product(kinds.split(), verbs.split()))


_CLUSTER_ADMIN, _NETWORK_ADMIN = "roles/container.clusterAdmin", "roles/compute.networkAdmin"
_VIEWER, _SECURITY_ADMIN = "roles/compute.viewer", "roles/compute.securityAdmin"
_CLUSTERS = Need(
    "creating and deleting clusters",
    _CLUSTER_ADMIN,
    _each("container", "clusters", "create get list delete")
    + _each("container", "operations", "get list"),
)
_RELABELLING = Need(
    "extending a run or relabelling a spare",
    _CLUSTER_ADMIN,
    ("container.clusters.update",),
    required=False,
)
_POOLS = Need("creating and deleting node pools", _CLUSTER_ADMIN, ("container.clusters.update",))
_EARLY_WARNING = Need(
    "seeing a stockout early", _VIEWER, ("compute.instanceGroupManagers.get",), required=False
)
_READINESS = Need(
    "the readiness wait",
    "roles/container.developer",
    (
        *_each("container", "nodes pods deployments daemonSets", "list"),
        "container.serviceAccounts.get",
    ),
)
_EXISTING = Need(
    "reading an existing cluster", "roles/container.clusterViewer", ("container.clusters.get",)
)
_VISITING_POOLS = Need(
    "adding node pools to an existing cluster",
    _CLUSTER_ADMIN,
    ("container.clusters.update", *_each("container", "operations", "get list")),
)
_SWEEPING_POOLS = Need(
    "finding expired pools", _CLUSTER_ADMIN, ("container.clusters.list",), required=False
)
_READINESS_OF_POOLS = _READINESS._replace(permissions=_each("container", "nodes pods", "list"))
_DNS_ENDPOINT = Need("`dns_endpoint`", "roles/container.developer", ("container.clusters.connect",))
_NETWORK = Need(
    "`create_network`",
    _NETWORK_ADMIN,
    (
        *_each("compute", "networks subnetworks", "create get delete"),
        *_each("compute", "globalOperations regionOperations", "get"),
        "compute.networks.updatePolicy",
    ),
)
_NAT = Need("`nat`", _NETWORK_ADMIN, _each("compute", "routers", "create get delete"))
_FIREWALL = Need(
    "firewall rules",
    _SECURITY_ADMIN,
    (
        *_each("compute", "firewalls", "create get delete"),
        *("compute.networks.updatePolicy", "compute.globalOperations.get"),
    ),
)

_PROVABLE = [name for name, collection in COLLECTIONS.items() if not collection.report_only]
# Where a collection is both global and regional, one of the two has permissions of its own.
_OTHER_SCOPES = (
    "globalAddresses globalForwardingRules regionBackendServices regionHealthChecks regionUrlMaps "
    "regionSslCertificates regionTargetHttpProxies regionTargetHttpsProxies"
)
_BALANCER_PARTS = " ".join(
    name for name in _PROVABLE if name not in ("disks", "firewalls", "subnetworks")
)
_REPORTING_LEFTOVERS = Need(
    "reporting leftovers", _VIEWER, _each("compute", " ".join(COLLECTIONS), "list"), required=False
)
_DELETING_LEFTOVERS = tuple(
    Need("`leftovers: delete`", role, permissions)
    for role, permissions in {
        _VIEWER: _each("compute", " ".join(_PROVABLE), "list")
        + _each("compute", "globalOperations regionOperations zoneOperations", "get"),
        "roles/compute.loadBalancerAdmin": _each(
            "compute", f"{_BALANCER_PARTS} {_OTHER_SCOPES}", "get delete"
        ),
        "roles/compute.storageAdmin": _each("compute", "disks", "get delete"),
        _SECURITY_ADMIN: (
            *_each("compute", "firewalls", "get delete"),
            "compute.networks.updatePolicy",
        ),
    }.items()
)
# A run's own network goes with what others have put into it, and cannot go before.
_PLUMBING = (
    Need(
        "`create_network`",
        _NETWORK_ADMIN,
        (
            *_each("compute", f"{_BALANCER_PARTS} firewalls subnetworks", "list"),
            *_each("compute", "instances vpnGateways targetVpnGateways", "list"),
            *_each("compute", "routes routers", "list get delete"),
            "compute.zoneOperations.get",
        ),
    ),
    Need(
        "`create_network`",
        "roles/compute.loadBalancerAdmin",
        _each("compute", f"{_BALANCER_PARTS} {_OTHER_SCOPES}", "get delete"),
    ),
)
_DELETING_SUBNETS = Need(
    "`leftovers: delete`", _NETWORK_ADMIN, _each("compute", "subnetworks", "get delete")
)
_READING_CONTENTS = Need(
    "noting volumes and load balancers",
    "roles/container.developer",
    _each("container", "persistentVolumes services ingresses", "list")
    + _each("container", "namespaces configMaps", "get"),
)
# Without these, the default choice names what stays and fails nothing.
*_CLEANING, _CLEANING_SUBNETS = (
    need._replace(purpose="deleting leftover disks and load balancers", required=False)
    for need in (_READING_CONTENTS, *_DELETING_LEFTOVERS, _DELETING_SUBNETS)
)


def needs_by_project(spec: Spec, sites: Iterable[Site]) -> dict[str, list[Need]]:
    needs: dict[str, list[Need]] = {}
    for project, need in dict.fromkeys(one for site in sites for one in _needs(spec, site)):
        needs.setdefault(project, []).append(need)
    return needs


def _needs(spec: Spec, site: Site) -> Iterator[tuple[str, Need]]:
    settings, waits = site.settings, site.profile.readiness is not None
    if not site.is_new:
        yield site.project, _EXISTING
        if site.further:
            needs = [_VISITING_POOLS, _SWEEPING_POOLS, _EARLY_WARNING]
            yield from product([site.project], [*needs, _READINESS_OF_POOLS] if waits else needs)
        return
    wanted = {
        _CLUSTERS: True,
        _READINESS: waits,
        _DNS_ENDPOINT: waits and settings.dns_endpoint,
        **dict.fromkeys((_NETWORK, *_PLUMBING), settings.create_network),
        _NAT: settings.nat,
        _POOLS: bool(site.further),
        _RELABELLING: not site.further,
        _EARLY_WARNING: True,
        _REPORTING_LEFTOVERS: spec.leftovers in ("report", "delete"),
        **dict.fromkeys(_DELETING_LEFTOVERS, spec.leftovers == "delete"),
        _DELETING_SUBNETS: spec.leftovers == "delete" and bool(settings.create_subnetwork),
        **dict.fromkeys(_CLEANING, spec.leftovers == "clean"),
        _CLEANING_SUBNETS: spec.leftovers == "clean" and bool(settings.create_subnetwork),
    }
    yield from ((site.project, need) for need, applies in wanted.items() if applies)
    if settings.firewall or settings.create_network:
        yield site.network_project, _FIREWALL

"""Adds networks and subnets with what comes along with them, and tracks the ranges in use."""

from __future__ import annotations

import zlib
from functools import lru_cache
from ipaddress import IPv4Network
from typing import NamedTuple

from provisioner.emulator.compute.inventory import Inventory
from provisioner.emulator.compute.resource import ComputeResource, MadeBy, full_path
from provisioner.emulator.locations import REGIONS
from provisioner.emulator.scenario.compute import Compute
from provisioner.emulator.wire import LINK, ApiError, Json

_DEFAULT_RULES: dict[str, Json] = {
    "icmp": {"sourceRanges": ["0.0.0.0/0"], "allowed": [{"IPProtocol": "icmp"}]},
    "internal": {"sourceRanges": ["10.128.0.0/9"], "allowed": [{"IPProtocol": "all"}]},
    "ssh": {"sourceRanges": ["0.0.0.0/0"], "allowed": [{"IPProtocol": "tcp", "ports": ["22"]}]},
}
FIREWALL_DEFAULTS: Json = {
    "description": "",
    "priority": 1000,
    "direction": "INGRESS",
    "disabled": False,
    "logConfig": {"enable": False},
}


class Range(NamedTuple):
    """An IPv4 range as two numbers, which are much cheaper to compare than IPv4Network."""

    first: int
    last: int

    def overlaps(self, other: Range) -> bool:
        return self.first <= other.last and other.first <= self.last

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    def __str__(self) -> str:
        return str(IPv4Network((self.first, 33 - self.size.bit_length())))


@lru_cache(maxsize=4096)
def parse_range(text: str) -> Range:
    block = IPv4Network(text)
    return Range(int(block.network_address), int(block.broadcast_address))


def ranges_of(subnet: Json) -> list[Range]:
    """Return a subnet's primary range, and then its secondary ones."""
    secondary = subnet.get("secondaryIpRanges", ())
    return [parse_range(one["ipCidrRange"]) for one in (subnet, *secondary)]


def free_range(pool: str, prefix: int, taken: list[Range]) -> Range | None:
    """Return the highest range of this prefix length in the pool that overlaps nothing taken."""
    bounds, size = parse_range(pool), 1 << (32 - prefix)
    first = bounds.last + 1 - size
    for other in sorted(taken, key=lambda one: -one.last):
        if other.overlaps(Range(first, first + size - 1)):
            first = (other.first // size - 1) * size
    return Range(first, first + size - 1) if first >= bounds.first else None


class Networks:
    """Adds resources to the inventory along with the routes and subnets that Compute adds."""

    def __init__(self, settings: Compute, inventory: Inventory) -> None:
        self._settings = settings
        self._inventory = inventory
        self._projects: set[str] = set()

    def open_project(self, project: str) -> None:
        """Give a project its default network, the first time that anything looks at it."""
        if project in self._projects or not self._settings.default_network:
            return
        self._projects.add(project)
        root = f"projects/{project}/global"
        body: Json = {"autoCreateSubnetworks": True}
        network = self.add(ComputeResource(f"{root}/networks/default", body, "project"))
        for name, rule in _DEFAULT_RULES.items():
            body = {**FIREWALL_DEFAULTS, **rule, "network": LINK + network.path, "priority": 65534}
            self.add(ComputeResource(f"{root}/firewalls/default-allow-{name}", body, "project"))

    def add(self, resource: ComputeResource, age: float = 0) -> ComputeResource:
        self._inventory.add(resource, age)
        project, body = resource.project, resource.body
        if resource.collection == "networks":
            gateway = f"{LINK}projects/{project}/global/gateways/default-internet-gateway"
            route = {"network": body["selfLink"], "destRange": "0.0.0.0/0"}
            self._add_route(resource, route | {"nextHopGateway": gateway})
            for region in REGIONS if body.get("autoCreateSubnetworks") else ():
                self.auto_subnet(resource, region)
        elif resource.collection == "subnetworks" and resource.parent is None:
            route = dict.fromkeys(("network", "nextHopNetwork"), body["network"])
            self._add_route(resource, route | {"destRange": body["ipCidrRange"]})
        return resource

    def plant(self, path: str, body: Json, age: float) -> ComputeResource:
        """Add a stranger's resource. Only what the emulator itself reads of the body is checked."""
        resource = ComputeResource(path, dict(body), "stranger")
        self.open_project(resource.project)
        body = resource.body
        if resource.collection in ("subnetworks", "firewalls", "routers", "routes"):
            body.setdefault("network", "default")
        if "network" in body:
            network = full_path(str(body["network"]), resource.project, "global", "networks")
            body["network"] = LINK + self._inventory.get(network).path
        try:
            int(body.get("sizeGb", 0))
            if resource.collection == "subnetworks":
                ranges_of(body)
        except (KeyError, TypeError, ValueError) as error:
            raise ApiError(400, f"{path} has a missing or invalid field: {error}") from None
        return self.add(resource, age)

    def auto_subnet(self, network: ComputeResource, region: str) -> ComputeResource:
        """Return an auto-mode network's subnet in a region, adding it if the region is unusual."""
        path = f"projects/{network.project}/regions/{region}/subnetworks/{network.name}"
        if path in self._inventory.by_path:
            return self._inventory.by_path[path]
        index = len(network.body.get("subnetworks", ()))
        block = f"10.{128 + index % 128}.{index // 128 * 16}.0/20"
        return self.add_subnet(path, network, block, "project", parent=network.path)

    def add_subnet(
        self,
        path: str,
        network: ComputeResource,
        block: str,
        made_by: MadeBy,
        parent: str | None = None,
    ) -> ComputeResource:
        body = subnet_defaults(block) | {"network": LINK + network.path}
        return self.add(ComputeResource(path, body, made_by, parent=parent))

    def ranges(self, network: str) -> list[tuple[Range, ComputeResource]]:
        """Return each primary and secondary range in a network, with the subnet that has it."""
        links = self._inventory.get(network).body.get("subnetworks", ())
        subnets = (self._inventory.get(link.removeprefix(LINK)) for link in links)
        return [(block, subnet) for subnet in subnets for block in ranges_of(subnet.body)]

    def _add_route(self, parent: ComputeResource, body: Json) -> None:
        name = f"default-route-{int(parent.body['id']):016x}"
        path = f"projects/{parent.project}/global/routes/{name}"
        self._inventory.add(ComputeResource(path, body, "project", parent=parent.path))


def subnet_defaults(block: str) -> Json:
    address, _, last = block.partition("/")[0].rpartition(".")
    return {
        "ipCidrRange": block,
        "gatewayAddress": f"{address}.{int(last) + 1}",
        "fingerprint": f"{zlib.crc32(block.encode()):08x}",
        "privateIpGoogleAccess": False,
        "purpose": "PRIVATE",
        "stackType": "IPV4_ONLY",
    }


def conflict_message(wanted: Range, subnet: ComputeResource) -> str:
    return (
        f"Invalid IPCidrRange: {wanted} conflicts with existing subnetwork '{subnet.name}' in "
        f"region '{subnet.scope.removeprefix('regions/')}'."
    )

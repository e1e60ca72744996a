"""Checks the body of a new network, subnet, firewall rule or router, and completes it."""

from __future__ import annotations

import re
from collections.abc import Callable
from ipaddress import ip_network
from itertools import combinations

from provisioner.emulator.compute.inventory import Inventory
from provisioner.emulator.compute.networks import (
    FIREWALL_DEFAULTS,
    Networks,
    conflict_message,
    ranges_of,
    subnet_defaults,
)
from provisioner.emulator.compute.resource import ComputeResource, full_path
from provisioner.emulator.wire import LINK, ApiError, Json

_NAME = re.compile(r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?")
_PORTS = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")
_PROTOCOLS_WITH_PORTS = ("tcp", "udp", "sctp", "6", "17", "132")
_PROTOCOL = re.compile(r"tcp|udp|sctp|icmp|esp|ah|ipip|all|[0-9]{1,3}")
_LISTED_SUBNETS = "LIST_OF_SUBNETWORKS"
_NAT_MODES = (
    _LISTED_SUBNETS,
    "ALL_SUBNETWORKS_ALL_IP_RANGES",
    "ALL_SUBNETWORKS_ALL_PRIMARY_IP_RANGES",
)


def invalid(field: str, value: object, why: str) -> ApiError:
    return ApiError(400, f"Invalid value for field 'resource.{field}': '{value}'. {why}")


def not_ready(path: str) -> ApiError:
    return ApiError(400, f"The resource '{path}' is not ready", reason="resourceNotReady")


def checked_name(name: object, field: str = "name") -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise invalid(field, name, f"Must be a match of regex '{_NAME.pattern}'")
    return name


class Validator:
    """Judges a resource that is not in the inventory yet against those that are."""

    def __init__(self, inventory: Inventory, networks: Networks) -> None:
        self._inventory = inventory
        self._networks = networks

    def completed_body(self, new: ComputeResource) -> Json:
        checks: dict[str, Callable[[ComputeResource], Json]] = {
            "networks": self._network,
            "subnetworks": self._subnet,
            "firewalls": self._firewall,
            "routers": self._router,
        }
        try:
            if len(new.body.get("description", "")) > 2048:
                raise invalid("description", "...", "Must be at most 2048 characters.")
            return checks[new.collection](new)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ApiError(400, f"Invalid value or missing field in 'resource': {error}") from None

    def check_subnets_idle(self, network: str) -> None:
        users = self._inventory.users(network)
        if any(one.busy and one.collection == "subnetworks" for one in users):
            raise not_ready(network)

    def _network(self, new: ComputeResource) -> Json:
        legacy = {} if "autoCreateSubnetworks" in new.body else {"IPv4Range": "10.240.0.0/16"}
        return {"routingConfig": {"routingMode": "REGIONAL"}, **legacy, **new.body}

    def _subnet(self, new: ComputeResource) -> Json:
        body, network = new.body, self._ready(new, new.body["network"], "global", "networks")
        if "IPv4Range" in network.body:
            raise invalid("network", network.path, "A legacy network cannot have subnetworks.")
        secondary = body.get("secondaryIpRanges", ())
        for one in secondary:
            checked_name(one["rangeName"], "secondaryIpRanges.rangeName")
        wanted = ranges_of(body)
        if any(one.overlaps(other) for one, other in combinations(wanted, 2)):
            raise invalid("secondaryIpRanges", secondary, "The subnetwork's ranges overlap.")
        for block in wanted:
            if not 8 <= block.size <= 1 << 28:
                raise invalid("ipCidrRange", block, "The prefix length must be from 4 to 29.")
            for held, subnet in self._networks.ranges(network.path):
                if block.overlaps(held):
                    raise ApiError(400, conflict_message(block, subnet))
        return subnet_defaults(body["ipCidrRange"]) | body | {"network": LINK + network.path}

    def _firewall(self, new: ComputeResource) -> Json:
        body = FIREWALL_DEFAULTS | new.body
        network = self._ready(new, body.get("network") or "default", "global", "networks")
        if bool(body.get("allowed")) == bool(body.get("denied")):
            raise invalid("allowed", "", "Exactly one of allowed and denied must be specified.")
        for entry in body.get("allowed") or body["denied"]:
            _check_protocol_and_ports(entry["IPProtocol"], entry.get("ports", ()))
        for block in body.get("sourceRanges", ()):
            ip_network(block, strict=False)
        for tag in (*body.get("targetTags", ()), *body.get("sourceTags", ())):
            checked_name(tag, "targetTags")
        sources = ("sourceRanges", "sourceTags", "sourceServiceAccounts")
        if body["direction"] == "INGRESS" and not any(map(body.get, sources)):
            body["sourceRanges"] = ["0.0.0.0/0"]
        return body | {"network": LINK + network.path}

    def _router(self, new: ComputeResource) -> Json:
        network = self._ready(new, new.body["network"], "global", "networks")
        self.check_subnets_idle(network.path)
        nats = [self._nat(new, network, nat) for nat in new.body.get("nats") or ()]
        others = [
            nat
            for router in self._inventory.users(network.path)
            if router.scope == new.scope and router.path != new.path
            for nat in router.body.get("nats", ())
        ]
        for index, nat in enumerate(nats):
            for other in (*others, *nats[:index]):
                ours, theirs = _nat_subnets(nat), _nat_subnets(other)
                if not ours or not theirs or ours & theirs:
                    why = f"NAT '{other['name']}' already covers subnetworks of this one."
                    raise invalid("nats", nat["name"], why)
        body = {**new.body, "network": LINK + network.path}
        return body | {"nats": nats} if nats else body

    def _nat(self, router: ComputeResource, network: ComputeResource, nat: Json) -> Json:
        checked_name(nat.get("name"), "nats.name")
        mode = nat["sourceSubnetworkIpRangesToNat"]
        if mode not in _NAT_MODES or (mode == _LISTED_SUBNETS) != bool(nat.get("subnetworks")):
            raise invalid("nats.subnetworks", mode, f"Give them with {_LISTED_SUBNETS} only.")
        listed = []
        for entry in nat.get("subnetworks", ()):
            subnet = self._ready(router, entry["name"], router.scope, "subnetworks")
            if (subnet.scope, subnet.body["network"]) != (router.scope, LINK + network.path):
                why = "It must be in the router's network and region."
                raise invalid("nats.subnetworks.name", subnet.path, why)
            listed.append({**entry, "name": LINK + subnet.path})
        return {**nat, "subnetworks": listed} if listed else nat

    def _ready(
        self, user: ComputeResource, reference: str, scope: str, collection: str
    ) -> ComputeResource:
        found = self._inventory.get(full_path(reference, user.project, scope, collection))
        if found.collection != collection:
            raise invalid(collection, reference, "The URL is malformed.")
        if found.busy:
            raise not_ready(found.path)
        return found


def _nat_subnets(nat: Json) -> set[str]:
    """Return the subnets that a NAT lists. One that lists none covers them all."""
    return {entry["name"] for entry in nat.get("subnetworks", ())}


def _check_protocol_and_ports(protocol: str, ports: list[str]) -> None:
    if not _PROTOCOL.fullmatch(protocol):
        raise invalid("allowed.IPProtocol", protocol, "Must be a protocol's name or number.")
    if ports and protocol not in _PROTOCOLS_WITH_PORTS:
        raise invalid("allowed.ports", ports, "Ports may only be given for TCP, UDP and SCTP.")
    for text in ports:
        match = _PORTS.fullmatch(text)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= 65535:
            raise invalid("allowed.ports", text, "Must be a port or a range, from 0 to 65535.")

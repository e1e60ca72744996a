"""The collections of Compute in which leftovers are found, and one item of any of them."""

from __future__ import annotations

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from provisioner.gke.compute import path_of
from provisioner.gke.resources import epoch_seconds
from provisioner.gke.transport import Json


class Collection(NamedTuple):
    """How to list one sort of resource, and how a person names and deletes one."""

    noun: str
    gcloud: str
    # Compute lists only the names that match this.
    names: str
    # It has no zones or regions, so it has no aggregated list and gcloud takes no `--global`.
    only_global: bool = False
    # Nothing in it is ever proven, so failing to list it leaves no work undone.
    report_only: bool = False


GKE_SUBNET = "gke-.+-subnet-[0-9a-f]{8}"
_BALANCER = "(k8s|gkegw1-|a[0-9a-f]{31}).*"
# In an order in which each can be deleted.
COLLECTIONS = {
    "forwardingRules": Collection("forwarding rule", "forwarding-rules", _BALANCER),
    "addresses": Collection("address", "addresses", _BALANCER),
    "targetHttpProxies": Collection("HTTP proxy", "target-http-proxies", _BALANCER),
    "targetHttpsProxies": Collection("HTTPS proxy", "target-https-proxies", _BALANCER),
    "urlMaps": Collection("URL map", "url-maps", _BALANCER),
    "sslCertificates": Collection("certificate", "ssl-certificates", _BALANCER),
    "backendServices": Collection("backend service", "backend-services", _BALANCER),
    "targetPools": Collection("target pool", "target-pools", _BALANCER),
    "healthChecks": Collection("health check", "health-checks", _BALANCER),
    "httpHealthChecks": Collection("HTTP health check", "http-health-checks", _BALANCER, True),
    "networkEndpointGroups": Collection("endpoint group", "network-endpoint-groups", ""),
    "instanceGroups": Collection("instance group", "instance-groups unmanaged", "k8s-ig--.*"),
    "snapshots": Collection("snapshot", "snapshots", "snapshot-.*", True, report_only=True),
    "disks": Collection("disk", "disks", "pvc-.*"),
    "firewalls": Collection("firewall rule", "firewall-rules", "", True),
    "routes": Collection("route", "routes", "gke-.*", True, report_only=True),
    "subnetworks": Collection("subnet", "networks subnets", GKE_SUBNET),
}
# A network that holds one of these is in use. They are listed, and never deleted.
OCCUPANTS = {
    "instances": Collection("VM", "instances", ""),
    "vpnGateways": Collection("VPN gateway", "vpn-gateways", ""),
    "targetVpnGateways": Collection("VPN gateway", "target-vpn-gateways", ""),
}
KNOWN = COLLECTIONS | OCCUPANTS | {"routers": Collection("router", "routers", "")}
_WORD = "[a-z][-a-z0-9]{0,62}"
_LINK = re.compile(rf".*/projects/([-\w.:]+)/(global|(?:zones|regions)/{_WORD})/(\w+)/({_WORD})")


@dataclass(frozen=True)
class Item:
    """A resource as Compute described it in one reply."""

    project: str
    # `global`, `zones/ZONE` or `regions/REGION`.
    scope: str
    collection: str
    name: str
    json: Json

    @classmethod
    def of(cls, project: str, collection: str, reply: Json) -> Item | None:
        """Return None unless the reply's link is a plain one, since it becomes a delete's URL."""
        link = _LINK.fullmatch(str(reply.get("selfLink")))
        if not link or (link[3], link[4]) != (collection, reply.get("name")):
            return None
        # Links have the project's id, so a path with its number would match none of them.
        return cls(link[1] if project.isdecimal() else project, link[2], collection, link[4], reply)

    @cached_property
    def path(self) -> str:
        return f"projects/{self.project}/{self.scope}/{self.collection}/{self.name}"

    @property
    def noun(self) -> str:
        return KNOWN[self.collection].noun

    @property
    def location(self) -> str:
        return self.scope.rpartition("/")[2]

    @property
    def id(self) -> str:
        return str(self.json.get("id"))

    @property
    def labels(self) -> Json:
        return dict(self.json.get("labels") or {})

    @property
    def network(self) -> str | None:
        return path_of(link) if (link := self.json.get("network")) else None

    @property
    def tags(self) -> list[str]:
        return list(self.json.get("targetTags") or ())

    @cached_property
    def created_at(self) -> float | None:
        return epoch_seconds(str(self.json.get("creationTimestamp")))

    @cached_property
    def description(self) -> Json:
        """The controllers write JSON there. Any other text counts as none."""
        try:
            return {**json.loads(self.json.get("description") or "{}")}
        except (ValueError, TypeError, RecursionError):
            return {}

    @cached_property
    def uses(self) -> frozenset[str]:
        """The paths of the resources that this one keeps from being deleted."""
        fields = self.json.keys() - {"selfLink", "users", "usedBy", "sourceDisk", "description"}
        return frozenset(_links([self.json[field] for field in fields])) - {self.path}

    @property
    def delete_command(self) -> str:
        collection, (sort, _, location) = KNOWN[self.collection], self.scope.partition("/")
        where = [f"--{sort.removesuffix('s')}", location] if location else ["--global"]
        words = ["gcloud", "compute", *collection.gcloud.split(), "delete", self.name]
        where = [] if collection.only_global else where
        return shlex.join([*words, *where, "--project", self.project])


def users_of(items: Iterable[Item]) -> defaultdict[str, set[str]]:
    users: defaultdict[str, set[str]] = defaultdict(set)
    by_number: defaultdict[object, set[str]] = defaultdict(set)
    # A forwarding rule names its address by the number, and is listed before it.
    for item in items:
        for path in item.uses:
            users[path].add(item.path)
        if number := item.json.get("IPAddress"):
            by_number[item.scope, item.json.get("subnetwork"), number].add(item.path)
        if number := item.json.get("address"):
            users[item.path] |= by_number[item.scope, item.json.get("subnetwork"), number]
    return users


def still_used(going: Set[str], users: Mapping[str, set[str]]) -> dict[str, str]:
    """Return the paths among `going` that must stay, each with a user of it that stays."""
    used: dict[str, str] = {}
    while more := {path: min(staying) for path in going if (staying := users[path] - going)}:
        used |= more
        going = going - more.keys()
    return used


def _links(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _links(inner)
    elif isinstance(value, str) and "/projects/" in value:
        yield path_of(value)

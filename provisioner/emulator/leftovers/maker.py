"""Adds Compute resources and Kubernetes objects on behalf of one cluster or of a stranger."""

from __future__ import annotations

import json
from dataclasses import dataclass

from provisioner.emulator.compute.inventory import Inventory
from provisioner.emulator.compute.networks import FIREWALL_DEFAULTS
from provisioner.emulator.compute.resource import ComputeResource
from provisioner.emulator.gke.identity import Identity
from provisioner.emulator.gke.records import Cluster
from provisioner.emulator.locations import region_of
from provisioner.emulator.scenario.compute import Leftovers
from provisioner.emulator.wire import LINK, Json

NAMESPACE = "default"


@dataclass(frozen=True)
class Maker:
    """Says who makes the next resources and where. Vary it with `dataclasses.replace`."""

    inventory: Inventory
    cluster: Cluster
    rule: Leftovers
    role: str = ""
    stranger: bool = False

    @property
    def identity(self) -> Identity:
        return self.cluster.identity

    @property
    def zone(self) -> str:
        return f"zones/{self.cluster.zones[0]}"

    @property
    def region(self) -> str:
        return f"regions/{region_of(self.cluster.location)}"

    @property
    def network(self) -> Json:
        return {"network": LINK + self.cluster.addresses.network}

    @property
    def subnet(self) -> Json:
        return self.network | {"subnetwork": LINK + self.cluster.addresses.subnet}

    def link(self, rest: str) -> str:
        return f"{LINK}projects/{self.cluster.project}/{rest}"

    def add(self, scope: str, collection: str, name: str, age: float = 0, /, **body: object) -> str:
        """Add a resource unless it exists, as controllers share some. Return its link."""
        path = f"projects/{self.cluster.project}/{scope}/{collection}/{name[:63].rstrip('-')}"
        if isinstance(body.get("description"), dict):
            body["description"] = json.dumps(body["description"], separators=(",", ":"))
        if path not in self.inventory.by_path:
            resource = ComputeResource(path, body, "stranger", role=self.role)
            if not self.stranger:
                resource.made_by, resource.cluster_id = "cluster", self.cluster.id
            self.inventory.add(resource, age)
        return LINK + path

    def add_firewall(
        self, name: str, sources: list[str], port: str, description: object, *, tagged: bool = True
    ) -> None:
        body = FIREWALL_DEFAULTS | self.network | {"description": description}
        body["allowed"] = [{"IPProtocol": "tcp", "ports": [port]}]
        if tagged:
            body["targetTags"] = [self.cluster.addresses.node_tag]
        self.add("global", "firewalls", name, sourceRanges=sources, **body)

    def add_object(self, plural: str, one: Json) -> None:
        self.cluster.kubernetes_objects.setdefault(plural, []).append(one)

    def ip_address(self, purpose: str) -> str:
        """Return an address in a range that is reserved and never routed."""
        return "241." + ".".join(map(str, bytes.fromhex(self.identity.hex(purpose, 6))))

"""Finds the network and subnet that a new cluster names, and chooses its IP ranges."""

from __future__ import annotations

from provisioner.emulator.compute.inventory import Inventory
from provisioner.emulator.compute.networks import (
    Networks,
    Range,
    conflict_message,
    free_range,
    parse_range,
)
from provisioner.emulator.compute.resource import ComputeResource, full_path
from provisioner.emulator.gke.records import Addresses, Cluster
from provisioner.emulator.locations import region_of
from provisioner.emulator.scenario.compute import Compute
from provisioner.emulator.wire import LINK, ApiError

_AUTOMATIC_POOL = "10.0.0.0/9"
_MANAGED_SERVICES = "34.118.224.0/20"  # Every cluster may use it, and it is in no subnet.
_MAX_SECONDARY_RANGES = 30
# Subnets and ranges that are assumed to exist go here, where users choose none of their own.
_ASSUMED_SUBNETS = "198.18.0.0/15"
_ASSUMED_RANGES = "240.0.0.0"


class AddressError(Exception):
    """Fails a create through its operation, and not at once."""


class Addressing:
    """Plans a cluster's addresses. It adds to the inventory only what it assumes to exist.

    Unless the scenario has `strict_networks`, a network that nobody made is assumed to exist. In it
    and in `default`, so is any subnet or secondary range, and addresses never run out.
    """

    def __init__(self, settings: Compute, inventory: Inventory, networks: Networks) -> None:
        self._strict = settings.strict_networks
        self._inventory = inventory
        self._networks = networks
        self.routed_ranges: dict[Cluster, Range] = {}  # The pods of routes-based clusters.

    def locate(self, cluster: Cluster) -> Addresses:
        """Return the cluster's network and subnet, or raise ApiError if they do not exist."""
        network = self._network(cluster)
        if "IPv4Range" in network.body:
            raise ApiError(400, "IP aliases cannot be used with a legacy network.")
        scope = f"regions/{region_of(cluster.location)}"
        named = cluster.body.get("subnetwork")
        path = full_path(named or cluster.subnetwork, network.project, scope, "subnetworks")
        if cluster.ip_policy.get("createSubnetwork"):
            if named or path in self._inventory.by_path:
                raise ApiError(400, f'Cannot create subnetwork "{path}": one is named or exists.')
            return Addresses(network.path, path)
        if path.endswith(f"/{network.name}") and network.body.get("autoCreateSubnetworks"):
            self._networks.auto_subnet(network, region_of(cluster.location))
        elif not named and not self._lenient(network):
            mode = "uses manual subnet mode and requires specifying a subnetwork"
            raise ApiError(400, f'Network "{network.name}" {mode}.')
        subnet = self._inventory.by_path.get(path)
        if subnet is None and self._lenient(network) and f"/{scope}/subnetworks/" in path:
            taken = [held for held, _ in self._networks.ranges(network.path)]
            block = str(free_range(_ASSUMED_SUBNETS, 22, taken) or f"{_ASSUMED_RANGES}/22")
            subnet = self._networks.add_subnet(path, network, block, "project")
        ours = subnet is not None and subnet.body.get("network") == LINK + network.path
        if subnet is None or subnet.scope != scope or not (ours or self._lenient(network)):
            raise ApiError(
                400, f'Subnetwork "{path}" does not exist in network "{network.name}" in {scope}.'
            )
        return Addresses(network.path, path, nodes=subnet.body["ipCidrRange"])

    def choose_ranges(self, cluster: Cluster, plan: Addresses) -> None:
        """Fill in the plan's ranges, or raise AddressError or ApiError."""
        for path in (plan.network, plan.subnet):
            if path in self._inventory.by_path and self._inventory.by_path[path].busy:
                raise AddressError(f"Google Compute Engine: The resource '{path}' is not ready.")
        policy, held = cluster.ip_policy, self._networks.ranges(plan.network)
        taken = [block for block, _ in held] + [
            block
            for other, block in self.routed_ranges.items()
            if other.addresses.network == plan.network
        ]
        wanted = cluster.requested_ranges
        # Fixed ranges come first, so that an automatic one cannot take their place.
        for use in sorted(wanted, key=lambda use: wanted[use].startswith("/")):
            if block := self._claim(plan, use, wanted[use], held, taken):
                plan.new_ranges[use] = str(block)
                taken.append(block)
        self._check_secondary_ranges(cluster, plan)
        plan.nodes = plan.nodes or plan.new_ranges.get("nodes", f"{_ASSUMED_RANGES}/22")
        plan.pods = plan.new_ranges.get("pods") or _ASSUMED_RANGES + wanted.get("pods", "/14")
        plan.services = plan.new_ranges.get("services", _MANAGED_SERVICES)
        if name := policy.get("clusterSecondaryRangeName"):
            plan.pods = self._existing_range(plan, "Pod", name) or plan.pods
        if name := policy.get("servicesSecondaryRangeName"):
            plan.services = self._existing_range(plan, "Services", name) or plan.services

    def _network(self, cluster: Cluster) -> ComputeResource:
        named = cluster.body.get("network") or "default"
        path = full_path(named, cluster.project, "global", "networks")
        project = path.split("/")[1]
        self._networks.open_project(project)
        if path in self._inventory.by_path:
            return self._inventory.by_path[path]
        assumable = not self._strict and cluster.network != "default"
        well_formed = path == f"projects/{project}/global/networks/{cluster.network}"
        if assumable and well_formed and all(one.path != path for one in self._inventory.history):
            body = {"autoCreateSubnetworks": False}
            return self._networks.add(ComputeResource(path, body, "project"))
        raise ApiError(400, f'project "{project}" has no network named "{cluster.network}".')

    def _lenient(self, network: ComputeResource) -> bool:
        return network.made_by == "project" and not self._strict

    def _claim(
        self,
        plan: Addresses,
        use: str,
        wanted: str,
        held: list[tuple[Range, ComputeResource]],
        taken: list[Range],
    ) -> Range | None:
        network = self._inventory.get(plan.network)
        if wanted.startswith("/"):
            block = free_range(_AUTOMATIC_POOL, int(wanted[1:]), taken)
            if block is None and not self._lenient(network):
                raise AddressError(
                    f'The network "{network.name}" does not have available private IP space in '
                    f"10.0.0.0/8 to reserve a {wanted} block for {use}."
                )
            return block
        block = parse_range(wanted)
        for other, subnet in held:
            if block.overlaps(other) and use in ("master", "nodes"):
                raise AddressError(f"Conflicting IP cidr range: {conflict_message(block, subnet)}")
        if any(map(block.overlaps, taken)):
            raise AddressError(
                f'Requested CIDR {block} for {use} is not available in network "{network.name}".'
            )
        return block

    def _check_secondary_ranges(self, cluster: Cluster, plan: Addresses) -> None:
        subnet = self._inventory.by_path.get(plan.subnet)
        if not subnet or cluster.uses_routes or self._lenient(self._inventory.get(plan.network)):
            return
        added = len(plan.new_ranges.keys() & {"pods", "services"})
        if len(subnet.body.get("secondaryIpRanges", ())) + added > _MAX_SECONDARY_RANGES:
            raise ApiError(
                400,
                "This operation will exceed max secondary ranges per subnetwork "
                f'({_MAX_SECONDARY_RANGES}) for subnet "{subnet.name}", consider reusing existing '
                "secondary ranges or use a different subnetwork.",
            )

    def _existing_range(self, plan: Addresses, use: str, name: str) -> str | None:
        subnet = self._inventory.by_path.get(plan.subnet)
        for one in subnet.body.get("secondaryIpRanges", ()) if subnet else ():
            if one["rangeName"] == name:
                return str(one["ipCidrRange"])
        if self._lenient(self._inventory.get(plan.network)):
            return None
        raise ApiError(
            400,
            f'{use} secondary range "{name}" not found in network "{LINK}{plan.network}", '
            f'subnetwork "{plan.subnet.rpartition("/")[2]}".',
        )

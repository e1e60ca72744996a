"""Makes and removes what GKE itself puts in a cluster's network: subnets, ranges and rules."""

from __future__ import annotations

from provisioner.emulator.compute.inventory import Inventory
from provisioner.emulator.compute.networks import FIREWALL_DEFAULTS, Networks, parse_range
from provisioner.emulator.compute.resource import ComputeResource
from provisioner.emulator.gke.addressing import Addressing
from provisioner.emulator.gke.records import Cluster
from provisioner.emulator.scenario.compute import Compute
from provisioner.emulator.wire import LINK, Json

_EVERY_PORT = [{"IPProtocol": name} for name in ("tcp", "udp", "icmp", "esp", "ah", "sctp")]
_KUBELET = [{"IPProtocol": "tcp", "ports": ["10255"]}]


class ClusterNetwork:
    """Keeps a cluster's network and subnet in use from its create until it is gone."""

    def __init__(self, settings: Compute, inventory: Inventory, networks: Networks) -> None:
        self.addressing = Addressing(settings, inventory, networks)
        self._name_length = settings.node_tag_name_length
        self._inventory = inventory
        self._networks = networks
        self._made: dict[Cluster, list[ComputeResource]] = {}

    def attach(self, cluster: Cluster) -> None:
        """Carry out the plan in `cluster.addresses`."""
        plan = cluster.addresses
        prefix = f"gke-{cluster.name[: self._name_length]}-{cluster.id[:8]}"
        plan.node_tag = f"{prefix}-node"
        network = self._inventory.get(plan.network)
        subnets = {}
        if plan.subnet not in self._inventory.by_path:
            subnets[plan.subnet] = plan.nodes
        if master := plan.new_ranges.get("master"):
            subnets[f"{plan.subnet.rpartition('/')[0]}/{prefix}-pe-subnet"] = master
        made = [
            self._networks.add_subnet(path, network, block, "cluster")
            for path, block in subnets.items()
        ]
        subnet = self._inventory.get(plan.subnet)
        if cluster.uses_routes and "pods" in plan.new_ranges:
            self.addressing.routed_ranges[cluster] = parse_range(plan.pods)
        elif added := _secondary_ranges(cluster):
            ranges = [*subnet.body.get("secondaryIpRanges", ()), *added]
            self._inventory.update(subnet, {"secondaryIpRanges": ranges})
        for suffix, rule in _rules(cluster).items():
            path = f"projects/{network.project}/global/firewalls/{prefix}-{suffix}"
            target = {"network": LINK + network.path, "targetTags": [plan.node_tag]}
            body = FIREWALL_DEFAULTS | target | rule
            made.append(self._inventory.add(ComputeResource(path, body, "cluster")))
        for resource in made:
            resource.cluster_id = cluster.id
        self._made[cluster] = made
        subnet_paths = (plan.subnet, *subnets)
        self._inventory.set_uses(cluster.first_instance, [plan.network, *subnet_paths])

    def occupy(self, cluster: Cluster) -> None:
        """Keep the network and subnet in use, without adding anything to them."""
        plan = cluster.addresses
        self._inventory.set_uses(cluster.first_instance, [plan.network, plan.subnet])

    def detach(self, cluster: Cluster) -> None:
        self._inventory.set_uses(cluster.first_instance, ())
        self.addressing.routed_ranges.pop(cluster, None)
        subnet = self._inventory.by_path.get(cluster.addresses.subnet)
        if subnet and (added := _secondary_ranges(cluster)):
            kept = [one for one in subnet.body.get("secondaryIpRanges", ()) if one not in added]
            self._inventory.update(subnet, {"secondaryIpRanges": kept})
        for resource in self._made.pop(cluster, ()):
            # A subnet that a NAT or a load balancer still uses is left behind.
            if self._inventory.blocker(resource) is None:
                self._inventory.remove(resource)


def firewall_rule_count(cluster: Cluster) -> int:
    return len(_rules(cluster))


def _secondary_ranges(cluster: Cluster) -> list[Json]:
    return [
        {"rangeName": cluster.range_name(use), "ipCidrRange": block}
        for use, block in cluster.addresses.new_ranges.items()
        if use in ("pods", "services")
    ]


def _rules(cluster: Cluster) -> dict[str, Json]:
    plan = cluster.addresses
    from_pods = {"sourceRanges": [plan.pods]}
    rules: dict[str, Json] = {
        "all": {**from_pods, "allowed": _EVERY_PORT},
        "vms": {"sourceRanges": [plan.nodes], "allowed": _EVERY_PORT[:3]},
        "inkubelet": {
            **from_pods,
            "sourceTags": [plan.node_tag],
            "allowed": _KUBELET,
            "priority": 999,
        },
        "exkubelet": {"sourceRanges": ["0.0.0.0/0"], "denied": _KUBELET},
    }
    if master := plan.new_ranges.get("master"):
        ports = [{"IPProtocol": "tcp", "ports": ["10250", "443"]}]
        rules["master"] = {"sourceRanges": [master], "allowed": ports}
    return rules

"""Checks a create against its zones' offer, and the quota and addresses that others hold."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from provisioner.emulator.compute.networks import parse_range
from provisioner.emulator.compute.quotas import Demand, Quotas
from provisioner.emulator.compute.zones import Zones
from provisioner.emulator.gke.addressing import AddressError
from provisioner.emulator.gke.cluster_network import ClusterNetwork, firewall_rule_count
from provisioner.emulator.gke.demand import node_demand
from provisioner.emulator.gke.failures import PlannedFailure, affected_pools, plan_failure
from provisioner.emulator.gke.records import Cluster, Problem
from provisioner.emulator.scenario.model import CreateFailure, Scenario
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import ApiError


@dataclass
class Capacity:
    """Tracks the quota and addresses that each cluster holds until it is gone, even in ERROR."""

    scenario: Scenario
    timeline: Timeline
    zones: Zones
    quotas: Quotas
    network: ClusterNetwork
    _held: dict[Cluster, Demand] = field(default_factory=dict)
    _subnet_free_at: dict[str, float] = field(default_factory=dict)

    def shortage(self, cluster: Cluster) -> PlannedFailure | None:
        """Return how the create fails for lack of something, or raise if it is refused at once."""
        self._check_offer(cluster)
        cluster.addresses = self.network.addressing.locate(cluster)
        try:
            self.network.addressing.choose_ranges(cluster, cluster.addresses)
        except AddressError as error:
            return self._quota_shortage(cluster) or self._failure(cluster, str(error))
        return (
            self._quota_shortage(cluster)
            or self._too_few_addresses(cluster)
            or self._subnet_collision(cluster)
        )

    def hold(self, cluster: Cluster) -> None:
        """Take what `shortage` found to be free."""
        self._held[cluster] = node_demand(cluster, self.quotas)
        self.quotas.add(cluster.project, self._held[cluster])
        self.network.attach(cluster)

    def occupy_network(self, cluster: Cluster) -> None:
        """Hold only the network and subnet, for a cluster whose create met a shortage."""
        self.network.occupy(cluster)

    def hold_regardless(self, cluster: Cluster) -> None:
        """Take what a cluster needs, even beyond the quota."""
        cluster.addresses = self.network.addressing.locate(cluster)
        with suppress(AddressError):
            self.network.addressing.choose_ranges(cluster, cluster.addresses)
        self.hold(cluster)

    def release(self, cluster: Cluster) -> None:
        self.quotas.add(cluster.project, self._held.pop(cluster, {}), sign=-1)
        self.network.detach(cluster)

    def _check_offer(self, cluster: Cluster) -> None:
        for zone in cluster.zones:
            if self.zones.status(zone) != "UP":
                raise ApiError(400, f'Zone "{zone}" is not available. Please try another zone.')
        for pool, zone in ((one, zone) for one in cluster.pools for zone in one.zones):
            if not self.zones.has_machine_type(zone, pool.machine_type):
                raise ApiError(
                    400,
                    f'Invalid machine type "{pool.machine_type}" in zone "{zone}": GCE_NOT_FOUND',
                )
            for name in pool.accelerators:
                if not self.zones.has_accelerator(zone, name):
                    raise ApiError(400, f'Accelerator type "{name}" does not exist in zone {zone}.')

    def _quota_shortage(self, cluster: Cluster) -> PlannedFailure | None:
        demand = dict(node_demand(cluster, self.quotas))
        demand[None, "FIREWALLS"] = firewall_rule_count(cluster)
        short = self.quotas.shortage(cluster.project, demand)
        if short is None:
            return None
        rule = CreateFailure(kind="quota", refused=self.scenario.quota.refused)
        if not affected_pools(rule, cluster):
            return None
        return plan_failure(
            rule,
            cluster,
            self.scenario.durations,
            scope="regional" if short.region else "project",
            where=short.where,
            resource=short.metric,
            needed=short.needed,
            limit=short.limit,
            available=short.available,
            short=short.needed - short.available,
        )

    def _too_few_addresses(self, cluster: Cluster) -> PlannedFailure | None:
        # Each node takes twice as many addresses as it has pods, rounded up to a power of two.
        needed = sum(pool.nodes << (2 * pool.max_pods - 1).bit_length() for pool in cluster.pools)
        nodes = sum(pool.nodes for pool in cluster.pools)
        plan = cluster.addresses
        # Compute reserves four addresses of a subnet.
        if needed <= parse_range(plan.pods).size and nodes <= parse_range(plan.nodes).size - 4:
            return None
        return plan_failure(CreateFailure(kind="ip_space"), cluster, self.scenario.durations)

    def _subnet_collision(self, cluster: Cluster) -> PlannedFailure | None:
        busy, path = self.scenario.subnet_busy, cluster.addresses.subnet
        if busy is None:
            return None
        if self.timeline.now < self._subnet_free_at.get(path, 0):
            message = f"Google Compute Engine: The resource '{path}' is not ready."
            return self._failure(cluster, message)
        self._subnet_free_at[path] = self.timeline.after(busy.at(cluster.draws.other))
        return None

    def _failure(self, cluster: Cluster, message: str) -> PlannedFailure:
        takes = self.scenario.durations.other_failure.at(cluster.draws.failure)
        return PlannedFailure(takes, Problem(message, "INVALID_ARGUMENT"))

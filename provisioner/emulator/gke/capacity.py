"""Checks a create against its zones' offer, and the quota and addresses that others hold."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from provisioner.emulator.compute.networks import parse_range
from provisioner.emulator.compute.quotas import Demand, Quotas
from provisioner.emulator.compute.zones import Zones
from provisioner.emulator.gke.addressing import AddressError
from provisioner.emulator.gke.cluster_network import ClusterNetwork, firewall_rule_count
from provisioner.emulator.gke.demand import node_demand
from provisioner.emulator.gke.failures import PlannedFailure, affected_pools, plan_failure
from provisioner.emulator.gke.pool_rules import check_gpus
from provisioner.emulator.gke.records import Cluster, Pool, Problem
from provisioner.emulator.locations import is_ai_zone
from provisioner.emulator.scenario.model import CreateFailure, Scenario
from provisioner.emulator.scenario.rules import Rules
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import ApiError


@dataclass
class Capacity:
    """Tracks the quota and addresses that clusters and pools hold until gone, even in ERROR."""

    scenario: Scenario
    timeline: Timeline
    zones: Zones
    quotas: Quotas
    network: ClusterNetwork
    failures: Rules[CreateFailure]
    _held: dict[Pool, Demand] = field(default_factory=dict)
    _subnet_free_at: dict[str, float] = field(default_factory=dict)

    def shortage(self, cluster: Cluster) -> PlannedFailure | None:
        """Return how the create fails for lack of something, or raise if it is refused at once."""
        self._check_offer(cluster.zones, cluster.pools)
        if is_ai_zone(cluster.location):
            raise ApiError(400, f'The AI zone "{cluster.location}" cannot hold a control plane.')
        cluster.addresses = self.network.addressing.locate(cluster)
        try:
            self.network.addressing.choose_ranges(cluster, cluster.addresses)
        except AddressError as error:
            return self._quota_shortage(cluster) or self._failure(cluster, str(error))
        return (
            self._quota_shortage(cluster)
            or self._full_reservation(cluster)
            or self._too_few_addresses(cluster)
            or self._subnet_collision(cluster)
        )

    def pool_shortage(self, cluster: Cluster, pool: Pool) -> PlannedFailure | None:
        """Do as `shortage` does, for nodes that are added to a cluster."""
        self._check_offer(pool.zones, [pool])
        return (
            self._quota_shortage(cluster, pool)
            or self._full_reservation(cluster, pool)
            or self._too_few_addresses(cluster, pool)
        )

    def scripted_failure(self, cluster: Cluster, pool: Pool | None = None) -> PlannedFailure | None:
        """Return how a rule fails the create of the cluster, or that of `pool` if it is given."""
        rule = self.failures.take(lambda rule: bool(affected_pools(rule, cluster, pool)))
        return plan_failure(rule, cluster, pool, self.scenario.durations) if rule else None

    def hold_pool(self, cluster: Cluster, pool: Pool) -> None:
        """Take the quota that a pool needs now, in place of any that it held."""
        self.release_pool(cluster, pool)
        self._held[pool] = node_demand(cluster, [pool], self.quotas)
        self.quotas.add(cluster.project, self._held[pool])

    def release_pool(self, cluster: Cluster, pool: Pool) -> None:
        self.quotas.add(cluster.project, self._held.pop(pool, {}), sign=-1)

    def hold(self, cluster: Cluster) -> None:
        """Take what `shortage` found to be free."""
        for pool in cluster.pools:
            self.hold_pool(cluster, pool)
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
        for pool in cluster.pools:
            self.release_pool(cluster, pool)
        self.network.detach(cluster)

    def _check_offer(self, zones: Sequence[str], pools: Sequence[Pool]) -> None:
        for zone in zones:
            if self.zones.status(zone) != "UP":
                raise ApiError(400, f'Zone "{zone}" is not available. Please try another zone.')
        for pool, zone in ((one, zone) for one in pools for zone in one.zones):
            if not self.zones.has_machine_type(zone, pool.machine_type):
                raise ApiError(
                    400,
                    f'Invalid machine type "{pool.machine_type}" in zone "{zone}": GCE_NOT_FOUND',
                )
            for name in pool.accelerators:
                if not self.zones.has_accelerator(zone, name):
                    raise ApiError(400, f'Accelerator type "{name}" does not exist in zone {zone}.')
            check_gpus(pool)

    def _full_reservation(
        self, cluster: Cluster, alone: Pool | None = None
    ) -> PlannedFailure | None:
        if not self.scenario.reservations:
            return None
        taken = list(self._held)
        for pool in [alone] if alone else cluster.pools:
            taken.append(pool)
            named = [one for one in self.scenario.reservations if one.name == pool.reservation]
            for zone in pool.zones if named else ():
                found = next((one for one in named if one.location == zone), None)
                if found is None or found.machine_type != pool.machine_type:
                    raise ApiError(
                        400,
                        f'Reservation "{pool.reservation}" has no {pool.machine_type} in {zone}.',
                    )
                users = (
                    one for one in taken if one.reservation == found.name and zone in one.zones
                )
                short = sum(one.nodes_per_zone for one in users) - found.count
                if short > 0 and pool.nodes:
                    rule = CreateFailure(
                        kind="full_reservation",
                        location=zone,
                        pool=pool.name,
                        refused=found.refused,
                    )
                    return plan_failure(rule, cluster, alone, self.scenario.durations, lacks=short)
        return None

    def _quota_shortage(self, cluster: Cluster, pool: Pool | None = None) -> PlannedFailure | None:
        demand = dict(node_demand(cluster, [pool] if pool else cluster.pools, self.quotas))
        if pool is None:
            demand[None, "FIREWALLS"] = firewall_rule_count(cluster)
        short = self.quotas.shortage(cluster.project, demand)
        if short is None:
            return None
        rule = CreateFailure(kind="quota", refused=self.scenario.quota.refused)
        if not affected_pools(rule, cluster, pool):
            return None
        return plan_failure(
            rule,
            cluster,
            pool,
            self.scenario.durations,
            scope="regional" if short.region else "project",
            where=short.where,
            resource=short.metric,
            needed=short.needed,
            limit=short.limit,
            available=short.available,
            short=short.needed - short.available,
        )

    def _too_few_addresses(
        self, cluster: Cluster, pool: Pool | None = None
    ) -> PlannedFailure | None:
        if pool and not (pool.nodes and cluster.addresses.pods):
            return None
        pools = (*cluster.pools, pool) if pool else cluster.pools
        # Each node takes twice as many addresses as it has pods, rounded up to a power of two.
        needed = sum(one.nodes << (2 * one.max_pods - 1).bit_length() for one in pools)
        nodes = sum(one.nodes for one in pools)
        plan = cluster.addresses
        # Compute reserves four addresses of a subnet.
        if needed <= parse_range(plan.pods).size and nodes <= parse_range(plan.nodes).size - 4:
            return None
        return plan_failure(CreateFailure(kind="ip_space"), cluster, pool, self.scenario.durations)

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

"""Fills instance groups with VMs as time passes, and turns those VMs into nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from provisioner.emulator.gke.failures import PlannedFailure
from provisioner.emulator.gke.records import Cluster, Group, InstanceError, Pool
from provisioner.emulator.scenario.model import Scenario
from provisioner.emulator.scenario.rules import Rules
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import Json


class Machines:
    """Owns every instance group. Call it with the Cloud's lock held."""

    def __init__(self, scenario: Scenario, timeline: Timeline) -> None:
        self._scenario = scenario
        self._durations = scenario.durations
        self._timeline = timeline
        self.groups: dict[str, Group] = {}  # By path.
        self.missing_devices = Rules(scenario.missing_devices, f"{scenario.seed}/devices")

    def add_groups(self, cluster: Cluster, pool: Pool, *, at_once: bool = False) -> None:
        pool.created_at = appear_at = self._timeline.now
        if (late := self._scenario.instance_groups_after) and not at_once:
            appear_at = self._timeline.after(late.at(pool.draws.visibility))
            self._timeline.schedule(appear_at, cluster.changed)
        for zone in pool.zones:
            group = Group(cluster.instance_group(pool, zone), appear_at, pool.nodes_per_zone)
            pool.groups[zone] = self.groups[group.path] = group
        pool.added_taints = _accelerator_taints(cluster, pool)
        cluster.pool_history.append(pool)

    def remove_groups(self, cluster: Cluster, pool: Pool) -> None:
        pool.gone_at = self._timeline.now
        for group in pool.groups.values():
            group.size = group.machines = group.nodes = 0
            self.groups.pop(group.path, None)
        cluster.changed()

    def seek(
        self, cluster: Cluster, pool: Pool, takes: float, failure: PlannedFailure | None
    ) -> None:
        """Start on the VMs that a pool lacks, for an operation that lasts `takes`."""
        peered = "master" in cluster.requested_ranges and cluster.ready_at is None
        span = self._durations.first_vm_peered if peered else self._durations.first_vm
        first = min(takes, span.at(pool.draws.first_vm))
        register = failure is None or failure.nodes_register
        for group in pool.groups.values():
            group.size = gets = pool.nodes_per_zone
            group.error = None
            if failure and group.path in failure.starved:
                gets = min(gets, group.machines + failure.machines)
                if listed := failure.starved[group.path]:
                    group.error = InstanceError(*listed, self._timeline.after(failure.shows_after))
                if failure.machines_after is not None:
                    self._add_vms(cluster, pool, group, group.size, failure.machines_after)
            self._add_vms(cluster, pool, group, gets, first, register)

    def restock(self, clusters: Iterable[Cluster]) -> None:
        """Give their machines to the pools whose operations ended without them."""
        for cluster in clusters:
            for pool in cluster.pools:
                if (
                    pool.problem or pool.ready_at is not None
                ) and pool.name not in cluster.pool_operations:
                    after = self._durations.first_vm.at(pool.draws.first_vm)
                    for group in pool.groups.values():
                        self._add_vms(cluster, pool, group, group.size, after)

    def complete(self, cluster: Cluster, pool: Pool, *, at_once: bool = False) -> None:
        """Give a pool exactly the nodes that it should have, now."""
        for group in pool.groups.values():
            group.size = group.machines = group.nodes = pool.nodes_per_zone
            group.with_devices = group.nodes if at_once else min(group.with_devices, group.nodes)
        if pool.ready_at is None:
            pool.ready_at = self._timeline.now
        self._start_devices(cluster, pool)
        cluster.changed()

    def recreate(self, cluster: Cluster, pool: Pool) -> None:
        pool.recreations += 1
        for group in pool.groups.values():
            group.first_number += group.size
            group.with_devices = 0
        self._start_devices(cluster, pool)
        cluster.changed()

    def _start_devices(self, cluster: Cluster, pool: Pool) -> None:
        """Make the GPUs or TPUs of a pool's new nodes allocatable after a while."""
        waiting = [group for group in pool.groups.values() if group.with_devices < group.nodes]
        if not (waiting and (pool.accelerators or pool.tpus)):
            return
        if not self.missing_devices.take(
            lambda rule: (
                cluster.name.startswith(rule.name_prefix) and any(pool.zones_matching(rule))
            )
        ):
            takes = self._durations.devices.at(pool.draws.other)
            for group in waiting:
                self._later(takes, partial(setattr, group, "with_devices", group.nodes))

    def _add_vms(
        self,
        cluster: Cluster,
        pool: Pool,
        group: Group,
        total: int,
        after: float,
        register: bool = True,
    ) -> None:
        def boot(count: int) -> None:
            group.machines = max(group.machines, min(count, group.size))
            # Nobody can see the nodes of a cluster that is still being created.
            if register and cluster.ready_at is not None:
                takes = self._durations.node_boot.at(pool.draws.first_vm)
                self._later(takes, partial(join, count))

        def join(count: int) -> None:
            group.nodes = max(group.nodes, min(count, group.machines))
            if pool.name not in cluster.pool_operations:  # Otherwise its end starts them.
                self._start_devices(cluster, pool)
            cluster.changed()

        gap = self._durations.next_vm.at(pool.draws.first_vm)
        counts = range(group.machines + 1, total + 1)
        for index, count in enumerate(counts if gap else counts[-1:]):
            self._later(after + index * gap, partial(boot, count))

    def _later(self, after: float, event: Callable[[], None]) -> None:
        self._timeline.schedule(self._timeline.after(after), event)


def _accelerator_taints(cluster: Cluster, pool: Pool) -> tuple[Json, ...]:
    # GKE taints GPU nodes only where the cluster already has somewhere else to run other Pods.
    gpus = pool.accelerators and not all(one.accelerators for one in cluster.pools)
    key = "google.com/tpu" if pool.tpus else "nvidia.com/gpu" if gpus else None
    return ({"key": key, "value": "present", "effect": "NO_SCHEDULE"},) if key else ()

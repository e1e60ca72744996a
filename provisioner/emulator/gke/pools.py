"""Runs the operations on node pools: what each does, how long it takes and when it is refused."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from provisioner.emulator.gke.capacity import Capacity
from provisioner.emulator.gke.failures import PlannedFailure
from provisioner.emulator.gke.machines import Machines
from provisioner.emulator.gke.operations import Operations
from provisioner.emulator.gke.pool_rules import check_fields
from provisioner.emulator.gke.records import Cluster, Operation, Pool, Problem, draw
from provisioner.emulator.scenario.model import DeleteFailure, Scenario
from provisioner.emulator.scenario.rules import Rules
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import ApiError, Json

# One report gives 12, 65 and 75 seconds. These are the first two as shares of the last.
_STOPPING_AFTER_CANCEL, _GONE_AFTER_CANCEL = 12 / 75, 65 / 75


@dataclass
class Pools:
    """Changes the pools of clusters that exist. Call it with the Cloud's lock held."""

    scenario: Scenario
    timeline: Timeline
    capacity: Capacity
    operations: Operations
    machines: Machines
    delete_failures: Rules[DeleteFailure]
    _creates: Counter[str] = field(default_factory=Counter)

    def create(self, cluster: Cluster, pool: Pool) -> Operation:
        self.operations.admit_for_pool(cluster, pool.name)
        if cluster.ready_at is None:
            message = f"Cluster {cluster.name} is in an error state and cannot be updated."
            raise ApiError(400, message, "FAILED_PRECONDITION")
        _claim_name(cluster, pool)
        choice = f"{','.join(pool.zones)}/{pool.machine_type}/{pool.purchase}"
        pool.draws = draw(f"{self.scenario.seed}/{choice}/{self._creates[choice]}")
        shortage = self.capacity.pool_shortage(cluster, pool)
        failure = shortage or self.capacity.scripted_failure(cluster, pool)
        self._creates[choice] += 1
        cluster.pools, pool.status = (*cluster.pools, pool), "PROVISIONING"
        self.machines.add_groups(cluster, pool)
        if not shortage:
            self.capacity.hold_pool(cluster, pool)
        durations = self.scenario.durations
        takes = durations.pool_create if pool.nodes else durations.empty_pool_create
        return self._fill("CREATE_NODE_POOL", cluster, pool, takes.at(pool.draws.create), failure)

    def add_running(self, cluster: Cluster, pool: Pool) -> None:
        """Make a pool appear, without using up a draw or a rule that a create would get."""
        _claim_name(cluster, pool)
        cluster.pools, pool.status = (*cluster.pools, pool), "RUNNING"
        self.machines.add_groups(cluster, pool, at_once=True)
        self.capacity.hold_pool(cluster, pool)
        self.machines.complete(cluster, pool, at_once=True)

    def resize(self, cluster: Cluster, pool: Pool, size: int) -> Operation:
        self.operations.admit_for_pool(cluster, pool.name)
        settings = self.scenario.pools
        if pool.purchase == "flex_start" and settings.flex_start_resize == "refuse":
            raise ApiError(400, "A flex-start node pool cannot be resized manually.")
        if pool.topology:
            check_fields(replace(pool, nodes_per_zone=size))
        shortage = failure = None
        if size > pool.nodes_per_zone:
            added = replace(pool, nodes_per_zone=size - pool.nodes_per_zone)
            shortage = self.capacity.pool_shortage(cluster, added)
            failure = shortage or self.capacity.scripted_failure(cluster, added)
        pool.nodes_per_zone, pool.status = size, "RECONCILING"
        if not shortage:
            self.capacity.hold_pool(cluster, pool)
        takes = self.scenario.durations.pool_resize.at(pool.draws.other)
        if not (failure and failure.starved and settings.starved_resize == "succeed"):
            return self._fill("SET_NODE_POOL_SIZE", cluster, pool, takes, failure)
        if failure.recovers:
            failure = replace(failure, machines_after=failure.takes)
        self.machines.seek(cluster, pool, takes, failure)
        finish = partial(setattr, pool, "status", "RUNNING")
        return self.operations.start("SET_NODE_POOL_SIZE", cluster, takes, finish, pool=pool)

    def update(self, cluster: Cluster, pool: Pool, body: Json, *, recreates: bool) -> Operation:
        self.operations.admit_for_pool(cluster, pool.name)
        durations = self.scenario.durations
        span = durations.pool_recreate if recreates and pool.nodes else durations.pool_update
        finish = self._begin_change(cluster, pool, body, recreates=recreates)
        takes = span.at(pool.draws.other)
        return self.operations.start("UPGRADE_NODES", cluster, takes, finish, pool=pool)

    def set_autoscaling(self, cluster: Cluster, pool: Pool, body: Json) -> Operation:
        locked = pool if self.scenario.pools.autoscaling_locks == "pool" else None
        if locked:
            self.operations.admit_for_pool(cluster, pool.name)
        else:
            self.operations.admit(cluster)
        finish = self._begin_change(cluster, pool, body, recreates=False)
        takes = self.scenario.durations.pool_update.at(pool.draws.other)
        return self.operations.start("UPDATE_CLUSTER", cluster, takes, finish, pool=locked)

    def delete(self, cluster: Cluster, pool: Pool) -> Operation:
        self.operations.admit_for_pool(cluster, pool.name)
        pool.status, pool.delete_accepted_at = "STOPPING", self.timeline.now
        takes = self.scenario.durations.pool_delete.at(pool.draws.delete)
        rule = self.delete_failures.take(
            lambda rule: (
                rule.pool is not None and pool.name.startswith(rule.pool) and cluster.matches(rule)
            )
        )
        finish, problem = partial(self.remove, cluster, pool), None
        if rule:
            finish = partial(setattr, pool, "status", "ERROR")
            problem = Problem(rule.message or "Failed to delete node pool")
        return self.operations.start("DELETE_NODE_POOL", cluster, takes, finish, problem, pool)

    def cancel(self, operation: Operation) -> None:
        cluster, pool = operation.cluster, operation.pool
        allowed = self.scenario.pools.cancel == "accept" and operation.type == "CREATE_NODE_POOL"
        if pool is None or not allowed:
            raise ApiError(400, f"Operation type {operation.type} cannot be cancelled.")
        if operation.ended_at is not None:
            raise ApiError(404, f"Not found: no running operation {operation.name}.")
        if operation.cancelled:
            return
        operation.cancelled, operation.rendered = True, None
        pool.delete_accepted_at = self.timeline.now
        takes = self.scenario.durations.pool_cancel.at(pool.draws.delete)

        def later(share: float, step: Callable[[], None]) -> None:
            def attempt() -> None:
                if operation.ended_at is None:
                    step()
                    cluster.changed()

            self.timeline.schedule(self.timeline.after(share * takes), attempt)

        aborted = Problem("Operation was aborted: the user cancelled it.", "CANCELLED")
        later(_STOPPING_AFTER_CANCEL, partial(setattr, pool, "status", "STOPPING"))
        later(_GONE_AFTER_CANCEL, partial(self.remove, cluster, pool))
        later(1, partial(self.operations.end, operation, aborted))

    def remove(self, cluster: Cluster, pool: Pool) -> None:
        operation = cluster.pool_operations.get(pool.name)
        if operation and not operation.cancelled:
            self.operations.end(operation, None)
        cluster.pools = tuple(one for one in cluster.pools if one is not pool)
        self.machines.remove_groups(cluster, pool)
        self.capacity.release_pool(cluster, pool)

    def _begin_change(
        self, cluster: Cluster, pool: Pool, body: Json, *, recreates: bool
    ) -> Callable[[], None]:
        """Mark the pool as changing, and return the step that gives it the settings in `body`."""
        before, pool.status = pool.status, "RECONCILING"

        def finish() -> None:
            pool.body, pool.status = body, before
            pool.machine_type = pool.config.get("machineType") or pool.machine_type
            pool.updates += 1
            if recreates:
                self.machines.recreate(cluster, pool)
                self.capacity.hold_pool(cluster, pool)
            cluster.changed()

        return finish

    def _fill(
        self, kind: str, cluster: Cluster, pool: Pool, takes: float, failure: PlannedFailure | None
    ) -> Operation:
        """Start an operation that ends when the pool has its nodes, or has failed to get them."""
        takes = failure.takes if failure else takes
        problem = failure.problem if failure and not failure.recovers else None

        def finish() -> None:
            if problem:
                pool.status = self.scenario.pools.failed_status
            else:
                pool.status, pool.problem = "RUNNING", None
                self.machines.complete(cluster, pool)

        self.machines.seek(cluster, pool, takes, failure)
        operation = self.operations.start(kind, cluster, takes, finish, problem, pool)
        if failure and failure.conditions_show:
            self.operations.show_early(operation, failure.problem, failure.shows_after)
        return operation


def _claim_name(cluster: Cluster, pool: Pool) -> None:
    if cluster.pool(pool.name):
        raise ApiError(409, f"Already exists: {cluster.path}/nodePools/{pool.name}.")
    pool.serial = len(cluster.pool_history) + 1

"""Starts and ends GKE's operations, and decides which of them may overlap."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable

from provisioner.emulator.gke.records import Cluster, Operation, Pool, Problem
from provisioner.emulator.scenario.model import Scenario
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import ApiError

_DOING = {
    "CREATE_CLUSTER": "creating",
    "UPGRADE_MASTER": "upgrading",
    "DELETE_NODE_POOL": "deleting a node pool for",
}


class Operations:
    """Owns every operation. A cluster runs one that is cluster-wide, or one on each pool."""

    def __init__(self, scenario: Scenario, timeline: Timeline) -> None:
        self._settings = scenario.pools
        self._timeline = timeline
        self.names = random.Random(f"{scenario.seed}/names")
        # It is keyed by project and location, then by name.
        self.by_location: dict[tuple[str, str], dict[str, Operation]] = defaultdict(dict)

    def start(
        self,
        kind: str,
        cluster: Cluster,
        takes: float,
        finish: Callable[[], None],
        problem: Problem | None = None,
        pool: Pool | None = None,
    ) -> Operation:
        now = self._timeline.now
        name = f"operation-{int(now * 1000)}-{self.names.getrandbits(48):012x}"
        operation = Operation(name, kind, cluster, now, pool)
        self.by_location[cluster.project, cluster.location][name] = operation
        if pool:
            cluster.pool_operations[pool.name] = operation
        else:
            cluster.operation = operation
        cluster.rendered = None

        def end() -> None:
            if operation.under_way:  # It may have been cancelled, or its cluster removed.
                self.end(operation, problem)
                finish()

        self._timeline.schedule(self._timeline.after(takes), end)
        return operation

    def show_early(self, operation: Operation, problem: Problem, after: float) -> None:
        """Put a problem in the conditions of an operation and its target while it still runs."""

        def show() -> None:
            if operation.under_way:
                operation.problem = (operation.pool or operation.cluster).problem = problem
                operation.rendered = operation.cluster.rendered = None

        self._timeline.schedule(self._timeline.after(after), show)

    def end(self, operation: Operation, problem: Problem | None) -> None:
        cluster, target = operation.cluster, operation.pool or operation.cluster
        operation.ended_at, operation.problem = self._timeline.now, problem
        target.problem = problem or target.problem
        cluster.rendered = operation.rendered = None
        if operation.pool:
            del cluster.pool_operations[operation.pool.name]
        elif cluster.operation is operation:
            cluster.operation = None

    def admit(self, cluster: Cluster) -> None:
        """Refuse a cluster-wide operation while any other runs."""
        refuse_during(cluster.operation, *cluster.pool_operations.values())

    def admit_for_pool(self, cluster: Cluster, name: str) -> None:
        running = cluster.pool_operations
        refuse_during(cluster.operation, running.get(name))
        if not self._settings.side_by_side:
            refuse_during(*running.values())
        if len(running) >= (limit := self._settings.concurrent_operations):
            hit = f'cluster "{cluster.name}" hits the concurrent operations quota {limit}'
            raise ApiError(429, f"Too many operations: {hit}, please try again later.")


def refuse_during(*operations: Operation | None) -> None:
    if (operation := next(filter(None, operations), None)) is None:
        return
    message = f"Cluster is running incompatible operation {operation.name}."
    if doing := _DOING.get(operation.type):
        message = (
            f"Operation {operation.name} is currently {doing} cluster {operation.cluster.name}. "
            "Please wait and try again once it is done."
        )
    raise ApiError(400, message, "FAILED_PRECONDITION")

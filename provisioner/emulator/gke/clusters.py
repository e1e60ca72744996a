"""Runs the operations on clusters: what each does, how long it takes and when it is refused."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

from provisioner.emulator.gke.capacity import Capacity
from provisioner.emulator.gke.failures import PlannedFailure
from provisioner.emulator.gke.machines import Machines
from provisioner.emulator.gke.operations import Operations, refuse_during
from provisioner.emulator.gke.records import Cluster, Operation, Problem, draw
from provisioner.emulator.scenario.model import Maintenance, Scenario
from provisioner.emulator.scenario.rules import Rules
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import ApiError

_MAINTENANCE = {"repair": "REPAIR_CLUSTER", "upgrade": "UPGRADE_MASTER"}


class Clusters:
    """Owns every cluster. Call it with the Cloud's lock held."""

    def __init__(
        self,
        scenario: Scenario,
        timeline: Timeline,
        capacity: Capacity,
        operations: Operations,
        machines: Machines,
        on_ready: Callable[[Cluster], None],
        on_gone: Callable[[Cluster], None],
    ) -> None:
        self._scenario = scenario
        self._timeline = timeline
        self._on_gone = on_gone
        self._capacity = capacity
        self._on_ready = on_ready
        self._operations = operations
        self._machines = machines
        self._creates: Counter[str] = Counter()
        self.delete_failures = Rules(scenario.delete_failures, f"{scenario.seed}/deletes")
        self.maintenance = Rules(scenario.maintenance, f"{scenario.seed}/maintenance")
        self.history: list[Cluster] = []
        # It is keyed by project and location, then by name.
        self.by_location: dict[tuple[str, str], dict[str, Cluster]] = defaultdict(dict)

    def create(self, cluster: Cluster) -> Operation:
        self._claim_name(cluster)
        limit = self._scenario.quota.clusters_per_location
        if len(self.by_location[cluster.project, cluster.location]) >= limit:
            raise ApiError(
                403, f"You cannot create more than {limit} clusters in zone {cluster.location}."
            )
        cluster.draws = draw(
            f"{self._scenario.seed}/{cluster.location}/{self._creates[cluster.location]}"
        )
        shortage = self._capacity.shortage(cluster)
        failure = shortage or self._capacity.scripted_failure(cluster)
        self._creates[cluster.location] += 1
        self._register(cluster)
        if shortage:
            self._capacity.occupy_network(cluster)
        else:
            self._capacity.hold(cluster)
        if late := self._scenario.late_visibility:
            cluster.visible_at = self._timeline.after(late.at(cluster.draws.visibility))
        return self._start_create(cluster, failure)

    def add_running(self, cluster: Cluster) -> None:
        """Make a cluster appear, without using up a draw or a rule that a create would get."""
        self._claim_name(cluster)
        self._capacity.hold_regardless(cluster)
        self._register(cluster, at_once=True)
        cluster.status, cluster.ready_at = "RUNNING", self._timeline.now
        for pool in cluster.pools:
            self._machines.complete(cluster, pool, at_once=True)

    def delete(self, cluster: Cluster) -> Operation:
        self._operations.admit(cluster)
        cluster.status, cluster.delete_accepted_at = "STOPPING", self._timeline.now
        takes = self._scenario.durations.delete.at(cluster.draws.delete)
        rule = self.delete_failures.take(lambda rule: rule.pool is None and cluster.matches(rule))
        if rule is None:
            return self._operations.start(
                "DELETE_CLUSTER", cluster, takes, lambda: self.remove(cluster)
            )
        problem = Problem(
            rule.message
            or f"Google Compute Engine: The instance_template resource 'gke-{cluster.name}' "
            f"is already being used by 'gke-{cluster.name}-grp'"
        )
        return self._operations.start(
            "DELETE_CLUSTER", cluster, takes, lambda: self._enter_error(cluster), problem
        )

    def relabel(self, cluster: Cluster, labels: dict[str, str], fingerprint: object) -> Operation:
        # The fingerprint changes only when a relabel ends, so until then a second one passes too.
        racing = cluster.operation is not None and cluster.operation.type == "UPDATE_CLUSTER"
        if not racing or self._scenario.racing_relabels == "refuse":
            refuse_during(cluster.operation)
        if self._scenario.pools.relabel_during_operation == "refuse":
            refuse_during(*cluster.pool_operations.values())
        if fingerprint != cluster.label_fingerprint:
            message = "Labels could not be set due to fingerprint mismatch."
            raise ApiError(400, message, "FAILED_PRECONDITION")

        def finish() -> None:
            cluster.labels = labels

        takes = self._scenario.durations.relabel.at(cluster.draws.other)
        return self._operations.start("UPDATE_CLUSTER", cluster, takes, finish)

    def maintain(self, cluster: Cluster, rule: Maintenance) -> None:
        self._operations.admit(cluster)
        before, cluster.status = cluster.status, "RECONCILING"
        cluster.control_plane_away = rule.control_plane_away

        def finish() -> None:
            cluster.status, cluster.control_plane_away = before, False

        self._operations.start(_MAINTENANCE[rule.kind], cluster, rule.duration, finish)

    def remove(self, cluster: Cluster) -> None:
        for operation in filter(None, (cluster.operation, *cluster.pool_operations.values())):
            self._operations.end(operation, None)
        cluster.gone_at = self._timeline.now
        del self.by_location[cluster.project, cluster.location][cluster.name]
        for pool in cluster.pools:
            self._machines.remove_groups(cluster, pool)
        self._capacity.release(cluster)
        self._on_gone(cluster)

    def _claim_name(self, cluster: Cluster) -> None:
        if cluster.name in self.by_location[cluster.project, cluster.location]:
            raise ApiError(409, f"Already exists: {cluster.path}.")
        cluster.id = f"{self._operations.names.getrandbits(256):064x}"

    def _register(self, cluster: Cluster, *, at_once: bool = False) -> None:
        cluster.created_at = cluster.visible_at = self._timeline.now
        self.history.append(cluster)
        self.by_location[cluster.project, cluster.location][cluster.name] = cluster
        for pool in cluster.pools:
            pool.draws = cluster.draws
            self._machines.add_groups(cluster, pool, at_once=at_once)

    def _start_create(self, cluster: Cluster, failure: PlannedFailure | None) -> Operation:
        usual = self._scenario.durations.create.at(cluster.draws.create)
        takes = failure.takes if failure else usual
        problem = failure.problem if failure and not failure.recovers else None
        finish = self._enter_error if problem else self._become_ready
        for pool in cluster.pools:
            self._machines.seek(cluster, pool, takes, failure)
        operation = self._operations.start(
            "CREATE_CLUSTER", cluster, takes, lambda: finish(cluster), problem
        )
        if failure and failure.conditions_show:
            self._operations.show_early(operation, failure.problem, failure.shows_after)
        return operation

    def _become_ready(self, cluster: Cluster) -> None:
        cluster.status, cluster.ready_at, cluster.problem = "RUNNING", self._timeline.now, None
        for pool in cluster.pools:
            self._machines.complete(cluster, pool)
        self._on_ready(cluster)
        if rule := self.maintenance.take(cluster.matches):
            self._if_idle(cluster, rule.after, lambda: self.maintain(cluster, rule))

    def _enter_error(self, cluster: Cluster) -> None:
        cluster.status = "ERROR"
        if lasts := self._scenario.remove_error_clusters_after:
            self._if_idle(cluster, lasts.at(cluster.draws.other), lambda: self.remove(cluster))

    def _if_idle(self, cluster: Cluster, after: float, action: Callable[[], None]) -> None:
        def attempt() -> None:
            if cluster.gone_at is None and not cluster.busy:
                action()

        self._timeline.schedule(self._timeline.after(after), attempt)

"""Runs the operations on clusters: what each does, how long it takes and when it is refused."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Callable

from provisioner.emulator.gke.capacity import Capacity
from provisioner.emulator.gke.failures import PlannedFailure, affected_pools, plan_failure
from provisioner.emulator.gke.records import Cluster, Draws, InstanceError, Operation, Problem
from provisioner.emulator.scenario.model import Maintenance, Scenario
from provisioner.emulator.scenario.rules import Rules
from provisioner.emulator.timeline import Timeline
from provisioner.emulator.wire import ApiError

_MAINTENANCE = {"repair": "REPAIR_CLUSTER", "upgrade": "UPGRADE_MASTER"}
_VERBS = {"CREATE_CLUSTER": "creating", "UPGRADE_MASTER": "upgrading"}


class Clusters:
    """Owns every cluster and operation. Call it with the Cloud's lock held."""

    def __init__(
        self,
        scenario: Scenario,
        timeline: Timeline,
        capacity: Capacity,
        on_ready: Callable[[Cluster], None],
        on_gone: Callable[[Cluster], None],
    ) -> None:
        self._scenario = scenario
        self._timeline = timeline
        self._on_gone = on_gone
        self._capacity = capacity
        self._on_ready = on_ready
        self._random = random.Random(f"{scenario.seed}/names")
        self._creates: Counter[str] = Counter()
        self.failures = Rules(scenario.failures, f"{scenario.seed}/failures")
        self.delete_failures = Rules(scenario.delete_failures, f"{scenario.seed}/deletes")
        self.maintenance = Rules(scenario.maintenance, f"{scenario.seed}/maintenance")
        self.history: list[Cluster] = []
        # These two are keyed by project and location, then by name.
        self.by_location: dict[tuple[str, str], dict[str, Cluster]] = defaultdict(dict)
        self.operations: dict[tuple[str, str], dict[str, Operation]] = defaultdict(dict)
        self.instance_groups: dict[str, Cluster] = {}

    def create(self, cluster: Cluster) -> Operation:
        self._claim_name(cluster)
        limit = self._scenario.quota.clusters_per_location
        if len(self.by_location[cluster.project, cluster.location]) >= limit:
            raise ApiError(
                403, f"You cannot create more than {limit} clusters in zone {cluster.location}."
            )
        cluster.draws = self._draw(cluster.location)
        shortage = self._capacity.shortage(cluster)
        failure = shortage or self._scripted_failure(cluster)
        self._creates[cluster.location] += 1
        self._register(cluster)
        if shortage:
            self._capacity.occupy_network(cluster)
        else:
            self._capacity.hold(cluster)
        if late := self._scenario.late_visibility:
            cluster.visible_at = self._timeline.after(late.at(cluster.draws.visibility))
        if failure:
            return self._start_failing_create(failure, cluster)
        takes = self._scenario.durations.create.at(cluster.draws.create)
        return self._start("CREATE_CLUSTER", cluster, takes, lambda: self._become_ready(cluster))

    def add_running(self, cluster: Cluster) -> None:
        """Make a cluster appear, without using up a draw or a rule that a create would get."""
        self._claim_name(cluster)
        self._capacity.hold_regardless(cluster)
        self._register(cluster)
        cluster.status, cluster.ready_at = "RUNNING", self._timeline.now

    def delete(self, cluster: Cluster) -> Operation:
        _refuse_if_busy(cluster)
        cluster.status, cluster.delete_accepted_at = "STOPPING", self._timeline.now
        takes = self._scenario.durations.delete.at(cluster.draws.delete)
        rule = self.delete_failures.take(cluster.matches)
        if rule is None:
            return self._start("DELETE_CLUSTER", cluster, takes, lambda: self.remove(cluster))
        problem = Problem(
            rule.message
            or f"Google Compute Engine: The instance_template resource 'gke-{cluster.name}' "
            f"is already being used by 'gke-{cluster.name}-grp'"
        )
        return self._start(
            "DELETE_CLUSTER", cluster, takes, lambda: self._enter_error(cluster), problem
        )

    def relabel(self, cluster: Cluster, labels: dict[str, str], fingerprint: object) -> Operation:
        # The fingerprint changes only when a relabel ends, so until then a second one passes too.
        racing = cluster.operation is not None and cluster.operation.type == "UPDATE_CLUSTER"
        if not racing or self._scenario.racing_relabels == "refuse":
            _refuse_if_busy(cluster)
        if fingerprint != cluster.label_fingerprint:
            message = "Labels could not be set due to fingerprint mismatch."
            raise ApiError(400, message, "FAILED_PRECONDITION")

        def finish() -> None:
            cluster.labels = labels

        takes = self._scenario.durations.relabel.at(cluster.draws.other)
        return self._start("UPDATE_CLUSTER", cluster, takes, finish)

    def maintain(self, cluster: Cluster, rule: Maintenance) -> None:
        _refuse_if_busy(cluster)
        before, cluster.status = cluster.status, "RECONCILING"
        cluster.control_plane_away = rule.control_plane_away

        def finish() -> None:
            cluster.status, cluster.control_plane_away = before, False

        self._start(_MAINTENANCE[rule.kind], cluster, rule.duration, finish)

    def remove(self, cluster: Cluster) -> None:
        if cluster.operation:
            self._end(cluster.operation, None)
        cluster.gone_at = self._timeline.now
        del self.by_location[cluster.project, cluster.location][cluster.name]
        for group in _instance_groups(cluster):
            self.instance_groups.pop(group, None)
        self._capacity.release(cluster)
        self._on_gone(cluster)

    def _claim_name(self, cluster: Cluster) -> None:
        if cluster.name in self.by_location[cluster.project, cluster.location]:
            path = f"projects/{cluster.project}/zones/{cluster.location}/clusters/{cluster.name}"
            raise ApiError(409, f"Already exists: {path}.")
        cluster.id = f"{self._random.getrandbits(256):064x}"

    def _draw(self, location: str) -> Draws:
        # Each create has its own generator, so that creates elsewhere do not change its durations.
        generator = random.Random(f"{self._scenario.seed}/{location}/{self._creates[location]}")
        return Draws(*(generator.random() for _ in Draws._fields))

    def _scripted_failure(self, cluster: Cluster) -> PlannedFailure | None:
        rule = self.failures.take(lambda rule: bool(affected_pools(rule, cluster)))
        return plan_failure(rule, cluster, self._scenario.durations) if rule else None

    def _register(self, cluster: Cluster) -> None:
        cluster.created_at = cluster.visible_at = self._timeline.now
        self.history.append(cluster)
        self.by_location[cluster.project, cluster.location][cluster.name] = cluster
        self.instance_groups.update(dict.fromkeys(_instance_groups(cluster), cluster))

    def _start_failing_create(self, failure: PlannedFailure, cluster: Cluster) -> Operation:
        shows_at = self._timeline.after(failure.shows_after)
        cluster.instance_errors = {
            group: InstanceError(code, message, shows_at)
            for group, code, message in failure.instance_errors
        }
        finish = self._become_ready if failure.recovers else self._enter_error
        problem = None if failure.recovers else failure.problem
        operation = self._start(
            "CREATE_CLUSTER", cluster, failure.takes, lambda: finish(cluster), problem
        )

        def show_conditions() -> None:
            if operation.ended_at is None:
                operation.problem = cluster.problem = failure.problem
                operation.rendered = cluster.rendered = None

        if failure.conditions_show:
            self._timeline.schedule(shows_at, show_conditions)
        return operation

    def _become_ready(self, cluster: Cluster) -> None:
        cluster.status, cluster.ready_at, cluster.problem = "RUNNING", self._timeline.now, None
        self._on_ready(cluster)
        if rule := self.maintenance.take(cluster.matches):
            self._if_idle(cluster, rule.after, lambda: self.maintain(cluster, rule))

    def _enter_error(self, cluster: Cluster) -> None:
        cluster.status = "ERROR"
        if lasts := self._scenario.remove_error_clusters_after:
            self._if_idle(cluster, lasts.at(cluster.draws.other), lambda: self.remove(cluster))

    def _if_idle(self, cluster: Cluster, after: float, action: Callable[[], None]) -> None:
        def attempt() -> None:
            if cluster.gone_at is None and cluster.operation is None:
                action()

        self._timeline.schedule(self._timeline.after(after), attempt)

    def _start(
        self,
        kind: str,
        cluster: Cluster,
        takes: float,
        finish: Callable[[], None],
        problem: Problem | None = None,
    ) -> Operation:
        now = self._timeline.now
        name = f"operation-{int(now * 1000)}-{self._random.getrandbits(48):012x}"
        operation = Operation(name, kind, cluster, now)
        self.operations[cluster.project, cluster.location][name] = operation
        cluster.operation, cluster.rendered = operation, None

        def end() -> None:
            if operation.ended_at is None:  # Removing a cluster ends its operation early.
                self._end(operation, problem)
                finish()

        self._timeline.schedule(self._timeline.after(takes), end)
        return operation

    def _end(self, operation: Operation, problem: Problem | None) -> None:
        cluster = operation.cluster
        operation.ended_at, operation.problem = self._timeline.now, problem
        cluster.problem = problem or cluster.problem
        cluster.rendered = operation.rendered = None
        if cluster.operation is operation:
            cluster.operation = None


def _instance_groups(cluster: Cluster) -> list[str]:
    return [cluster.instance_group(pool, zone) for pool in cluster.pools for zone in pool.zones]


def _refuse_if_busy(cluster: Cluster) -> None:
    if (operation := cluster.operation) is None:
        return
    message = f"Cluster is running incompatible operation {operation.name}."
    if verb := _VERBS.get(operation.type):
        message = (
            f"Operation {operation.name} is currently {verb} cluster {cluster.name}. "
            "Please wait and try again once it is done."
        )
    raise ApiError(400, message, "FAILED_PRECONDITION")

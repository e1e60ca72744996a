"""Takes each running cluster to ready, and then runs `setup` on the winners."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.workers import Lane
from provisioner.engine.world import World
from provisioner.errors import NotReadyError, ProvisionError
from provisioner.gke.resources import GkeCluster
from provisioner.health.readiness import GIVE_UP_POLLS, STEADY_POLLS, STILL_RECONCILING
from provisioner.policy.observations import Observation, Ready, SetUp
from provisioner.policy.up import may_be_checked
from provisioner.resources.cluster.commands import ClusterTask, command_env, save_output
from provisioner.resources.cluster.identity import note_meanwhile
from provisioner.resources.cluster.tracking import cluster_of, tracked_clusters
from provisioner.resources.readiness.check import check_cluster
from provisioner.resources.readiness.outcome import Result, record_failure, result_of
from provisioner.resources.readiness.pools import PoolChecks
from provisioner.results import EventKind
from provisioner.spec import Profile, Spec
from provisioner.state.records import BaseClusterRecord, Key, RunRecord

_CHECKS = Lane("check", 16)


class ReadinessChecks:
    """A part of Up's loop. It starts each cluster's `_Steps` in turn, and records how they end."""

    def __init__(
        self,
        loop: Loop,
        spec: Spec,
        enabled: bool,
        artifacts: Path | None,
        passed: Iterable[Key],
    ) -> None:
        self._loop, self._artifacts = loop, artifacts
        self._profiles = {profile.name: profile for profile in spec.up}
        # The profiles whose clusters are taken to be ready once GKE says that they run.
        self.unchecked = frozenset(p.name for p in spec.up if not (enabled and p.readiness))
        self.pools = PoolChecks(loop, spec, self.unchecked)
        self._tasks: dict[Key, ClusterTask] = {}
        # A resumed run's clusters may have broken since, so only this process's checks count.
        self._passed = set(passed)
        # What the loop had last read of each cluster when its check passed.
        self._read_at_pass: dict[Key, GkeCluster | None] = {}
        # Waiting for an operation of GKE's must not use up the run's own time.
        self._wait_for_gke_until = loop.now() + spec.timeout - GIVE_UP_POLLS * loop.poll
        # What each cluster's check last said that it was waiting for.
        self.waiting_for: dict[Key, str] = {}
        self._warned: set[tuple[Key, str]] = set()

    def finished(self, record: BaseClusterRecord) -> bool:
        """Whether nothing is left to check or set up."""
        found = self._loop.tracked[record.key].found
        if not (found and found.reachable and self._has_passed(record)):
            return False
        return record.set_up or not self._profiles[record.profile].setup

    def act(self, *, not_to_set_up: Container[Key]) -> None:
        for one, record in tracked_clusters(self._loop):
            run, cluster = one.ledger.run, cluster_of(one)
            if run.state != "creating" or not may_be_checked(run, record):
                if task := self._tasks.pop(record.key, None):
                    task.cancel()
            elif (
                cluster and cluster.api_server and not self._loop.workers.running(_CHECKS, one.key)
            ):
                if self._began_reconciling(run, record, cluster):
                    self._passed.discard(one.key)
                won = run.attempt_of(record).outcome == "won"
                may_set_up = won and one.key not in not_to_set_up
                if not self._has_passed(record) or (may_set_up and not self.finished(record)):
                    self._start(one, record, cluster)

    def close(self) -> None:
        self.pools.close()
        for task in self._tasks.values():
            task.cancel()

    def _has_passed(self, record: BaseClusterRecord) -> bool:
        return record.key in self._passed or record.profile in self.unchecked

    def _began_reconciling(
        self, run: RunRecord, record: BaseClusterRecord, cluster: GkeCluster
    ) -> bool:
        """A cluster that has passed may wait long for the others, and GKE may change it then."""
        read_since = self._read_at_pass.get(record.key, cluster) is not cluster
        gave_up = (record.key, STILL_RECONCILING) in self._warned
        # Other people's operations on an existing cluster are not waited for.
        if gave_up or not (read_since and record.ours):
            return False
        return cluster.reconciling_apart_from(run.unused_pool_names(record))

    def _start(self, one: Tracked, record: BaseClusterRecord, cluster: GkeCluster) -> None:
        loop, key = self._loop, record.key
        task = self._tasks[key] = ClusterTask(loop.world.runtime)
        steps = _Steps(
            loop.world,
            one.ledger.run,
            record,
            cluster,
            self._profiles[record.profile],
            record.profile not in self.unchecked,
            self._wait_for_gke_until,
            self._artifacts,
            task,
            lambda kind, line: loop.workers.post(partial(self._say, kind, key, line)),
        )
        step: Callable[[], Observation] = steps.set_up
        identity: Callable[[], list[Observation]] = list
        if not self._has_passed(record):
            step = steps.wait_until_ready
            if record.ours:
                # The identity shares the ledger write of the check's result, so it costs no time.
                identity = note_meanwhile(loop.world, cluster)
        ended = partial(self._ended, record, identity)
        loop.workers.start(_CHECKS, key, partial(result_of, step), ended)

    def _say(self, kind: EventKind, key: Key, line: str) -> None:
        if kind == "progress":
            self.waiting_for[key] = line
        elif kind == "warning":
            # The wait is repeated after each `setup` command, and finds the same again.
            if (key, line) in self._warned:
                return
            self._warned.add((key, line))
        self._loop.say(kind, key, line)

    def _ended(
        self,
        record: BaseClusterRecord,
        identity: Callable[[], list[Observation]],
        result: Result,
    ) -> None:
        if isinstance(result, ProvisionError):
            record_failure(self._loop, record, result, *identity())
        elif result is not None:
            self._passed.add(record.key)
            self._read_at_pass[record.key] = cluster_of(self._loop.tracked[record.key])
            self._loop.observe(record.key, [result, *identity()])


@dataclass(frozen=True)
class _Steps:
    """One cluster's two steps. Each runs on a worker thread, and changes nothing of the loop's."""

    world: World
    run: RunRecord
    record: BaseClusterRecord
    cluster: GkeCluster
    profile: Profile
    checked: bool
    wait_for_gke_until: float
    artifacts: Path | None
    task: ClusterTask
    say: Callable[[EventKind, str], None]

    def wait_until_ready(self) -> Observation:
        calm_passes = 1 if self._has_waited_for_pools() else None
        self._wait(all_namespaces=False, after_setup=self.record.set_up, calm_passes=calm_passes)
        return Ready()

    def _has_waited_for_pools(self) -> bool:
        """Whether a pool has just passed, and the cluster has run for as long as a check takes."""
        now, ran_at = self.world.runtime.now(), self.record.ended_at
        watch = (STEADY_POLLS - 1) * self.run.timing.poll
        times = (pool.ready_at or 0 for pool in self.run.pools_of(self.record) if pool.in_use)
        return ran_at is not None and ran_at <= now - watch <= max(times, default=0)

    def set_up(self) -> Observation:
        with command_env(self.world, self.run, self.record, self.cluster, self.artifacts) as env:
            for index, command in enumerate(self.profile.setup):
                self.say("progress", f"running {(label := f'setup[{index}]')}")
                finished = self.task.execute(label, command, env)
                if saved := save_output(self.artifacts, self.record, label, finished.output):
                    self.say("notice", saved)
                if finished.problem:
                    raise ProvisionError(finished.error)
                try:
                    self._wait(
                        all_namespaces=True, after_setup=index + 1 == len(self.profile.setup)
                    )
                except NotReadyError as error:
                    raise ProvisionError(f"after {label}: {error}", error.error_class) from None
        return SetUp()

    def _wait(
        self, *, all_namespaces: bool, after_setup: bool, calm_passes: int | None = None
    ) -> None:
        if self.checked:
            check_cluster(
                self.world,
                self.run,
                self.record,
                self.cluster,
                self.profile,
                say=self.say,
                sleep=self.task.sleep,
                calm_passes=calm_passes,
                all_namespaces=all_namespaces,
                after_setup=after_setup,
                wait_for_gke_until=self.wait_for_gke_until,
            )

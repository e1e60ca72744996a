"""Takes each pool that is created on its own from running to ready, or to failed."""

from __future__ import annotations

from collections.abc import Container
from functools import partial

from provisioner.engine.loop import Loop
from provisioner.engine.workers import Lane
from provisioner.errors import ProvisionError
from provisioner.gke.resources import GkeCluster
from provisioner.policy.failover.failures import failure_of
from provisioner.policy.observations import Observation, Ready
from provisioner.resources.cluster.commands import ClusterTask
from provisioner.resources.cluster.tracking import cluster_around
from provisioner.resources.readiness.check import check_pools
from provisioner.resources.readiness.outcome import Result, record_failure, result_of
from provisioner.results import EventKind
from provisioner.spec import Spec
from provisioner.state.records import Key, PoolRecord, RunRecord

_CHECKS = Lane("pool check", 32)


class PoolChecks:
    """A part of a loop that creates pools. It observes `Ready` or `Failed` for each that runs."""

    def __init__(self, loop: Loop, spec: Spec, unchecked: Container[str]) -> None:
        self._loop = loop
        self._profiles = {one.name: one for one in spec.up if one.name not in unchecked}
        self._tasks: dict[Key, ClusterTask] = {}
        # What each pool's check last said that it was waiting for.
        self.waiting_for: dict[Key, str] = {}

    def act(self) -> None:
        """Start the checks that are due, whatever the run's state, and cancel needless ones."""
        due = set()
        for one in self._loop.live():
            run, record = one.ledger.run, one.record
            if not (isinstance(record, PoolRecord) and self._awaits_check(record)):
                continue
            due.add(one.key)
            cluster = cluster_around(self._loop, run, record)
            if cluster and cluster.api_server and record.running and one.key not in self._tasks:
                self._check(run, record, cluster)
        for key in self._tasks.keys() - due:
            self._tasks.pop(key).cancel()

    def close(self) -> None:
        while self._tasks:
            self._tasks.popitem()[1].cancel()

    def _awaits_check(self, record: PoolRecord) -> bool:
        undecided = record.ready_at is None and not failure_of(record)
        return undecided and record.wanted and record.profile in self._profiles

    def _check(self, run: RunRecord, record: PoolRecord, cluster: GkeCluster) -> None:
        loop, key = self._loop, record.key
        task = self._tasks[key] = ClusterTask(loop.world.runtime)
        profile = self._profiles[record.profile]

        def say(kind: EventKind, line: str) -> None:
            loop.workers.post(partial(self._say, kind, key, line))

        def wait_until_ready() -> Observation:
            check_pools(loop.world, run, [record], cluster, profile, say=say, sleep=task.sleep)
            return Ready()

        job = partial(result_of, wait_until_ready)
        loop.workers.start(_CHECKS, key, job, partial(self._ended, record, task))

    def _say(self, kind: EventKind, key: Key, line: str) -> None:
        if key in self._tasks:
            if kind == "progress":
                self.waiting_for[key] = line
            self._loop.say(kind, key, line)

    def _ended(self, record: PoolRecord, task: ClusterTask, result: Result) -> None:
        if self._tasks.get(record.key) is not task or result is None:
            return
        if isinstance(result, ProvisionError):
            record_failure(self._loop, record, result)
        else:
            self._loop.observe(record.key, [result])

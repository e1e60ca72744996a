"""Runs a profile's `teardown` commands on a cluster before it, or the run's pools in it, go."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import replace
from functools import partial
from pathlib import Path

from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.reader import Reader
from provisioner.engine.workers import Lane
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.resources.cluster.commands import Cancelled, ClusterTask, command_env, save_output
from provisioner.results import EventKind
from provisioner.spec import Spec
from provisioner.state.records import BaseClusterRecord, Key, PoolRecord, RunRecord

_TEARDOWNS = Lane("teardown", 16)

_Messages = list[tuple[EventKind, str]]


class Teardown:
    """The deleter asks it about each resource, and waits while its commands run."""

    def __init__(
        self,
        loop: Loop,
        spec: Spec | None,
        artifacts: Path | None,
        until: float = math.inf,
        of_other_specs: Container[str] = (),
    ) -> None:
        self._of_other_specs = of_other_specs
        self._loop, self._artifacts, self._until = loop, artifacts, until
        profiles = [profile for profile in spec.up if profile.teardown] if spec else []
        self._profiles = {context: profile for profile in profiles for context in profile.contexts}
        self._tasks: dict[Key, ClusterTask] = {}
        self._began = loop.now()

    def act(self) -> None:
        """Start the commands of each existing cluster whose use has ended since this was made."""
        for one in list(self._loop.tracked.values()):
            record = one.record
            ended = not record.ours and record.doom and (record.gone_at or 0) >= self._began
            if ended and not self._loop.world.cancellation.requested:
                self._start(one)

    def waiting(self) -> bool:
        """Whether there are commands to stay for. An existing cluster has no delete that would."""
        in_time = self._loop.now() < self._until and not self._loop.world.cancellation.requested
        return in_time and self._loop.workers.any_running(_TEARDOWNS)

    def run_before_delete(self, one: Tracked) -> bool:
        """Start the commands that are due before this delete, and say whether it must wait."""
        if isinstance(pool := one.record, PoolRecord) and pool.visiting and pool.won:
            cluster = one.ledger.run.by_token.get(pool.needs[0])
            return bool(cluster and cluster.doom and self._start(self._loop.tracked[cluster.key]))
        return self._start(one)

    def _start(self, one: Tracked) -> bool:
        """Start a cluster's commands unless they have begun, and say whether they are running."""
        loop, record, key = self._loop, one.record, one.key
        if not isinstance(record, BaseClusterRecord) or record.context not in self._profiles:
            return False
        if one.ledger.run.id in self._of_other_specs:
            return False
        if record.ready_at is None or record.doom == "redundant" or record.deleting:
            return False
        if loop.now() >= self._until:
            if (task := self._tasks.pop(key, None)) and loop.workers.running(_TEARDOWNS, key):
                task.cancel()
                loop.say("warning", key, "teardown is cut short, to leave time for the delete")
            return False
        loop.wake_at(self._until)
        if key not in self._tasks:
            task = self._tasks[key] = ClusterTask(loop.world.runtime)
            # A pointer may have led `down` to a store other than its own.
            world = (
                loop.world
                if one.ledger.is_from_labels
                else replace(loop.world, store=one.ledger.store)
            )
            job = partial(self._run, world, loop.reader(one), one.ledger.run, record, task)
            loop.workers.start(_TEARDOWNS, key, job, partial(self._report, key))
        return loop.workers.running(_TEARDOWNS, key)

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    def _run(
        self,
        world: World,
        reader: Reader,
        run: RunRecord,
        record: BaseClusterRecord,
        task: ClusterTask,
    ) -> _Messages:
        reading = reader.read(operations=False)
        if reading.found is None:
            error = reading.error
            return [("warning", f"teardown was skipped: {error.message}")] if error else []
        messages: _Messages = []
        cluster = reading.found.details
        try:
            with command_env(world, run, record, cluster, self._artifacts) as env:
                for index, command in enumerate(self._profiles[record.context].teardown):
                    finished = task.execute(label := f"teardown[{index}]", command, env)
                    if finished.problem:
                        messages.append(("warning", finished.error))
                    if saved := save_output(self._artifacts, record, label, finished.output):
                        messages.append(("notice", saved))
        except ProvisionError as error:
            messages.append(("warning", f"teardown was skipped: {error}"))
        except Cancelled:
            pass
        return messages

    def _report(self, key: Key, messages: _Messages) -> None:
        for kind, message in messages:
            self._loop.say(kind, key, message)

"""The last step before a run is ready: read the winners again, and write their kubeconfig."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from provisioner.engine.deadlines import call_by
from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.poller import READS, Poller
from provisioner.engine.workers import Lane
from provisioner.errors import Failure, ProvisionError
from provisioner.gke.resources import GkeCluster
from provisioner.policy.up import HandedOver
from provisioner.resources.cluster.contexts import add_contexts
from provisioner.resources.cluster.relabel import relabel
from provisioner.resources.cluster.tracking import cluster_of
from provisioner.state.records import ClusterRecord, Key, RunRecord

_HAND_OVER = Lane("hand-over", 1)


class HandOver:
    """A part of Up's loop. It waits until `winners` returns some, and then sets `result`."""

    def __init__(
        self,
        loop: Loop,
        poller: Poller,
        winners: Callable[[], Sequence[ClusterRecord]],
        kubeconfig: Path | None,
        # Later than the ledger's, where the run was resumed.
        expires_at: int | None,
        deadline: float,
    ) -> None:
        self._loop, self._poller, self._winners = loop, poller, winners
        self._kubeconfig, self._expires_at, self._deadline = kubeconfig, expires_at, deadline
        self._read_again: set[Key] = set()
        self.started = False
        self.result: HandedOver | Failure | None = None

    def act(self) -> None:
        loop = self._loop
        if self.started or not (winners := self._winners()):
            return
        tracked = {record.context: loop.tracked[record.key] for record in winners}
        being_read = [one for one in tracked.values() if self._read_if_stale(one)]
        if not being_read:
            self.started = True
            clusters = {name: found for name, one in tracked.items() if (found := cluster_of(one))}
            job = partial(self._hand_over, loop.tracked[winners[0].key].ledger.run, clusters)
            loop.workers.start(_HAND_OVER, None, job, self._finished)

    def _read_if_stale(self, one: Tracked) -> bool:
        """A winner is not polled while it waits for the others, and may have gone meanwhile."""
        loop = self._loop
        stale = self._poller.read_at(one.key) < loop.now() - 2 * loop.poll
        if stale and one.key not in self._read_again:
            self._read_again.add(one.key)
            self._poller.read(one)
        return one.key in self._read_again and loop.workers.running(READS, one.key)

    def _hand_over(
        self, run: RunRecord, clusters: Mapping[str, GkeCluster]
    ) -> HandedOver | Failure:
        world = self._loop.world
        try:
            if self._kubeconfig:
                add_contexts(world, run, self._kubeconfig, clusters)
        except ProvisionError as error:
            return Failure(error.error_class, str(error))
        try:
            # Not sooner, because GKE does not relabel a cluster that it is still creating.
            if self._expires_at != run.expires_at:
                change = partial(relabel, world, run, self._expires_at)
                who = f"Run {run.id} keeps its expiry, since GKE"
                return HandedOver(call_by(world, self._deadline, who, change))
        except ProvisionError as error:
            world.say("warning", str(error))
        if run.expired(world.runtime.now()):
            message = f"Run {run.id} came up, but its `ttl` passed, so a janitor may delete it."
            return Failure("timeout", message)
        return HandedOver()

    def _finished(self, result: HandedOver | Failure) -> None:
        self.result = result

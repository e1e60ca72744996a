"""The last step before a run is ready: read the winners again, and write their kubeconfig."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from provisioner.engine.deadlines import call_by
from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.poller import READS, Poller
from provisioner.engine.workers import Lane
from provisioner.engine.world import World
from provisioner.errors import Failure, ProvisionError
from provisioner.gke.resources import GkeCluster
from provisioner.policy.up import HandedOver
from provisioner.resources.cluster.contexts import add_contexts
from provisioner.resources.cluster.relabel import relabel
from provisioner.resources.cluster.tracking import cluster_of
from provisioner.state.records import BaseClusterRecord, Key, RunRecord

_HAND_OVER = Lane("hand-over", 1)
# A hand-over that is under way when the time runs out or a signal comes gets this long to finish.
HAND_OVER_GRACE = 1.5


def hand_over(
    world: World,
    run: RunRecord,
    clusters: Mapping[str, GkeCluster],
    kubeconfig: Path | None,
    # Later than the ledger's, where the run was resumed.
    expires_at: int | None,
    deadline: float,
) -> HandedOver | Failure:
    try:
        if kubeconfig:
            add_contexts(world, run, kubeconfig, clusters)
    except ProvisionError as error:
        return Failure(error.error_class, str(error))
    try:
        # Not sooner, because GKE does not relabel a cluster that it is still creating.
        if expires_at != run.expires_at:
            who = f"Run {run.id} keeps its expiry, since GKE"
            return HandedOver(
                call_by(world, deadline, who, partial(relabel, world, run, expires_at))
            )
    except ProvisionError as error:
        world.say("warning", str(error))
    if run.expired(world.runtime.now()):
        message = f"Run {run.id} came up, but its `ttl` passed, so a janitor may delete it."
        return Failure("timeout", message)
    return HandedOver()


class HandOver:
    """Calls `hand_over` on a worker thread of Up's loop, and then sets `result`."""

    def __init__(
        self,
        loop: Loop,
        poller: Poller,
        kubeconfig: Path | None,
        expires_at: int | None,
        deadline: float,
    ) -> None:
        self._loop, self._poller = loop, poller
        self._settings = kubeconfig, expires_at, deadline
        self._read_again: set[Key] = set()
        self.started = False
        self.result: HandedOver | Failure | None = None

    def act(self, winners: Sequence[BaseClusterRecord]) -> None:
        loop = self._loop
        if self.started or not winners:
            return
        tracked = {record.context: loop.tracked[record.key] for record in winners}
        being_read = [one for one in tracked.values() if self._read_if_stale(one)]
        if not being_read:
            self.started = True
            clusters = {name: found for name, one in tracked.items() if (found := cluster_of(one))}
            run = loop.tracked[winners[0].key].ledger.run
            job = partial(hand_over, loop.world, run, clusters, *self._settings)
            loop.workers.start(_HAND_OVER, None, job, self._finished)

    def _read_if_stale(self, one: Tracked) -> bool:
        """A winner is not polled while it waits for the others, and may have gone meanwhile."""
        loop = self._loop
        stale = self._poller.read_at(one.key) < loop.now() - 2 * loop.poll
        if stale and one.key not in self._read_again:
            self._read_again.add(one.key)
            self._poller.read(one)
        return one.key in self._read_again and loop.workers.running(READS, one.key)

    def _finished(self, result: HandedOver | Failure) -> None:
        self.result = result

"""Decides when a network of the run's own is cleared of its plumbing, as a part of a loop."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.workers import Lane
from provisioner.policy.deletes import CLEANUP_TIMEOUT, WaitUntil
from provisioner.policy.networks import is_empty, own_network
from provisioner.resources.leftovers import wording
from provisioner.resources.leftovers.clearing import Cleared, Clearing
from provisioner.results import Leftover
from provisioner.state.records import Key, NetworkRecord

_CLEARINGS = Lane("clear network", 8)


class Clearings:
    """Clears each network once its last cluster has gone. It belongs to the loop's thread."""

    def __init__(self, loop: Loop, until: WaitUntil, deadline: float, *, dry_run: bool) -> None:
        self._loop, self._wait, self._deadline = loop, until != "now", deadline
        self._dry_run = dry_run
        self._started: set[Key] = set()
        self.leftovers: list[Leftover] = []
        self.problems: list[str] = []

    def holds_back(self, one: Tracked) -> bool:
        """Whether this is a network or a subnet whose plumbing is about to be deleted."""
        record, network = one.record, own_network(one.ledger.run, one.record)
        blocked = isinstance(record, NetworkRecord) and record.part in ("network", "subnet")
        if network is None or not blocked:
            return False
        running = self._loop.workers.running(_CLEARINGS, network.key)
        return running or self._is_due(self._loop.tracked[network.key])

    def start(self, must_wait: Callable[[str], bool]) -> None:
        """`must_wait` takes a project, and says whether other work there comes first."""
        loop = self._loop
        for one in loop.live():
            run, record = one.ledger.run, one.record
            if not isinstance(record, NetworkRecord) or not self._is_due(one):
                continue
            if not must_wait(record.project):
                self._started.add(one.key)
                deadline = min(self._deadline, loop.now() + CLEANUP_TIMEOUT)
                job = Clearing(
                    loop.world, run, record, loop.poll, deadline, self._wait, self._dry_run
                )
                loop.workers.start(_CLEARINGS, one.key, job.clear, partial(self._cleared, one))

    def running(self) -> bool:
        return self._loop.workers.any_running(_CLEARINGS)

    def _is_due(self, one: Tracked) -> bool:
        record = one.record
        is_network = isinstance(record, NetworkRecord) and record.part == "network"
        going = is_network and one.should_delete and not record.deleting
        return going and one.key not in self._started and is_empty(one.ledger.run, record)

    def _cleared(self, network: Tracked, cleared: Cleared) -> None:
        loop, run, name = self._loop, network.ledger.run, network.record.name
        self.leftovers += cleared.leftovers
        if cleared.gap and not loop.world.cancellation.requested:
            loop.warn_once(f"Cannot look for what is in {name}: {cleared.gap}")
        for problem in wording.not_deleted(cleared.leftovers):
            leased = run.is_leased(network.record, "held")
            (loop.warn_once if leased else self.problems.append)(problem)
        for kind, message in wording.describe_plumbing(cleared.leftovers, dry_run=self._dry_run):
            loop.world.say(kind, message, run.id)
        # A subnet whose own clusters went first may already have been refused as in use.
        for part in run.networks:
            if part.part == "subnet" and network.record.token in part.needs:
                loop.try_again(part.key)

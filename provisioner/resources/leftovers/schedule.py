"""Decides when the leftovers of clusters and networks are cleared, and how long to stay for it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.workers import Lane
from provisioner.gke.resources import GkeCluster
from provisioner.policy.deletes import CLEANUP_TIMEOUT, WaitUntil
from provisioner.policy.leftovers import is_given_up
from provisioner.policy.networks import is_empty, own_network
from provisioner.policy.observations import LeftoversCleared
from provisioner.resources.leftovers import Terms
from provisioner.resources.leftovers.findings import Subject
from provisioner.resources.leftovers.notes import Notes
from provisioner.resources.leftovers.of_clusters import ClearedClusters, ClusterClearing
from provisioner.resources.leftovers.of_network import ClearedNetwork, NetworkClearing
from provisioner.resources.leftovers.report import Report
from provisioner.results import Cleanup
from provisioner.state.records import ClusterRecord, Key, NetworkRecord

_CLUSTERS, _NETWORKS = Lane("clear clusters", 8), Lane("clear network", 8)


class Leftovers:
    """A part of a loop, on the loop's thread. The deleter asks it before each delete."""

    def __init__(
        self,
        loop: Loop,
        until: WaitUntil,
        deadline: float = math.inf,
        *,
        dry_run: bool = False,
        # A look waits this long for the project's other clusters to go, to serve them too.
        batch_wait: float = 300.0,
        # The clusters that this process has read already, as it read them.
        known: Mapping[Key, GkeCluster] | None = None,
        # For a janitor, which reads very many clusters and cannot reach the private ones.
        volumes_first: bool = False,
    ) -> None:
        self._loop, self._until, self._deadline, self._dry_run = loop, until, deadline, dry_run
        self._notes = Notes(loop, deadline, known or {}, volumes_first=volumes_first)
        self._report = Report(loop, dry_run=dry_run)
        self._batch_wait = batch_wait
        # The clusters and networks whose clearing has begun.
        self._started: set[Key] = set()
        # For each project with a look to come, when that stops waiting for more clusters.
        self._look_by: dict[str, float] = {}
        self._awaits_cluster = False

    def before_delete(self, one: Tracked, *, is_last: bool = True) -> bool:
        """Start what must come before the resource's delete, and say whether that must wait.

        `is_last` is false while the delete waits for other work too, which may change the cluster.
        """
        if isinstance(one.record, ClusterRecord):
            subject = None if self._dry_run else self._subject(one)
            return subject is not None and self._notes.read_before_delete(subject, is_last=is_last)
        waits = self._clusters_come_first(one.record.project) or self._plumbing_comes_first(one)
        return waits and self._in_time()

    def act(self) -> None:
        self._clear_gone_clusters()
        self._clear_empty_networks()

    def waiting(self) -> bool:
        """Whether there is a clearing, or a cluster that will need one, to stay for."""
        self._loop.wake_at(self._deadline)
        clearing = any(map(self._loop.workers.any_running, (_CLUSTERS, _NETWORKS)))
        busy = clearing or self._awaits_cluster
        return (busy and self._in_time()) or self._notes.reading_after_a_signal()

    def added_to(self, cleanup: Cleanup) -> Cleanup:
        """Add what was found, and what was to be deleted and was not."""
        world, leftovers = self._loop.world, self._report.finish()
        problems = [*cleanup.problems, *self._report.problems]
        hurried = self._until == "now" or (self._until != "gone" and world.cancellation.requested)
        for one, subject in self._subjects() if not self._dry_run else ():
            record, stored = one.record, not one.ledger.is_from_labels
            if not subject.must_be_cleared or not (record.gone or record.deleting):
                continue
            then = "The next run, `down` or the janitor will finish that."
            if not stored:
                then = "With no ledger, nothing will prove them once it has gone."
            message = f"The leftovers of {record.name} are not confirmed deleted. {then}"
            if stored and (hurried or not self._worth_staying_for(subject)):
                world.say("notice", message, subject.run_id)
            else:
                problems.append(message)
        return replace(cleanup, leftovers=leftovers, problems=tuple(problems))

    def _clear_gone_clusters(self) -> None:
        loop, going, self._awaits_cluster = self._loop, set(), False
        gone: defaultdict[str, list[Subject]] = defaultdict(list)
        for one, subject in self._subjects():
            self._notes.update(one, subject)
            if one.key in self._started:
                continue
            if one.record.gone:
                gone[one.record.project].append(subject)
            elif self._is_going(one):
                going.add(one.record.project)
                self._awaits_cluster |= self._worth_staying_for(subject)
        latest = loop.now() + min(self._batch_wait, (self._deadline - loop.now()) / 2)
        self._look_by = {project: self._look_by.get(project, latest) for project in gone}
        for project, subjects in gone.items():
            loop.wake_at(self._look_by[project])
            batched = project not in going or loop.now() >= self._look_by[project]
            if batched and self._in_time() and not loop.workers.running(_CLUSTERS, project):
                del self._look_by[project]
                self._started.update(subject.record.key for subject in subjects)
                job = ClusterClearing(self._terms(), subjects).clear
                loop.workers.start(_CLUSTERS, project, job, self._clusters_cleared)

    def _clear_empty_networks(self) -> None:
        loop = self._loop
        for one in loop.live() if self._in_time() else ():
            record = one.record
            if not isinstance(record, NetworkRecord) or not self._is_due(one):
                continue
            if not self._clusters_come_first(record.project):
                self._started.add(one.key)
                job = NetworkClearing(self._terms(), one.ledger.run, record).clear
                loop.workers.start(_NETWORKS, one.key, job, partial(self._network_cleared, one))

    def _clusters_cleared(self, cleared: ClearedClusters) -> None:
        self._report.add_clusters(cleared)
        # After a signal the log may be cut short, so the next command names them again.
        if self._dry_run or self._loop.world.cancellation.requested:
            return
        for subject in cleared.leftovers:
            if subject.may_delete and cleared.is_done(subject):
                self._loop.observe(subject.record.key, [LeftoversCleared()])

    def _network_cleared(self, network: Tracked, cleared: ClearedNetwork) -> None:
        self._report.add_network(network, cleared)
        # A subnet whose own clusters went first may already have been refused as in use.
        for part in network.ledger.run.networks:
            if part.part == "subnet" and network.record.token in part.needs:
                self._loop.try_again(part.key)

    def _subjects(self) -> Iterator[tuple[Tracked, Subject]]:
        for one in self._loop.tracked.values():
            if subject := self._subject(one):
                yield one, subject

    def _subject(self, one: Tracked) -> Subject | None:
        """Return the resource as a subject, if this command is to look for its leftovers."""
        run, record = one.ledger.run, one.record
        if not isinstance(record, ClusterRecord) or not record.id or record.swept:
            return None
        if not is_given_up(run, record, self._loop.now()):
            return None
        subject = Subject(one.ledger, record, run.leftovers_of(record))
        sees_it_go = self._until == "gone" or own_network(run, record) is not None
        reports = subject.choice == "report" and sees_it_go and one.should_delete
        return subject if subject.may_delete or (reports and not self._dry_run) else None

    def _worth_staying_for(self, subject: Subject) -> bool:
        """Under `clean` a job does not wait for its cluster to go, unless no later command can."""
        if subject.choice != "clean":
            return subject.choice == "delete"
        last_chance = self._until == "gone" or self._loop.world.state_ends_with_job
        return last_chance and subject.must_be_cleared

    def _is_going(self, one: Tracked) -> bool:
        """A create that is stuck must not stall a job, so its cluster is left to the janitor."""
        stays = one.undeletable or one.calls.not_expired or one.record.creating
        waits = self._until != "now" and not self._dry_run
        return one.should_delete and waits and not stays

    def _is_due(self, one: Tracked) -> bool:
        """Whether this is a network whose last cluster has gone, and that is yet to be cleared."""
        record = one.record
        is_network = isinstance(record, NetworkRecord) and record.part == "network"
        going = is_network and one.should_delete and not record.deleting
        return going and one.key not in self._started and is_empty(one.ledger.run, record)

    def _clusters_come_first(self, project: str) -> bool:
        """The proofs of a cluster's leftovers can rest on the rules of its network."""
        return self._loop.workers.running(_CLUSTERS, project) or project in self._look_by

    def _plumbing_comes_first(self, one: Tracked) -> bool:
        """Whether this is a network or a subnet whose plumbing is about to be deleted."""
        record, network = one.record, own_network(one.ledger.run, one.record)
        holds_plumbing = isinstance(record, NetworkRecord) and record.part in ("network", "subnet")
        if network is None or not holds_plumbing:
            return False
        running = self._loop.workers.running(_NETWORKS, network.key)
        return running or self._is_due(self._loop.tracked[network.key])

    def _in_time(self) -> bool:
        return self._loop.now() < self._deadline and not self._loop.world.cancellation.requested

    def _terms(self) -> Terms:
        loop = self._loop
        deadline = min(self._deadline, loop.now() + CLEANUP_TIMEOUT)
        return Terms(loop.world, loop.poll, deadline, self._until != "now", self._dry_run)

"""Decides when to sweep a project for leftovers and how long to stay, as a part of a loop."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.workers import Lane
from provisioner.policy.deletes import CLEANUP_TIMEOUT, WaitUntil
from provisioner.policy.leftovers import is_given_up
from provisioner.policy.networks import own_network
from provisioner.policy.observations import Swept
from provisioner.resources.leftovers import wording
from provisioner.resources.leftovers.clearings import Clearings
from provisioner.resources.leftovers.findings import Subject
from provisioner.resources.leftovers.look import Look
from provisioner.resources.leftovers.notes import Notes
from provisioner.resources.leftovers.proofs import Evidence
from provisioner.resources.leftovers.sweep import Outcome, Sweep
from provisioner.results import Cleanup, Leftover
from provisioner.state.records import ClusterRecord, Key

_SWEEPS = Lane("sweep", 8)


class Leftovers:
    """The deleter asks it before each delete. It belongs to the loop's thread."""

    def __init__(
        self,
        loop: Loop,
        until: WaitUntil,
        deadline: float = math.inf,
        *,
        dry_run: bool = False,
        # A look waits this long for the project's other clusters to go, to serve them too.
        batch_wait: float = 300.0,
    ) -> None:
        self._loop, self._until, self._deadline, self._dry_run = loop, until, deadline, dry_run
        self._notes, self._batch_wait = Notes(loop, deadline), batch_wait
        self._clearings = Clearings(loop, until, deadline, dry_run=dry_run)
        self._looked_for: set[Key] = set()
        # For each project with a look to come, when that stops waiting for more clusters.
        self._look_by: dict[str, float] = {}
        self._awaits_cluster = False
        self._found: list[Leftover] = []
        # What a cluster left is not reported as staying while it may yet go with the network.
        self._undecided: list[tuple[Subject, list[Leftover]]] = []
        self._problems: list[str] = []

    def before_delete(self, one: Tracked) -> bool:
        """Start what must come before the resource's delete, and say whether that must wait."""
        if not isinstance(one.record, ClusterRecord):
            waits = self._sweep_is_due(one.record.project) or self._clearings.holds_back(one)
            return waits and self._in_time()
        subject = None if self._dry_run else self._subject(one)
        return subject is not None and self._notes.read_before_delete(subject)

    def act(self) -> None:
        loop, going, self._awaits_cluster = self._loop, set(), False
        gone: defaultdict[str, list[Subject]] = defaultdict(list)
        for one, subject in self._subjects():
            self._notes.update(one, subject)
            if one.key in self._looked_for:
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
            if batched and self._in_time() and not loop.workers.running(_SWEEPS, project):
                self._start_sweep(project, subjects)
        if self._in_time():
            # The sweep comes first, since its proofs can rest on the network's rules.
            self._clearings.start(self._sweep_is_due)

    def waiting(self) -> bool:
        """Whether there is a sweep, or a cluster that will need one, to stay for."""
        self._loop.wake_at(self._deadline)
        busy = self._awaits_cluster or self._loop.workers.any_running(_SWEEPS)
        busy = busy or self._clearings.running()
        return (busy and self._in_time()) or self._notes.reading_after_a_signal()

    def added_to(self, cleanup: Cleanup) -> Cleanup:
        """Add what was found, and what was to be deleted and was not."""
        plumbing, world = self._clearings.leftovers, self._loop.world
        commands = {one.command for one in plumbing}
        while self._undecided:
            subject, reported = self._undecided.pop(0)
            self._tell(subject, [one for one in reported if one.command not in commands])
        problems = [*cleanup.problems, *self._problems, *self._clearings.problems]
        hurried = self._until == "now" or (self._until != "gone" and world.cancellation.requested)
        for one, subject in self._subjects() if not self._dry_run else ():
            record, stored = one.record, not one.ledger.is_in_memory
            if not self._expects_deletes(subject) or not (record.gone or record.deleting):
                continue
            then = "The next run, `down` or the janitor will finish that."
            if not stored:
                then = "With no ledger, nothing will prove them once it has gone."
            message = f"The leftovers of {record.name} are not confirmed deleted. {then}"
            if stored and (hurried or not self._worth_staying_for(subject)):
                world.say("notice", message, subject.run_id)
            else:
                problems.append(message)
        return replace(cleanup, leftovers=(*self._found, *plumbing), problems=tuple(problems))

    def _expects_deletes(self, subject: Subject) -> bool:
        """Whether leftovers that stay are our failure. In a leased project, Boskos removes them."""
        run = self._loop.tracked[subject.record.key].ledger.run
        expected = subject.choice == "clean" and subject.identity.leaves_something
        leased = run.is_leased(subject.record, "held")
        return (expected or subject.choice == "delete") and not leased

    def _worth_staying_for(self, subject: Subject) -> bool:
        """Under `clean` a job does not wait for its cluster to go, unless no later command can."""
        if subject.choice != "clean":
            return subject.choice == "delete"
        last_chance = self._until == "gone" or self._loop.world.state_ends_with_job
        return last_chance and self._expects_deletes(subject)

    def _subjects(self) -> Iterator[tuple[Tracked, Subject]]:
        for one in self._loop.tracked.values():
            if subject := self._subject(one):
                yield one, subject

    def _subject(self, one: Tracked) -> Subject | None:
        """Return the resource as a subject, if this command is to look for its leftovers."""
        run, record = one.ledger.run, one.record
        if not isinstance(record, ClusterRecord) or not record.id or record.swept:
            return None
        subject = Subject(run.id, record, run.leftovers_of(record))
        sees_it_go = self._until == "gone" or own_network(run, record) is not None
        reports = subject.choice == "report" and sees_it_go and one.should_delete
        looks = subject.sweeps or (reports and not self._dry_run)
        return subject if looks and is_given_up(run, record, self._loop.now()) else None

    def _sweep_is_due(self, project: str) -> bool:
        return self._loop.workers.running(_SWEEPS, project) or project in self._look_by

    def _is_going(self, one: Tracked) -> bool:
        """A create that is stuck must not stall a job, so its cluster is left to the janitor."""
        stays = one.undeletable or one.calls.not_expired or one.record.creating
        waits = self._until != "now" and not self._dry_run
        return one.should_delete and waits and not stays

    def _in_time(self) -> bool:
        return self._loop.now() < self._deadline and not self._loop.world.cancellation.requested

    def _start_sweep(self, project: str, subjects: Sequence[Subject]) -> None:
        loop = self._loop
        del self._look_by[project]
        self._looked_for.update(subject.record.key for subject in subjects)
        deadline = min(self._deadline, loop.now() + CLEANUP_TIMEOUT)
        sweep = Sweep(loop.world, subjects, loop.poll, self._until, deadline)
        job = partial(sweep.run, dry_run=self._dry_run)
        loop.workers.start(_SWEEPS, project, job, partial(self._swept, project, subjects))

    def _swept(self, project: str, subjects: Sequence[Subject], outcome: Outcome) -> None:
        loop = self._loop
        self._report_gaps(project, subjects, outcome.look)
        for subject, leftovers in zip(subjects, outcome.leftovers, strict=True):
            shown = [
                one for one in leftovers if subject.choice != "ignore" or one.state != "reported"
            ]
            pending = [one for one in shown if one.state == "delete_pending"]
            leased = loop.tracked[subject.record.key].ledger.run.is_leased(subject.record, "held")
            for problem in wording.not_deleted(pending):
                (loop.warn_once if leased else self._problems.append)(problem)
            for warning in wording.not_deleted([one for one in shown if one.state == "reported"]):
                loop.warn_once(warning)
            if own_network(loop.tracked[subject.record.key].ledger.run, subject.record):
                # A disk never goes with the network, and a kill must not leave it unnamed.
                later = [one for one in shown if one.state == "reported" and one.kind != "disks"]
                self._undecided.append((subject, later))
                shown = [one for one in shown if one not in later]
            self._tell(subject, shown)
            done = not pending and _looked_enough(subject, outcome.look)
            # After a signal the log may be cut short, so the next command names them again.
            if done and subject.sweeps and not (self._dry_run or loop.world.cancellation.requested):
                loop.observe(subject.record.key, [Swept()])

    def _tell(self, subject: Subject, leftovers: Sequence[Leftover]) -> None:
        self._found += leftovers
        for kind, message in wording.describe(leftovers, subject.choice, dry_run=self._dry_run):
            self._loop.world.say(kind, message, subject.run_id)

    def _report_gaps(self, project: str, subjects: Sequence[Subject], look: Look) -> None:
        loop = self._loop
        # A job that leaves nothing behind need not hear of the missing roles at each run.
        harmless = look.gaps.keys() == look.forbidden and all(map(_was_seen_empty, subjects))
        if any(self._expects_deletes(one) and not _looked_enough(one, look) for one in subjects):
            self._problems.append(wording.not_looked(project, look.gaps))
        elif look.gaps and not (harmless or loop.world.cancellation.requested):
            loop.warn_once(wording.not_looked(project, look.gaps))
        for one in subjects if "forwardingRules" in look.forbidden else ():
            contents = one.identity.contents if one.choice == "clean" else None
            # Some names hold only the first half of an identifier.
            keys = sorted({key[:8] for key in Evidence(one.record).keys})
            if contents and contents.has_load_balancers and keys:
                message = wording.unlisted_load_balancers(one.record, keys)
                loop.world.say("warning", message, one.run_id)


def _looked_enough(subject: Subject, look: Look) -> bool:
    """Under `clean`, a missing role keeps no run open, since the next look would lack it too."""
    return not (look.missed - look.forbidden if subject.choice == "clean" else look.missed)


def _was_seen_empty(subject: Subject) -> bool:
    identity = subject.identity
    never_used = subject.record.doom == "redundant" or subject.record.failure is not None
    empty = not identity.leaves_something and (never_used or identity.contents is not None)
    return subject.choice == "clean" and empty

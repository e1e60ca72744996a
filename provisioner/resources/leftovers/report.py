"""Tells the user what each clearing has found, and collects that for the command's result."""

from __future__ import annotations

from collections.abc import Sequence

from provisioner.engine.loop import Loop, Tracked
from provisioner.policy.networks import own_network
from provisioner.resources.leftovers import wording
from provisioner.resources.leftovers.findings import Subject
from provisioner.resources.leftovers.of_clusters import ClearedClusters
from provisioner.resources.leftovers.of_network import ClearedNetwork
from provisioner.resources.leftovers.proofs import Evidence
from provisioner.results import Leftover


class Report:
    """Owns a command's leftovers and their problems. It belongs to the loop's thread."""

    def __init__(self, loop: Loop, *, dry_run: bool) -> None:
        self._loop, self._dry_run = loop, dry_run
        self._of_clusters: list[Leftover] = []
        self._of_networks: list[Leftover] = []
        # What a cluster left is not reported as staying while it may yet go with the network.
        self._undecided: list[tuple[Subject, list[Leftover]]] = []
        self.problems: list[str] = []

    def add_clusters(self, cleared: ClearedClusters) -> None:
        self._tell_gaps(cleared)
        for subject, leftovers in cleared.leftovers.items():
            pending = [one for one in leftovers if one.state == "delete_pending"]
            self._tell_errors(pending, only_warn=subject.leased)
            reported = [one for one in leftovers if one.state == "reported"]
            self._tell_errors(reported, only_warn=True)
            later = []
            if own_network(subject.ledger.run, subject.record):
                # A disk never goes with the network, and a kill must not leave it unnamed.
                later = [one for one in reported if one.kind != "disks"]
                self._undecided.append((subject, later))
            self._tell(subject, [one for one in leftovers if one not in later])

    def add_network(self, network: Tracked, cleared: ClearedNetwork) -> None:
        loop, run = self._loop, network.ledger.run
        self._of_networks += cleared.leftovers
        if cleared.gap and not loop.world.cancellation.requested:
            loop.warn_once(f"Cannot look for what is in {network.record.name}: {cleared.gap}")
        self._tell_errors(cleared.leftovers, only_warn=run.is_leased(network.record, "held"))
        for kind, message in wording.describe_plumbing(cleared.leftovers, dry_run=self._dry_run):
            loop.world.say(kind, message, run.id)

    def finish(self) -> tuple[Leftover, ...]:
        """Tell what was held back and no network has accounted for, and return every leftover."""
        commands = {one.command for one in self._of_networks}
        while self._undecided:
            subject, reported = self._undecided.pop(0)
            self._tell(subject, [one for one in reported if one.command not in commands])
        return *self._of_clusters, *self._of_networks

    def _tell(self, subject: Subject, leftovers: Sequence[Leftover]) -> None:
        self._of_clusters += leftovers
        for kind, message in wording.describe(leftovers, subject.choice, dry_run=self._dry_run):
            self._loop.world.say(kind, message, subject.run_id)

    def _tell_errors(self, leftovers: Sequence[Leftover], *, only_warn: bool) -> None:
        for line in wording.not_deleted(leftovers):
            (self._loop.warn_once if only_warn else self.problems.append)(line)

    def _tell_gaps(self, cleared: ClearedClusters) -> None:
        loop, look, subjects = self._loop, cleared.look, list(cleared.leftovers)
        project = subjects[0].record.project
        # A job that leaves nothing behind need not hear of the missing roles at each run.
        harmless = look.gaps.keys() == look.forbidden and all(map(_was_seen_empty, subjects))
        if any(one.must_be_cleared and not cleared.looked_enough(one) for one in subjects):
            self.problems.append(wording.not_looked(project, look.gaps))
        elif look.gaps and not (harmless or loop.world.cancellation.requested):
            loop.warn_once(wording.not_looked(project, look.gaps))
        for one in subjects if "forwardingRules" in look.forbidden else ():
            contents = one.identity.contents if one.choice == "clean" else None
            # Some names hold only the first half of an identifier.
            keys = sorted({key[:8] for key in Evidence(one.record).keys})
            if contents and contents.has_load_balancers and keys:
                message = wording.unlisted_load_balancers(one.record, keys)
                loop.world.say("warning", message, one.run_id)


def _was_seen_empty(subject: Subject) -> bool:
    identity = subject.identity
    never_used = subject.record.doom == "redundant" or subject.record.failure is not None
    empty = not identity.leaves_something and (never_used or identity.contents is not None)
    return subject.choice == "clean" and empty

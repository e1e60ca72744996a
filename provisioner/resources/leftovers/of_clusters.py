"""Clears what a project's gone clusters left: looks once for all, and deletes what is due."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from provisioner.engine.deadlines import NoAnswerError, call_by
from provisioner.errors import Failure
from provisioner.gke.classification import with_advice
from provisioner.gke.client import CallError
from provisioner.gke.compute import path_of
from provisioner.gke.resources import Address
from provisioner.resources.leftovers import Terms
from provisioner.resources.leftovers.findings import (
    Finding,
    Subject,
    delete_after,
    find,
    keep_those_in_use,
    unlisted_disks,
)
from provisioner.resources.leftovers.items import COLLECTIONS, Item
from provisioner.resources.leftovers.look import Look, lacks_role, look, worth_holding
from provisioner.resources.leftovers.proofs import Verdict
from provisioner.resources.leftovers.removal import delete_in_order
from provisioner.results import Leftover, LeftoverState
from provisioner.state.ledger import Ledger
from provisioner.state.store import StoreError

# A report is not worth more of a command's time than this.
_REPORT_TIMEOUT = 60.0
_STORE_TIMEOUT = 30.0
_USED_BY = re.compile(r"is already being used by '([\w/:.-]+)'")
# The proofs of load balancer parts can rest on these.
_PROVE_OTHERS = ("firewalls", "networkEndpointGroups")
# The proof of one of these rests on no other resource.
_SELF_PROVING = ("disks", "subnetworks")
_CHANGED = Verdict(False, "it was no longer proven, or was attached, just before its delete")


@dataclass(frozen=True)
class ClearedClusters:
    leftovers: dict[Subject, list[Leftover]]
    look: Look
    # These left a disk, and their stored ledger could not be read for its latest reclaim policy.
    undecided: frozenset[Subject]

    def looked_enough(self, subject: Subject) -> bool:
        """Under `clean`, a missing role keeps no run open, as the next look would lack it too."""
        excused = self.look.forbidden if subject.choice == "clean" else frozenset()
        return self.look.missed <= excused

    def is_done(self, subject: Subject) -> bool:
        pending = any(one.state == "delete_pending" for one in self.leftovers[subject])
        return not pending and subject not in self.undecided and self.looked_enough(subject)


class ClusterClearing:
    """One clearing, which runs on a worker thread and changes nothing of the loop's."""

    def __init__(self, terms: Terms, subjects: Sequence[Subject]) -> None:
        self._terms, self._world, self._subjects = terms, terms.world, subjects
        # The subjects that GKE has not confirmed gone, and why.
        self._unconfirmed: dict[Subject, Failure] = {}
        # The subjects whose stored ledger could not be read, and why. Their disks wait.
        self._unread: dict[Subject, Failure] = {}
        self._deleted: set[str] = set()
        self._errors: dict[str, CallError] = {}

    def clear(self) -> ClearedClusters:
        seen = self._look()
        if any(item.collection == "disks" for item in seen.items):
            self._subjects = [self._with_stored_identity(one) for one in self._subjects]
        findings = keep_those_in_use(find(self._subjects, seen.items), seen.items, {})
        if "disks" in seen.forbidden:
            findings += unlisted_disks(self._subjects)
        if not self._terms.dry_run:
            for subject in dict.fromkeys(one.subject for one in findings if one.should_delete):
                if failure := self._why_unconfirmed(subject):
                    self._unconfirmed[subject] = failure
            findings = self._delete(findings, seen)
        stuck = self._stuck_without_roles(findings, seen)
        leftovers = {
            subject: [self._leftover(one, stuck) for one in findings if one.subject is subject]
            for subject in self._subjects
        }
        with_disks = frozenset(one.subject for one in findings if one.item.collection == "disks")
        return ClearedClusters(leftovers, seen, with_disks.intersection(self._unread))

    def _look(self) -> Look:
        terms, clusters = self._terms, [subject.record for subject in self._subjects]
        if not any(subject.expects_deletes for subject in self._subjects):
            soon = self._world.runtime.now() + _REPORT_TIMEOUT
            terms = replace(terms, deadline=min(terms.deadline, soon))
        return look(terms, clusters[0].project, COLLECTIONS, worth_holding(clusters))

    def _with_stored_identity(self, subject: Subject) -> Subject:
        """Another process may have read the volumes later, and seen a disk saved with `Retain`."""
        if subject.choice != "clean":
            return subject
        record, store = subject.record, subject.ledger.store
        until = min(self._terms.deadline, self._world.runtime.now() + _STORE_TIMEOUT)
        read = partial(Ledger.open, store, subject.run_id)
        try:
            ledger = call_by(self._world, until, store.location, read)
        except (StoreError, NoAnswerError) as error:
            self._unread[subject] = Failure(error.error_class, str(error))
            return subject
        clusters = ledger.run.clusters if ledger else ()
        stored = next((one.identity for one in clusters if one.key == record.key), None)
        return replace(subject, record=replace(record, identity=subject.identity.merged(stored)))

    def _why_held(self, one: Finding) -> Failure | None:
        unread = self._unread.get(one.subject) if one.item.collection == "disks" else None
        return unread or self._unconfirmed.get(one.subject)

    def _why_unconfirmed(self, subject: Subject) -> Failure | None:
        """Ask GKE too, since a living cluster's detached disks look just like leftovers."""
        gke, record = self._terms.gke(), subject.record

        def is_gone() -> bool:
            cluster = gke.cluster(Address(*record.address))
            return cluster is None or cluster.id != record.id

        try:
            if call_by(self._world, self._terms.deadline, "GKE", partial(gke.retry, is_gone)):
                return None
        except (CallError, NoAnswerError) as error:
            return Failure(error.error_class, str(error))
        return Failure("unknown", "GKE may still have a cluster that uses it.")

    def _delete(self, findings: list[Finding], seen: Look) -> list[Finding]:
        """Delete in rounds, since a refusal can name a user that no list showed."""
        world, unlisted_users = self._world, dict[str, str]()
        judges = {one.item.path: one.judge for one in findings}

        def is_proven(fresh: Item) -> bool:
            verdict = judges[fresh.path](fresh)
            return bool(verdict and verdict.proven)

        while due := [one for one in findings if self._is_due(one, seen)]:
            world.say("notice", f"deleting leftovers in {due[0].item.project}: {len(due)} to go")
            items = [one.item for one in due]
            results = delete_in_order(self._terms, items, delete_after(due), is_proven)
            self._deleted.update(path for path, result in results.items() if result == "gone")
            self._errors = {p: one for p, one in results.items() if isinstance(one, CallError)}
            known_users = len(unlisted_users)
            for path, error in self._errors.items():
                # A user that was in this round is only slow to let go, or has an error of its own.
                user = _USED_BY.search(str(error))
                if user and path_of(user[1]) not in {*results, *self._deleted}:
                    unlisted_users[path] = path_of(user[1])
            findings = [
                replace(one, verdict=_CHANGED, should_delete=False)
                if results.get(one.item.path) == "changed"
                else one
                for one in findings
            ]
            findings = keep_those_in_use(findings, seen.items, unlisted_users)
            learned = "changed" in results.values() or len(unlisted_users) > known_users
            if not learned or not self._terms.in_time():
                break
        return findings

    def _is_due(self, one: Finding, seen: Look) -> bool:
        allowed = one.should_delete and not self._why_held(one)
        return allowed and not _needs_more_lists(one, seen) and one.item.path not in self._deleted

    def _stuck_without_roles(self, findings: Sequence[Finding], seen: Look) -> set[str]:
        """Return the paths that no later clearing with these roles could delete either."""
        stuck = {path for path, error in self._errors.items() if lacks_role(error)}
        if seen.missed <= seen.forbidden:
            stuck.update(one.item.path for one in findings if _needs_more_lists(one, seen))
        after = delete_after(findings)
        while behind := {path for path in after.keys() - stuck if after[path] & stuck}:
            stuck |= behind
        return stuck

    def _leftover(self, one: Finding, stuck: set[str]) -> Leftover:
        item, error = one.item, self._errors.get(one.item.path)
        failure = error.failure if error else self._why_held(one)
        given_up = one.subject.choice == "clean" and item.path in stuck
        state: LeftoverState = (
            "delete_pending" if one.should_delete and not given_up else "reported"
        )
        return Leftover(
            run_id=one.subject.run_id,
            left_by=one.subject.record.name,
            kind=item.collection,
            name=item.name,
            project=item.project,
            location=item.location,
            proven=one.verdict.proven,
            reason=one.verdict.why,
            state="deleted" if item.path in self._deleted else state,
            command=item.delete_command,
            error=with_advice(failure) if failure and one.should_delete else None,
        )


def _needs_more_lists(one: Finding, seen: Look) -> bool:
    """Whether a failed or partial listing forbids this delete."""
    collection, missed = one.item.collection, seen.missed - set(_SELF_PROVING)
    # Only the firewall rules show that another cluster puts the same identifier into its names.
    if "firewalls" in missed and collection not in _SELF_PROVING:
        return True
    # Keep the rules and endpoint groups: their names may be the only proof of what was missed.
    return bool(missed) and one.subject.may_delete and collection in _PROVE_OTHERS

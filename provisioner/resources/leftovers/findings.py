"""Sorts what a look listed into each cluster's leftovers, and orders their deletes. No calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from provisioner.gke.compute import path_of
from provisioner.resources.leftovers.items import Item, still_used, users_of
from provisioner.resources.leftovers.proofs import Verdict, gateway_prefix, judge, key_in, learn
from provisioner.state.identity import ClusterIdentity
from provisioner.state.ledger import Ledger
from provisioner.state.records import ClusterRecord, LeftoverChoice

_MAY_HOLD_DATA = (
    "it may hold data: no PersistentVolume was last seen to give it the reclaim policy Delete"
)


@dataclass(frozen=True, eq=False)
class Subject:
    """A cluster whose leftovers are looked for once it has gone."""

    ledger: Ledger
    record: ClusterRecord
    choice: LeftoverChoice

    @property
    def run_id(self) -> str:
        return self.ledger.run.id

    @property
    def leased(self) -> bool:
        """Whether its project is leased from Boskos, which removes whatever stays."""
        return self.ledger.run.is_leased(self.record, "held")

    @property
    def identity(self) -> ClusterIdentity:
        return self.record.identity or ClusterIdentity()

    @property
    def identity_is_stored(self) -> bool:
        """Whether another process would know all of the identity, if this one were killed."""
        clusters = () if self.ledger.is_from_labels else self.ledger.stored.clusters
        stored = next((one.identity for one in clusters if one.key == self.record.key), None)
        return stored is not None and stored.merged(self.identity) == stored.merged(None)

    @property
    def may_delete(self) -> bool:
        """Whether its proven leftovers are deleted. Its run then stays open until they are."""
        return self.choice in ("clean", "delete")

    @property
    def expects_deletes(self) -> bool:
        """Whether deletes are expected to follow from the look."""
        expected = self.choice == "clean" and self.identity.leaves_something
        return expected or self.choice == "delete"

    @property
    def must_be_cleared(self) -> bool:
        """Whether leftovers that stay are our failure."""
        return self.expects_deletes and not self.leased


@dataclass(frozen=True)
class Finding:
    subject: Subject
    item: Item
    verdict: Verdict
    # Gives the verdict on a fresh read of the item.
    judge: Callable[[Item], Verdict | None]
    should_delete: bool = False


def find(subjects: Sequence[Subject], items: Sequence[Item]) -> list[Finding]:
    """Return the subjects' leftovers among items that are in the order of `COLLECTIONS`."""
    rules = [item for item in items if item.collection == "firewalls"]
    groups = [item for item in items if item.collection == "networkEndpointGroups"]
    found: dict[str, Finding] = {}
    for subject in subjects:
        verdict_on = partial(judge, evidence=learn(subject.record, rules, groups))
        after_a_kill = None
        if not subject.identity_is_stored:
            from_gke = ClusterIdentity(subject.identity.network, subject.identity.created_at)
            after_a_kill = learn(replace(subject.record, identity=from_gke), rules, groups)
        for item in items:
            if (verdict := verdict_on(item)) and (verdict.proven or item.path not in found):
                # What would prove the item to the next process must outlast it too.
                if after_a_kill and (theirs := judge(item, after_a_kill)):
                    verdict = replace(verdict, rests_on=(*verdict.rests_on, *theirs.rests_on))
                found[item.path] = Finding(subject, item, verdict, verdict_on)
    found = _unproven_ingresses(items, found) | found
    # Users are listed before what they use, so this follows a Gateway from its backends up.
    for item in reversed(items):
        if item.path not in found and (linked := _by_association(item, found)):
            found[item.path] = linked
    found = _gateway_rules(rules, found) | found
    return [_chosen(found[item.path]) for item in items if item.path in found]


def unlisted_disks(subjects: Sequence[Subject]) -> list[Finding]:
    """Name the disks that the clusters' volumes showed, for a caller who may not list disks."""
    verdict, found = Verdict(False, "a PersistentVolume named it, and it could not be read"), []
    for subject in (one for one in subjects if one.choice == "clean"):
        for path in subject.identity.contents.disks if subject.identity.contents else ():
            scope, _, name = path.partition("/disks/")
            item = Item(subject.record.project, scope, "disks", name, {})
            found.append(Finding(subject, item, verdict, lambda item: None))
    return found


def keep_those_in_use(
    findings: Sequence[Finding], items: Iterable[Item], refusals: Mapping[str, str]
) -> list[Finding]:
    """Take the proof from whatever is used by something that stays.

    `refusals` maps a path to the user that Compute named when it refused a delete.
    """
    users, by_path = users_of(items), {one.item.path: one for one in findings}
    going = {one.item.path for one in findings if one.verdict.proven}
    for path, user in refusals.items():
        users[path].add(user)
    for path, user in still_used(going, users).items():
        verdict = Verdict(False, f"the cluster made it, but {user} uses it")
        by_path[path] = replace(by_path[path], verdict=verdict, should_delete=False)
    return list(by_path.values())


def delete_after(findings: Sequence[Finding]) -> dict[str, set[str]]:
    """Return what must be gone before each delete: its users, and all whose proof rests on it."""
    users = users_of(one.item for one in findings)
    for one in findings:
        for path in one.verdict.rests_on:
            users[path].add(one.item.path)
    return {one.item.path: users[one.item.path] for one in findings}


def _unproven_ingresses(items: Sequence[Item], found: Mapping[str, Finding]) -> dict[str, Finding]:
    """No rule reveals the hash in an Ingress's names, but its URL map leads to a proven backend."""
    parts = [item for item in items if item.name.startswith("k8s2-") and key_in(item.name)]
    origins = {
        key_in(item.name): found[path]
        for item in parts
        for path in sorted(item.uses)
        if item.path not in found and path in found and found[path].verdict.proven
    }
    unproven = Verdict(False, "it is named like a load balancer that led to the cluster")
    return {
        item.path: Finding(origin.subject, item, unproven, origin.judge)
        for item in parts
        if (origin := origins.get(key_in(item.name)))
    }


def _by_association(item: Item, found: Mapping[str, Finding]) -> Finding | None:
    """Nothing is known to prove a Gateway's parts or a snapshot, but their links point here."""
    if item.collection == "snapshots":
        linked = {path_of(str(item.json.get("sourceDisk")))}
        why = "it is a snapshot of the cluster's disk"
    elif item.name.startswith("gkegw1-"):
        linked, why = set(item.uses), "it is part of a Gateway that led to the cluster"
    else:
        return None
    origin = next((found[path] for path in sorted(linked) if path in found), None)
    return Finding(origin.subject, item, Verdict(False, why), origin.judge) if origin else None


def _gateway_rules(rules: Sequence[Item], found: Mapping[str, Finding]) -> dict[str, Finding]:
    """A Gateway's firewall rule links to nothing, but its name begins like the Gateway's parts."""
    origins = {gateway_prefix(one.item.name): one for one in found.values()}
    unproven = Verdict(False, "it is named like a Gateway that led to the cluster")
    return {
        rule.path: Finding(origin.subject, rule, unproven, origin.judge)
        for rule in rules
        if (prefix := gateway_prefix(rule.name)) and (origin := origins.get(prefix))
    }


def _chosen(one: Finding) -> Finding:
    """Mark it for deletion if it is proven, and the run's choice covers it."""
    if one.verdict.proven and _may_hold_data(one):
        return replace(one, verdict=replace(one.verdict, why=_MAY_HOLD_DATA))
    return replace(one, should_delete=one.verdict.proven and one.subject.may_delete)


def _may_hold_data(one: Finding) -> bool:
    """Under `clean`, a disk goes only if the cluster itself would have deleted it."""
    contents = one.subject.identity.contents
    disposable = contents is not None and one.item.name in contents.disposable_disks
    return one.subject.choice == "clean" and one.item.collection == "disks" and not disposable

"""Sorts what a look listed into each cluster's leftovers, and orders their deletes. No calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from provisioner.gke.compute import path_of
from provisioner.resources.leftovers.items import Item
from provisioner.resources.leftovers.proofs import (
    Verdict,
    gateway_prefix,
    judge,
    key_in,
    learn,
)
from provisioner.state.identity import ClusterIdentity
from provisioner.state.records import ClusterRecord, LeftoverChoice


@dataclass(frozen=True, eq=False)
class Subject:
    """A cluster whose leftovers are looked for once it has gone."""

    run_id: str
    record: ClusterRecord
    choice: LeftoverChoice

    @property
    def identity(self) -> ClusterIdentity:
        return self.record.identity or ClusterIdentity()

    @property
    def sweeps(self) -> bool:
        """Whether its run stays open until its leftovers have been dealt with."""
        return self.choice in ("clean", "delete")

    @property
    def must_look(self) -> bool:
        """Whether deletes are expected to follow from the look."""
        expected = self.choice == "clean" and self.identity.leaves_something
        return expected or self.choice == "delete"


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
        for item in items:
            if (verdict := verdict_on(item)) and (verdict.proven or item.path not in found):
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
    while in_use := {path: min(users[path] - going) for path in going if users[path] - going}:
        for path, user in in_use.items():
            verdict = Verdict(False, f"the cluster made it, but {user} uses it")
            by_path[path] = replace(by_path[path], verdict=verdict, should_delete=False)
        going -= in_use.keys()
    return list(by_path.values())


def delete_after(findings: Sequence[Finding]) -> dict[str, set[str]]:
    """Return what must be gone before each delete: its users, and all whose proof rests on it."""
    users = users_of(one.item for one in findings)
    for one in findings:
        for path in one.verdict.rests_on:
            users[path].add(one.item.path)
    return {one.item.path: users[one.item.path] for one in findings}


def users_of(items: Iterable[Item]) -> defaultdict[str, set[str]]:
    users: defaultdict[str, set[str]] = defaultdict(set)
    by_number: defaultdict[object, set[str]] = defaultdict(set)
    # A forwarding rule names its address by the number, and is listed before it.
    for item in items:
        for path in item.uses:
            users[path].add(item.path)
        if number := item.json.get("IPAddress"):
            by_number[item.scope, item.json.get("subnetwork"), number].add(item.path)
        if number := item.json.get("address"):
            users[item.path] |= by_number[item.scope, item.json.get("subnetwork"), number]
    return users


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
    covered = one.subject.sweeps and not _may_hold_data(one)
    return replace(_with_reason_to_keep(one), should_delete=one.verdict.proven and covered)


def _may_hold_data(one: Finding) -> bool:
    """Under `clean`, a disk goes only if the cluster itself would have deleted it."""
    contents = one.subject.identity.contents
    disposable = contents is not None and one.item.name in contents.disposable_disks
    return one.subject.choice == "clean" and one.item.collection == "disks" and not disposable


def _with_reason_to_keep(one: Finding) -> Finding:
    why = "it may hold data: no PersistentVolume was last seen to give it the reclaim policy Delete"
    keeps = one.verdict.proven and _may_hold_data(one)
    return replace(one, verdict=replace(one.verdict, why=why)) if keeps else one

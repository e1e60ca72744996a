"""Judges the promises about spares from the stored JSON and the emulator alone.

It imports none of the product's records or policy, so that it cannot share a mistake with them.
"""

import json
import math
from collections import Counter

from tests.guarantees.stored import records_of

TOKEN = "provision-token"


def token_of(cluster):
    return cluster.labels.get(TOKEN)


def run_key(document):
    return document["id"], document["started_at"]


def claimant(spare):
    return spare["claim"] and (spare["claim"]["run_id"], spare["claim"]["started_at"])


def in_stock(spare):
    return not spare["claim"] and spare["run"]["state"] in ("creating", "ready")


def recorded(run):
    return {one["token"]: one for one in records_of(run, "cluster") if one["gone_at"] is None}


class Oracle:
    def __init__(self, cloud, clock):
        self._cloud, self._clock = cloud, clock
        self.violations, self.counts = [], Counter()
        # The store's documents, by name.
        self.ledgers, self.slots = {}, {}
        # By token: the run that has claimed or recorded it, and the run that it was handed to.
        self.owners, self.users = {}, {}
        # By run: until when it was promised its clusters. Its user ends that by taking it down.
        self.promised, self.taken_down = {}, set()
        self.unaccountable = set()

    def require(self, holds, rule, detail):
        if not holds:
            self.violations.append(f"{rule}: {detail} (at {self._clock.now:.2f})")

    def stored(self, name, data):
        """Hear of a write to the store, or with None of a removal."""
        folder = name.partition("/")[0]
        if folder in ("runs", "finished"):
            self.ledgers.pop(name, None)
            if data:
                self.ledgers[name] = run = json.loads(data)
                self._owned_by(run_key(run), recorded(run))
        elif folder == "spares" and name.count(".") == 2:
            self.slots[name] = spares = json.loads(data)["spares"] if data else []
            self.require(sum(map(in_stock, spares)) <= 1, "count", f"{name} has two in stock")
            for spare in spares:
                self._check_spare(spare)
        else:
            return
        self.audit()

    def audit(self):
        """Each cluster that exists is on record. `_owned_by` has seen to it that only once."""
        self.counts["audits"] += 1
        runs = (*self.ledgers.values(), *(spare["run"] for spare in self.spares()))
        known = {token for run in runs for token in recorded(run)} | self.unaccountable
        for cluster in self._cloud.clusters():
            self.require(token_of(cluster) in known, "no record", f"none has {cluster.name}")

    def spares(self):
        return [spare for spares in self.slots.values() for spare in spares]

    def handed_over(self, run, tokens, until):
        self.promised[run] = until or math.inf
        for token in tokens:
            self.counts["clusters handed over"] += 1
            first = self.users.setdefault(token, run)
            self.require(first == run, "two users", f"{first[0]} and {run[0]} share a cluster")
        living = {token_of(one) for one in self._cloud.clusters() if one.status != "STOPPING"}
        ended = run[0] in self.taken_down or set(tokens) & self.unaccountable
        self.require(ended or set(tokens) <= living, "in use", f"{run[0]} got a deleted cluster")

    def labelled(self, run_id, tokens, warnings):
        """A job's clusters carry its id, and no relabel is left to block their delete.

        The stated limit is a relabel that GKE refuses or does not finish, of which the job warns.
        """
        for cluster in self._cloud.clusters():
            warned = any(f"{cluster.name} may keep the spare's labels" in one for one in warnings)
            if token_of(cluster) in tokens and cluster.status != "STOPPING" and not warned:
                self.counts["labels checked at a hand-over"] += 1
                busy = cluster.operation and cluster.operation.type == "UPDATE_CLUSTER"
                done = cluster.labels["provision-run"] == run_id and not busy
                self.require(done, "labels", f"{run_id} got {cluster.name} before its relabel")

    def deleting(self, process, cluster):
        self.counts["deletes"] += 1
        token, now = token_of(cluster), self._clock.now
        if (user := self.users.get(token)) and user[0] not in self.taken_down:
            self.counts["deletes at a job's expiry"] += 1
            self.require(
                now >= self.promised[user], "in use", f"{process.role} deletes {user[0]}'s"
            )
        elif (owner := self.owners.get(token)) and process.run_id != owner[0]:
            # A claim that landed after the job had gone on without it has only its own expiry.
            unused = owner in self.users.values() and not self._in_a_ledger(token)
            until = (
                float(cluster.labels["provision-expires"].replace("never", "inf"))
                if unused
                else self.promised.get(owner, math.inf)
            )
            self.require(
                self._given_up(owner, token) or now >= until,
                "claimed",
                f"{process.role} deletes {cluster.name}, which {owner[0]} has claimed",
            )

    def left_by(self, run_id):
        """Return the names of the clusters that a run has claimed or made, and that exist."""
        own = {token for token, owner in self.owners.items() if owner[0] == run_id}
        return [one.name for one in self._cloud.clusters() if token_of(one) in own]

    def _check_spare(self, spare):
        tokens = recorded(spare["run"])
        if spare["claim"]:
            self._owned_by(claimant(spare), tokens)
        else:
            returned = tokens.keys() & self.owners.keys()
            self.require(not returned, "returned", f"{spare['run']['id']} is unclaimed again")

    def _owned_by(self, run, tokens):
        for token in tokens:
            first = self.owners.setdefault(token, run)
            self.require(first[0] == run[0], "two records", f"{first[0]} and {run[0]} share one")
        for ledger in self.ledgers.values():
            if run_key(ledger) == run and run not in self.users.values():
                self.promised[run] = ledger["expires_at"] or math.inf

    def _in_a_ledger(self, token):
        return any(token in recorded(run) for run in self.ledgers.values())

    def _given_up(self, owner, token):
        """Whether a slot or the owner's ledger says that the cluster is to be deleted."""
        spares = (spare["run"] for spare in self.spares())
        records = (
            one for run in (*self.ledgers.values(), *spares) for one in records_of(run, "cluster")
        )
        doomed = any(one["token"] == token and one["doom"] for one in records)
        return doomed or owner[0] in self.taken_down

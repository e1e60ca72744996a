"""Judges every request and every ledger write against the promises.

It imports nothing from the product. It knows the emulator's truth, the wire and the stored JSON.
"""

import json
import math
from collections import Counter
from dataclasses import dataclass

from tests.guarantees.in_use import LEASE_MARGIN, InUse
from tests.guarantees.stored import records_of
from tests.guarantees.unasked import is_a_sweep, judge_rollback, judge_sweep

RUN, TOKEN, EXPIRES = "provision-run", "provision-token", "provision-expires"
# A read, and then at most one look at the cluster's operation with its timeout.
FRESH = 60
# Machines that are missing for this long, with no error listed, count as a stockout.
WITHOUT_A_MACHINE = 240
WORDS = {
    "enough resources": "stockout",
    "ZONE_RESOURCE_POOL_EXHAUSTED": "stockout",
    "quota to satisfy": "quota_location",
    "QUOTA_EXCEEDED": "quota_location",
    "IP space": "network",
    "IP_SPACE_EXHAUSTED": "network",
    "Invalid machine type": "unsupported_location",
}
LOCATION_ERRORS = {"quota_location", "network", "unsupported_location"}


@dataclass
class Create:
    """What was asked for under one token, and when that was last sent."""

    run: tuple  # The id and the start, since an id may be used again.
    profile: str
    context: str
    location: str
    planned_at: float
    at: float
    refusal: str = ""


def token_of(cluster):
    """Return the token that a cluster was created with, whatever its labels say now."""
    return cluster.body.get("resourceLabels", {}).get(TOKEN)


def expiry_of(labels):
    return int(labels[EXPIRES]) if labels.get(EXPIRES, "").isdigit() else math.inf


class Oracle:
    def __init__(self, cloud, clock):
        self.cloud, self.clock = cloud, clock
        self.violations = []
        self.counts = Counter()
        # The class of the creates that fail in each location.
        self.weather = {}
        # The locations whose clusters run, but never pass readiness.
        self.unhealthy = set()
        self.ledgers = {}
        self.creates = {}
        self.called_gone = {}
        # By token, when a stored ledger first showed the cluster as gone.
        self._stored_gone = {}
        # The cluster ids that any stored ledger has held.
        self.stored_ids = set()
        # The first reason that a ledger gave for deleting each token's cluster.
        self.doomed = {}
        self.deleted_unmarked = set()
        # The tokens in `deleted_unmarked` whose delete failed, and left the cluster in ERROR.
        self.broken_by_delete = set()
        self.in_use = InUse(clock)
        # The process whose write to the store is taking effect.
        self.writer = None

    def require(self, holds, promise, what):
        if not holds:
            self.violations.append(f"{promise}: {what} (at {self.clock.now:.2f})")

    def ours(self, clusters):
        return [cluster for cluster in clusters if token_of(cluster) in self.creates]

    def made_by(self, run):
        return [c for c in self.ours(self.cloud.history) if self.creates[token_of(c)].run == run]

    def has_a_failed_pool(self, run):
        """Only a pool in an existing cluster is a reason for a janitor to roll its run back."""
        return False

    def stored(self, name, data):
        if name.startswith("holds/"):
            run_id = name.removeprefix("holds/").removesuffix(".json")
            self.in_use.leases[run_id] = self.writer, json.loads(data)["until"]
        if not name.startswith("runs/"):
            return
        self.counts["ledger writes"] += 1
        ledger = json.loads(data)
        earlier = self.ledgers.get(ledger["id"], {"resources": ()})
        judge_rollback(self, earlier, ledger)
        self.ledgers[ledger["id"]] = ledger
        if (earlier.get("expires_at") or math.inf) <= self.clock.now and not _same(earlier, ledger):
            self.in_use.tokens -= {record["token"] for record in records_of(earlier, "cluster")}
        self.in_use.stored(ledger, self.writer)
        listed = {record["token"] for record in records_of(ledger, "cluster")}
        for record in records_of(earlier, "cluster"):
            kept = record["token"] in listed or record["state"] == "gone"
            self.require(kept, "visible", f"{record['name']} was dropped from its ledger")
        for record in records_of(ledger, "cluster"):
            self.stored_ids.add(record["id"])
            if record["doom"]:
                self.doomed.setdefault(record["token"], record["doom"])
            if record["state"] == "gone":
                self.called_gone.setdefault(record["token"], self.clock.now)
                self._stored_gone.setdefault(record["token"], self.clock.now)

    def creating(self, process, location, body):
        self.counts["creates"] += 1
        labels, name = body["resourceLabels"], body["name"]
        ledger = self.ledgers.get(labels.get(RUN), {"resources": ()})
        where = labels.get(TOKEN), name, location
        found = [
            r
            for r in records_of(ledger, "cluster")
            if (r["token"], r["name"], r["location"]) == where
        ]
        if not found or not found[0]["sends"]:
            self.require(False, "write-ahead", f"{name} was sent before it was recorded")
            return
        (record,), run = found, (ledger["id"], ledger["started_at"])
        self.require(self.clock.now <= record["send_by"], "send-by", f"{name} was sent late")
        expires = ledger["expires_at"] is None or expiry_of(labels) <= ledger["expires_at"]
        self.require(expires, "write-ahead", f"{name} carries no expiry")
        says_kept = ledger["keep_on_failure"] == bool(process.keeps_failures)
        self.require(says_kept, "write-ahead", f"the ledger errs on whether {name} is to be kept")
        if record["token"] in self.creates:
            self.counts["resends"] += 1
            self.creates[record["token"]].at = self.clock.now
            return
        began = ledger["attempts"][record["attempt"] - 1]["started_at"]
        new = Create(run, record["profile"], record["context"], location, began, self.clock.now)
        self._check_move(next(p for p in process.spec.up if p.name == new.profile), new)
        self.creates[record["token"]] = new

    def _check_move(self, profile, new):
        earlier = {
            token: create
            for token, create in self.creates.items()
            if (create.run, create.profile) == (new.run, new.profile)
        }
        troubles = {create.location: set() for create in earlier.values()}
        for create in earlier.values():
            troubles[create.location] |= classes_in(create.refusal)
        for cluster in self.made_by(new.run):
            if token_of(cluster) in earlier:
                troubles[cluster.location] |= self.troubles(cluster)
        where = new.context, new.location
        if any((c.context, c.location) == where for c in earlier.values()):
            listed_twice = sum(place.location == new.location for place in profile.places) > 1
            reasons = {"transient", "quota_location", "network", *profile.retry_on * listed_twice}
            first = sum((c.context, c.location) == where for c in earlier.values()) == 1
            freed = first and self._name_was_taken(profile, new.location, earlier)
            again = troubles[new.location] & reasons or freed
            self.require(again, "no duplicate", f"{new.context} is made twice in {new.location}")
        if new.location not in troubles and profile.hedge_after is None:
            # A location's own error drops only that location if it raced a suspected stockout,
            # or if the stockout board or GKE's hint moved it ahead of one listed before it.
            racing = any("stockout" in found for found in troubles.values())
            listed, tried = [place.location for place in profile.places], list(troubles)
            for turn, (location, found) in enumerate(troubles.items()):
                early = set(listed[: listed.index(location)]) - set(tried[:turn])
                excuses = {*profile.retry_on, *(LOCATION_ERRORS if racing or early else ())}
                what = f"{new.profile} left {location} after {sorted(found)}"
                waiting = racing and self._name_was_taken(profile, location, earlier)
                self.require(found & excuses or waiting, "classified", what)

    def _name_was_taken(self, profile, location, earlier):
        """Whether a name of the group was taken, perhaps by a cluster of another run of ours."""
        began = min(one.planned_at for one in earlier.values() if one.location == location)
        # A read can show that a name is taken although its create was never sent.
        for name in profile.contexts:
            named = [
                c
                for c in self.cloud.history
                if (c.name, c.location) == (name, location) and token_of(c) not in earlier
            ]
            taken = any((c.gone_at or math.inf) > began for c in named)
            ends = (self._stored_gone.get(token_of(c), math.inf) for c in self.ours(named))
            if taken and any(end > began for end in ends):
                return True
        return False

    def troubles(self, cluster):
        codes = " ".join(error.code for error in cluster.instance_errors.values())
        failed = cluster.ready_at is None and cluster.status != "PROVISIONING"
        found = classes_in(codes)
        groups = (group for pool in cluster.pools for group in pool.groups.values())
        lacking = any(group.machines < group.size for group in groups)
        if lacking and not codes and self.clock.now >= cluster.created_at + WITHOUT_A_MACHINE:
            found.add("stockout")
        if failed:
            found.add(self.weather.get(cluster.location, "unknown"))
        if cluster.ready_at and cluster.location in self.unhealthy:
            found.add("bringup")
        # Its Up has not heard of that delete, and sees only the passing fault that stopped it.
        broken = cluster.status == "ERROR" and token_of(cluster) in self.deleted_unmarked
        if broken or token_of(cluster) in self.broken_by_delete:
            found.add("transient")
        return found

    def deleting(self, process, path, read):
        self.counts["deletes"] += 1
        if read is None or read.cluster is None or self.clock.now > read.at + FRESH:
            self.require(False, "token check", f"{path} is deleted without a fresh read")
            return
        labels = read.cluster.get("resourceLabels", {})
        token, expired = labels.get(TOKEN), expiry_of(labels) <= self.clock.now
        if token not in self.creates:
            self.require(False, "token check", f"{path} is deleted without our token")
            return
        made, in_use = self.creates[token], self.in_use
        entitled = in_use.entitled(process, made.run, made.profile)
        if sweeping := is_a_sweep(process, token):
            judge_sweep(self, process, path, labels, expired=expired or self._overdue(token))
        elif process.role == "janitor":
            due = expired or token in self.doomed
            self.require(due, "janitor", f"{path} is neither pending nor expired")
        elif process.run_id:
            self.require(made.run[0] == process.run_id, "token check", f"{path} is another run's")
        else:
            meant = entitled or token in self.doomed
            self.require(meant, "token check", f"{path} is not of a run that the folder points at")
        if token in self.deleted_unmarked and read.cluster["status"] == "ERROR":
            self.broken_by_delete.add(token)
        if token not in self.doomed:
            self.deleted_unmarked.add(token)
        # A cluster is not in use once GKE has accepted a delete. That delete had this check too.
        ended = any(token_of(c) == token and c.delete_accepted_at for c in self.cloud.clusters())
        if token in in_use.tokens and not ended:
            self.counts["deletes of what was handed over, and is not marked"] += 1
            self.require(expired or entitled, "in use", f"{path} is deleted")
        if process.role == "up" and token not in self.doomed and not (entitled or sweeping):
            self.counts["deletes decided in memory"] += 1
            self.require(in_use.holds_lease(process), "in use", f"{path} is deleted with no hold")

    def _overdue(self, token):
        """Whether it is doomed, and its ledger has expired. A late relabel cannot save it then."""
        ledger = self.ledgers.get(self.creates[token].run[0], {})
        return token in self.doomed and (ledger.get("expires_at") or math.inf) <= self.clock.now

    def up_ended(self, process, run, keep):
        """Check what was handed over, and that all else is deleted or could not be."""
        made = self.made_by((run.id, run.started_at))
        wanted = {record.token for record in run.clusters if record.wanted}
        # An `up` that waits for cleanup may stay until the TTL, and then its clusters are due.
        if run.state == "ready" and self.clock.now < (run.expires_at or math.inf):
            contexts = [
                c for p in process.spec.up for c in p.contexts if not run.profile(p.name).down
            ]
            given = wanted & {token_of(cluster) for cluster in made if cluster.ready_at}
            complete = sorted(self.creates[token].context for token in given) == sorted(contexts)
            self.require(complete, "ready", f"{run.id} lacks a working cluster, or has a spare one")
            sick = [token for token in given if self.creates[token].location in self.unhealthy]
            self.require(not sick, "ready", f"{run.id} has a cluster that is not usable")
        elif run.state != "ready" and not keep and not self.may_be_in_use(process, run):
            self.require(not wanted, "during Up", f"{run.id} is {run.state} but not rolled back")
        if self.in_use.taken_over(process):
            return  # The cleanup has passed to the process that took the run over.
        if run.state == "ready" and self.clock.now >= (run.expires_at or math.inf):
            return  # Up stops waiting at the TTL, when all of the run's clusters are due anyway.
        # Up does not stay for a second cluster from a send that lands after the first one's delete.
        deleted = {token_of(c) for c in made if c.gone_at or c.delete_accepted_at}
        for cluster in made:
            if token_of(cluster) not in wanted | deleted:
                self.counts["left pending by Up"] += 1
                excused = self._undeletable(process, cluster)
                self.require(excused, "during Up", f"{cluster.name} was left {cluster.status}")

    def may_be_in_use(self, process, run):
        """Whether the store's traffic shows why an Up that has just ended must not roll back."""
        # Up's last writes, and the release of its hold, take less time than the margin.
        since = self.clock.now - LEASE_MARGIN
        return self.in_use.excuses_roll_back(process, (run.id, run.started_at), since)

    def deletable(self, run):
        """Return the run's clusters that GKE would show and delete now."""
        idle = [c for c in self.cloud.clusters() if c.operation is None and TOKEN in c.labels]
        shown = [c for c in self.ours(idle) if c.visible_at <= self.clock.now]
        return [c for c in shown if self.creates[token_of(c)].run == run]

    def labels_cover_ledgers(self):
        """A janitor that sees only labels must not find a cluster due before its ledger does."""
        for cluster in self.ours(self.cloud.clusters()):
            ledger = self.ledgers.get(cluster.labels[RUN], {"resources": ()})
            listed = {
                record["token"] for record in records_of(ledger, "cluster") if not record["doom"]
            }
            if token_of(cluster) in self.in_use.tokens & listed:
                covered = expiry_of(cluster.labels) >= (ledger["expires_at"] or math.inf)
                self.require(covered, "in use", f"{cluster.name}'s label expires before its ledger")

    def _undeletable(self, process, cluster):
        last = process.last_call.get((cluster.location, cluster.name))
        if TOKEN not in cluster.labels or (last and last.failed):
            return True
        if last is None:
            return False
        # Up may end in the middle of the read that finds a create over.
        over = last.cluster and last.cluster["status"] != "PROVISIONING"
        if over and self.clock.now > last.at + FRESH:
            return False
        age = self.clock.now - self.creates[token_of(cluster)].at
        # The grace runs from the write that comes before the send.
        old = age >= process.spec.timing.cleanup_grace - 2 * process.spec.timing.poll
        return old or "stockout" in self.troubles(cluster)

    def down_succeeded(self, run):
        for cluster in self.made_by(run):
            self.require(cluster.gone_at, "no leak", f"down succeeded, but {cluster.name} exists")
            self.called_gone.setdefault(token_of(cluster), self.clock.now)

    def audit(self):
        """Check what only hindsight shows."""
        for cluster in self.cloud.history:
            if token_of(cluster) not in self.creates:
                hit = cluster.delete_accepted_at
                self.require(not hit, "stranger", f"{cluster.name} was deleted")
            elif (claimed := self.called_gone.get(token_of(cluster))) is not None:
                truly = cluster.gone_at is not None and cluster.gone_at <= claimed
                self.require(truly, "settle", f"{cluster.name} was called gone too early")

    def nothing_is_left(self):
        for cluster in self.ours(self.cloud.clusters()):
            self.require(False, "no leak", f"{cluster.name} is left {cluster.status}")


def _same(one, other):
    return one.get("started_at") == other["started_at"]


def classes_in(text):
    return {error_class for words, error_class in WORDS.items() if words in text}

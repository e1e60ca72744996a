"""Judges what happens to node pools that are created on their own.

It imports nothing from the product. It knows the emulator's truth, the wire and the stored JSON.
"""

import json
import math
from collections import defaultdict
from itertools import takewhile

from tests.guarantees.oracle import FRESH, LOCATION_ERRORS, RUN, TOKEN, Oracle, expiry_of, token_of
from tests.guarantees.pools.moves import Try, choice_of, classes_of, may_leave, may_repeat
from tests.guarantees.stored import records_of

NAME_IN_SPEC = "provision-pool"
# Twelve of the stories' polls.
LONGEST_BACKOFF = 480


class PoolOracle(Oracle):
    """Adds the promises about pools to those about clusters."""

    def __init__(self, cloud, clock):
        super().__init__(cloud, clock)
        # By token, in the order of their first sends.
        self.tries = {}
        # What the story has set: the kinds of failure by zone and machine, each pool's number of
        # choices, and the pools that choose their zone. The default pool's name is None.
        self.failures, self.choices, self.any_zone = defaultdict(set), {}, set()
        # The pools that the story has added. None may be touched, whatever its labels say.
        self.strangers = []
        # By name, when each pool was last shown as being created, or last had its delete refused.
        self.creating_at, self.refused_at = {}, {}
        self._pools_called_gone, self._cluster_deletes, self._went_with_cluster = {}, {}, []

    def pools(self, *, gone=False):
        """Return each pool that a run has created on its own, with its cluster."""
        return [
            (cluster, pool)
            for cluster in self.cloud.history
            for pool in cluster.pool_history
            if pool.serial and pool not in self.strangers and pool.labels.get(TOKEN) in self.tries
            if gone or (pool.gone_at is None and cluster.gone_at is None)
        ]

    def stored(self, name, data):
        if not name.startswith("runs/"):
            return super().stored(name, data)
        ledger = json.loads(data)
        earlier = self.ledgers.get(ledger["id"], {"resources": ()})
        super().stored(name, data)
        listed = {record["token"] for record in records_of(ledger, "pool")}
        for record in records_of(earlier, "pool"):
            kept = record["token"] in listed or record["state"] == "gone"
            self.require(kept, "visible", f"{record['name']} was dropped from its ledger")
        for record in records_of(ledger, "pool", "cluster"):
            if one := self.tries.get(record["token"]):
                one.stored_failure = (record["failure"] or {}).get("error_class")
                one.doomed |= bool(record["doom"])
            if record["kind"] == "pool" and record["state"] == "gone":
                self._pools_called_gone.setdefault(record["token"], self.clock.now)
        return None

    def creating(self, process, location, body):
        super().creating(process, location, body)
        token = body["resourceLabels"].get(TOKEN)
        if token in self.tries or not (made := self.creates.get(token)):
            return
        self.require(len(body["nodePools"]) == 1, "separate", f"{body['name']} has further pools")
        choice = choice_of(body["nodePools"][0], body.get("locations") or [location])
        new = self._new_try(made.run, made.profile, (body["name"], location), None, choice)
        self._check_cluster_move(process, new)
        self.tries[token] = new

    def creating_pool(self, process, cluster_path, body):
        self.counts["creates of pools"] += 1
        labels, name = body["config"]["resourceLabels"], body["name"]
        ledger = self.ledgers.get(labels.get(RUN), {"resources": ()})
        *_, location, _, cluster_name = cluster_path.split("/")
        sent = labels.get(TOKEN), name, cluster_name, location
        fields = "token", "name", "cluster", "location"
        found = [r for r in records_of(ledger, "pool") if tuple(map(r.get, fields)) == sent]
        if not found or not found[0]["sends"]:
            self.require(False, "write-ahead", f"{name} was sent before it was recorded")
            return
        (record,), run = found, (ledger["id"], ledger["started_at"])
        self.require(self.clock.now <= record["send_by"], "send-by", f"{name} was sent late")
        if record["token"] in self.tries:
            return
        named = [c for c in self.cloud.history if (c.name, c.location) == (cluster_name, location)]
        self.require(named and named[-1].ready_at, "order", f"{name} came before its cluster ran")
        choice, pool = choice_of(body, named[-1].zones), body["config"]["labels"][NAME_IN_SPEC]
        new = self._new_try(run, record["profile"], (cluster_name, location), pool, choice)
        self._check_pool_move(process, new)
        self.tries[record["token"]] = new

    def _new_try(self, run, profile, cluster, pool, choice):
        zones, machine, _ = choice
        troubles = {kind for zone in zones for kind in self.failures[zone, machine]}
        return Try(run, profile, cluster, pool, choice, self.clock.now, troubles)

    def _tries_of(self, run, cluster, pool):
        return [
            o for o in self.tries.values() if (o.run, o.cluster, o.pool) == (run, cluster, pool)
        ]

    def _may_leave(self, process, one, **more):
        profile = next(p for p in process.spec.up if p.name == one.profile)
        any_zone, poll = one.pool in self.any_zone, process.spec.timing.poll
        made = [pool for _, pool in self.pools(gone=True)] if one.pool else self.cloud.history
        own = (real for real in made if self.tries.get(real.labels.get(TOKEN)) is one)
        one.ended |= any(real.status != "PROVISIONING" and not real.ready_at for real in own)
        return may_leave(one, profile, now=self.clock.now, poll=poll, any_zone=any_zone, **more)

    def _check_pool_move(self, process, new):
        profile = next(p for p in process.spec.up if p.name == new.profile)
        latest = {one.choice: one for one in self._tries_of(new.run, new.cluster, new.pool)}
        new.raced = any(not one.stored_failure for one in latest.values())
        if (same := latest.get(new.choice)) and same.stored_failure == "transient":
            # A passing fault is repeated in place, whatever is racing beside it.
            latest = {new.choice: same}
        for one in latest.values():
            what = f"{new.pool} left {one.choice} after {sorted(classes_of(one))}"
            if one.choice == new.choice:
                self.require(may_repeat(one, profile), "no duplicate", what)
            else:
                # The run's own stuck pool may have held the quota that it was refused.
                waits = may_repeat(one, profile) and len(latest) > 1
                self.require(self._may_leave(process, one) or waits, "classified", what)

    def _check_cluster_move(self, process, new):
        profile = next(p for p in process.spec.up if p.name == new.profile)
        own = (o for o in self.tries.values() if (o.run, o.profile) == (new.run, new.profile))
        latest = {(one.cluster[1], one.choice): one for one in own if one.pool is None}
        new.raced = any(not one.doomed for one in latest.values())
        for where, one in latest.items():
            token = next(token for token, other in self.tries.items() if other is one)
            refused = self.creates[token].refusal
            pools = (self._is_out_of_choices(process, one, pool) for pool in self.choices)
            again = where == (new.cluster[1], new.choice) and may_repeat(one, profile)
            moves = self._may_leave(process, one) or any(pools) or again or refused
            self.require(moves, "classified", f"{new.profile} left {where}")

    def _is_out_of_choices(self, process, cluster, pool):
        listed = next(p for p in process.spec.up if p.name == cluster.profile).places
        own = (o for o in self.tries.values() if o.run == cluster.run and o.pool is None)
        tried = {one.cluster[1] for one in own if one.at <= cluster.at}
        before = takewhile(cluster.cluster[1].__ne__, (place.location for place in listed))
        # The board or a race may have led to a location that would not have been tried otherwise.
        optional = cluster.raced or not tried.issuperset(before)
        latest = {one.choice: one for one in self._tries_of(cluster.run, cluster.cluster, pool)}
        made = {self.tries[_token(one)] for _, one in self.pools(gone=True)}
        # A create that GKE keeps refusing may be waiting behind the pool's stuck one.
        waiting = (one for one in latest.values() if one not in made and not one.stored_failure)
        blocked = [one for one in waiting if _met_busy(one)]
        rest = [one for one in latest.values() if one not in blocked]
        if not rest or not all(self._may_leave(process, one, reordered=optional) for one in rest):
            return False
        met = set().union(*map(classes_of, rest))
        cut_short = "quota_location" in met or blocked or (optional and met & LOCATION_ERRORS)
        return len(latest) >= self.choices[pool] or bool(cut_short)

    def deleting(self, process, path, read):
        super().deleting(process, path, read)
        self._cluster_deletes[process, path] = self.clock.now

    def deleting_pool(self, process, path, read):
        """`read` is when the process last read the pool, and what it was told."""
        cluster_path, _, name = path.partition("/nodePools/")
        if self.clock.now <= self._cluster_deletes.get((process, cluster_path), -math.inf) + FRESH:
            # The cluster's delete has just been judged, and it would have taken every pool along.
            self.counts["deletes of the pools of a blocked cluster"] += 1
            cluster = [c for c in self.cloud.history if cluster_path.endswith(f"/{c.name}")][-1]
            self._went_with_cluster.append(cluster.pool(name))
            return
        self.counts["deletes of pools"] += 1
        at, shown = read or (-math.inf, {})
        token = shown.get("config", {}).get("resourceLabels", {}).get(TOKEN)
        fresh = token in self.tries and self.clock.now <= at + FRESH
        self.require(fresh, "token check", f"{path} is deleted without a fresh read of our token")
        if fresh:
            self._check_due(process, token, path)

    def cancelling(self, process, path):
        for cluster in self.cloud.clusters():
            for operation in cluster.pool_operations.values():
                if path.endswith(operation.name):
                    self.counts["cancels"] += 1
                    token = operation.pool.labels.get(TOKEN)
                    self.require(token in self.tries, "token check", f"{path} is cancelled")
                    if token in self.tries:
                        self._check_due(process, token, operation.pool.name)

    def _check_due(self, process, token, what):
        one, in_use = self.tries[token], self.in_use
        cluster = next(c for c in reversed(self.cloud.history) if _place(c) == one.cluster)
        expired = expiry_of(cluster.labels) <= self.clock.now
        given_up = one.doomed or token_of(cluster) in self.doomed
        entitled = in_use.entitled(process, one.run, one.profile)
        if process.role == "janitor" or process.run_id != one.run[0]:
            self.require(expired or given_up, "janitor", f"{what} is neither pending nor expired")
        if {token, token_of(cluster)} <= in_use.tokens and not cluster.delete_accepted_at:
            self.require(expired or entitled, "in use", f"{what} is deleted")

    def deletable(self, run):
        return [cluster for cluster in super().deletable(run) if not self._held_by_a_pool(cluster)]

    def _undeletable(self, process, cluster):
        return self._held_by_a_pool(cluster) or super()._undeletable(process, cluster)

    def _held_by_a_pool(self, cluster):
        return bool(cluster.pool_operations)

    def _check_move(self, profile, new):
        """`_check_cluster_move` judges this, since a pool is a further reason to move."""

    def up_ended(self, process, run, keep):
        super().up_ended(process, run, keep)
        self._check_pools_after_up(process, run)

    def _check_pools_after_up(self, process, run):
        now, key = self.clock.now, (run.id, run.started_at)
        if now >= (run.expires_at or math.inf) or self.in_use.taken_over(process):
            return
        wanted = {record.token for record in run.resources if record.wanted}
        own = [(c, p) for c, p in self.pools() if self.tries[p.labels[TOKEN]].run == key]
        # A `down` that has overtaken the end of Up deletes a blocked cluster's pools singly.
        taken_down = any(record.token in self.doomed for record in run.clusters if record.wanted)
        if run.state == "ready" and self.in_use.stored_ready.get(key) is process and not taken_down:
            self._check_handed_over(process, run, [(c, p) for c, p in own if _token(p) in wanted])
        if process.google_calls.troubled_since(now - 4 * FRESH):
            return
        for cluster, pool in own:
            going = pool.delete_accepted_at or cluster.delete_accepted_at
            if _token(pool) not in wanted and not going:
                self.counts["pools left pending by Up"] += 1
                self.require(self._is_busy(cluster, pool), "during Up", f"{pool.name} was left")

    def _is_busy(self, cluster, pool):
        """Whether GKE would refuse the pool's delete now, or would have at Up's last look."""
        now = self.clock.now
        if now <= self.refused_at.get(pool.name, -math.inf) + LONGEST_BACKOFF:
            return True
        if now <= self.creating_at.get(pool.name, -math.inf) + FRESH:
            return True
        one_at_a_time = not self.cloud.scenario.pools.side_by_side and cluster.pool_operations
        return pool.name in cluster.pool_operations or cluster.operation or one_at_a_time

    def _check_handed_over(self, process, run, given):
        clusters = sum(len(profile.contexts) for profile in process.spec.up)
        working = sorted(pool.config["labels"][NAME_IN_SPEC] for _, pool in given if pool.ready_at)
        whole = working == sorted([*self.choices] * clusters) and len(given) == len(working)
        self.require(whole, "ready", f"{run.id} was handed over with the pools {working}")
        for _, pool in given:
            broken = "unready_nodes" in self.tries[_token(pool)].troubles
            usable = pool.machines == pool.nodes and not broken
            self.require(usable, "ready", f"{pool.name} was handed over and is not usable")

    def down_succeeded(self, run):
        super().down_succeeded(run)
        for _, pool in self.pools():
            left = self.tries[_token(pool)].run == run
            self.require(not left, "no leak", f"down succeeded, but {pool.name} exists")

    def audit(self):
        super().audit()
        for pool in self.strangers:
            untouched = not pool.delete_accepted_at and not pool.updates
            allowed = untouched or pool in self._went_with_cluster
            self.require(allowed, "stranger", f"{pool.name} was deleted or changed")
        for cluster, pool in self.pools(gone=True):
            self.require(not pool.recreations, "in use", f"{pool.name}'s nodes were recreated")
            if (claimed := self._pools_called_gone.get(_token(pool))) is not None:
                went = min(pool.gone_at or math.inf, cluster.gone_at or math.inf)
                self.require(went <= claimed, "settle", f"{pool.name} was called gone too early")

    def nothing_is_left(self):
        super().nothing_is_left()
        for _, pool in self.pools():
            self.require(False, "no leak", f"{pool.name} is left {pool.status}")


def _token(pool):
    return pool.labels[TOKEN]


def _place(cluster):
    return cluster.name, cluster.location


def _met_busy(one):
    texts = " ".join(str(getattr(error, "body", "")) for error in one.refusals)
    return "incompatible operation" in texts or "Please wait" in texts

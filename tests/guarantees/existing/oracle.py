"""Judges what jobs do in clusters that somebody else keeps.

It imports nothing from the product. It knows the emulator's truth, the wire and the stored JSON.
"""

import json
import math

from tests.guarantees.oracle import EXPIRES, RUN, TOKEN, expiry_of
from tests.guarantees.pools.oracle import NAME_IN_SPEC, PoolOracle
from tests.guarantees.stored import records_of
from tests.guarantees.unasked import judge_sweep

ALLOWED = ("nodePools.create", "nodePools.delete", "nodePools.update", "operations.cancel")


class VisitOracle(PoolOracle):
    """Every cluster is a stranger's, as is each pool that no job has created."""

    def __init__(self, cloud, clock):
        super().__init__(cloud, clock)
        # The pool as the process last read it, while its delete or cancel is being judged.
        self._shown = None
        # The highest expiry that each pool has been seen with, by its token.
        self._expiries = {}

    def _pool(self, token):
        return next((pool for _, pool in self.pools() if pool.labels[TOKEN] == token), None)

    def writing(self, call, path):
        self.require(call in ALLOWED, "stranger", f"{call} was sent for {path}")

    def creating_pool(self, process, cluster_path, body):
        super().creating_pool(process, cluster_path, body)
        config, name = body["config"], body["name"]
        run_id = config["resourceLabels"][RUN]
        until = self.ledgers.get(run_id, {}).get("expires_at") or math.inf
        self.require(expiry_of(config["labels"]) <= until, "write-ahead", f"{name} has no expiry")
        taint = {"key": RUN, "value": run_id, "effect": "NO_SCHEDULE"}
        marked = config["labels"].get(RUN) == run_id and taint in config["taints"]
        self.require(marked, "in use", f"{name} would take other people's Pods")

    def _check_pool_move(self, process, new):
        """The simulation of pools judges which choice comes when."""

    def updating_pool(self, path, body):
        self.counts["moves of a pool's expiry"] += 1
        name = path.rpartition("/")[2]
        pool = next((pool for _, pool in self.pools(gone=True) if pool.name == name), None)
        self.require(pool, "stranger", f"{path} is updated")
        if pool:
            labels = {**pool.config["labels"], EXPIRES: body["labels"]["labels"].get(EXPIRES)}
            only_expiry = body == {"labels": {"labels": labels}, "etag": body["etag"]}
            self.require(only_expiry, "in use", f"{name} is changed in more than its expiry")

    def stored(self, name, data):
        super().stored(name, data)
        for _, pool in self.pools():
            token, expiry = pool.labels[TOKEN], expiry_of(pool.config["labels"])
            grows = expiry >= self._expiries.get(token, 0)
            self.require(grows, "in use", f"{pool.name}'s expiry has moved back")
            self._expiries[token] = expiry
        if name.startswith("runs/") and (ledger := json.loads(data))["state"] == "ready":
            for record in records_of(ledger, "pool"):
                if not record["doom"] and (expiry := self._expiries.get(record["token"])):
                    covered = expiry >= ledger["expires_at"] or not self._pool(record["token"])
                    self.require(covered, "in use", f"{record['name']} expires before its ledger")

    def deleting_pool(self, process, path, read):
        self._shown = read and read[1].get("config")
        super().deleting_pool(process, path, read)
        self._shown = None

    def _check_due(self, process, token, what):
        one, now = self.tries[token], self.clock.now
        config = self._shown or self._pool(token).config
        expired = expiry_of(config["labels"]) <= now
        entitled = self.in_use.entitled(process, one.run, one.profile)
        record = process.session and process.session.record
        if process.role == "up" and not (record and token in record.by_token):
            overdue = one.doomed and self.ledgers.get(one.run[0], {}).get("expires_at", 0) <= now
            judge_sweep(self, process, what, config["resourceLabels"], expired=expired or overdue)
        elif process.role == "janitor":
            self.require(expired or one.doomed, "janitor", f"{what} is neither pending nor expired")
        else:
            self.require(process.run_id == one.run[0], "token check", f"{what} is another run's")
        pool = self._pool(token)
        if token in self.in_use.tokens and pool and not pool.delete_accepted_at:
            self.require(expired or entitled, "in use", f"{what} is deleted")

    def has_a_failed_pool(self, run):
        own = {token: one for token, one in self.tries.items() if one.run == run}
        if any(one.troubles or one.refusals for one in own.values()):
            return True
        made = ((c, pool) for c, pool in self.pools(gone=True) if pool.labels[TOKEN] in own)
        return any(c.gone_at or pool.delete_accepted_at for c, pool in made)

    def up_ended(self, process, run, keep):
        if run.state != "ready" and not keep and not self.may_be_in_use(process, run):
            wanted = [record.name for record in run.resources if record.wanted]
            self.require(not wanted, "during Up", f"{run.id} is {run.state} and keeps {wanted}")
        self._check_pools_after_up(process, run)

    def _is_busy(self, cluster, pool):
        """Other jobs may have taken all the operations that the cluster allows."""
        full = len(cluster.pool_operations) >= self.cloud.scenario.pools.concurrent_operations
        return full or super()._is_busy(cluster, pool)

    def _check_handed_over(self, process, run, given):
        if any(cluster.gone_at for cluster in self.cloud.history):
            return  # Its keeper may have deleted the cluster since the last look.
        asked = sorted(pool.name for profile in process.spec.up for pool in profile.node_pools)
        names = sorted(pool.config["labels"][NAME_IN_SPEC] for _, pool in given if pool.ready_at)
        together = len({cluster.name for cluster, _ in given}) <= 1
        self.require(names == asked and together, "ready", f"{run.id} was given the pools {names}")

    def audit(self):
        super().audit()
        for cluster in self.cloud.history:
            for pool in cluster.pool_history:
                if not pool.serial:
                    untouched = not pool.delete_accepted_at and not pool.updates
                    self.require(untouched, "stranger", f"{pool.name} was deleted or changed")

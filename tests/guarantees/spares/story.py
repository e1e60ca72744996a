"""One seed: jobs race each other, `fill`, `drain`, the janitor and `max-age` for a few spares."""

import random
from functools import partial

from provisioner.state.bucket import Unavailable
from tests.guarantees.harm import cut_off
from tests.guarantees.spares.oracle import in_stock, recorded, token_of
from tests.support.virtual import PROJECT, spec

# Short lives and slow polls keep a seed cheap.
POLL, SETTLE = 50, 100
# The latest time for the first clump of acts.
FIRST_CLUMP = 140
DURATIONS = {"create": [40, 100], "delete": [10, 40], "slow_stockout": [150, 250]}
FAULTS = [
    {"status": 503},
    {"kind": "drop", "when": "after"},
    {"kind": "delay", "delay": 8, "when": "after"},
]
CALLS = ["*", "clusters.create", "clusters.list", "clusters.setResourceLabels", "clusters.delete"]


class Story:
    def __init__(self, seed, world):
        self.dice = dice = random.Random(f"spares/{seed}")
        self.happened, self.jobs = set(), []
        self.count, self.max_age = dice.choice([1, 1, 1, 2, 3]), dice.choice([130, 200, 600])
        self.ttl = dice.choice([500, 800])
        profiles = [{"count": dice.choice([1, 1, 1, 2])}, *[{"name": "db"}] * (dice.random() < 0.1)]
        timing = {"poll": f"{POLL}s", "settle": f"{SETTLE}s"}
        self.spec = spec(*profiles, ttl=f"{self.ttl}s", timing=timing)
        kind = dice.choice([None, None, None, "stockout", "slow_stockout"])
        faults = [
            {"call": dice.choice(CALLS), "probability": 0.4, "times": 3, **fault}
            for fault in dice.sample(FAULTS, dice.choice([0, 0, 1, 2]))
        ]
        self.sim = world(
            seed,
            durations=DURATIONS,
            failures=[{"location": "us-central1-a", "kind": kind, "probability": 0.5}] * bool(kind),
            faults=faults,
            racing_relabels=dice.choice(["accept", "accept", "refuse"]),
        )

    def play(self):
        sim, dice = self.sim, self.dice
        self._fill()
        # Things happen in clumps, so that they race. One clump falls on the spares' max-age.
        for at in sorted([dice.uniform(2, FIRST_CLUMP), self.max_age + dice.uniform(-1.5, 0.5)]):
            for _ in range(dice.randint(1, 3)):
                sim.clock.at(sim.now + at + dice.uniform(0, dice.choice([0.1, 2])), self._act)
        sim.pass_time(max(self.max_age, FIRST_CLUMP) + 3)
        # A job's end can start an `extend`, whose end is noted in turn.
        for _ in range(2):
            sim.finish_processes()
            sim.pass_time(1)
        self._judge_jobs()
        self._end()
        self._note_what_happened()

    def _act(self):
        acts = [self._job] * 7 + [self._janitor] * 2 + [self._drain, self._fill, self._meddle]
        self.dice.choice(acts)()

    def _job(self):
        run_id = f"job{len(self.jobs)}"
        self.jobs.append(run_id)
        process = self._troubled(self.sim.up(self.spec, run_id))
        if self.dice.random() < 0.3:
            self._when_ended(process, partial(self._extend, run_id))
        elif self.dice.random() < 0.1:
            self.sim.clock.at(
                self.sim.now + self.dice.uniform(0.2, 3), lambda: self.sim.down(run_id)
            )
            process.harmed = True
        elif process.harmed:
            self._run_again(process, run_id)

    def _run_again(self, process, run_id):
        """CI repeats a job that was stopped, with the same id, while most of its TTL is left."""
        if self.sim.now > process.started_at + 2 * POLL:
            return
        if not process.runtime.dead:
            self.sim.clock.at(self.sim.now + 0.5, partial(self._run_again, process, run_id))
        elif not process.ready_at:
            self.sim.up(self.spec, run_id).harmed = False
            self.happened.add("job run again")

    def _extend(self, run_id):
        def promise():
            if process.result and (run := (run_id, process.result.started_at)) in oracle.promised:
                oracle.promised[run] = max(oracle.promised[run], process.result.expires_at)
                self.happened.add("extend")

        oracle, by = self.sim.oracle, self.dice.choice([30, 900])
        process = self.sim.extend(by, run_id)
        self._when_ended(process, promise)

    def _janitor(self):
        self._troubled(self.sim.janitor(scan=[PROJECT] * (self.dice.random() < 0.3), poll=POLL))

    def _drain(self):
        self._troubled(self.sim.drain())
        self.happened.add("drain")

    def _fill(self):
        count = self.count if not self.sim.processes else self.dice.randint(1, 3)
        self._troubled(self.sim.fill(self.spec, count, self.max_age))

    def _meddle(self):
        stocked = (spare for spare in self.sim.oracle.spares() if in_stock(spare))
        tokens = {token for spare in stocked for token in recorded(spare["run"])}
        running = [one for one in self.sim.cloud.clusters() if one.status == "RUNNING"]
        if victims := [cluster for cluster in running if token_of(cluster) in tokens]:
            self.sim.delete_from_outside(victims[0])
            self.happened.add("spare deleted from outside")

    def _troubled(self, process):
        """Give the process an uneven store that loses replies, and perhaps one worse thing."""
        dice, sim = self.dice, self.sim
        loses, slow = dice.choice([0, 0, 0.3]), dice.choice([0, 0, 0, 0.3])

        def step(what):
            if what.startswith("after write spares/") and dice.random() < loses:
                self.happened.add("a slot's write lost its reply")
                raise Unavailable("The reply was lost.", "transient")
            if what.startswith("before write spares/"):
                process.runtime.sleep(3 if dice.random() < slow else dice.uniform(0, 0.1))

        harms = {
            "kill": process.kill,
            "signal": process.signal,
            "store outage": partial(
                cut_off, process, hanging=False, lasting=dice.choice([3, 30, 900])
            ),
        }
        process.step, process.harmed = step, dice.random() < 0.3
        if process.harmed:
            self.happened.add(harm := dice.choice(sorted(harms)))
            sim.clock.at(sim.now + dice.uniform(0, dice.choice([1, 4, 8, 60])), harms[harm])
        return process

    def _when_ended(self, process, action):
        def watch(what):
            step(what)
            self.sim.clock.at(self.sim.now + 0.5, check)

        def check():
            if process.ended_at is not None and pending:
                pending.pop()()

        step, pending = process.step, [action]
        process.step = watch

    def _judge_jobs(self):
        """A spare never fails a job. The stockouts here leave each job a zone that works."""
        for process in self.sim.processes:
            if process.role == "up" and not process.harmed:
                run = process.result
                # A cluster that vanishes after its check has been won, as any other would be.
                meddled = (
                    run and {one.token for one in run.clusters} & self.sim.oracle.unaccountable
                )
                # A job that never had a spare can outlast a short `ttl` in a slow stockout.
                outlasted = (
                    run and run.exhausted and not run.spare and run.expired(process.ended_at)
                )
                ready = meddled or outlasted or (run and run.state == "ready")
                why = run.failure if run else process.error
                self.sim.oracle.require(ready, "failed", f"{process.run_id}: {why}")

    def _end(self):
        sim, dice = self.sim, self.dice
        if dice.random() < 0.5:
            for run_id in self.jobs:
                if sim.ledger(run_id) and sim.down(run_id).wait().ok:
                    left = sim.oracle.left_by(run_id)
                    sim.oracle.require(not left, "leak", f"{left} exist after {run_id}'s down")
            sim.drain().wait()
            sim.require_nothing_left("down and drain")
            return
        lost = self.jobs and dice.random() < 0.3
        if lost:
            sim.lose_ledger(dice.choice(self.jobs))
            self.happened.add("ledger lost")
        # Each sweep comes just before the soonest expiry that a job has been promised.
        for expiry in sorted(sim.oracle.promised.values())[:2]:
            sim.pass_time(max(expiry - 10 - sim.now, 0))
            dice.choice([sim.janitor, sim.janitor_without_the_store])().wait()
        latest = max([sim.now + self.max_age + self.ttl, *sim.oracle.promised.values()])
        sim.pass_time(latest + 2 - sim.now)
        sim.janitor(scan=[PROJECT] * bool(lost), poll=POLL).wait()
        sim.require_nothing_left("every expiry and a sweep")

    def _note_what_happened(self):
        said = "\n".join(message for process in self.sim.processes for message in process.said())
        phrases = {
            "running spare claimed": "ago and running",
            "unfinished spare claimed": "ago and still being created",
            "claim lost to another job": "other jobs took them first",
            "claim outlasted its time": "did not take a claim in time",
            "spare left the stock under its orderer": "has left the stock",
            "relabel given up": "may keep the spare's labels",
            "fill waited for another process": "Another process is bringing",
            "spare reached max-age": "is past max-age",
            "surplus deleted": "is beyond the stock's count",
            "failed spare replaced": "is deleted and replaced",
        }
        self.happened |= {what for what, phrase in phrases.items() if phrase in said}

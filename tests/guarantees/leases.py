"""Leases under faults: `python -m tests.guarantees.leases --seeds 10000`, or `--seed N`."""

import contextlib
import random
import sys
from functools import partial

from provisioner.errors import ProvisionError
from tests.guarantees.lease_oracle import STRANGER, LeaseWorld
from tests.guarantees.simulation import Simulation
from tests.support.leases import leased_spec, start_job

DURATIONS = {"create": [60, 120], "delete": [20, 50]}
SPEC = leased_spec({"wait": "45s"}, ttl="2h", timeout="20m", timing={"poll": "30s"})
FAULTS = [
    {"status": 503},
    {"status": 502, "when": "after"},
    {"kind": "drop"},
    {"kind": "drop", "when": "after"},
    {"kind": "garbage", "when": "after"},
    {"kind": "hang"},
    {"kind": "hang", "when": "after"},
]
# Seconds from the start until the last fault begins.
LAST_FAULT = 100
CALLS = ["boskos.*", "boskos.acquire", "boskos.update", "boskos.release", "clusters.*"]


def job(sim, run_id, tests):
    process = sim.jobs[run_id] = start_job(sim, SPEC, tests, run_id)
    process.role, process.run_id, process.taken_down = "job", run_id, False
    return process


def command(sim, role, run_id=None):
    process = sim.down(run_id) if role == "down" else sim.janitor()
    process.role, process.run_id = role, run_id
    return process


def recover(sim, *, down):
    """Do what follows any job: perhaps a `down`, then the reaper, and the janitor after the TTL."""
    for run_id in sim.jobs if down else ():
        with contextlib.suppress(ProvisionError):
            command(sim, "down", run_id).wait()
    sim.pass_time(3 * 3600)
    # Where no job got a project, there is no ledger, and the janitor must say so.
    has_ledgers = any(name.startswith(("runs/", "finished/")) for name in sim.objects)
    swept = command(sim, "janitor").wait()
    sim.require(swept.ok == has_ledgers, f"the janitor erred in good weather: {swept.problems}")
    sim.judge_the_end()


class LeaseStory:
    """One or two jobs share a small pool, while Boskos, GKE and people get in their way."""

    def __init__(self, seed, world):
        self.dice = dice = random.Random(seed)
        self.happened = set()
        projects = {"gke-project": [f"leased-{n}" for n in range(dice.choice([1, 2, 4]))]}
        boskos = {"projects": projects} | dice.choice([{}, {"clean_after": dice.choice([20, 600])}])
        faults = [
            {"call": dice.choice(CALLS), "probability": dice.choice([0.3, 1]), **fault}
            | {"times": dice.choice([1, 3, 20, 100])}
            for fault in dice.sample(FAULTS, dice.choice([0, 1, 1, 2]))
        ]
        failures = [{"location": "us-central1-a", "kind": "stockout"}] * (dice.random() < 0.3)
        self.sim = world(seed, boskos=boskos, durations=DURATIONS, failures=failures)
        self.sim.calm = not any(fault["call"] == "clusters.*" for fault in faults)
        self._faults = faults

    def play(self):
        sim, dice = self.sim, self.dice
        for fault in self._faults:
            sim.clock.at(sim.now + dice.choice([0, 0, LAST_FAULT]), partial(self._break, fault))
        if long_outage := dice.random() < 0.1:
            self._break({"call": "boskos.update"})
        for number in range(dice.choice([1, 1, 1, 2])):
            one = job(sim, f"run-{number}", 2400 if long_outage else dice.choice([30, 200]))
            mishap = dice.choice([None, None, self._kill, self._signal, self._steal, self._down])
            if mishap:
                when = sim.now + dice.uniform(0, dice.choice([1, 150, 300]))
                sim.clock.at(when, lambda one=one, mishap=mishap: one.runtime.dead or mishap(one))
            sim.pass_time(dice.choice([0, 100]))
        sim.clock.run(lambda: all(p.runtime.dead for p in sim.processes), sim.now + 86400)
        for one in sim.jobs.values():
            sim.require(one.runtime.dead, "a job never ended")
            if one.ended_at:
                sim.judge_job(one)
                self.happened.add(f"job ended: {one.error.error_class if one.error else 'passed'}")
        said = "\n".join(line for one in sim.processes for line in one.said("warning"))
        marks = ("reply that named it", "no heartbeat was", "refused a heartbeat", "not released")
        self.happened |= {f"warning: {mark}" for mark in marks if mark in said}
        sim.pass_time(LAST_FAULT)
        sim.cloud.recover()
        recover(sim, down=dice.random() < 0.5)

    def _break(self, fault):
        self.sim.cloud.fault(**fault)

    def _kill(self, one):
        self.happened.add("kill")
        one.kill()

    def _signal(self, one):
        self.happened.add("signal")
        one.signal()

    def _down(self, one):
        self.happened.add("down beside a live job")
        one.taken_down = True
        command(self.sim, "down", one.run_id)

    def _steal(self, one):
        if project := self.sim.seen[one].project:
            self.happened.add("project given to another")
            self.sim.cloud.set_boskos_project(project, "busy", STRANGER)
            if not any(c.name == STRANGER for c in self.sim.cloud.clusters()):
                self.sim.cloud.add_cluster(project, "us-central1-a", STRANGER)


LEASES = Simulation("tests.guarantees.leases", LeaseStory, LeaseWorld)

if __name__ == "__main__":
    sys.exit(LEASES.main())

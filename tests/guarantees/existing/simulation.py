"""Jobs that share existing clusters: `python -m tests.guarantees.existing.simulation`."""

import random
import sys
from dataclasses import dataclass

from tests.guarantees.existing.world import SHARED, VisitWorld, of_another_run, owned_by
from tests.guarantees.pools.simulation import CPU, GPU, OTHER_GPU, POLL, SETTLE, draw_pools
from tests.guarantees.pools.weather import draw_scenario
from tests.guarantees.simulation import Simulation
from tests.guarantees.weather import FAULTS
from tests.support.virtual import PROJECT, spec

TIMEOUT, LONGEST_TTL, OWNERS = 1500, 4000, ("ann", "bob")
TIMING = {"poll": POLL, "settle": SETTLE}


@dataclass
class Job:
    id: str
    owner: str
    spec: object
    readiness: bool
    process: object = None


def visit(pools, ttl=LONGEST_TTL, **keys):
    usual = {"existing_cluster": "shared", "location": SHARED["shared"], "retry_locations": []}
    return spec(usual | keys | {"node_pools": pools}, ttl=ttl, timeout=TIMEOUT, timing=TIMING)


def draw_job(dice, run_id):
    extras = [
        (0.5, "retry_locations", [{"existing_cluster": "shared-east", "zone": "us-east1-b"}]),
        (0.15, "hedge_after", dice.choice([80, 200])),
        (0.1, "retry_for", 900),
        (1.0, "readiness", {"timeout": "3m"}),
    ]
    keys = {key: value for chance, key, value in extras if dice.random() < chance}
    pools = draw_pools(dice)[0] if dice.random() < 0.92 else []
    wanted = visit(pools, dice.choice([TIMEOUT + 100, LONGEST_TTL]), **keys)
    return Job(run_id, dice.choice(OWNERS), wanted, readiness=dice.random() < 0.15)


class Story:
    """Up to four jobs in two clusters, what befalls them, and then the cleanup that must work."""

    def __init__(self, seed, world):
        self._dice = dice = random.Random(f"existing/{seed}")
        self._jobs = [draw_job(dice, f"job-{n}") for n in range(dice.choice([1, 2, 2, 3, 4]))]
        shortages = {GPU: dice.choice([0, 0.3, 0.7]), OTHER_GPU: 0.3, CPU: 0.1}
        scenario, failures = draw_scenario(
            dice, shortages, poll=POLL, settle=SETTLE, only_stockouts=dice.random() < 0.3
        )
        scenario["pools"]["concurrent_operations"] = dice.choice([2, 100, 100])
        if dice.random() < 0.2:
            call = dice.choice(["nodePools.update", "clusters.get", "clusters.list"])
            fault = {"call": call, "probability": 0.5, "times": 4, **dice.choice(FAULTS)}
            scenario["faults"] = [*scenario.get("faults", ()), fault]
        self.sim = world(seed, **scenario)
        self.sim.oracle.failures = failures
        self.happened = {"jobs shared a cluster"} if len(self._jobs) > 1 else set()

    def play(self):
        sim, dice = self.sim, self._dice
        for name in SHARED:
            self._add_cluster(name)
        for job in self._jobs:
            self._start(job, sim.up if dice.random() < 0.6 else sim.job)
            sim.pass_time(dice.choice([0, 0, 100]))
        events = [self._kill, self._kill, self._signal, self._up_again, self._up_again, self._down]
        events += [self._janitor, self._janitor, self._extend, self._extend, self._lose_the_ledgers]
        events += [self._copy, self._upgrade]
        events += [self._replace_a_cluster] if dice.random() < 0.3 else []
        for event in dice.sample(events, dice.randint(1, 5)):
            sim.pass_time(dice.uniform(0, dice.choice([100, 300, 1200])))
            event(dice.choice(self._jobs))
        sim.finish_processes()
        self._clean_up()
        sim.oracle.nothing_is_left()

    def _add_cluster(self, name):
        sim, dice, job = self.sim, self._dice, self._jobs[0]
        is_a_runs = dice.random() < 0.4
        sim.add_shared(name, of_another_run(job.owner) if is_a_runs else None)
        self.happened |= {"a cluster was another run's"} if is_a_runs else set()
        if dice.random() < 0.5:
            self.happened.add("pools had look-alike labels")
            sim.add_look_alikes(sim.cloud.history[-1], job.id, job.owner)

    def _start(self, job, start):
        job.process = owned_by(job.owner, start(job.spec, job.id, readiness=job.readiness))

    def _clean_up(self):
        sim = self.sim
        ways = ["the janitor", "its owner's next job"]
        way = self._dice.choice(ways if "ledgers lost" in self.happened else [*ways, *["down"] * 3])
        self.happened.add(f"cleaned up by {way}")
        sim.pass_time(0 if way == "down" else 4 * LONGEST_TTL)
        if way == "its owner's next job":
            # A sweep is tried once in each job, and promises nothing where Google fails it.
            sim.cloud.recover()
            for owner in sorted({job.owner for job in self._jobs}):
                owned_by(owner, sim.job(visit([]), f"next-{owner}", lasting=2700)).wait()
            return
        for run_id in [job.id for job in self._jobs] if way == "down" else [None]:
            # A command that meets a fault may fail, but one that succeeds must have left nothing.
            for _ in range(8):
                process = sim.down(run_id) if run_id else sim.janitor(scan=[PROJECT], poll=POLL)
                if process.wait().ok:
                    break

    def _kill(self, job):
        self.happened |= set() if job.process.runtime.dead else {"a job was killed"}
        job.process.kill()

    def _signal(self, job):
        if not job.process.runtime.dead:
            job.process.signal()

    def _up_again(self, job):
        self._kill(job)
        self.sim.pass_time(self._dice.choice([0, 130]))
        self._start(job, self.sim.up)

    def _down(self, job):
        self._maybe_kill(self.sim.down(job.id, until=self._dice.choice(["gone", "now"])))

    def _janitor(self, job):
        self._maybe_kill(self.sim.janitor(scan=[PROJECT], poll=POLL))

    def _extend(self, job):
        for by in self._dice.sample([600, 1200], self._dice.choice([1, 1, 2])):
            self._maybe_kill(self.sim.extend(by, job.id))

    def _maybe_kill(self, process):
        if self._dice.random() < 0.3:
            self.sim.clock.at(self.sim.now + self._dice.uniform(0, 3), process.kill)

    def _lose_the_ledgers(self, job):
        self.happened.add("ledgers lost")
        self.sim.lose_the_state(folders=self._dice.random() < 0.5)

    def _copy(self, job):
        """Somebody makes a pool with all the labels of one of ours."""
        for cluster, pool in self.sim.oracle.pools()[:1]:
            self.happened.add("a stranger copied a pool")
            name = self._dice.choice(["copy", f"copy-{pool.name}"])
            self.sim.add_stranger(cluster, {**pool.body, "name": name})

    def _upgrade(self, job):
        cluster = self._dice.choice(self.sim.cloud.clusters())
        if not (cluster.operation or cluster.pool_operations):
            self.sim.cloud.start_maintenance(
                PROJECT, cluster.location, cluster.name, 400, "upgrade"
            )

    def _replace_a_cluster(self, job):
        self.happened.add("a cluster was replaced")
        self.sim.cloud.remove_cluster(PROJECT, SHARED["shared"], "shared")
        self._add_cluster("shared")


def observed(sim):
    runs = [process.result for process in sim.processes if process.role == "up" and process.result]
    statuses = {(request.call, request.status) for request in sim.cloud.requests}
    return {
        "a run became ready": any(run.state == "ready" and run.pools for run in runs),
        "a run moved to another cluster": any(len(run.existing_clusters) > 1 for run in runs),
        "a pool's expiry moved": ("nodePools.update", 200) in statuses,
        "a create was refused as busy": ("nodePools.create", 400) in statuses,
        "a create got no answer": ("nodePools.create", 0) in statuses,
        "a delete was refused as busy": ("nodePools.delete", 400) in statuses,
        "swept by an Up": sim.counts["deletes by an Up's sweep"],
        "rolled back by a janitor": sim.counts["rollbacks by a janitor"],
    }


EXISTING = Simulation("tests.guarantees.existing.simulation", Story, VisitWorld, observed)

if __name__ == "__main__":
    sys.exit(EXISTING.main())

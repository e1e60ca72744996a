"""The simulation of pools: `python -m tests.guarantees.pools.simulation --seeds 10000`."""

import random
import sys

from tests.guarantees.oracle import TOKEN
from tests.guarantees.pools.weather import EAST, QUICK_POLL, WEST, draw_scenario
from tests.guarantees.pools.world import PoolWorld
from tests.guarantees.simulation import Simulation, observed
from tests.support.virtual import PROJECT, spec

TTL, TIMEOUT, SETTLE, POLL = 6000, 4000, 130, 40
SYSTEM, OTHER_SYSTEM = "e2-standard-4", "n2d-standard-4"
GPU, OTHER_GPU, CPU = "g2-standard-8", "g2-standard-12", "n2-standard-8"


def draw_pools(dice):
    """Return the further pools, and how many choices each has."""
    gpu = {"name": "gpu", "machine_type": GPU, "num_nodes": 1}
    fallbacks, any_zone = dice.choice([([], True), ([OTHER_GPU], False), ([OTHER_GPU], True)])
    gpu |= {"fallbacks": fallbacks} if fallbacks else {}
    gpu |= {"node_locations": "any"} if any_zone else {}
    choices = {"gpu": (1 + len(fallbacks)) * (len(WEST) if any_zone else 1)}
    if dice.random() < 0.6:
        return [gpu], choices
    return [gpu, {"name": "cpu", "machine_type": CPU, "num_nodes": 1}], choices | {"cpu": 1}


def draw_profile(dice, pools):
    profile = {
        "location": WEST[0],
        "retry_locations": dice.choice([[], [EAST[0]], [EAST[0]], [WEST[1], EAST[0]]]),
        "machine_type": SYSTEM,
        "num_nodes": 1,
        "node_pools": pools,
        "readiness": {"timeout": "3m"},
    }
    extras = [
        (0.15, "fallbacks", [OTHER_SYSTEM]),
        (0.15, "node_locations", "any"),
        (0.15, "hedge_after", dice.choice([80, 200])),
        (0.15, "retry_for", 1500),
        (0.2, "retry_on", ["stockout", "quota_location", "unsupported_location"]),
    ]
    return profile | {key: value for chance, key, value in extras if dice.random() < chance}


class Story:
    """One job whose pools have choices, what befalls it, and then the cleanup that must work."""

    def __init__(self, seed, world):
        self._dice = dice = random.Random(f"pools/{seed}")
        self._calm, self._readiness = dice.random() < 0.2, dice.random() < 0.2
        poll = QUICK_POLL if dice.random() < 0.08 else POLL
        pools, choices = draw_pools(dice)
        self._profile = draw_profile(dice, pools)
        timing = {"poll": poll, "settle": SETTLE}
        self._spec = spec(self._profile, ttl=TTL, timeout=TIMEOUT, timing=timing)
        shortages = {GPU: dice.choice([0.3, 0.6, 1]), OTHER_GPU: 0.5, CPU: 0.15, SYSTEM: 0.1}
        scenario, failures = draw_scenario(
            dice, shortages, poll=poll, settle=SETTLE, only_stockouts=self._calm
        )
        self.sim = world(seed, **scenario)
        oracle = self.sim.oracle
        oracle.failures, oracle.choices = failures, choices
        named = {None: self._profile, **{pool["name"]: pool for pool in pools}}
        oracle.any_zone = {name for name, keys in named.items() if "node_locations" in keys}
        self.happened = {"readiness on"} if self._readiness else set()

    def play(self):
        sim, dice = self.sim, self._dice
        start = sim.up if self._calm or dice.random() < 0.6 else sim.job
        self._job = start(self._spec, readiness=self._readiness)
        events = [self._kill, self._kill, self._signal, self._up_again, self._up_again, self._down]
        events += [self._janitor, self._extend, self._lose_the_ledger]
        events += [self._copy, self._take_the_name]
        for event in dice.sample(events, 0 if self._calm else dice.randint(0, 3)):
            sim.pass_time(dice.uniform(0, dice.choice([200, 400, 900])))
            event()
        sim.finish_processes()
        if self._calm:
            self._check_it_got_machines()
        self._clean_up()
        sim.oracle.nothing_is_left()

    def _check_it_got_machines(self):
        """With stockouts alone, a job gets its machines if one of its locations has them."""
        profile, failures = self._profile, self.sim.oracle.failures

        def is_to_be_had(keys, location):
            region = WEST if location in WEST else EAST
            zones = region if "node_locations" in keys else [location]
            machines = keys["machine_type"], *keys.get("fallbacks", ())
            return any(not failures[zone, machine] for zone in zones for machine in machines)

        for location in profile["location"], *profile["retry_locations"]:
            if all(is_to_be_had(keys, location) for keys in (profile, *profile["node_pools"])):
                self.sim.counts["jobs that had to get their machines"] += 1
                run = self._job.result
                late = run.failure and run.failure.error_class == "timeout"
                late = late and not self.sim.cloud.scenario.pools.side_by_side
                self.sim.oracle.require(run.state == "ready" or late, "scarce", f"{run.failure}")
                return

    def _clean_up(self):
        sim = self.sim
        by_janitor = "ledger lost" in self.happened or self._dice.random() < 0.3
        sim.pass_time(3 * TTL if by_janitor else 0)
        # A command that meets a fault may fail, but one that succeeds must have left nothing.
        for _ in range(8):
            process = sim.janitor(scan=[PROJECT], poll=POLL) if by_janitor else sim.down()
            if process.wait().ok:
                return

    def _kill(self):
        self._job.kill()

    def _signal(self):
        if not self._job.runtime.dead:
            self._job.signal()

    def _up_again(self):
        self._kill()
        self.sim.pass_time(self._dice.choice([0, 130]))
        self._job = self.sim.up(self._spec, readiness=self._readiness)

    def _down(self):
        self.sim.down(until=self._dice.choice(["gone", "now"]))

    def _janitor(self):
        self.sim.janitor(scan=[PROJECT], poll=POLL)

    def _extend(self):
        self.sim.extend(TTL)

    def _lose_the_ledger(self):
        self.happened.add("ledger lost")
        self.sim.lose_the_state(folders=self._dice.random() < 0.5)

    def _copy(self):
        """Somebody makes a pool with all the labels of one of ours."""
        for cluster, pool in self.sim.oracle.pools()[:1]:
            self.happened.add("a stranger copied a pool")
            self._add(cluster, {**pool.body, "name": "copy"})

    def _take_the_name(self):
        """A pool with one choice has the spec's name, which anybody may have taken."""
        for cluster in self.sim.cloud.clusters():
            if not cluster.pool("cpu"):
                self.happened.add("a stranger took a pool's name")
                config = {"machineType": "e2-small", "resourceLabels": {TOKEN: "0" * 32}}
                self._add(cluster, {"name": "cpu", "initialNodeCount": 1, "config": config})

    def _add(self, cluster, body):
        pool = self.sim.cloud.add_pool(PROJECT, cluster.location, cluster.name, body)
        self.sim.oracle.strangers.append(pool)


def observed_of_pools(sim):
    runs = [process.result for process in sim.processes if process.role == "up" and process.result]
    pools = [pool for run in runs for pool in run.pools]
    statuses = {(request.call, request.status) for request in sim.cloud.requests}
    tries = sim.oracle.tries.values()
    return observed(sim) | {
        **{f"a pool's try by {pool.cause}": True for pool in pools},
        **{f"a pool met {kind}": True for one in tries if one.pool for kind in one.troubles},
        "a pool moved its cluster": any(a.failed_pool for run in runs for a in run.attempts[:-1]),
        "went round again": any(run.pauses for run in runs),
        "a create was cancelled": ("operations.cancel", 200) in statuses,
        "a pool's create got no answer": ("nodePools.create", 0) in statuses,
        "a pool's create was refused as busy": ("nodePools.create", 400) in statuses,
    }


POOLS = Simulation("tests.guarantees.pools.simulation", Story, PoolWorld, observed_of_pools)

if __name__ == "__main__":
    sys.exit(POOLS.main())

"""Kills `up`, and then `down`, before and after each of their writes and calls.

The job's GPU pool starves in one zone, is refused in the next, and comes up in the third, beside a
second pool. Run it all with `python -m tests.guarantees.pools.crash_sweep`.
"""

import itertools

from tests.guarantees.pools.simulation import CPU, GPU
from tests.guarantees.pools.weather import DURATIONS, WEST
from tests.guarantees.pools.world import PoolWorld
from tests.support.virtual import PROJECT, spec

POOLS = [
    {"name": "gpu", "machine_type": GPU, "num_nodes": 1, "node_locations": "any"},
    {"name": "cpu", "machine_type": CPU, "num_nodes": 1},
]
SPEC = spec(location=WEST[0], retry_locations=[], node_pools=POOLS, timing={"poll": "1m"})
FAILURES = {WEST[0]: "slow_stockout", WEST[1]: "stockout"}
VICTIMS, RECOVERIES = ("up", "down"), ("down", "resume", "lost ledger")
CANCELS = ("refuse", "accept")


def crash(victim, step, recovery, cancel):
    """Kill the victim at its step of this number and recover. Say whether it had so many steps."""
    with PoolWorld(durations=DURATIONS, pools={"cancel": cancel}) as sim:
        sim.oracle.choices, sim.oracle.any_zone = {"gpu": len(WEST), "cpu": 1}, {"gpu"}
        for zone, kind in FAILURES.items():
            sim.cloud.fail(zone, kind, machine_type=GPU)
            sim.oracle.failures[zone, GPU].add(kind)
        process = sim.up(SPEC)
        if victim == "down":
            process.wait()
            process = sim.down()
        steps = itertools.count()
        process.step = lambda what: next(steps) == step and process.kill()
        process.wait()
        if recovery == "lost ledger":
            sim.lose_the_state()
            sim.pass_time(SPEC.ttl + 60)
            assert sim.janitor(scan=[PROJECT], poll=60).wait().ok
        else:
            if recovery == "resume":
                sim.pass_time(400)
                assert sim.up(SPEC).wait().state == "ready"
            assert sim.down(poll=60).wait().ok
        sim.pass_time(300)
        sim.oracle.nothing_is_left()
        return process.killed


def sweep(victim, recovery, cancel, every=1):
    """Return how many kills were tried."""
    steps = itertools.count(every // 2, every)
    return sum(1 for _ in itertools.takewhile(lambda n: crash(victim, n, recovery, cancel), steps))


if __name__ == "__main__":
    for case in itertools.product(VICTIMS, RECOVERIES, CANCELS):
        what = "{} kills of {}, then {} (cancel: {})".format(sweep(*case), *case)
        print(f"{what}: nothing was left", flush=True)

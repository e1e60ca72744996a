"""Kills `up`, `extend` and `down` before and after each of their writes and calls.

The job's GPU pool starves in one existing cluster, which is another run's, and comes up in the
next. Run it all with `python -m tests.guarantees.existing.crash_sweep`.
"""

import itertools

from tests.guarantees.existing.simulation import LONGEST_TTL, visit
from tests.guarantees.existing.world import SHARED, VisitWorld, of_another_run, owned_by
from tests.guarantees.pools.simulation import CPU, GPU, POLL
from tests.guarantees.pools.weather import DURATIONS
from tests.support.virtual import PROJECT

POOLS = [
    {"name": "gpu", "machine_type": GPU, "num_nodes": 1},
    {"name": "cpu", "machine_type": CPU, "num_nodes": 1},
]
ELSEWHERE = {"existing_cluster": "shared-east", "zone": SHARED["shared-east"]}
SPEC = visit(POOLS, retry_locations=[ELSEWHERE])
VICTIMS, RECOVERIES = ("up", "extend", "down"), ("down", "resume", "scan", "owner's sweep")


def crash(victim, step, recovery):
    """Kill the victim at its step of this number and recover. Say whether it had so many steps."""
    with VisitWorld(durations=DURATIONS) as sim:
        sim.add_shared("shared", of_another_run("ann"))
        sim.add_shared("shared-east")
        for cluster in sim.cloud.clusters():
            sim.add_look_alikes(cluster, "run", "ann")
        sim.cloud.fail(SHARED["shared"], "slow_stockout", machine_type=GPU)
        sim.oracle.failures[SHARED["shared"], GPU].add("slow_stockout")
        process = owned_by("ann", sim.up(SPEC))
        if victim != "up":
            assert process.wait().state == "ready"
            process = sim.down() if victim == "down" else sim.extend(600)
        steps = itertools.count()
        process.step = lambda what: next(steps) == step and process.kill()
        process.wait()
        _recover(sim, recovery)
        sim.pass_time(300)
        sim.oracle.nothing_is_left()
        return process.killed


def _recover(sim, recovery):
    if recovery == "resume":
        sim.pass_time(400)
        assert owned_by("ann", sim.up(SPEC)).wait().state == "ready"
    if recovery in ("down", "resume"):
        assert sim.down(poll=POLL).wait().ok
        return
    sim.lose_the_state()
    sim.pass_time(2 * LONGEST_TTL)
    if recovery == "scan":
        assert sim.janitor(scan=[PROJECT], poll=POLL).wait().ok
    else:
        owned_by("ann", sim.job(visit([]), "next", lasting=300)).wait()


def sweep(victim, recovery, every=1):
    """Return how many kills were tried."""
    steps = itertools.count(every // 2, every)
    return sum(1 for _ in itertools.takewhile(lambda n: crash(victim, n, recovery), steps))


if __name__ == "__main__":
    for case in itertools.product(VICTIMS, RECOVERIES):
        print("{} kills of {}, then {}: nothing was left".format(sweep(*case), *case), flush=True)

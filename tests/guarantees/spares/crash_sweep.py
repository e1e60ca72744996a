"""Kills `fill`, a claim and `drain` before and after each of their writes and calls.

Run it all with `python -m tests.guarantees.spares.crash_sweep`.
"""

import itertools

from tests.guarantees.spares.oracle import in_stock
from tests.guarantees.spares.world import SpareWorld
from tests.support.runs import A
from tests.support.virtual import spec

COUNT, MAX_AGE, TTL, POLL = 2, 1500, 900, 50
SPEC = spec(ttl=TTL, timing={"poll": POLL, "settle": 2 * POLL})
DURATIONS = {"create": "90s", "delete": "30s"}


def _fill(sim):
    return sim.fill(SPEC, COUNT, MAX_AGE)


def _fill_with_a_failover(sim):
    sim.cloud.stockout(A)
    return _fill(sim)


def _fill_to_a_lower_count(sim):
    _fill(sim).wait()
    return sim.fill(SPEC, COUNT - 1, MAX_AGE)


def _claim_of_a_ready_spare(sim):
    _fill(sim).wait()
    return sim.up(SPEC, "first")


def _claim_of_an_unfinished_spare(sim):
    filling = _fill(sim)
    sim.pass_time(20)
    filling.kill()
    return sim.up(SPEC, "first")


def _claim_after_an_interrupted_one(sim):
    def signal_in_mid_claim(what):
        if what.startswith("after write spares/"):
            job.signal()
            job.runtime.sleep(30)

    job = _claim_of_a_ready_spare(sim)
    job.step = signal_in_mid_claim
    job.wait()
    return sim.up(SPEC, "first")


def _drain(sim):
    _fill(sim).wait()
    sim.up(SPEC, "first").wait()
    sim.pass_time(200)
    return sim.drain()


SCENES = {
    "fill": _fill,
    "fill with a failover": _fill_with_a_failover,
    "fill to a lower count": _fill_to_a_lower_count,
    "claim of a ready spare": _claim_of_a_ready_spare,
    "claim of an unfinished spare": _claim_of_an_unfinished_spare,
    "claim after an interrupted one": _claim_after_an_interrupted_one,
    "drain": _drain,
}


def _down_and_drain(sim):
    for run_id in ("first", "second"):
        assert sim.down(run_id).wait().ok
    assert sim.drain().wait().ok


def _carry_on(sim):
    """The job is run again beside another one, and `fill` then restores the stock."""
    sim.pass_time(3 * POLL + 200)
    jobs = [sim.up(SPEC, run_id) for run_id in ("first", "second")]
    assert [job.wait().state for job in jobs] == ["ready", "ready"]
    _fill(sim).wait()
    assert sum(map(in_stock, sim.oracle.spares())) == COUNT
    _down_and_drain(sim)


def _janitor(sim):
    sim.pass_time(MAX_AGE + TTL + 300)
    assert sim.janitor(poll=POLL).wait().ok


def _janitor_without_the_store(sim):
    sim.pass_time(MAX_AGE + TTL + 300)
    assert sim.janitor_without_the_store().wait().ok


def _down_without_the_store(sim):
    """The job's pointer leads to whatever carries its id. Any other cluster is left to expire."""
    sim.lose_store()
    sim.oracle.taken_down.add("first")
    sim.pass_time(10)
    sim.down(None, folder="first").wait()
    left = [one.name for one in sim.cloud.clusters() if one.labels["provision-run"] == "first"]
    sim.oracle.require(not left, "leak", f"{left} exist after a down without the store")
    _janitor_without_the_store(sim)


RECOVERIES = {
    "down and drain": _down_and_drain,
    "more jobs and fill": _carry_on,
    "the janitor": _janitor,
    "down with the store lost": _down_without_the_store,
    "the janitor with the store lost": _janitor_without_the_store,
}


def crash(scene, step, recovery):
    """Kill the scene's last command at this step and recover. Say whether it had so many steps."""
    with SpareWorld(durations=DURATIONS) as sim:
        process, steps = SCENES[scene](sim), itertools.count()
        process.step = lambda what: next(steps) == step and process.kill()
        process.wait()
        RECOVERIES[recovery](sim)
        sim.pass_time(300)
        sim.require_nothing_left(f"a kill at step {step} of {scene}, and {recovery}")
        return process.ended_at is None


def sweep(scene, recovery, every=1):
    """Return how many kills were tried."""
    steps = itertools.count(every // 2, every)
    return sum(1 for _ in itertools.takewhile(lambda step: crash(scene, step, recovery), steps))


if __name__ == "__main__":
    for case in itertools.product(SCENES, RECOVERIES):
        print(f"{sweep(*case)} kills of {case[0]}, then {case[1]}: nothing was left", flush=True)

"""Kills `up`, and then `down`, before and after each of their writes and calls.

The job is two private clusters with a network, NAT and a rule, which fail over to another region
and leave Gateways. Run it all with `python -m tests.guarantees.networks.crash_sweep`.
"""

import itertools

from tests.guarantees.networks.world import NetworkWorld
from tests.support.networks import WEBHOOKS, left, private
from tests.support.runs import A
from tests.support.virtual import PROJECT

SPEC = private(firewall=[WEBHOOKS], timing={"poll": "1m"})
SCENARIO = {"failures": [{"location": A}], "durations": {"create": "2m", "delete": "50s"}}
SCENARIO["leftovers"] = [{"kinds": ["gateway"], "lookalikes": []}]
VICTIMS, RECOVERIES = ("up", "down"), ("down", "resume", "lost ledger")


def crash(victim, step, recovery):
    """Kill the victim at its step of this number and recover. Say whether it had so many steps."""
    with NetworkWorld(**SCENARIO) as sim:
        process = sim.up(SPEC)
        if victim == "down":
            process.wait()
            process = sim.down()
        steps = itertools.count()
        process.step = lambda what: next(steps) == step and process.kill()
        process.wait()
        if recovery == "lost ledger":
            sim.lose_the_state()
            sim.pass_time(3700)
            assert sim.janitor(scan=[PROJECT], poll=60).wait().ok
        else:
            if recovery == "resume":
                sim.pass_time(400)
                assert sim.up(SPEC).wait().state == "ready"
            assert sim.down(poll=60).wait().ok
        sim.pass_time(300)
        # A kill can cut a health check off from the network, which is one of the stated limits.
        checks = [one for one in sim.cloud.compute_resources() if one.collection == "healthChecks"]
        allowed = [one.name for one in checks if victim == "down" and process.killed]
        assert left(sim) == allowed, f"killed {victim} at step {step}, then {recovery}"
        return process.killed


def sweep(victim, recovery, every=1):
    """Return how many kills were tried."""
    steps = itertools.count(every // 2, every)
    return sum(1 for _ in itertools.takewhile(lambda step: crash(victim, step, recovery), steps))


if __name__ == "__main__":
    for case in itertools.product(VICTIMS, RECOVERIES):
        print(f"{sweep(*case)} kills of {case[0]}, then {case[1]}: nothing was left", flush=True)

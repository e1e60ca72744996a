"""A sample of the simulation of leases, and a kill at every step of a leased run."""

import itertools

import pytest

from tests.guarantees.lease_oracle import LeaseWorld
from tests.guarantees.leases import DURATIONS, LEASES, command, job, recover


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [range(15), pytest.param(range(15, 300), marks=pytest.mark.slow)])
def test_no_seed_breaks_a_promise(seeds):
    assert [failure for seed in seeds if (failure := LEASES.simulate(seed).failure)] == []


def kill_at(process, step):
    steps = itertools.count(1)
    process.step = lambda what: next(steps) == step and process.kill()


def killed_run(step, recovery, stockout):
    """Return whether the run was killed. `recovery` is a step at which `down` is killed too."""
    with LeaseWorld(0, durations=DURATIONS) as sim:
        if stockout:
            sim.cloud.stockout("us-central1-a")
        kill_at(one := job(sim, "run", tests=60), step)
        one.wait()
        if recovery == "down":
            command(sim, "down", "run").wait()
            # Until the ledger names the project, only the reaper can take it back.
            if lease := (sim.stored("run") or {}).get("lease"):
                assert lease["state"] != "held"
                assert not [project for project in sim.cloud.boskos_projects() if project.owner]
                assert all(cluster.status == "STOPPING" for cluster in sim.ours())
        elif recovery != "janitor":
            kill_at(down := command(sim, "down", "run"), recovery)
            down.wait()
        recover(sim, down=recovery != "janitor")
        return one.ended_at is None


@pytest.mark.slow
@pytest.mark.parametrize("stockout", [False, True])
def test_a_kill_at_any_step_leaves_no_lease_and_no_cluster_that_nobody_answers_for(stockout):
    for step in itertools.count(1):
        recoveries = "down", "janitor" if step % 2 else 1 + step % 29
        killed = [killed_run(step, recovery, stockout) for recovery in recoveries]
        if not any(killed):
            break
    assert step > 40

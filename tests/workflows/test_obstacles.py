"""Up waits for what the store shows to be going, where that holds its range, quota or name."""

import pytest

from tests.support.runs import FIXED, A, C, trail
from tests.support.spares import fill, states
from tests.support.virtual import PROJECT, Sim, spec

THREE_NODES = {"quota": {"regional_cpus": 6}}
HELD = {
    "network": ({"pod_range": "10.100.0.0/16"}, {}),
    "quota_location": ({}, THREE_NODES),
    "already_exists": ({"exact_name": True}, {}),
}


def job(**keys):
    usual = {"machine_type": "e2-standard-2", "num_nodes": 3, "retry_locations": []}
    return spec(**usual | {"timing": {"poll": "20s"}} | keys)


def end_a_run(sim, wanted):
    sim.up(wanted, "first").wait()
    sim.down("first", until="accepted").wait()


@pytest.mark.parametrize("error", HELD)
def test_the_second_of_two_runs_waits_for_the_first_ones_delete(error):
    keys, scenario = HELD[error]
    with Sim(durations=FIXED, **scenario) as sim:
        end_a_run(sim, job(**keys))
        second = sim.up(job(**keys), "second")
        assert trail(second.wait()) == [(A, error), (A, "won")]
        assert any(sim.cloud.history[0].name in line for line in second.said("notice"))


@pytest.mark.parametrize("error", HELD)
def test_a_run_that_is_staying_is_not_waited_for(error):
    keys, scenario = HELD[error]
    with Sim(durations=FIXED, **scenario) as sim:
        sim.up(job(**keys), "first").wait()
        assert trail(sim.up(job(**keys), "second").wait()) == [(A, error)]


def test_a_group_that_got_part_of_the_quota_also_waits_for_its_own_clusters():
    with Sim(durations=FIXED, quota={"regional_cpus": 12}) as sim:
        end_a_run(sim, job())
        assert trail(sim.up(job(count=2), "second").wait()) == [(A, "quota_location"), (A, "won")]


def test_a_run_that_may_move_on_does_so_at_once():
    with Sim(durations=FIXED, **THREE_NODES) as sim:
        end_a_run(sim, job())
        run = sim.up(job(retry_locations=[C], retry_on=["quota_location"]), "second").wait()
        assert trail(run) == [(A, "quota_location"), (C, "won")]
        assert run.attempts[1].started_at < sim.cloud.history[0].gone_at


def test_a_delete_that_nobody_sends_is_waited_for_only_briefly():
    with Sim(durations=FIXED, **THREE_NODES) as sim:
        sim.cloud.deny("container.clusters.delete")
        end_a_run(sim, job())
        second = sim.up(job(), "second")
        assert second.wait().failure.error_class == "quota_location"
        assert second.ended_at - second.started_at < 180


def test_a_strangers_delete_is_not_waited_for():
    with Sim(durations=FIXED, **THREE_NODES) as sim:
        sim.cloud.add_cluster(PROJECT, A, "theirs")
        sim.cloud.handle("DELETE", f"/v1/projects/{PROJECT}/locations/{A}/clusters/theirs")
        assert trail(sim.up(job()).wait()) == [(A, "quota_location")]


def test_a_new_spare_waits_for_the_quota_of_the_one_that_it_replaces():
    with Sim(durations=FIXED, **THREE_NODES) as sim:
        fill(sim, job(), 1, 3600).wait()
        sim.pass_time(3700)
        fill(sim, job(), 1, 3600).wait()
        assert ("ready" in states(sim), sim.where()) == (True, [A])

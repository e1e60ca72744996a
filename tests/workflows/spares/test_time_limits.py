"""The seconds that a job gives the store, GKE and its spare's replacement, as they are shipped."""

import pytest

from tests.support.spares import fill, states
from tests.support.virtual import Sim, spec

SPEC = spec(timing={"poll": "20s"})


@pytest.fixture
def sim():
    with Sim(durations={"create": 100, "relabel": 0}) as sim:
        yield sim


@pytest.mark.slow
def test_a_burst_of_32_jobs_takes_all_8_spares_and_leaves_a_full_stock(sim):
    stocked = {spare.id for spare in fill(sim, SPEC, 8).wait().spares}
    runs = [up.wait() for up in [sim.up(SPEC, f"job{number}") for number in range(32)]]
    assert {run.state for run in runs} == {"ready"}
    assert len({one.name for run in runs for one in run.clusters if one.wanted}) == 32
    claimed = [run.spare.id for run in runs if run.served_by_spare]
    assert len(set(claimed)) == len(claimed)
    assert set(claimed) >= stocked
    sim.pass_time(200)
    assert states(sim) == ["ready"] * 8


@pytest.mark.parametrize(("delay", "served"), [(1.5, True), (2.1, False)])
def test_the_store_gets_two_seconds(sim, delay, served):
    fill(sim, SPEC, 1).wait()
    sim.pass_time(5)
    up = sim.up(SPEC)
    up.step = lambda what: what == "before list spares/" and up.runtime.sleep(delay)
    assert up.wait().served_by_spare == served


def test_a_listing_that_hangs_costs_five_seconds_and_not_the_spare(sim):
    fill(sim, SPEC, 1).wait()
    sim.cloud.fault("clusters.list", kind="hang")
    up = sim.up(SPEC)
    assert up.wait().served_by_spare
    assert 5 < up.ready_at - up.started_at < 5 + 3


def test_up_stays_under_five_seconds_for_a_replacement_that_gke_does_not_accept(sim):
    fill(sim, SPEC, 1).wait()
    sim.cloud.fault("clusters.create", kind="hang")
    up = sim.up(SPEC)
    assert up.wait().served_by_spare
    assert 4.5 <= up.ended_at - up.ready_at < 5

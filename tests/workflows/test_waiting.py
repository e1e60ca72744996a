"""How long cleanup stays for, and how long Up does without its store."""

import math

import pytest

from provisioner.state.bucket import Unavailable
from tests.support.runs import FIXED, A
from tests.support.virtual import PROJECT, Sim, spec


@pytest.fixture
def sim():
    return Sim(durations=FIXED)


def cut_off_from_store(process, start, end):
    def step(what):
        if "runs/" in what and start <= process.sim.now - process.started_at < end:
            raise Unavailable("The bucket is away.", "transient")

    process.step = step


def test_a_brief_outage_of_the_store_only_delays_the_next_create(sim):
    sim.cloud.stockout(A)
    up = sim.up(spec())
    cut_off_from_store(up, 10, 50)
    assert up.wait().state == "ready"
    assert sim.calls("clusters.create")[1].at - up.started_at > 50


def test_a_lasting_outage_rolls_the_run_back(sim):
    up = sim.up(spec())
    cut_off_from_store(up, 10, math.inf)
    assert (up.wait().failure.message, sim.where()) == ("The bucket is away.", [])


def test_a_failed_resume_keeps_what_was_handed_over(sim):
    run = sim.up(spec(count=2)).wait()
    sim.cloud.remove_cluster(PROJECT, A, run.clusters[0].name)
    assert (sim.up(spec(count=2)).wait().state, sim.where()) == ("failed", [A])


def test_teardown_waits_out_a_repair_of_an_old_cluster(sim):
    name = sim.up(spec()).wait().clusters[0].name
    sim.pass_time(3600)
    sim.cloud.start_maintenance(PROJECT, A, name, "5m")
    assert (sim.down(until="accepted").wait().ok, sim.where()) == (True, [])


@pytest.mark.parametrize("options", [{"until": "now"}, {"timeout": 3}])
def test_being_told_to_come_back_later_does_not_stretch_a_short_command(sim, options):
    sim.up(spec()).wait()
    sim.cloud.fault("clusters.*", status=429, retry_after=60)
    for process in sim.down(**options), sim.janitor(scan=[PROJECT], **options):
        assert not process.wait().ok
        assert process.ended_at - process.started_at < 10


@pytest.mark.slow
def test_one_hasty_ledger_does_not_set_the_janitor_s_pace(sim):
    sim.up(spec(ttl="1h"), "usual").wait()
    sim.up(spec(ttl="1h", timing={"poll": "1s"}), "hasty").wait()
    sim.pass_time(3600)
    before = len(sim.calls("clusters.get"))
    assert sim.janitor().wait().ok
    assert len(sim.calls("clusters.get")) - before < 2 * (180 / 5 + 5)


def test_a_loser_that_is_deleted_in_a_hurry_keeps_its_error(sim):
    sim.cloud.fail(A, "apiserver_unhealthy", after="1m")
    up = sim.up(spec(timing={"poll": "2m"}))
    sim.pass_time(90)
    up.signal()
    assert (up.wait().clusters[0].failure.error_class, sim.where()) == ("bringup", [])

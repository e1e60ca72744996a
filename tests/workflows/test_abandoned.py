import json

import pytest

from tests.support.meddling import spec, states, world
from tests.support.networks import left, private
from tests.support.runs import A, B


@pytest.fixture
def sim():
    with world() as sim:
        yield sim


def killed_while_creating(sim, source=None, **options):
    up = sim.up(source or spec(), **options)
    sim.clock.run(lambda: sim.cloud.clusters())
    sim.pass_time(5)
    up.kill()
    sim.pass_time(900)


def sweep(sim, **options):
    return sim.janitor(poll=60, **options).wait()


@pytest.mark.parametrize("source", [spec, private])
def test_the_janitor_rolls_back_a_killed_job_whose_create_then_fails(sim, source):
    sim.cloud.fail(A, "apiserver_unhealthy")
    killed_while_creating(sim, source())
    assert sim.cloud.clusters()[0].status == "ERROR"
    cleanup = sweep(sim)
    assert {(one.reason, one.state) for one in cleanup.clusters} == {("rollback", "gone")}
    assert (cleanup.ok, left(sim), sim.ledger().state) == (True, [], "failed")
    assert sorted(sim.objects) == ["finished/run.json"]
    sim.cloud.recover()
    assert sim.up(source()).wait().state == "ready"


def test_a_dry_run_shows_it_and_changes_nothing(sim):
    sim.cloud.fail(A, "apiserver_unhealthy")
    killed_while_creating(sim)
    before = dict(sim.objects)
    assert states(sweep(sim, dry_run=True)) == ["delete_pending"]
    assert (sim.objects, sim.where()) == (before, [A])


def test_a_killed_job_whose_create_works_can_still_be_resumed(sim):
    killed_while_creating(sim)
    assert states(sweep(sim)) == []
    assert (sim.up(spec()).wait().state, len(sim.cloud.history)) == ("ready", 1)


def test_a_run_that_is_to_be_kept_on_failure_stays(sim):
    sim.cloud.fail(A, "apiserver_unhealthy")
    killed_while_creating(sim, keep_on_failure=True)
    assert (states(sweep(sim)), sim.where()) == ([], [A])
    assert sim.ledger().clusters[0].wanted


def test_the_latest_up_says_whether_it_is_kept(sim):
    sim.cloud.fail(A, "apiserver_unhealthy")
    for keep in False, True:
        up = sim.up(spec(), keep_on_failure=keep)
        sim.pass_time(90)
        up.kill()
    sim.pass_time(900)
    assert (sim.ledger().state, sim.cloud.clusters()[0].status) == ("creating", "ERROR")
    assert (states(sweep(sim)), sim.where()) == ([], [A])


def test_a_ledger_that_does_not_say_whether_it_is_kept_stays(sim):
    sim.cloud.fail(A, "apiserver_unhealthy")
    killed_while_creating(sim)
    document = json.loads(sim.objects["runs/run.json"][0]) | {"version": 1}
    document["clusters"] = document.pop("resources")
    del document["keep_on_failure"]
    sim.objects.update({"runs/run.json": (json.dumps(document).encode(), next(sim.generations))})
    assert (states(sweep(sim)), sim.where()) == ([], [A])


def test_a_live_up_that_has_yet_to_see_the_failure_goes_on_to_its_next_location(sim):
    sim.cloud.stockout(A)
    up = sim.up(spec(timing={"poll": "5m"}))
    sim.pass_time(60)
    assert sim.cloud.clusters()[0].status == "ERROR"
    cleanup = sweep(sim)
    assert (cleanup.ok, cleanup.clusters, up.wait().state) == (True, (), "ready")
    assert sim.where() == [B]


@pytest.mark.parametrize(("ending", "where"), [("ready", B), ("failed", A)])
def test_a_run_that_is_handed_over_or_kept_after_the_janitors_read_stays(sim, ending, where):
    sim.cloud.stockout(A) if ending == "ready" else sim.cloud.fail(A, "apiserver_unhealthy")
    killed_while_creating(sim)
    janitor, paused = sim.janitor(), []

    def pause(what):
        if what == "before read holds/run.json" and not paused:
            paused.append(sim.up(spec(), keep_on_failure=True))
            janitor.runtime.sleep(1200)

    janitor.step = pause
    assert (janitor.wait().ok, janitor.said("notice")) == (True, [])
    assert (paused[0].wait().state, sim.ledger().state, sim.where()) == (ending, ending, [where])
    assert sim.ledger().clusters[-1].wanted

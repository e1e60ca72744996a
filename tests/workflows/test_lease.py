"""A run in a project that is leased from the emulator's Boskos."""

from pathlib import Path

import pytest

from provisioner.errors import ProvisionError, UsageError
from provisioner.results import CleanupError, ExhaustedError, UpError
from provisioner.state.ledger_format import decode
from tests.support.leases import URL, leased_spec, pool, start_job
from tests.support.virtual import Sim

ONE = {"projects": {"gke-project": ["leased-1"]}}


@pytest.fixture
def sim():
    with Sim() as sim:
        yield sim


def started(sim, spec=None, **options):
    """Return a job whose tests have begun."""
    job = start_job(sim, spec or leased_spec(), **options)
    sim.clock.run(lambda: job.ready_at or job.runtime.dead)
    assert job.ready_at
    return job


def order(sim, *calls):
    return [request.call for request in sim.cloud.requests if request.call in calls]


@pytest.mark.slow
def test_a_run_leases_a_project_deletes_its_cluster_and_releases_it_as_dirty(sim):
    run = start_job(sim, leased_spec(), tests=7200).wait()
    assert [cluster.project for cluster in run.clusters] == ["leased-1"]
    steps = ["boskos.acquire", "clusters.create", "clusters.delete", "boskos.release"]
    assert order(sim, *steps) == steps
    assert pool(sim) == {"leased-1": "dirty"}
    ledger = sim.ledger()
    assert (ledger.lease.state, ledger.finished(sim.now)) == ("released", True)
    assert ledger.lease.left_to_boskos == (run.clusters[0].name,)


def test_leftovers_that_cannot_be_looked_for_are_left_to_boskos(sim):
    sim.cloud.deny("compute.disks.list")
    (job := start_job(sim, leased_spec(leftovers="delete"))).wait()
    assert job.said("warning")[0].startswith("Cannot look for leftovers")
    assert (pool(sim), sim.ledger().finished(sim.now)) == ({"leased-1": "dirty"}, True)


def test_nothing_looks_into_a_released_project_again(sim):
    start_job(sim, leased_spec()).wait()
    sim.pass_time(86400)
    before = len(sim.cloud.requests)
    assert sim.down().wait().ok
    assert sim.janitor().wait().ok
    assert len(sim.cloud.requests) == before
    assert list(sim.objects) == ["finished/run.json"]


def test_a_waiting_run_keeps_its_place_in_the_queue():
    with Sim(boskos=ONE | {"clean_after": "10s"}) as sim:
        sim.cloud.set_boskos_project("leased-1", "busy", "another")
        first = start_job(sim, leased_spec(), run_id="first")
        sim.pass_time(40)
        # This one asks far more often, and would win a free-for-all.
        start_job(sim, leased_spec(timing={"poll": "0.2s"}), run_id="second")
        sim.cloud.set_boskos_project("leased-1", "dirty", "")
        sim.pass_time(15)
        assert sim.cloud.boskos_projects()[0].owner == first.session.run.lease.owner


@pytest.mark.parametrize(
    ("spec", "limit"),
    [
        (leased_spec({"wait": "5m"}), "boskos.wait"),
        (leased_spec(timeout="5m"), "timeout"),
    ],
)
@pytest.mark.parametrize("fault", [None, "error", "hang"])
def test_no_project_in_time_is_worth_trying_again_later(spec, limit, fault):
    with Sim(boskos=ONE) as sim:
        sim.cloud.set_boskos_project("leased-1", "busy", "another")
        if fault:
            sim.cloud.fault("boskos.*", kind=fault)
        job = start_job(sim, spec)
        with pytest.raises(ExhaustedError, match=f"gave no gke-project in .* \\(`{limit}`\\)"):
            job.wait()
        assert 295 < job.ended_at - job.started_at < 303
        assert not sim.objects.get("runs/run.json")


def test_a_server_that_is_away_is_named(sim):
    job = start_job(sim, leased_spec({"url": "http://127.0.0.1:2", "wait": "1m"}))
    with pytest.raises(ExhaustedError, match=r"127\.0\.0\.1:2 gave no .*connection refused"):
        job.wait()
    assert not job.said("warning")


@pytest.mark.parametrize(
    ("boskos", "error", "message"),
    [
        ({"type": "gke"}, UsageError, "has no type gke .* Check boskos.type"),
        ({"url": f"{URL}/typo"}, ProvisionError, "does not answer as Boskos does .HTTP 200"),
    ],
)
def test_a_wrong_type_or_url_fails_within_seconds(sim, boskos, error, message):
    job = start_job(sim, leased_spec(boskos))
    with pytest.raises(error, match=message):
        job.wait()
    assert job.ended_at - job.started_at < 15
    assert not sim.calls("clusters.create")


def test_a_wrong_type_is_named_although_the_first_reply_was_lost(sim):
    sim.cloud.fault("boskos.acquire", status=502, times=1)
    with pytest.raises(UsageError, match="has no type gke "):
        start_job(sim, leased_spec({"type": "gke"})).wait()
    assert [call.status for call in sim.calls("boskos.metric")] == [404]


def test_a_name_that_is_no_project_id_is_released_unused():
    with Sim(boskos={"projects": {"gke-project": ["a/../b"]}}) as sim:
        with pytest.raises(ProvisionError, match="not a project id"):
            start_job(sim, leased_spec()).wait()
        assert pool(sim) == {"a/../b": "dirty"}


@pytest.mark.slow
def test_a_project_whose_reply_was_lost_is_reported_and_left_to_the_reaper(sim):
    sim.cloud.fault("boskos.acquire", kind="drop", when="after", times=1)
    job = started(sim, tests=3600)
    assert "the reply that named it was lost" in job.said("warning")[0]
    sim.pass_time(31 * 60)
    assert pool(sim) == {"leased-1": "dirty", "leased-2": "busy"}
    assert job.wait().lease.project == "leased-2"


def test_lost_replies_never_empty_the_pool(sim):
    sim.cloud.fault("boskos.acquire", kind="garbage", when="after")
    with pytest.raises(ProvisionError, match="Asking again could empty its pool"):
        start_job(sim, leased_spec()).wait()
    assert len(pool(sim)) == 2


@pytest.mark.parametrize("keep", [None, "on-failure", "always"])
def test_a_bare_up_and_keeping_are_refused_before_any_call(sim, keep):
    with pytest.raises(UsageError, match="cannot be kept"):
        start_job(sim, leased_spec(), keep=keep).wait()
    assert not sim.cloud.requests


@pytest.mark.parametrize("during", ["up", "tests"])
def test_a_lost_lease_fails_the_run_which_deletes_its_own_and_leaves_the_new_owner(sim, during):
    job = start_job(sim, leased_spec(), tests=7200)
    sim.pass_time(100 if during == "up" else 1000)
    sim.cloud.set_boskos_project("leased-1", "busy", "another")
    with pytest.raises(
        UpError if during == "up" else ProvisionError, match=r"lease .* is lost"
    ) as e:
        job.wait()
    assert e.value.error_class == "lease"
    assert job.ended_at - job.started_at < 1100
    assert (sim.where(), pool(sim)) == ([], {"leased-1": "busy"})
    # Boskos may have cleaned already, so the delete is still ours to confirm.
    assert (sim.ledger().lease.state, sim.ledger().finished(sim.now)) == ("lost", False)
    assert sim.down().wait().ok
    assert sim.ledger().finished(sim.now)


@pytest.mark.parametrize("fault", ["error", "hang", "garbage"])
def test_25_minutes_with_no_heartbeat_accepted_lose_the_lease_before_the_reaper_comes(sim, fault):
    job = started(sim, tests=7200)
    sim.cloud.fault("boskos.update", kind=fault)
    with pytest.raises(ProvisionError, match="no heartbeat was accepted for 25m"):
        job.wait()
    assert 24 * 60 < job.tests_ended_at - job.ready_at < 26 * 60


@pytest.mark.slow
def test_a_shorter_outage_costs_one_warning(sim):
    job = started(sim, tests=3600)
    sim.cloud.fault("boskos.update", times=45)
    job.wait()
    assert len(job.said("warning")) == 1


@pytest.mark.slow
def test_a_loss_that_only_the_release_shows_still_fails_the_run(sim):
    job = started(sim, tests=1)
    sim.cloud.set_boskos_project("leased-1", "dirty", "")
    with pytest.raises(ProvisionError, match="Boskos refused its release"):
        job.wait()


def test_a_release_whose_reply_was_lost_is_no_lost_lease(sim):
    sim.cloud.fault("boskos.release", kind="drop", when="after", times=1)
    start_job(sim, leased_spec()).wait()
    assert sim.ledger().lease.state == "released"


def test_a_release_that_fails_is_a_warning_and_down_finishes_it(sim):
    sim.cloud.fault("boskos.release", times=12)
    job = start_job(sim, leased_spec())
    job.wait()
    assert "leased-1 is not released (HTTP 503" in job.said("warning")[0]
    assert sim.down().wait().problems == (f"Run run may still hold leased-1 at {URL}.",)
    assert sim.down().wait().ok
    assert pool(sim) == {"leased-1": "dirty"}


@pytest.mark.parametrize("after", [0.05, 100, 1000])
@pytest.mark.parametrize("hanging", [None, "clusters.*"])
def test_after_a_signal_the_project_is_released_within_four_seconds(sim, after, hanging):
    job = start_job(sim, leased_spec(), tests=7200)
    sim.clock.run(lambda: pool(sim))
    sim.pass_time(after)
    if hanging:
        sim.cloud.fault(hanging, kind="hang")
    job.signal()
    sim.pass_time(3.1)
    assert job.runtime.dead
    assert pool(sim) == {"leased-1": "dirty"}


def test_a_failed_up_rolls_back_and_releases():
    with Sim() as sim:
        sim.cloud.stockout("*")
        with pytest.raises(ExhaustedError) as caught:
            start_job(sim, leased_spec()).wait()
        assert (caught.value.run.state, caught.value.run.lease.state) == ("failed", "released")
        assert (sim.where(), pool(sim)) == ([], {"leased-1": "dirty"})


def test_down_releases_the_lease_of_a_killed_run(sim):
    started(sim).kill()
    assert sim.down().wait().ok
    assert (sim.cloud.clusters(), pool(sim)) == ([], {"leased-1": "dirty"})


def test_the_janitor_deletes_a_killed_runs_own_cluster_and_never_calls_boskos(sim):
    started(sim).kill()
    sim.pass_time(7 * 3600)
    sim.cloud.set_boskos_project("leased-1", "busy", "another")
    before = len(sim.cloud.requests)
    assert sim.janitor().wait().ok
    assert not [one for one in sim.cloud.requests[before:] if one.call.startswith("boskos")]
    assert (sim.cloud.clusters(), pool(sim)) == ([], {"leased-1": "busy"})


def test_a_down_from_inside_the_tests_is_no_lost_lease(sim):
    job = started(sim, tests=3600)
    assert sim.down().wait().ok
    job.wait()
    assert job.tests_ended_at - job.ready_at == pytest.approx(3600, abs=1)
    assert len(sim.calls("boskos.release")) == 1


@pytest.mark.slow
def test_a_job_does_not_wait_for_a_network_that_boskos_will_wipe(sim):
    job = start_job(sim, leased_spec(profile={"create_network": True}))
    job.wait()
    assert job.ended_at - job.tests_ended_at < 10
    assert len(sim.ledger().lease.left_to_boskos) > 2
    assert sim.ledger().finished(sim.now)


@pytest.mark.slow
def test_what_an_earlier_run_of_the_id_left_in_another_project_stays_on_record(sim):
    first = start_job(sim, leased_spec())
    sim.pass_time(100)
    sim.cloud.set_boskos_project("leased-1", "busy", "another")
    sim.cloud.fault("clusters.delete", status=403, path_contains="leased-1")
    with pytest.raises(UpError):
        first.wait()
    with pytest.raises(CleanupError):
        start_job(sim, leased_spec()).wait()
    assert [one.project for one in sim.ledger().clusters if not one.gone] == ["leased-1"]


def test_the_first_ledger_with_a_lease_still_holds_it():
    data = (Path(__file__).parents[1] / "state/samples/ledger-v2-lease.json").read_bytes()
    run = decode(data, "sample")
    assert (run.lease.project, run.lease.state) == ("leased-1", "held")

"""Resuming after a kill, and `down`."""

import pytest

from provisioner.errors import UsageError
from provisioner.resources.by_label import SearchLimits, find_run
from provisioner.state.store import HeldError
from provisioner.workflows.down import down
from tests.support.meddling import HOUR, kill_at, refuse_writes, spec, states, world
from tests.support.runs import A, B
from tests.support.virtual import PROJECT, Sim


@pytest.fixture
def sim():
    with world() as sim:
        yield sim


@pytest.mark.parametrize("moment", ["before clusters.create", "after clusters.", "after operat"])
def test_up_after_a_kill_adopts_its_clusters_and_makes_no_duplicate(sim, moment):
    kill_at(sim.up(spec(count=2)), moment)
    run = sim.up(spec(count=2)).wait()
    assert (run.state, len(run.attempts), len(sim.cloud.history)) == ("ready", 1, 2)


def test_resuming_a_ready_run_creates_nothing_and_starts_its_ttl_again(sim):
    first = sim.up(spec()).wait()
    again = sim.up(spec()).wait()
    (cluster,) = sim.cloud.history
    assert int(cluster.labels["provision-expires"]) == again.expires_at > first.expires_at


@pytest.mark.parametrize("was_ready", [True, False])
def test_a_resume_fails_if_the_ttl_passes_before_it_is_renewed(sim, was_ready):
    short = spec(ttl="20m", timeout="15m")
    first = sim.up(short)
    first.wait() if was_ready else kill_at(first, "after operations.get")
    sim.pass_time(sim.ledger().expires_at - sim.now - 20)
    sim.cloud.fault("clusters.setResourceLabels", kind="hang")
    run = sim.up(short).wait()
    assert (run.state, run.failure.error_class, run.exhausted) == ("failed", "timeout", True)
    assert "its `ttl` passed" in run.failure.message
    assert bool(sim.cloud.history[0].delete_accepted_at) != was_ready


def test_a_resume_is_refused_beside_a_live_up_or_with_another_spec(sim):
    up = sim.up(spec())
    sim.pass_time(10)
    with pytest.raises(HeldError):
        sim.up(spec()).wait()
    up.kill()
    with pytest.raises(UsageError, match="The spec has changed"):
        sim.up(spec(count=2)).wait()
    assert len(sim.cloud.history) == 1


def test_a_fresh_start_deletes_what_the_last_run_of_its_id_left(sim):
    sim.up(spec()).wait()
    kill_at(sim.down(), "before clusters.delete")
    run = sim.up(spec(location=B)).wait()
    assert (run.state, sim.where()) == ("ready", [B])


def test_down_deletes_only_its_run_and_is_repeatable(sim):
    sim.up(spec(count=2)).wait()
    sim.up(spec(location=B), "other").wait()
    cleanup = sim.down().wait()
    assert (cleanup.ok, states(cleanup), sim.where()) == (True, ["gone", "gone"], [B])
    asked = len(sim.cloud.requests)
    assert (sim.down().wait().ok, len(sim.cloud.requests)) == (True, asked)


def test_down_takes_a_single_profile(sim):
    sim.up(spec({"name": "web"}, {"name": "db", "location": B})).wait()
    with pytest.raises(UsageError, match=r"There is no profile wbe\. The run has db, web"):
        sim.down(profile="wbe").wait()
    assert (sim.down(profile="web").wait().ok, sim.where()) == (True, [B])


def test_down_waits_out_a_busy_cluster(sim):
    (record,) = sim.up(spec()).wait().clusters
    sim.cloud.start_maintenance(PROJECT, A, record.name, "20m", "upgrade")
    assert not sim.down(until="now").wait().ok
    assert (sim.down().wait().ok, sim.cloud.clusters()) == (True, [])


def test_down_waits_out_a_stuck_create_and_records_how_it_ended(sim):
    sim.cloud.stockout(A, slow=True)
    kill_at(sim.up(spec()), "after clusters.create")
    (pending,) = sim.down(timeout=300).wait().remaining
    assert pending.error == "It cannot be deleted until its create has ended."
    assert (sim.down().wait().ok, len(sim.calls("clusters.delete"))) == (True, 1)
    assert sim.ledger().clusters[0].failure.error_class == "stockout"


def test_down_repeats_a_delete_that_failed(sim):
    sim.up(spec()).wait()
    sim.cloud.fail_delete(times=2)
    assert (sim.down().wait().ok, len(sim.calls("clusters.delete"))) == (True, 3)


def test_a_delete_that_always_fails_is_reported_and_stays_in_the_ledger(sim):
    sim.up(spec()).wait()
    sim.cloud.fail_delete(message="The network is still in use.")
    (left,) = sim.down().wait().remaining
    assert left.error.startswith("The network is still in use.")
    assert sim.ledger().clusters[0].state == "delete_pending"


def test_down_carries_on_past_a_cluster_that_it_cannot_delete(sim):
    sim.up(spec(count=2)).wait()
    sim.cloud.fault("clusters.delete", status=403, path_contains="app-0")
    cleanup = sim.down().wait()
    assert states(cleanup) == ["delete_pending", "gone"]
    assert "does not have permission" in cleanup.remaining[0].error


def test_a_delete_that_lost_its_reply_counts_as_accepted(sim):
    sim.up(spec()).wait()
    sim.cloud.fault("clusters.delete", kind="drop", when="after", times=1)
    cleanup = sim.down(until="now").wait()
    assert (cleanup.ok, states(cleanup), cleanup.clusters[0].error) == (True, ["deleting"], None)
    assert len(sim.calls("clusters.delete")) == 1


def test_down_stops_a_live_up_from_creating(sim):
    sim.cloud.stockout(A)
    up = sim.up(spec())
    sim.pass_time(10)
    assert sim.down().wait().ok
    assert (up.wait().state, len(sim.cloud.history), sim.cloud.clusters()) == ("down", 1, [])


def test_a_down_that_cannot_stop_a_live_up_does_not_claim_success(sim):
    sim.cloud.stockout(A)
    sim.up(spec())
    sim.pass_time(10)
    (problem,) = refuse_writes(sim.down()).wait().problems
    assert problem == "Run run is not marked as down, so a live `up` may go on creating."


def test_an_old_down_that_gets_its_store_back_spares_the_next_run_of_the_id(sim):
    sim.up(spec()).wait()
    sim.pass_time(HOUR)
    old = refuse_writes(sim.down())
    sim.pass_time(10)
    up = sim.up(spec(location=B))
    sim.pass_time(10)
    old.step = lambda what: None
    assert (old.wait().ok, up.wait().state, sim.where()) == (True, "ready", [B])


def test_without_a_ledger_down_finds_the_run_by_its_labels():
    with Sim() as sim:
        sim.up(spec(count=2)).wait()
        sim.up(spec(location=B), "other").wait()
        sim.objects.clear()
        by_label = sim.start(
            lambda world: down(world, [find_run(world, "run", {PROJECT: ()}, SearchLimits(60))[0]])
        )
        assert (states(by_label.wait()), sim.where(), sim.objects) == (["gone"] * 2, [B], {})

import pytest

from tests.support.runs import FIXED, A, B, C, trail
from tests.support.virtual import Sim, spec

MINUTE = 60


@pytest.fixture
def sim():
    return Sim(durations=FIXED)


@pytest.fixture
def blind():
    """Compute cannot be read, so a stockout gives no evidence."""
    return Sim(durations=FIXED, compute_forbidden=True)


def minutes_to_ready(up):
    return round((up.ready_at - up.started_at) / MINUTE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "shown_by", [{}, {"compute_shows": False, "conditions_show": True}], ids=["compute", "gke"]
)
def test_evidence_starts_the_next_location_and_up_does_not_wait_for_the_loser(sim, shown_by):
    sim.cloud.stockout(A, slow=True, **shown_by)
    up = sim.up(spec())
    run = up.wait()
    assert (trail(run), minutes_to_ready(up)) == ([(A, "abandoned"), (B, "won")], 8)
    assert up.ended_at - up.ready_at < 5
    assert [record.state for record in run.clusters] == ["delete_pending", "ready"]


@pytest.mark.slow
def test_whoever_deletes_the_loser_records_its_final_error(sim):
    sim.cloud.stockout(A, slow=True)
    sim.up(spec()).wait()
    assert sim.down().wait().ok
    assert sim.ledger().clusters[0].failure.error_class == "stockout"


def test_a_suspected_attempt_may_still_win(sim):
    sim.cloud.fail(A, "late_capacity", after="6m")
    run = sim.up(spec()).wait()
    assert (trail(run), sim.where()) == ([(A, "won"), (B, "abandoned")], [A])


@pytest.mark.slow
def test_a_stuck_loser_s_healthy_sibling_is_awaited_and_deleted():
    sim = Sim(durations={**FIXED, "compute_shows": "1m"})
    sim.cloud.stockout(A, slow=True, times=1)
    sim.cloud.fail(A, "late_capacity", after="9m", compute_shows=False, machines_after="1m")
    run = sim.up(spec(count=2)).wait()
    assert [record.state for record in run.clusters[:2]] == ["delete_pending", "deleting"]


def test_a_silent_loser_is_awaited_only_until_the_grace_has_passed(blind):
    blind.cloud.stockout(A, slow=True)
    up = blind.up(spec(hedge_after=0))
    assert up.wait().clusters[0].state == "delete_pending"
    assert (minutes_to_ready(up), round((up.ended_at - up.started_at) / MINUTE)) == (5, 10)


@pytest.mark.slow
def test_wait_cleanup_stays_until_the_loser_has_gone(sim):
    sim.cloud.stockout(A, slow=True)
    sim.up(spec(), wait_cleanup=True).wait()
    assert [one.location for one in sim.cloud.clusters()] == [B]


@pytest.mark.slow
def test_evidence_moves_nothing_where_stockouts_are_not_retried(sim):
    sim.cloud.stockout(A, slow=True)
    assert trail(sim.up(spec(retry_on=["bringup"])).wait()) == [(A, "stockout")]


def test_a_symptom_after_evidence_is_the_stockout(sim):
    message = "All cluster resources were brought up, but: only 0 nodes out of 3 have registered."
    sim.cloud.stockout(A, slow=True, after="4m", message=message)
    assert trail(sim.up(spec()).wait()) == [(A, "stockout"), (B, "won")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario",
    [
        {"compute_forbidden": True},
        {"instance_groups_while_provisioning": False},
        {"faults": [{"call": "instanceGroupManagers.*", "kind": "hang"}]},
        {"faults": [{"call": "instanceGroupManagers.*", "kind": "garbage"}]},
        {"faults": [{"call": "instanceGroupManagers.*", "status": 500}]},
    ],
)
def test_trouble_with_compute_costs_nothing_and_is_mentioned_once(sim, scenario):
    usual, troubled = sim.up(spec(count=3)), Sim(durations=FIXED, **scenario).up(spec(count=3))
    assert usual.wait().state == troubled.wait().state == "ready"
    assert troubled.ended_at < usual.ended_at + 1
    assert (len(troubled.said("notice", "warning")), usual.said("notice", "warning")) == (1, [])


@pytest.mark.slow
def test_nothing_hedges_unasked(blind):
    blind.cloud.stockout(A, slow=True)
    up = blind.up(spec())
    assert (trail(up.wait()), minutes_to_ready(up)) == ([(A, "stockout"), (B, "won")], 40)


@pytest.mark.slow
def test_a_hedge_starts_once_the_attempt_is_old(blind):
    blind.cloud.stockout(A, slow=True)
    up = blind.up(spec(hedge_after="10m"))
    assert (trail(up.wait()), minutes_to_ready(up)) == ([(A, "abandoned"), (B, "won")], 15)


@pytest.mark.parametrize("max_parallel", [1, 2, 3])
def test_max_parallel_bounds_the_hedges(sim, max_parallel):
    sim.up(spec(hedge_after=0, max_parallel=max_parallel)).wait()
    assert (len(sim.cloud.history), len(sim.where())) == (max_parallel, 1)


@pytest.mark.slow
def test_attempts_with_evidence_do_not_count_against_max_parallel(sim):
    sim.cloud.stockout("us-central1-*", slow=True)
    run = sim.up(spec(max_parallel=1)).wait()
    assert trail(run) == [(A, "abandoned"), (B, "abandoned"), (C, "won")]


@pytest.mark.slow
def test_a_hedge_hides_a_slow_broken_bring_up_only_until_it_is_deleted(sim):
    sim.cloud.fail(A, "apiserver_unhealthy")
    assert sim.up(spec(hedge_after="1m")).wait().state == "ready"
    down = sim.down()
    down.wait()
    assert "already given up, it ended with bringup" in down.said("warning")[0]


def test_a_broken_bring_up_on_a_candidate_fails_the_run(sim):
    sim.cloud.fail(B, "apiserver_unhealthy", after="2m")
    run = sim.up(spec(hedge_after=0)).wait()
    assert (run.failure.error_class, sim.where()) == ("bringup", [])


def test_a_location_s_own_error_drops_only_the_racing_attempt(sim):
    sim.cloud.fail(B, "unsupported_machine_type")
    run = sim.up(spec(hedge_after=0, retry_locations=[B])).wait()
    assert trail(run) == [(A, "won"), (B, "unsupported_location")]


@pytest.mark.slow
@pytest.mark.parametrize("refused", [True, False])
@pytest.mark.parametrize("scope", ["regional_cpus", "project_cpus"])
def test_quota_held_by_our_own_loser_is_waited_for(scope, refused):
    sim = Sim(durations=FIXED, quota={scope: 12, "refused": refused})
    sim.cloud.stockout(A)
    run = sim.up(spec(machine_type="e2-standard-4")).wait()
    assert [(a.location, a.outcome) for a in run.attempts] == [
        (A, "failed"),
        (B, "deferred"),
        (B, "won"),
    ]


@pytest.mark.slow
def test_a_range_held_by_our_own_loser_is_waited_for(sim):
    sim.cloud.stockout(A)
    run = sim.up(spec(private_nodes=True, master_range="172.16.0.0/28")).wait()
    assert trail(run) == [(A, "stockout"), (B, "network"), (B, "won")]


def test_a_second_quota_error_is_real(sim):
    sim.cloud.stockout(A)
    sim.cloud.fail(B, "quota")
    run = sim.up(spec()).wait()
    assert trail(run) == [(A, "stockout"), (B, "quota_location"), (B, "quota_location")]
    assert (run.state, run.exhausted) == ("failed", False)


def test_quota_in_another_region_is_not_blamed_on_our_loser(sim):
    sim.cloud.stockout(A)
    sim.cloud.fail(C, "quota")
    assert trail(sim.up(spec(retry_locations=[C])).wait()) == [
        (A, "stockout"),
        (C, "quota_location"),
    ]


@pytest.mark.slow
def test_a_stuck_attempt_that_holds_the_quota_does_not_block_another_region():
    sim = Sim(durations=FIXED, quota={"regional_cpus": 12})
    sim.cloud.stockout(A, slow=True)
    up = sim.up(spec(machine_type="e2-standard-4"))
    assert trail(up.wait()) == [(A, "abandoned"), (B, "quota_location"), (C, "won")]
    assert minutes_to_ready(up) == 8


@pytest.mark.slow
def test_a_hundred_clusters_are_polled_in_batches_and_noticed_within_one_poll():
    sim = Sim()
    run = sim.up(spec(count=100)).wait()
    ready_at = {one.name: one.ready_at for one in sim.cloud.history}
    assert max(record.ended_at - ready_at[record.name] for record in run.clusters) < 5 + 2
    times = [r.at for r in sim.cloud.requests if r.call.startswith(("clusters", "operations"))]
    second_minute = [at for at in times if MINUTE <= at - times[0] < 2 * MINUTE]
    assert 0 < len(second_minute) <= 300


def test_a_hanging_create_holds_up_no_other_cluster(sim):
    sim.cloud.fault("clusters.create", kind="hang", times=1)
    sim.cloud.stockout(A, name_prefix="other")
    run = sim.up(spec({"name": "hangs"}, {"name": "other"})).wait()
    moved = next(attempt for attempt in run.attempts if attempt.location == B)
    assert (run.state, moved.started_at - run.started_at < 40) == ("ready", True)


@pytest.mark.slow
def test_quota_is_not_awaited_from_a_loser_that_cannot_be_deleted():
    sim = Sim(durations=FIXED, quota={"regional_cpus": 12})
    sim.cloud.stockout(A)
    sim.cloud.fail_delete(A)
    run = sim.up(spec(machine_type="e2-standard-4", retry_on=["stockout", "quota_location"])).wait()
    assert trail(run)[1:] == [(B, "quota_location"), (B, "quota_location"), (C, "won")]


def test_quota_is_not_awaited_from_a_stuck_create_where_the_error_allows_a_move():
    sim = Sim(durations=FIXED, quota={"regional_cpus": 24})
    sim.cloud.stockout(A, times=1)
    sim.cloud.stockout(A, slow=True)
    keys = {"count": 2, "machine_type": "e2-standard-4", "retry_on": ["stockout", "quota_location"]}
    up = sim.up(spec(**keys))
    assert (trail(up.wait())[-1], minutes_to_ready(up) < 7) == ((C, "won"), True)


@pytest.mark.slow
def test_a_listing_that_lags_is_soon_distrusted(sim):
    def frozen(listing):
        return {"clusters": [{**c, "status": "PROVISIONING"} for c in listing.get("clusters", ())]}

    sim.rewrite_replies("clusters.list", frozen)
    up = sim.up(spec(count=20))
    assert (up.wait().state, up.ready_at - up.started_at < 5 * MINUTE + 45) == ("ready", True)


@pytest.mark.slow
def test_wait_cleanup_does_not_outlast_the_ttl(sim):
    sim.cloud.stockout(A, slow=True)
    up = sim.up(spec(ttl="20m"), wait_cleanup=True)
    up.wait()
    assert round((up.ended_at - up.started_at) / MINUTE) == 20

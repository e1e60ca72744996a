import pytest

from tests.support.pools import GPU, L4, A, B, C, live_pools, pool_sim, tries, with_pools
from tests.support.runs import trail

RESERVED = {"name": "big", "machine_type": "n2-standard-8", "num_nodes": 1}


@pytest.fixture
def sim():
    with pool_sim() as sim:
        yield sim


@pytest.mark.slow
def test_with_a_choice_all_further_pools_are_created_on_their_own_and_side_by_side(sim):
    up = sim.up(with_pools(GPU, RESERVED))
    run = up.wait()
    default, gpu, big = sim.cloud.clusters()[0].pools
    assert (default.serial, len(sim.calls("nodePools.create"))) == (0, 2)
    gpu, big = gpu.body, big.body
    assert (gpu["name"], big["name"]) == (f"gpu-{run.pools[0].token[:8]}", "big")
    assert gpu["config"]["resourceLabels"]["provision-token"] == run.pools[0].token
    assert gpu["config"]["labels"]["provision-pool"] == "gpu"
    assert up.ready_at - up.started_at < 300 + 120 + 15


def test_without_a_choice_the_pools_are_in_the_clusters_create(sim):
    run = sim.up(with_pools(RESERVED)).wait()
    assert (run.state, run.pools, sim.calls("nodePools.create")) == ("ready", (), [])


@pytest.mark.slow
def test_a_starved_pool_tries_every_zone_and_then_the_next_machine(sim):
    sim.cloud.stockout("us-central1-*", machine_type=L4)
    up = sim.up(with_pools({**GPU, "fallbacks": ["g2-standard-4"]}, RESERVED))
    run = up.wait()
    *failed, last = tries(run)
    assert (failed[0], last) == ((A, "stockout"), (A, "won"))
    assert len(failed) == len(set(failed)) > 1
    assert run.pools[-1].choice.machine_type == "g2-standard-4"
    assert (len(sim.cloud.history), tries(run, "big")) == (1, [(A, "won")])
    assert live_pools(sim) == [("big", A), ("default", A), ("gpu", A)]
    assert up.said("pool")[2].startswith(f"app: pool gpu: {A} is out of {L4}+nvidia-l4 (stockout")


@pytest.mark.slow
def test_the_next_choice_starts_beside_a_stuck_pool_which_stays_in_the_ledger(sim):
    sim.cloud.fail(A, "slow_stockout", machine_type=L4, conditions_show=True)
    up = sim.up(with_pools())
    run = up.wait()
    assert tries(run) == [(A, "lost"), (B, "won")]
    assert up.ended_at - up.started_at < 12 * 60
    assert (run.pools[0].state, len(sim.calls("operations.cancel"))) == ("delete_pending", 1)
    sim.pass_time(40 * 60)
    sim.janitor().wait()
    assert live_pools(sim) == [("default", A), ("gpu", B)]
    assert len(sim.calls("operations.cancel")) == 1


@pytest.mark.slow
def test_only_a_pool_that_is_out_of_choices_moves_the_cluster(sim):
    sim.cloud.stockout("us-central1-*", machine_type=L4)
    run = sim.up(with_pools(retry_locations=[B, "us-east1-c"])).wait()
    # A cluster in zone b would only try the same zones again.
    assert trail(run) == [(A, "stockout"), ("us-east1-c", "won")]
    assert (run.attempts[0].failed_pool, sim.where()) == ("gpu", ["us-east1-c"])


def test_a_run_that_is_out_of_choices_names_each_and_leaves_nothing(sim):
    sim.cloud.stockout("us-central1-*", machine_type=L4)
    run = sim.up(with_pools(retry_locations=[B]), wait_cleanup=True).wait()
    assert (run.failure.error_class, run.exhausted) == ("stockout", True)
    assert f"\n    {L4}+nvidia-l4 in {C}: stockout after" in run.failure.message
    assert f"{B}: skipped" in run.failure.message
    assert sim.cloud.clusters() == []


@pytest.mark.slow
@pytest.mark.parametrize(("retry_on", "state"), [("stockout", "failed"), ("bringup", "ready")])
def test_a_broken_pool_is_retried_only_if_the_spec_says_so(sim, retry_on, state):
    sim.cloud.fail(A, "nodes_not_registered", only="pools")
    run = sim.up(with_pools(retry_locations=["us-east1-c"], retry_on=retry_on)).wait()
    assert (run.state, len(sim.cloud.history)) == (state, 1)
    assert tries(run) == [(A, "bringup"), (B, "won")][: 1 + (state == "ready")]


@pytest.mark.slow
@pytest.mark.parametrize("status", ["DEGRADED", "ERROR"])
def test_a_failed_pool_is_not_held_against_its_cluster(status):
    sim = pool_sim(pools={"cluster_after_failure": status, "failed_status": "RUNNING_WITH_ERROR"})
    sim.cloud.fail(A, "slow_stockout", machine_type=L4)
    sim.cloud.stockout(B, machine_type=L4)
    sim.cloud.fail_delete(pool="gpu")
    run = sim.up(with_pools(hedge_after="1m"), readiness=True).wait()
    assert (run.state, tries(run)[2], len(sim.cloud.history)) == ("ready", (C, "won"), 1)


@pytest.mark.slow
def test_a_loser_that_fails_after_the_hand_over_leaves_the_run_ready():
    sim = pool_sim(pools={"cluster_after_failure": "ERROR"})
    sim.cloud.fail(A, "slow_stockout", machine_type=L4)
    sim.up(with_pools()).wait()
    sim.pass_time(2400)
    run = sim.up(with_pools()).wait()
    assert (run.state, run.failure, run.clusters[0].failure) == ("ready", None, None)


@pytest.mark.slow
def test_a_hedge_races_the_pools_choices_and_not_its_cluster(sim):
    sim.cloud.fail(A, "late_capacity", machine_type=L4, compute_shows=False)
    run = sim.up(with_pools(retry_locations=["us-east1-c"], hedge_after="6m")).wait()
    assert (tries(run)[-1], len(sim.cloud.history)) == ((B, "won"), 1)


@pytest.mark.slow
def test_a_create_that_is_refused_as_busy_is_waited_out():
    sim = pool_sim(pools={"side_by_side": False})
    sim.cloud.fail(A, "slow_stockout", machine_type=L4, conditions_show=True)
    up = sim.up(with_pools())
    assert tries(up.wait()) == [(A, "stockout"), (B, "won")]
    assert sum("busy" in line for line in up.said("notice")) <= 4


@pytest.mark.slow
def test_a_pool_that_cannot_start_beside_the_stuck_one_lets_the_next_location_race():
    sim = pool_sim(pools={"side_by_side": False})
    sim.cloud.fail(A, "slow_stockout", machine_type=L4, conditions_show=True)
    up = sim.up(with_pools(retry_locations=["us-east1-c"]))
    assert trail(up.wait())[-1] == ("us-east1-c", "won")
    assert up.ready_at - up.started_at < 20 * 60


@pytest.mark.slow
def test_a_next_choice_that_only_meets_passing_faults_starts_no_second_cluster(sim):
    sim.cloud.fail(A, "slow_stockout", machine_type=L4, conditions_show=True)
    sim.cloud.fault("nodePools.create", skip=1, times=5)
    run = sim.up(with_pools(retry_locations=["us-east1-c"])).wait()
    assert (tries(run)[-1], len(sim.cloud.history)) == ((B, "won"), 1)


def test_any_for_the_default_pool_does_not_excuse_a_further_pools_unsupported_machine(sim):
    sim.cloud.fail(A, "unsupported_machine_type", machine_type=L4)
    pool = {**GPU, "node_locations": [A]}
    run = sim.up(with_pools(pool, node_locations="any", retry_locations=[])).wait()
    assert (run.failure.error_class, len(sim.cloud.history)) == ("unsupported_location", 1)


def test_a_killed_up_resumes_with_the_pool_that_it_sent(sim):
    first = sim.up(with_pools())
    first.step = lambda what: what == "after nodePools.create" and first.kill()
    sim.pass_time(360)
    run = sim.up(with_pools()).wait()
    assert (tries(run), len(sim.calls("nodePools.create"))) == ([(A, "won")], 1)


@pytest.mark.slow
def test_the_board_sends_the_next_job_past_the_zone_that_had_no_gpus(sim):
    sim.cloud.stockout(A, machine_type=L4)
    sim.up(with_pools()).wait()
    run = sim.up(with_pools(), "next").wait()
    assert (trail(run), tries(run)) == ([(A, "won")], [(B, "won")])


@pytest.mark.slow
def test_each_choice_of_the_default_pool_is_a_new_cluster(sim):
    sim.cloud.stockout("us-central1-*", machine_type="n2-standard-8")
    keys = {"machine_type": "n2-standard-8", "fallbacks": ["e2-standard-8"]}
    up = sim.up(with_pools(location="us-central1", node_locations="any", **keys))
    asked = [(a.choices[0].machine_type, *a.choices[0].zones) for a in up.wait().attempts]
    zones = [f"us-central1-{letter}" for letter in "abcf"]
    assert asked == [*(("n2-standard-8", zone) for zone in zones), ("e2-standard-8", A)]
    assert up.said("attempt_failed")[0].startswith(f"app: {A} is out of n2-standard-8 (")
    assert up.said("attempt_started")[1].endswith(f"n2-standard-8 in {B} (2 of 8)")


@pytest.mark.slow
def test_a_zonal_clusters_default_pool_tries_its_own_zone_first(sim):
    sim.cloud.stockout(B)
    run = sim.up(with_pools(location=B, node_locations="any")).wait()
    assert [(a.location, *a.choices[0].zones) for a in run.attempts] == [(B, B), (B, A)]

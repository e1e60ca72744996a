import pytest

from tests.support.pools import L4, A, live_pools, pool_sim, with_pools


def with_a_stuck_pool(**scenario):
    sim = pool_sim(**scenario)
    sim.cloud.fail(A, "slow_stockout", machine_type=L4, conditions_show=True)
    assert sim.up(with_pools()).wait().state == "ready"
    return sim


@pytest.mark.slow
def test_pools_go_with_their_cluster():
    sim = pool_sim()
    sim.up(with_pools()).wait()
    assert sim.down().wait().remaining == ()
    assert (sim.cloud.clusters(), sim.calls("nodePools.delete")) == ([], [])
    assert sim.ledger().finished(sim.now)


@pytest.mark.slow
def test_the_pools_beside_a_stuck_one_stop_billing_and_the_job_is_not_held_up():
    sim = with_a_stuck_pool()
    down = sim.down(until="accepted")
    cleanup = down.wait()
    assert (cleanup.remaining, live_pools(sim)) == ((), [("gpu", A)])
    assert "until the create of its pool gpu-" in cleanup.clusters[0].error
    assert down.ended_at - down.started_at < 10
    sim.down().wait()
    assert sim.cloud.clusters() == []


@pytest.mark.slow
def test_the_janitor_does_the_same_without_a_ledger():
    sim = with_a_stuck_pool()
    sim.objects.clear()
    (cluster,) = sim.cloud.clusters()
    labels = {**cluster.labels, "provision-expires": "1"}
    sim.cloud.set_labels("ci-project", A, cluster.name, labels)
    sim.janitor(scan=["ci-project"], until="now").wait()
    assert live_pools(sim) == [("gpu", A)]


@pytest.mark.slow
def test_a_cancelled_create_ends_without_a_warning():
    sim = pool_sim(pools={"cancel": "accept"})
    sim.cloud.fail(A, "slow_stockout", machine_type=L4, conditions_show=True)
    up = sim.up(with_pools(), wait_cleanup=True)
    assert up.wait().pools[0].gone
    assert (up.said("warning"), up.ended_at - up.ready_at < 120) == ([], True)


@pytest.mark.slow
def test_down_stays_for_a_create_that_it_has_cancelled():
    sim = pool_sim(pools={"cancel": "accept"})
    sim.cloud.fail("*", "slow_stockout", machine_type=L4, conditions_show=True)
    up = sim.up(with_pools())
    sim.pass_time(480)
    up.kill()
    sim.down(until="accepted").wait()
    assert sim.where() == []

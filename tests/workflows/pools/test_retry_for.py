import pytest

from tests.support.pools import L4, A, B, pool_sim, tries, with_pools
from tests.support.runs import trail
from tests.support.virtual import spec


@pytest.fixture
def sim():
    with pool_sim() as sim:
        yield sim


def most_at_once(sim):
    def alive(at):
        return sum(one.created_at <= at < (one.gone_at or sim.now + 1) for one in sim.cloud.history)

    return max(alive(one.created_at) for one in sim.cloud.history)


@pytest.mark.slow
def test_the_locations_are_tried_again_until_one_has_machines(sim):
    sim.cloud.stockout("*")
    up = sim.up(spec(retry_locations=[B], retry_for="1h"))
    sim.pass_time(20 * 60)
    sim.cloud.recover()
    *failed, (_, last) = trail(up.wait())
    assert (failed[:4], last) == ([(A, "stockout"), (B, "stockout")] * 2, "won")
    assert most_at_once(sim) <= 2
    assert "app: every choice is empty, so going round again in 2m (`retry_for`)" in up.said()


@pytest.mark.slow
def test_it_ends_with_the_stockout_once_the_time_has_passed(sim):
    sim.cloud.stockout("*")
    up = sim.up(spec(retry_locations=[B], retry_for="20m"))
    run = up.wait()
    assert (run.failure.error_class, run.exhausted) == ("stockout", True)
    assert run.failure.message.startswith("app is still out of locations after 20m (`retry_for`)")
    assert len(run.failure.message.splitlines()) == 3
    assert 20 * 60 <= up.ended_at - up.started_at < 22 * 60


@pytest.mark.slow
def test_only_stockouts_are_waited_out(sim):
    sim.cloud.fail(A, "nodes_not_registered")
    sim.cloud.stockout(B)
    run = sim.up(spec(retry_locations=[B], retry_on="stockout,bringup", retry_for="55m")).wait()
    assert trail(run).count((A, "bringup")) == 1 < trail(run).count((B, "stockout"))


@pytest.mark.slow
def test_a_stuck_create_gets_no_twin_while_the_other_location_is_tried_again(sim):
    sim.cloud.fail(A, "slow_stockout")
    sim.cloud.stockout(B, times=3)
    run = sim.up(spec(retry_locations=[B], retry_for="1h")).wait()
    assert [location for location, _ in trail(run)] == [A, B, B, B, B]


@pytest.mark.slow
def test_a_pool_goes_round_again_in_the_cluster_that_it_has(sim):
    sim.cloud.stockout("*", machine_type=L4)
    up = sim.up(with_pools(retry_for="1h"))
    sim.pass_time(25 * 60)
    sim.cloud.recover()
    run = up.wait()
    assert (run.state, len(sim.cloud.history)) == ("ready", 1)
    assert tries(run).count((A, "stockout")) > 2


@pytest.mark.slow
def test_one_running_cluster_is_kept_while_a_pool_tries_two_regions_in_turn(sim):
    sim.cloud.stockout("*", machine_type=L4)
    up = sim.up(with_pools(retry_locations=["us-east1-c"], retry_for="50m"))
    for _ in range(50):
        sim.pass_time(60)
        assert sum(one.status == "RUNNING" for one in sim.cloud.clusters()) <= 1
    assert [location for location, _ in trail(up.wait())][:3] == [A, "us-east1-c", A]
    assert sim.where() == []

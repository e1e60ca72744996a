import pytest

from tests.guarantees.pools.crash_sweep import RECOVERIES, VICTIMS, sweep
from tests.guarantees.pools.simulation import POOLS


@pytest.mark.slow
def test_a_few_seeds_break_no_promise():
    assert [POOLS.simulate(seed).failure for seed in range(5)] == [None] * 5


@pytest.mark.slow
def test_more_seeds_break_no_promise_and_meet_each_kind_of_trouble():
    # A pool meets a silent stockout in few seeds, and 390 is one.
    outcomes = [POOLS.simulate(seed) for seed in (*range(5, 150), 390)]
    assert [outcome.failure for outcome in outcomes if outcome.failure] == []
    assert set().union(*(outcome.happened for outcome in outcomes)) >= {
        *(f"a pool's try by {cause}" for cause in ("failover", "evidence", "hedge", "repeat")),
        *(f"a pool met {kind}" for kind in ("silent_stockout", "nodes_not_registered", "quota")),
        "a pool moved its cluster",
        "went round again",
        "a create was cancelled",
        "a pool's create got no answer",
        "a stranger copied a pool",
    }


@pytest.mark.slow
@pytest.mark.parametrize("recovery", RECOVERIES)
@pytest.mark.parametrize("victim", VICTIMS)
def test_nothing_is_left_after_a_kill_at_a_sample_of_the_steps(victim, recovery):
    assert sweep(victim, recovery, "refuse", every=19) >= 2

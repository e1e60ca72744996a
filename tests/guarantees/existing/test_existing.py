import pytest

from tests.guarantees.existing.crash_sweep import RECOVERIES, VICTIMS, sweep
from tests.guarantees.existing.simulation import EXISTING


@pytest.mark.slow
def test_a_few_seeds_break_no_promise():
    assert [EXISTING.simulate(seed).failure for seed in range(3)] == [None] * 3


@pytest.mark.slow
def test_more_seeds_break_no_promise_and_meet_each_kind_of_trouble():
    outcomes = [EXISTING.simulate(seed) for seed in range(3, 100)]
    assert [outcome.failure for outcome in outcomes if outcome.failure] == []
    assert set().union(*(outcome.happened for outcome in outcomes)) >= {
        "jobs shared a cluster",
        "a job was killed",
        "ledgers lost",
        "a cluster was another run's",
        "pools had look-alike labels",
        "a stranger copied a pool",
        "a run moved to another cluster",
        "a pool's expiry moved",
        "a create was refused as busy",
        "swept by an Up",
    }


@pytest.mark.slow
@pytest.mark.parametrize("recovery", RECOVERIES)
@pytest.mark.parametrize("victim", VICTIMS)
def test_nothing_is_left_after_a_kill_at_a_sample_of_the_steps(victim, recovery):
    assert sweep(victim, recovery, every=29 if victim == "up" else 13) >= 2

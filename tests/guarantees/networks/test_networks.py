import pytest

from tests.guarantees.networks.crash_sweep import RECOVERIES, VICTIMS, sweep
from tests.guarantees.networks.simulation import NETWORKS


def failures(seeds):
    return [failure for seed in seeds if (failure := NETWORKS.simulate(seed).failure)]


@pytest.mark.slow
def test_a_few_seeds_break_no_promise():
    assert failures(range(5)) == []


@pytest.mark.slow
def test_a_down_that_an_up_overtakes_and_a_full_block_of_ranges_leave_nothing():
    assert failures([733, 3450]) == []


@pytest.mark.slow
def test_more_seeds_break_no_promise():
    assert failures(range(5, 150)) == []


@pytest.mark.slow
@pytest.mark.parametrize("recovery", RECOVERIES)
@pytest.mark.parametrize("victim", VICTIMS)
def test_nothing_is_left_after_a_kill_at_a_sample_of_the_steps(victim, recovery):
    assert sweep(victim, recovery, every=17) >= 3

from collections import Counter

import pytest

from tests.guarantees.spares.crash_sweep import RECOVERIES, SCENES, sweep
from tests.guarantees.spares.simulation import SPARES


@pytest.mark.slow
def test_a_few_seeds_break_no_promise():
    assert [failure for seed in range(8) if (failure := SPARES.simulate(seed).failure)] == []


@pytest.mark.slow
def test_no_seed_breaks_a_promise_although_every_race_occurs():
    happened = Counter()
    for seed in range(150):
        outcome = SPARES.simulate(seed)
        assert not outcome.failure, outcome.failure
        happened.update(outcome.happened)
    expected = {
        *("running spare claimed", "unfinished spare claimed", "claim lost to another job"),
        *("claim outlasted its time", "a slot's write lost its reply", "spare reached max-age"),
        *("drain", "extend", "kill", "signal", "store outage", "ledger lost", "surplus deleted"),
        *("failed spare replaced", "spare left the stock under its orderer"),
        *("job run again", "fill waited for another process"),
    }
    assert {what for what in expected if happened[what] < 3} == set()


@pytest.mark.slow
@pytest.mark.parametrize("recovery", RECOVERIES)
@pytest.mark.parametrize("scene", SCENES)
def test_nothing_is_left_after_a_kill_at_a_sample_of_the_steps(scene, recovery):
    assert sweep(scene, recovery, every=7) >= 2

import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.guarantees.simulation import simulate

pytestmark = pytest.mark.slow

SEEDS = 150


def test_a_few_seeds_break_no_promise():
    assert [failure for seed in range(20) if (failure := simulate(seed).failure)] == []


@pytest.mark.parametrize(
    ("seed", "story"),
    [
        (24, "taken name waited out"),
        (73, "create landed twice"),
        (89, "missing machines"),
        (476, "TTL passed during a resume's relabel"),
        (873, "taken name waited out"),
    ],
)
def test_a_rare_story_breaks_no_promise(seed, story):
    outcome = simulate(seed)
    assert not outcome.failure, outcome.failure
    assert story in outcome.happened, "This seed has drifted. Pin one that reaches the story."


def test_no_seed_breaks_a_promise_although_every_kind_of_fault_occurs():
    happened = Counter()
    for seed in range(SEEDS):
        outcome = simulate(seed)
        assert not outcome.failure, outcome.failure
        happened.update(outcome.happened)
    expected = {
        *("run became ready", "failover", "race on evidence", "hedge", "kept on failure"),
        *("kill", "signal", "resume", "down beside a live up", "two janitors at once", "extend"),
        *("create got no answer", "delete got no answer", "create landed late", "409", "429"),
        *("5xx", "garbage", "missingZones", "cluster showed late", "accepted delete failed"),
        *("busy cluster refused a delete", "token removed", "stranger took a freed exact name"),
        *("store outage", "store write lost its reply", "ledgers lost", "run id used again"),
        *("create held up beyond its send-by time", "readiness on", "no run id", "pointer pruned"),
        *("down by pointers", "cleanup by pointers alone", "session closed", "session kept"),
        *("swept by an Up", "rolled back by a janitor", "cleanup by the next jobs"),
        *("repeated up ended by a kill", "repeated up ended by a signal"),
        *("disk deleted", "disk kept", "load balancer deleted", "reclaim policy changed"),
        *("cut off from the bucket", "signal with a hanging store", "clock ahead", "clock behind"),
    }
    assert {what for what in expected if happened[what] < 3} == set()
    assert happened["repeated up failed"]
    assert happened["lost run was taken over"]


def test_a_seed_replays_exactly_in_another_process(pytestconfig):
    replay = subprocess.run(
        [sys.executable, "-m", "tests.guarantees.simulation", "--seed", "7"],
        cwd=pytestconfig.rootpath,
        env={**os.environ, "PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    here = simulate(7, traced=True)
    assert len(here.trace) > 20
    assert f"digest {here.digest}" in replay.stdout


def test_a_violation_names_the_seed_that_replays_it(monkeypatch):
    monkeypatch.setattr("tests.guarantees.oracle.FRESH", -1)
    failure = simulate(7).failure
    assert "without a fresh read" in failure
    assert failure.endswith("python -m tests.guarantees.simulation --seed 7")

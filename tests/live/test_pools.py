"""The live questions about pools, asked of the emulator. They have not been asked of GKE."""

import os
import signal
import subprocess
import sys

import pytest

from provisioner.emulator import Emulator
from tests.live.pools.survey import InMemory, Survey, emulator_defaults
from tests.live.unknowns import NOT_SEEN

ZONE, SCARCE = "us-central1-b", "a3-highgpu-8g"
STOCKOUT = {"kind": "slow_stockout", "pool": "scarce"}


@pytest.fixture(scope="module")
def defaults():
    return emulator_defaults(ZONE)


def ask(scarce=SCARCE, **scenario):
    emulated = InMemory(ZONE, {"failures": [STOCKOUT], **scenario})
    (survey := Survey()).ask(emulated.probe, scarce)
    assert [cluster.pools for cluster in emulated.cloud.clusters()] == [()]
    return survey


def differences(survey, defaults):
    marked = (line for line in survey.lines(defaults) if line.endswith("DIFFERS"))
    return [line.partition(" [")[0] for line in marked]


def test_the_emulator_answers_every_question(defaults):
    assert (defaults.stopped, NOT_SEEN in defaults.answers.values()) == ({}, False)
    assert "A pool's create can be cancelled: no [no]" in defaults.lines(defaults)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("cancel", "accept", "A pool's create can be cancelled: yes"),
        (
            "relabel_during_operation",
            "accept",
            "The cluster can be relabelled during a pool's create: yes",
        ),
        (
            "cluster_during_operation",
            "RECONCILING",
            "The cluster's status during a pool's create: RECONCILING",
        ),
        ("cluster_after_failure", "ERROR", "The cluster's status beside it: ERROR"),
        ("failed_status", "RUNNING_WITH_ERROR", "The failed pool's status: RUNNING_WITH_ERROR"),
        ("outside_cluster_zone", "refuse", "A pool may leave out its cluster's zone: no"),
        ("omitted_accelerators", "refuse", "Omitted accelerators are: refused"),
        ("node_label_update", "recreate", "New node labels recreate the nodes: yes"),
        (
            "autoscaling_locks",
            "cluster",
            "A pool can start while another's autoscaling is turned off: no",
        ),
        ("starved_resize", "succeed", "A starved resize: succeeds"),
        ("flex_start_resize", "refuse", "A flex-start pool takes a resize: no"),
    ],
)
def test_the_other_outcome_changes_one_answer(defaults, key, value, expected):
    survey = ask(pools={key: value})
    assert (differences(survey, defaults), survey.stopped) == ([expected], {})


def test_pools_that_cannot_overlap_are_noticed(defaults):
    found = differences(ask(pools={"side_by_side": False}), defaults)
    assert found[0] == "A pool can start beside another's create: no"


def test_where_a_stockout_shows_is_noticed(defaults):
    survey = ask(failures=[STOCKOUT | {"conditions_show": True, "compute_shows": False}])
    assert differences(survey, defaults) == [
        "A pool's stockout shows early in conditions: yes",
        "A pool's stockout shows early in listErrors: no",
        "Its waiting request shows in listErrors: no",
    ]


def test_late_instance_groups_are_timed():
    assert ask(instance_groups_after=30).answers["Time until the pool lists its groups"] == "30 s"


def test_a_scarce_machine_that_is_there_answers_nothing_about_stockouts(defaults):
    lines = list(ask(failures=[]).lines(defaults))
    assert "The failed pool's status: not seen [ERROR]" in lines
    assert "A starved resize: not seen [fails]" in lines


@pytest.mark.parametrize(
    ("kind", "error_class", "failed"),
    [("quota", "quota_location", False), ("permission", "permission", True)],
)
def test_an_error_is_no_answer_and_later_questions_are_still_asked(kind, error_class, failed):
    survey = ask(None, failures=[{"kind": kind, "pool": "gpu"}])
    assert (survey.stopped, survey.failed) == ({"gpus": error_class}, failed)
    assert "Omitted accelerators are" not in survey.answers
    assert survey.answers["The default pool can be deleted, as the last one"] == "yes"


def test_a_pool_whose_create_had_no_reply_is_still_deleted():
    fault = {"call": "nodePools.create", "when": "after", "times": 1}
    assert ask(None, faults=[fault]).stopped == {"creating": "transient"}


def start(emulator):
    env = {"PROVISION_ENDPOINT": emulator.endpoint, "GOOGLE_CLOUD_PROJECT": "live-project"}
    command = [sys.executable, "-m", "tests.live", "--only=pools", f"--scarce={SCARCE}"]
    env = {**os.environ, **env, "POLL": "0.1s"}
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_the_command_prints_both_answers_and_leaves_nothing():
    scenario = {"speed": 600, "failures": [STOCKOUT], "pools": {"starved_resize": "succeed"}}
    with Emulator(scenario) as emulator, start(emulator) as live:
        printed = live.stdout.read()
        assert live.wait() == 0, printed
        assert (emulator.clusters(), emulator.cloud.compute_resources()) == ([], [])
    assert "Pools on another endpoint than Google's" in printed
    assert "  A starved resize: succeeds [fails]  DIFFERS\n" in printed
    assert "  GPU nodes are tainted: yes [yes]\n" in printed
    assert "live-project" not in printed


@pytest.mark.slow
def test_the_command_leaves_nothing_when_it_is_stopped():
    with Emulator({"speed": 600}) as emulator, start(emulator) as live:
        next(line for line in live.stdout if line.startswith("Pools that are created"))
        live.send_signal(signal.SIGTERM)
        assert "Down" in live.stdout.read()
        assert (emulator.clusters(), emulator.cloud.compute_resources()) == ([], [])

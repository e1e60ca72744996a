"""Real processes and real signals. How soon they exit is measured in the benchmarks."""

import json
import os
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.runs import A

pytestmark = pytest.mark.slow

INT, TERM = signal.SIGINT, signal.SIGTERM


def states():
    ledger = Path(".provision/runs/job.json")
    clusters = json.loads(ledger.read_text())["resources"] if ledger.exists() else ()
    return [cluster["state"] for cluster in clusters]


@pytest.fixture
def cloud(serve):
    """No delete ends during a test, so a process that waited for one would show."""
    return serve({"delete": "10m"})


@pytest.fixture
def half_up(cloud, write_spec, launch):
    """An `up` with one cluster ready and one stuck in its create."""
    write_spec({"name": "quick"}, {"name": "stuck"})
    cloud.fail(A, "nodes_not_registered", name_prefix="stuck", after="35m")
    up = launch("up", "spec.yaml", "--json", "--run-id", "job")
    up.until(lambda: states() == ["ready", "creating"])
    return up


@pytest.mark.parametrize("signals", [[INT], [TERM], [INT, TERM]], ids=str)
def test_a_signal_sends_what_gke_will_take_and_says_what_is_pending(half_up, signals):
    for number in signals:
        half_up.send_signal(number)
    up = half_up.finish()
    assert (up.code, up.json["error"]["class"]) == (128 + signals[0], "interrupted")
    assert states() == ["deleting", "delete_pending"]
    assert [cluster["profile"] for cluster in up.json["pending_cleanup"]] == ["stuck"]
    assert "provision down --run-id job" in up.err


def test_a_hanging_request_does_not_hold_the_exit(half_up, cloud):
    cloud.fault("clusters.delete", kind="hang")
    half_up.send_signal(TERM)
    up = half_up.finish()
    assert (up.code, len(up.json["pending_cleanup"])) == (143, 2)
    # With the request's own timeout of ten seconds, there would have been a second try.
    assert [request.call for request in cloud.requests].count("clusters.delete") == 1


def test_cleanup_goes_on_where_the_log_has_been_closed(half_up):
    half_up.stderr.close()
    half_up.send_signal(TERM)
    assert (half_up.wait(60), states()) == (143, ["deleting", "delete_pending"])


def test_run_forwards_the_signal_and_goes_down(cloud, launch, provision):
    script = "trap 'exit 7' TERM; touch started; while :; do sleep 0.02; done"
    run = launch("run", "spec.yaml", "--run-id", "job", "--", "sh", "-c", script)
    run.until(Path("started").exists)
    assert (provision("down").code, states()) == (0, ["ready"])
    run.send_signal(TERM)
    assert (run.finish().code, states()) == (7, ["deleting"])


def test_a_cancelled_command_that_exits_with_0_has_not_passed(cloud, launch):
    script = "trap 'exit 0' TERM; touch started; while :; do sleep 0.02; done"
    run = launch("run", "spec.yaml", "--json", "--artifacts", "out", "--", "sh", "-c", script)
    run.until(Path("started").exists)
    run.send_signal(TERM)
    ended = run.finish()
    assert (ended.code, ended.json["error"]["class"]) == (143, "interrupted")
    failure = ElementTree.parse("out/junit_runner.xml").find(".//*[@name='Test']/failure")
    assert failure.text == "The command was stopped by a signal."


def test_run_does_not_wait_for_a_command_that_ignores_the_signal(cloud, launch):
    script = "trap '' TERM; touch started; exec sleep 600"
    run = launch("run", "spec.yaml", "--run-id", "job", "--", "sh", "-c", script)
    run.until(Path("started").exists)
    run.send_signal(TERM)
    assert (run.finish().code, states()) == (143, ["deleting"])


def test_once_run_is_killed_down_finds_its_clusters(serve, launch, provision):
    cloud = serve()
    run = launch("run", "spec.yaml", "--", "sh", "-c", "kill -9 $PPID")
    assert (run.finish().code, len(cloud.clusters())) == (-9, 1)
    assert (provision("down").code, cloud.clusters()) == (0, [])


def test_a_hanging_bucket_does_not_hold_back_the_deletes(cloud, launch, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", os.environ["PROVISION_ENDPOINT"])
    script = "touch started; exec sleep 600"
    run = launch("run", "spec.yaml", "--state", "gs://fleet", "--", "sh", "-c", script)
    run.until(Path("started").exists)
    cloud.fault("storage.*", kind="hang")
    run.send_signal(TERM)
    assert (run.finish().code, cloud.history[0].delete_accepted_at is not None) == (143, True)

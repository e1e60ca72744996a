"""However pytest is stopped, its clusters go, or `provision down` finds them."""

import os
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGTERM

import pytest

pytestmark = pytest.mark.slow

HOLDS = "def test_it(gke_cluster): hold()"


@pytest.mark.parametrize(
    ("signals", "send", "arguments"),
    [
        pytest.param([SIGINT], os.kill, [], id="SIGINT"),
        pytest.param([SIGTERM], os.kill, ["--provision-keep=on-failure"], id="SIGTERM"),
        pytest.param([SIGINT, SIGTERM], os.kill, [], id="both"),
        pytest.param([SIGTERM], os.kill, ["-n", "1"], id="SIGTERM to the controller"),
        pytest.param([SIGINT, SIGTERM], os.killpg, ["-n", "1"], id="both to every process"),
    ],
)
def test_a_signal_takes_the_clusters_down(suite, signals, send, arguments):
    suite.tests(HOLDS)
    process = suite.start(*arguments)
    suite.held()
    for number in signals:
        send(process.pid, number)
    assert process.wait(60) == pytest.ExitCode.INTERRUPTED
    assert (suite.calls("delete"), suite.standing()) == (1, [])
    assert 'name="Down"' in Path(".provision/artifacts/junit_runner.xml").read_text()


def test_the_delete_does_not_wait_for_a_test_that_will_not_stop(suite):
    suite.tests("""
        def test_stubborn(gke_cluster):
            try:
                hold()
            except KeyboardInterrupt:
                hold()

        def test_next():
            pathlib.Path("went-on").touch()
    """)
    process = suite.start()
    suite.held()
    process.terminate()
    suite.until(lambda: not suite.standing())
    Path("released").touch()
    assert process.wait(60) == pytest.ExitCode.INTERRUPTED
    assert not Path("went-on").exists()


@pytest.mark.parametrize("suite", [{"durations": {"create": "1000d"}}], indirect=True)
def test_progress_shows_during_the_create_and_a_signal_names_what_is_left(suite):
    suite.tests(HOLDS)
    process = suite.start()
    suite.until(lambda: suite.cloud.clusters() and "us-central1-a" in suite.output)
    process.terminate()
    assert process.wait(60) == pytest.ExitCode.INTERRUPTED
    assert f"not deleted yet: {suite.standing()[0]}" in suite.output


def test_a_bare_down_spares_a_live_pytest_and_follows_a_killed_one(suite):
    suite.tests(HOLDS)
    process = suite.start("-n", "1")
    suite.held()
    assert "in use by a live process" in suite.provision("down").stderr
    assert len(suite.standing()) == 1

    process.send_signal(SIGKILL)
    process.wait()
    assert suite.provision("down").returncode == 0
    assert suite.cloud.clusters() == []


def test_a_forked_child_that_is_terminated_leaves_the_clusters_alone(suite):
    suite.tests("""
        import multiprocessing

        def test_it(gke_cluster):
            child = multiprocessing.get_context("fork").Process(target=hold)
            child.start()
            while not os.path.exists("holding"):
                time.sleep(0.02)
            child.terminate()
            child.join()
            assert child.exitcode == -15
    """)
    assert suite.run("--provision-keep=always") == 0
    assert suite.calls("delete") == 0

"""Workers share one run, and none of them can take it down or leak it."""

import os
import signal
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

# It marks the worker that is about to wait for the clusters.
WAITS = """
    def test_killed(request):
        pathlib.Path("holding").write_text(str(os.getpid()))
        request.getfixturevalue("gke_cluster")
"""
SLOW_CREATE = pytest.mark.parametrize("suite", [{"durations": {"create": "3h"}}], indirect=True)


def kill_worker_in_mid_create(suite, *arguments):
    process = suite.start("-n", "1", *arguments)
    worker = suite.held()
    suite.until(suite.cloud.clusters)
    os.kill(worker, signal.SIGKILL)
    return process.wait(120)


def test_four_workers_create_once_and_delete_once(suite):
    suite.tests("""
        import sys

        @pytest.mark.parametrize("n", range(8))
        def test_it(gke_cluster, worker_id, n):
            pathlib.Path(f"{worker_id}.seen").write_text(gke_cluster.name)
            assert "google.cloud.container_v1" not in sys.modules
    """)
    assert suite.run("-n", "4") == 0
    [cluster] = suite.cloud.history
    assert [path.read_text() for path in Path().glob("*.seen")] == [cluster.name] * 4
    assert (suite.calls("create"), suite.calls("delete")) == (1, 1)


@SLOW_CREATE
def test_the_create_outlives_a_killed_worker_and_serves_the_next(suite):
    suite.tests(WAITS + "\n    def test_next(gke_cluster): pass")
    assert kill_worker_in_mid_create(suite) == 1
    assert "1 failed, 1 passed" in suite.output
    assert (suite.calls("create"), suite.standing()) == (1, [])


@SLOW_CREATE
def test_a_create_that_nobody_waits_for_any_more_is_called_off(suite):
    suite.spec(setup=[["sleep", "600"]])
    suite.tests(WAITS)
    assert kill_worker_in_mid_create(suite, "--max-worker-restart=0") == 1
    assert (suite.calls("create"), suite.standing()) == (1, [])

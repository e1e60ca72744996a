"""A failure is shown once, turns the run red, and leaves no cluster."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

WITH_AND_WITHOUT_XDIST = pytest.mark.parametrize(
    "workers", [[], ["-n", "2"]], ids=["solo", "xdist"]
)


@WITH_AND_WITHOUT_XDIST
def test_a_failed_provision_is_one_error_that_no_mark_excuses(suite, workers):
    suite.cloud.fail("us-central1-a", "custom", message="The moon is in the wrong phase.")
    suite.tests("""
        @pytest.mark.xfail
        @pytest.mark.parametrize("n", range(4))
        def test_cluster(gke_namespace, n):
            pass

        def test_plain():
            pass
    """)
    assert suite.run(*workers) == 1
    assert "1 passed, 3 skipped, 1 error" in suite.output
    _, _, errors = suite.output.partition("ERROR at setup of test_cluster")
    assert errors.count("The moon is in the wrong phase.") == 1
    assert (suite.calls("create"), suite.standing()) == (1, [])
    assert "<failure" in Path(".provision/artifacts/junit_runner.xml").read_text()


def test_a_failed_teardown_fails_a_green_run(suite):
    suite.cloud.fault("clusters.delete", status=403)
    suite.tests("def test_it(gke_cluster): pass")
    assert suite.run() == 1
    assert "1 passed" in suite.output
    assert "the teardown failed" in suite.output
    assert "provision down --run-id" in suite.output


def test_a_stuck_loser_neither_stalls_nor_fails_a_green_run(suite):
    suite.cloud.stockout("us-central1-a", slow=True, after="1000d")
    suite.spec(retry_locations="us-central1-b")
    suite.tests("def test_it(gke_cluster): pass")
    assert suite.run("--provision-keep=on-failure") == 0
    [loser] = suite.standing()
    assert f"not deleted yet: {loser} (us-central1-a)" in suite.output


@WITH_AND_WITHOUT_XDIST
def test_failing_tests_share_one_bundle(suite, workers):
    suite.tests("""
        def test_plain():
            assert False

        @pytest.mark.parametrize("n", range(4))
        def test_cluster(gke_cluster, n):
            assert False
    """)
    assert suite.run(*workers) == 1
    [summary] = Path(".provision/artifacts/diagnostics").rglob("summary.md")
    assert "test_it.py::test_cluster[" in summary.read_text()
    assert "Not read" not in summary.read_text()
    assert suite.output.count("- provision -") == 1
    assert suite.standing() == []

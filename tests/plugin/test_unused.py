"""Where no test needs a cluster, the plugin stays out of the way."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

NEEDS_NONE = """
    import signal, sys

    def test_plain():
        assert not [name for name in sys.modules if name.startswith(("google.", "kubernetes"))]
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL

    def test_cluster(gke_cluster):
        pass
"""


def test_installed_but_unused_it_imports_only_itself(suite, monkeypatch):
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    suite.tests("""
        import sys

        def test_imports():
            heavy = ("provisioner.", "google.", "kubernetes", "pydantic", "yaml", "requests")
            assert [name for name in sys.modules if name.startswith(heavy)] == [
                "provisioner.pytest_plugin"
            ]

        def test_cluster(gke_cluster):
            pass
    """)
    assert suite.run(spec=None) == 1
    assert "1 passed, 1 error" in suite.output
    assert "This test needs a cluster. Pass --provision-spec FILE" in suite.output


@pytest.mark.parametrize("arguments", [["-k", "plain"], ["--collect-only"]], ids=" ".join)
def test_nothing_is_created_or_written_unless_a_test_asks(suite, arguments):
    suite.tests(NEEDS_NONE)
    assert suite.run(*arguments) == 0
    assert suite.cloud.requests == []
    assert not Path(".provision").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "spec.yaml:7: up[0].retry_location: unknown key. Did you mean retry_locations?"),
        (["--provision-reuse="], "'' is not a run id"),
        (["--provision-emulator", "--provision-keep=always"], "neither kept nor reused"),
    ],
)
def test_bad_input_is_a_usage_error(suite, arguments, message):
    suite.spec(retry_location="us-central1-b")
    suite.tests(NEEDS_NONE)
    assert suite.run(*arguments) == pytest.ExitCode.USAGE_ERROR
    assert message in suite.output
    assert "Traceback" not in suite.output

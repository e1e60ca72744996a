"""Keeps every test off the network, away from credentials and out of the checkout."""

import gc
import os
import runpy
import signal
import sys
from pathlib import Path

import pytest

GUARD = Path(__file__).parent / "support" / "guard"
AMBIENT = (
    *("PROVISION_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "STORAGE_EMULATOR_", "KUBECONFIG"),
    *("ARTIFACTS", "GITHUB_", "GITLAB_", "CI_", "BUILD", "JENKINS_", "PROW_", "CIRCLE_"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "FORCE_COLOR"),
    # Without bytecode, every process that a test starts would compile the package again.
    "PYTHONDONTWRITEBYTECODE",
)

os.environ["NO_GCE_CHECK"] = "true"
runpy.run_path(str(GUARD / "sitecustomize.py"))
# Under nohup, the processes that tests start would ignore the SIGHUP that they are sent.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
# The workers share compiled code through the cache, even where the environment has turned it off.
sys.dont_write_bytecode = False
# At Python's default of 700, a tenth of the tests' time goes to looking for garbage.
gc.set_threshold(50_000)

pytest_plugins = ["tests.support.collection"]


def pytest_collection_finish():
    """What has been imported and collected stays to the end, so the collector can pass it over."""
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    (home := tmp_path.with_name(f"home-{tmp_path.name}")).mkdir()
    strays = home / "stray-connections"
    for name in [name for name in os.environ if name.upper().startswith(AMBIENT)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    # The sabotage check tests a copy of the source, which is not the installed one.
    monkeypatch.setenv("PYTHONPATH", f"{GUARD}{os.pathsep}{Path(__file__).parents[1]}")
    monkeypatch.setenv("TEST_STRAY_CONNECTIONS", str(strays))
    monkeypatch.chdir(tmp_path)
    yield
    assert not strays.exists(), f"tried to reach {strays.read_text().split()}"


@pytest.fixture
def shared():
    """A folder of other projects' recordings and command lines, which is not part of this one."""
    if not (folder := os.environ.get("TEST_SHARED")):
        pytest.skip("TEST_SHARED is unset")
    return Path(folder)

"""SIGKILL of the real command, on the local store. The emulator is in the test's process."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

import provisioner
from provisioner.emulator import Emulator
from tests.support.runs import A, B

pytestmark = pytest.mark.slow

PROJECT = "ci-project"
PROVISION = sys.executable, "-m", "provisioner"
UP = "up", "spec.yaml", "--run-id", "job"


@pytest.fixture
def cloud(monkeypatch):
    durations = {"create": "0.15s", "delete": "0.05s", "fast_stockout": "0.05s", "relabel": "0.02s"}
    profile = {"name": "app", "zone": A, "retry_locations": B, "readiness": False}
    document = {"project": PROJECT, "timing": {"poll": "0.03s", "settle": "1s"}, "up": [profile]}
    Path("spec.yaml").write_text(yaml.safe_dump(document))
    with Emulator({"speed": 1, "durations": durations}) as emulator:
        monkeypatch.setenv("PROVISION_ENDPOINT", emulator.endpoint)
        emulator.stockout(A)
        emulator.cloud.add_cluster(PROJECT, B, "app")
        yield emulator.cloud


def left(cloud):
    return [(one.name, one.status) for one in cloud.clusters()]


def kill_during(cloud, call, arguments, *, skip=0, kind="hang", when="after", delay=None):
    """Run a command, and kill it while it waits for the answer to a call."""

    def made():
        return sum(request.call == call for request in cloud.requests)

    cloud.fault(call, kind=kind, when=when, delay=delay, skip=skip, times=1)
    marker, deadline = made() + skip + 1, time.monotonic() + 60
    with subprocess.Popen([*PROVISION, *arguments]) as process:
        try:
            while made() < marker:
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.005)
        finally:
            process.kill()
    assert process.returncode == -9


def test_down_overtakes_the_create_of_a_killed_up(cloud):
    kill_during(cloud, "clusters.create", UP, kind="delay", when="before", delay=0.8)
    assert provisioner.down("job").ok
    assert (left(cloud), len(cloud.history)) == ([("app", "RUNNING")], 2)


def test_up_then_down_then_the_janitor_are_killed_and_nothing_is_doubled_or_left(cloud):
    kill_during(cloud, "clusters.create", UP, skip=1)
    subprocess.run([*PROVISION, *UP, "--wait-cleanup"], check=True)
    assert [one.location for one in cloud.history[1:]] == [A, B]

    kill_during(cloud, "clusters.delete", ["down"], when="before")
    assert len(left(cloud)) == 2
    kill_during(cloud, "clusters.delete", ["janitor"])
    assert provisioner.janitor().ok
    assert left(cloud) == [("app", "RUNNING")]

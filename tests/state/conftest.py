import time
from pathlib import Path

import pytest

from provisioner.clock import Clock, ticks
from provisioner.emulator import Cloud
from provisioner.emulator.server import HOST, Server
from provisioner.runtime import Runtime
from provisioner.state.bucket import BucketStore
from provisioner.state.gcs import GcsObjects
from provisioner.state.local import LocalStore

BUCKET = "gs://state/team"


class Hasty(Runtime):
    """Real threads on a clock that jumps over every sleep. The emulator reads the same clock."""

    def __init__(self):
        super().__init__()
        self._skipped = []
        self.clock = Clock(time.time(), lambda: ticks() + sum(self._skipped))

    def sleep(self, seconds):
        self._skipped.append(seconds)


@pytest.fixture
def runtime():
    return Hasty()


@pytest.fixture
def cloud(runtime, monkeypatch):
    cloud, server = Cloud({"storage": {"missing_buckets": ["typo"]}}, runtime.now), Server()
    port = server.listen(cloud.handle, 0).getsockname()[1]
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://{HOST}:{port}")
    yield cloud
    server.stop()


@pytest.fixture
def open_bucket(cloud, runtime):
    """Each call gives a client of its own: Google's, talking to the emulator over HTTP."""
    return lambda where=BUCKET: BucketStore(
        where, GcsObjects(where, pytest.fail, runtime.clock), runtime
    )


@pytest.fixture(params=["local", "bucket"])
def open_store(request):
    if request.param == "bucket":
        return request.getfixturevalue("open_bucket")
    return lambda: LocalStore(Path("state"))


@pytest.fixture
def store(open_store):
    return open_store()

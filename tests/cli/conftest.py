import json
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from provisioner import cli
from provisioner.emulator import Emulator

QUICK = {"create": "0.15s", "delete": "0.05s", "relabel": "0.02s", "fast_stockout": "0.05s"}
QUICK |= {"other_failure": "0.05s", "failed_bringup": "0.1s", "compute_shows": "0.1s"}
QUICK |= {"first_vm": "0.05s", "devices": "0.05s"}
QUICK |= {"pool_create": "0.1s", "pool_delete": "0.05s", "pool_resize": "0.05s"}


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def serve(monkeypatch):
    """Start an emulator, in real time with tiny durations, and make it the endpoint."""
    started = []

    def serve(durations=(), **scenario):
        emulator = Emulator({"speed": 1, "durations": {**QUICK, **dict(durations)}, **scenario})
        started.append(emulator.start())
        monkeypatch.setenv("PROVISION_ENDPOINT", emulator.endpoint)
        return emulator.cloud

    yield serve
    for emulator in started:
        emulator.stop()


@pytest.fixture
def cloud(serve):
    return serve()


@pytest.fixture
def write_spec():
    def write_spec(*profiles, file="spec.yaml", top=(), **keys):
        usual = {"name": "app", "zone": "us-central1-a", "readiness": False}
        usual["retry_locations"] = "us-central1-b, us-east1-c"
        document = {"project": "ci-project", "timing": {"poll": "0.03s", "settle": "0.2s"}}
        document |= {**dict(top), "up": [{**usual, **profile} for profile in profiles or [keys]]}
        Path(file).write_text(yaml.safe_dump(document))

    write_spec()
    return write_spec


@pytest.fixture
def provision(monkeypatch, capfd, write_spec):
    """Run the command in this process, which spares each test Google's imports."""

    def provision(*arguments):
        numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
        handlers = {number: signal.getsignal(number) for number in numbers}
        monkeypatch.setattr(sys, "argv", ["provision", *map(str, arguments)])
        try:
            with pytest.raises(SystemExit) as ended:
                cli.main()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        result = Result(ended.value.code, *capfd.readouterr())
        assert "Traceback" not in result.err
        return result

    return provision


class Child(subprocess.Popen):
    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert self.poll() is None, self.finish()
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def finish(self):
        out, err = self.communicate(timeout=60)
        return Result(self.returncode, out, err)


@pytest.fixture
def launch(write_spec):
    """Run the command as a process of its own."""
    children = []

    def launch(*arguments):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        children.append(
            Child([sys.executable, "-m", "provisioner", *arguments], text=True, **pipes)
        )
        return children[-1]

    yield launch
    for child in children:
        with child:
            child.kill()

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from provisioner.emulator import Emulator


class Call(subprocess.Popen):
    """One call of the command, with all that it prints in `said`."""

    def finish(self, status):
        self.said = self.communicate(timeout=300)[0]
        assert self.returncode == status, self.said
        assert "Traceback" not in self.said
        return self.said

    def until(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert self.poll() is None, self.communicate()[0]
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture
def emulator(monkeypatch):
    projects = {"gke-project": ["leased-gke"], "gce-project": ["leased-gce"]}
    with Emulator({"speed": 2000, "boskos": {"projects": projects}}) as emulator:
        monkeypatch.setenv("PROVISION_ENDPOINT", emulator.endpoint)
        monkeypatch.delenv("KUBETEST2_RUN_DIR", raising=False)
        yield emulator


@pytest.fixture
def cloud(emulator):
    return emulator.cloud


@pytest.fixture
def start(emulator):
    """Start the command as `kubetest2 provision` would, but always with the emulator's Boskos."""
    calls = []

    def start(line):
        command = [sys.executable, "-m", "provisioner.kubetest2"]
        command += [f"--boskos-location={emulator.endpoint}/boskos", *shlex.split(line)]
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        env = os.environ | {"KUBETEST2_VERSION": "v-test"}
        calls.append(Call(command, env=env, text=True, **pipes))
        return calls[-1]

    yield start
    for call in calls:
        with call:
            call.kill()


@pytest.fixture
def program(monkeypatch):
    """Put a shell script on PATH."""
    (folder := Path("bin").absolute()).mkdir()
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    def program(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return program

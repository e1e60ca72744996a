"""The library leaves its caller's process as it found it."""

import socket
import subprocess
import sys

import pytest

CALLER = """
import gc, logging, os, signal, socket, sys, threading, warnings

def state():
    os.umask(umask := os.umask(0))
    return {
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "umask": umask,
        "handlers": [signal.getsignal(number) for number in signal.valid_signals()],
        "blocked signals": signal.pthread_sigmask(signal.SIG_BLOCK, ()),
        "socket timeout": socket.getdefaulttimeout(),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "garbage collection": (gc.isenabled(), gc.get_threshold()),
        "interpreter": (list(sys.path), sys.getrecursionlimit(), sys.stdout, sys.stderr),
        "hooks": (sys.excepthook, threading.excepthook, warnings.showwarning),
    }

from provisioner.emulator import Emulator

with Emulator({"speed": 2000}) as emulator:
    os.environ["STORAGE_EMULATOR_HOST"] = emulator.endpoint
    before = state()
    import provisioner

    profile = {"name": "app", "zone": "us-east1-b"}
    spec = {"project": "ci-project", "timing": {"poll": "0.05s"}, "up": [profile]}
    with provisioner.clusters(spec, endpoint=emulator.endpoint, state="gs://state") as run:
        assert run.clusters
    print([name for name, value in state().items() if value != before[name]])
"""


@pytest.fixture
def dead_proxy():
    """A port of ours that refuses every connection."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{port.getsockname()[1]}"


@pytest.mark.slow
def test_a_run_behind_a_proxy_changes_nothing_in_the_process(monkeypatch, dead_proxy):
    monkeypatch.setenv("http_proxy", dead_proxy)
    monkeypatch.setenv("no_proxy", "example.invalid")
    ran = subprocess.run([sys.executable, "-c", CALLER], capture_output=True, text=True)
    assert ran.stdout.strip() == "[]", ran.stderr

"""`wait` and `diagnose` when a reply never ends, or the credential plugin hangs."""

import signal
from pathlib import Path

import pytest

from tests.support.kube_cluster import FakeCluster
from tests.support.kube_server import KubeServer, write_kubeconfig

HANGS = {
    "apiVersion": "client.authentication.k8s.io/v1beta1",
    "command": "sh",
    "args": ["-c", "touch started; exec sleep 600"],
}


@pytest.fixture
def server(tmp_path):
    with KubeServer(FakeCluster(), tmp_path) as running:
        running.drips = True
        yield running


@pytest.mark.slow
@pytest.mark.parametrize("command", ["wait", "diagnose"])
def test_the_timeout_covers_the_credential_plugin(server, provision, command):
    write_kubeconfig(Path("config"), server.entry, {"exec": HANGS})
    done = provision(command, "--kubeconfig", "config", "--timeout", "0.1s")
    assert (done.code, "sh did not finish in time" in done.err) == (1, True)


@pytest.mark.slow
def test_an_interrupt_ends_a_wait_for_the_credential_plugin(server, launch):
    write_kubeconfig(Path("config"), server.entry, {"exec": HANGS})
    wait = launch("wait", "--kubeconfig", "config")
    wait.until(Path("started").exists)
    wait.send_signal(signal.SIGINT)
    assert wait.finish().code == 130


@pytest.mark.slow
def test_sigterm_ends_a_read_that_never_finishes(server, launch):
    write_kubeconfig(Path("config"), server.entry, {"token": "dummy"})
    diagnose = launch("diagnose", "--kubeconfig", "config", "--timeout", "10m")
    diagnose.until(lambda: server.authorizations)
    diagnose.send_signal(signal.SIGTERM)
    assert diagnose.finish().code in (-signal.SIGTERM, 143)

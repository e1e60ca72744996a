"""Tests that end as failed are told of a node that was lost under them, before the delete."""

from dataclasses import replace
from pathlib import Path

import pytest

import provisioner
from provisioner.emulator.kubernetes.api import KubernetesApi
from provisioner.health import Kube, KubeError
from provisioner.runs.session import Session, UpOptions
from tests.cli.conftest import cloud, provision, serve, write_spec  # noqa: F401
from tests.support.virtual import PROJECT, Sim

SPEC = {"project": PROJECT, "leftovers": "ignore", "up": [{"name": "app", "zone": "us-east1-c"}]}
LOSS = "app lost a node while it was in use: pool default-pool has 2 of its 3 nodes."


@pytest.fixture
def losing(cloud, write_spec, monkeypatch):  # noqa: F811
    """A cluster that has one node fewer once the file `lose` exists."""
    handle, marker = KubernetesApi.handle, Path("lose").absolute()

    def answer(api, method, target, body, headers):
        reply = handle(api, method, target, body, headers)
        if target.partition("?")[0] == "/api/v1/nodes" and marker.exists():
            del reply.body["items"][0]
        return reply

    monkeypatch.setattr(KubernetesApi, "handle", answer)
    write_spec(readiness=True, num_nodes=3)
    return cloud


def summaries():
    return [one.read_text() for one in Path().glob(".provision/artifacts/diagnostics/*/summary.md")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "code", "told"),
    [("touch lose; exit 7", 7, True), ("exit 7", 7, False), ("touch lose", 0, False)],
)
def test_run_says_so_only_where_the_command_failed(losing, provision, script, code, told):  # noqa: F811
    run = provision("run", "spec.yaml", "--", "sh", "-c", script)
    junit = Path(".provision/artifacts/junit_runner.xml").read_text()
    assert (run.code, LOSS in run.err, LOSS in junit) == (code, told, told)
    assert [LOSS in summary and "nodes.txt" in summary for summary in summaries()] == [True] * told
    assert [one.delete_accepted_at is not None for one in losing.history] == [True]


@pytest.mark.slow
def test_a_block_that_raises_is_told_too(losing, caplog):
    def lose_a_node_and_fail():
        with provisioner.clusters("spec.yaml"):
            Path("lose").touch()
            raise TimeoutError

    with pytest.raises(TimeoutError):
        lose_a_node_and_fail()
    assert (LOSS in caplog.text, len(summaries())) == (True, 1)


def seconds_to_delete(*, failed, signal_after=None):
    """Close a session whose API server has stopped answering."""

    def hang(path, timeout):
        process.runtime.sleep(3600)
        raise KubeError("it hung", "slow")

    def work(world):
        session = Session(process.workspace("job"), SPEC, UpOptions(readiness=False), keep="never")
        session.up()
        closing.append(sim.now)
        if signal_after:
            process.runtime.spawn(lambda: (process.runtime.sleep(signal_after), process.signal()))
        session.close(failed=failed)

    with Sim() as sim:
        process, closing = sim.new_process(), []
        silent = Kube("https://silent.test", hang, clock=process.runtime.now)
        process.world = replace(process.world, connect_kube=lambda server, authority: silent)
        process.start(work).wait()
        return sim.cloud.history[0].delete_accepted_at - closing[0]


@pytest.mark.slow
def test_the_look_delays_the_delete_by_five_seconds_at_most():
    assert 5 <= seconds_to_delete(failed=True) < 5.5
    assert seconds_to_delete(failed=False) < 1.5


def test_a_signal_ends_the_look_at_once():
    assert seconds_to_delete(failed=True, signal_after=1) < 1.5

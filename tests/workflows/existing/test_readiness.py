"""In an existing cluster, only the API server, the run's nodes and their system pods are judged."""

from functools import partial

import pytest

from provisioner.emulator.kubernetes import objects
from provisioner.resources.cluster.lost_nodes import report_lost_nodes
from tests.support.existing import SHARED, shared_sim, visit, visitors
from tests.support.pools import A
from tests.support.virtual import PROJECT

CPU = {"name": "cpu", "num_nodes": 2}
FLEX = {"name": "gpu", "machine_type": "g2-standard-8", "flex_start": True}
QUICK = {"readiness": {"timeout": "3m"}}


@pytest.fixture
def sim():
    with shared_sim() as sim:
        yield sim


@pytest.fixture
def broken(monkeypatch):
    """The nodes of each pool whose name begins with a member of this set are not Ready."""
    healthy, prefixes = objects.nodes, set()

    def nodes(*arguments):
        found = healthy(*arguments)
        for node in found:
            pool = node["metadata"]["labels"]["cloud.google.com/gke-nodepool"]
            if pool.startswith(tuple(prefixes)):
                node["status"]["conditions"][0] |= {"status": "False", "message": "no CNI"}
        return found

    monkeypatch.setattr(objects, "nodes", nodes)
    return prefixes


@pytest.mark.parametrize("pools", [[], [CPU]])
def test_other_peoples_broken_nodes_do_not_count(sim, broken, pools):
    broken.add("default")
    up = sim.up(visit(node_pools=pools), readiness=True)
    assert (up.wait().state, up.said("warning")) == ("ready", [])


def test_our_own_broken_nodes_fail_the_run_and_its_bundle_shows_only_those(sim, broken):
    broken.update(("default", "cpu"))
    up = sim.up(visit(CPU, **QUICK), readiness=True)
    run = up.wait()
    assert (run.failure.error_class, visitors(sim)) == ("bringup", [])
    assert "no CNI" in run.failure.message
    (bundle,) = (up.session.workspace.artifacts / "diagnostics").iterdir()
    shown = "".join(one.read_text() for one in bundle.glob("*.*"))
    assert ("cpu-" in shown, "default-pool" in shown) == (True, False)


@pytest.mark.parametrize("pools", [[], [CPU], [FLEX]])
def test_an_api_server_that_cannot_be_reached_fails_the_run(pools):
    with shared_sim(kubernetes={"locations": {A: {"refuse_connections": True}}}) as sim:
        run = sim.up(visit(node_pools=pools, **QUICK), readiness=True).wait()
        assert (run.state, run.failure.error_class) == ("failed", "network")
        assert visitors(sim) == []


def test_an_upgrade_of_the_cluster_is_not_waited_for(sim):
    sim.cloud.start_maintenance(PROJECT, A, SHARED, "25m", "upgrade")
    up = sim.up(visit(node_pools=[]), readiness=True)
    assert (up.wait().state, up.said("warning")) == ("ready", [])
    assert up.ready_at - up.started_at < 10


def test_a_repeated_up_that_fails_its_check_keeps_the_pool(sim, broken):
    sim.up(visit(CPU, **QUICK)).wait()
    broken.add("cpu")
    run = sim.up(visit(CPU, **QUICK), readiness=True).wait()
    assert "no CNI" in run.failure.message
    assert (sim.ledger().state, len(visitors(sim))) == ("ready", 1)


@pytest.mark.parametrize(("prefix", "warnings"), [("default", 0), ("cpu", 1)])
def test_after_failed_tests_only_our_own_lost_nodes_are_named(sim, broken, prefix, warnings):
    broken.add(prefix)
    run = sim.up(visit(CPU)).wait()
    sim.pass_time(600)
    look = partial(report_lost_nodes, run=run, since=sim.now - 300, artifacts=None)
    assert len(sim.start(look).wait()) == warnings

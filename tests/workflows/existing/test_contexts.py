"""Runs on one existing cluster, and its owner, keep their own contexts in a shared kubeconfig."""

import pytest
import yaml

from provisioner.gke.kubeconfig import our_contexts, read_kubeconfig
from tests.support.existing import SHARED, shared_sim, visit
from tests.support.pools import A
from tests.support.virtual import PROJECT, spec


@pytest.fixture
def sim():
    with shared_sim() as sim:
        yield sim


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config"


def up(sim, run_id, path, what=None):
    process = sim.up(what or visit(node_pools=[], ttl="1h"), run_id, kubeconfig=path)
    process.wait()
    return process.session.run.clusters[0]


def test_each_run_removes_only_its_own_context(sim, path):
    gcloud = f"gke_{PROJECT}_{A}_{SHARED}"
    own = {
        "clusters": [{"name": gcloud, "cluster": {"server": "https://127.0.0.1:2"}}],
        "users": [{"name": gcloud, "user": {}}],
        "contexts": [
            {"name": name, "context": {"cluster": gcloud, "user": gcloud}}
            for name in (gcloud, "app")
        ],
    }
    path.write_text(yaml.safe_dump(own))
    assert [up(sim, run_id, path).context for run_id in ("first", "second")] == ["app", "app.2"]
    sim.down("first").wait()
    assert {name: at.run_id for name, at in our_contexts(path).items()} == {"app.2": "second"}
    sim.down("second").wait()
    assert {key: read_kubeconfig(path)[key] for key in own} == own


def test_a_visit_leaves_the_context_of_the_run_that_made_the_cluster(sim, path):
    host = up(sim, "host", path, spec())
    before = read_kubeconfig(path)
    assert up(sim, "run", path, visit(node_pools=[], existing_cluster=host.name)).context == "app.2"
    sim.down().wait()
    assert read_kubeconfig(path) == before


def test_the_context_of_a_run_that_the_janitor_has_ended_is_replaced(sim, path):
    up(sim, "first", path)
    sim.pass_time(3700)
    sim.janitor().wait()
    assert up(sim, "second", path).context == "app"

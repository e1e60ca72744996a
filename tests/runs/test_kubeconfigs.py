"""Two runs that write to one kubeconfig."""

import pytest

from provisioner.gke.kubeconfig import our_contexts, read_kubeconfig
from tests.support.virtual import Sim, spec


@pytest.fixture
def sim():
    with Sim() as sim:
        yield sim


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config"


def up(sim, run_id, path):
    process = sim.up(spec(), run_id, kubeconfig=path)
    process.wait()
    return process, process.session.run.clusters[0]


def contexts(path):
    return {context: at.name for context, at in our_contexts(path).items()}


@pytest.mark.slow
def test_the_first_run_keeps_its_context_through_the_second_runs_up_and_down(sim, path):
    _, first = up(sim, "first", path)
    before = read_kubeconfig(path)
    process, second = up(sim, "second", path)
    assert (first.context, second.context) == ("app", "app.2")
    assert contexts(path) == {"app": first.name, "app.2": second.name}
    assert read_kubeconfig(path)["current-context"] == "app.2"
    assert process.said("warning") == [
        f"In {path}, the context app is another run's. This run's is app.2."
    ]
    sim.down("second").wait()
    assert read_kubeconfig(path) == before


@pytest.mark.slow
def test_a_numbered_context_keeps_its_name_once_the_first_run_has_gone(sim, path):
    up(sim, "first", path)
    _, second = up(sim, "second", path)
    sim.down("first").wait()
    assert up(sim, "second", path)[1].context == "app.2"
    assert contexts(path) == {"app.2": second.name}


@pytest.mark.slow
def test_the_context_of_a_cluster_that_has_gone_is_replaced(sim, path):
    _, first = up(sim, "first", path)
    sim.cloud.remove_cluster(first.project, first.location, first.name)
    _, second = up(sim, "second", path)
    assert contexts(path) == {"app": second.name}

import pytest

from provisioner.emulator.scenario.model import Health


@pytest.mark.slow
def test_a_failed_session_is_told_of_a_node_that_is_down(suite, monkeypatch):
    monkeypatch.setattr(
        "provisioner.emulator.kubernetes.hosting.Health", lambda: Health(nodes_ready=False)
    )
    suite.tests("def test_it(gke_cluster): assert False")
    assert (suite.run(), suite.standing()) == (1, [])
    assert "warning: one lost a node while it was in use: node gke-one" in suite.output

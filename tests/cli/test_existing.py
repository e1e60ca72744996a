"""Pools on an existing cluster, through the commands and the Python functions."""

import json
import signal

import pytest

import provisioner
from tests.support.runs import A

SELECTOR = {"provision-run": "job"}
TOLERATIONS = [
    {"key": "provision-run", "operator": "Equal", "value": "job", "effect": "NoSchedule"}
]
VISIT = {"existing_cluster": "shared", "retry_locations": [], "readiness": True}
VISIT["node_pools"] = [{"name": "cpu", "num_nodes": 1}]


@pytest.fixture
def shared(serve, provision, write_spec):
    cloud = serve()
    write_spec(**VISIT)
    cluster = cloud.add_cluster("ci-project", A, "shared", {"team": "infra"})
    yield cluster
    assert (cluster.delete_accepted_at, cluster.labels) == (None, {"team": "infra"})


def standing(cluster):
    return [pool.name.partition("-")[0] for pool in cluster.pools if not pool.delete_accepted_at]


@pytest.mark.slow
def test_up_status_list_extend_and_down(shared, provision):
    (cluster,) = provision("up", "spec.yaml", "--run-id", "job", "--json").json["clusters"]
    assert (cluster["name"], cluster["existing"]) == ("shared", True)
    assert (cluster["node_selector"], cluster["tolerations"]) == (SELECTOR, TOLERATIONS)
    assert [pool["gke_name"] for pool in cluster["pools"]] == [shared.pools[1].name]
    assert provision("status", "--json").json["runs"][0]["clusters"][0]["state"] == "ready"
    assert """GKE_NODE_SELECTOR='{"provision-run":"job"}'""" in provision("env").out
    assert "pool of shared" in provision("list", "--project", "ci-project").out
    assert provision("extend", "1h").code == 0
    down = provision("down", "--json")
    assert (down.code, down.json["clusters"], len(down.json["pools"])) == (0, [], 1)
    assert standing(shared) == ["default"]
    assert provision("history").code == 0


@pytest.mark.slow
def test_run_gives_the_command_what_its_pods_need(shared, provision):
    script = 'echo "[$GKE_NODE_SELECTOR, $GKE_TOLERATIONS]"'
    run = provision("run", "spec.yaml", "--run-id", "job", "--", "sh", "-c", script)
    assert (run.code, run.json, standing(shared)) == (0, [SELECTOR, TOLERATIONS], ["default"])


@pytest.mark.slow
def test_a_block_has_the_pools_for_as_long_as_it_lasts(shared):
    with provisioner.clusters("spec.yaml", run_id="job") as run:
        (cluster,) = run.clusters
        assert (cluster.node_selector, cluster.tolerations) == (SELECTOR, TOLERATIONS)
        assert json.loads(run.env["GKE_TOLERATIONS"]) == TOLERATIONS
        assert standing(shared) == ["default", "cpu"]
    assert standing(shared) == ["default"]


@pytest.mark.slow
def test_a_signal_during_the_command_deletes_the_pool(shared, launch, tmp_path):
    mark = tmp_path / "running"
    run = launch("run", "spec.yaml", "--", "sh", "-c", f"touch {mark}; exec sleep 60")
    run.until(mark.exists)
    run.send_signal(signal.SIGTERM)
    assert (run.finish().code, standing(shared)) == (143, ["default"])


def test_a_missing_cluster_is_named_and_nothing_is_said_to_remain(shared, provision, write_spec):
    write_spec(**VISIT | {"existing_cluster": "shard"})
    up = provision("up", "spec.yaml")
    assert (up.code, "warning" in up.err) == (1, False)
    assert f"There is no cluster shard in {A} of project ci-project." in up.err

import pytest

from tests.support.pools import GPU, L4, A


@pytest.fixture
def cluster(cloud, provision):
    assert provision("up", "spec.yaml").code == 0
    return cloud.clusters()[0]


def test_a_cluster_that_google_confirms_is_ready(cluster, provision):
    result = provision("status")
    assert (result.code, result.out.split()[-2:]) == (0, [cluster.location, "ready"])
    (run,) = provision("status", "--json").json["runs"]
    assert (run["state"], run["vanished"], run["unconfirmed"]) == ("ready", [], [])


def test_a_cluster_that_has_vanished_is_not_ready(cloud, cluster, provision, tmp_path):
    cloud.remove_cluster(cluster.project, cluster.location, cluster.name)
    ledgers = {path: path.read_bytes() for path in tmp_path.glob("**/runs/*.json")}
    out = provision("status").out
    assert ("ready" in out, out.split()[-3:]) == (False, [cluster.name, cluster.location, "gone"])
    (run,) = provision("status", "--json").json["runs"]
    assert (run["state"], run["clusters"]) == ("failed", [])
    assert [one["name"] for one in run["vanished"]] == [cluster.name]
    assert [path.read_bytes() == data for path, data in ledgers.items()] == [True]


def test_it_says_when_it_could_not_ask(cloud, cluster, provision):
    cloud.deny("container.clusters.get")
    result = provision("status")
    assert (result.code, result.out.split()[-2:]) == (1, ["ready", "(unconfirmed)"])
    document = provision("status", "--json").json
    assert document["runs"][0]["unconfirmed"] == [cluster.name]
    assert document["problems"][0].startswith(f"Cannot ask Google about {cluster.name}: ")


def test_it_asks_no_other_endpoint_than_the_runs(cluster, serve, provision):
    other = serve()
    result = provision("status")
    assert (result.code, "(unconfirmed)" in result.out, other.requests) == (1, True, [])
    assert "was made at the endpoint" in result.err


def test_a_run_in_a_shared_kubeconfig_is_shown_with_the_context_that_it_has_there(cloud, provision):
    for run_id in "first", "second":
        assert provision("up", "spec.yaml", "--run-id", run_id, "--kubeconfig", "shared").code == 0
    (run,) = provision("status", "--run-id", "second", "--json").json["runs"]
    assert run["clusters"][0]["context"] == "app.2"


def test_an_unwanted_pool_that_could_not_be_read_is_marked_too(cloud, write_spec, provision):
    write_spec(retry_locations=[], node_pools=[GPU])
    cloud.stockout(A, machine_type=L4)
    cloud.fault("nodePools.delete", status=403)
    assert provision("up", "spec.yaml").code == 0
    cloud.fault("nodePools.get", status=403)
    (row,) = [line for line in provision("status").out.splitlines() if " gpu-" in line]
    assert row.endswith("delete_pending (unconfirmed)")

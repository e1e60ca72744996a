import pytest


@pytest.mark.slow
def test_a_session_has_its_pool_and_leaves_the_cluster(suite):
    shared = suite.cloud.add_cluster("demo", "us-central1-a", "shared")
    suite.spec(existing_cluster="shared", node_pools=[{"name": "cpu", "num_nodes": 1}])
    suite.tests(
        """
        def test_it(gke_cluster):
            assert gke_cluster.name == "shared"
            assert gke_cluster.tolerations[0]["value"] == gke_cluster.node_selector["provision-run"]
        """
    )
    assert (suite.run(), suite.standing(), suite.calls("delete")) == (0, ["shared"], 0)
    assert [bool(pool.delete_accepted_at) for pool in shared.pool_history] == [False, True]

import pytest

from tests.emulator.virtual import HOUR, POOL, with_cluster

SCALED = {"autoscaling": {"enabled": True, "maxNodeCount": 2, "locationPolicy": "ANY"}}


def resize(cloud, size):
    return cloud.gke("POST", f"{POOL}:setSize", {"nodeCount": size})


def gpus(cloud):
    return [node["status"]["allocatable"].get("nvidia.com/gpu") for node in cloud.nodes()]


@pytest.mark.parametrize(("setting", "recreations"), [("in_place", 0), ("recreate", 1)])
def test_new_node_labels_may_recreate_the_nodes(setting, recreations):
    cloud = with_cluster(pools={"node_label_update": setting})
    cloud.finish(cloud.create_pool())
    cloud.finish(cloud.gke("PUT", POOL, {"labels": {"labels": {"a": "b"}}}))
    assert cloud.nodes()[0]["metadata"]["labels"]["a"] == "b"
    assert cloud.clusters()[0].pool("extra").recreations == recreations


@pytest.mark.parametrize(("locks", "status"), [("pool", 200), ("cluster", 400)])
def test_turning_autoscaling_off_keeps_the_nodes_and_may_lock_the_cluster(locks, status):
    cloud = with_cluster(pools={"autoscaling_locks": locks})
    cloud.finish(cloud.create_pool(fields=SCALED))
    before = cloud.nodes()
    started = cloud.gke("POST", f"{POOL}:setAutoscaling", {"autoscaling": {}})
    assert (cloud.create_pool("other").status, resize(cloud, 2).status) == (status, 400)
    assert "error" not in cloud.finish(started)
    assert (cloud.pool()["autoscaling"], cloud.pool()["status"]) == ({}, "RUNNING")
    assert cloud.nodes() == before


@pytest.mark.parametrize(
    ("setting", "early", "late"),
    [("fail", "RECONCILING", "ERROR"), ("succeed", "RUNNING", "RUNNING")],
)
def test_a_starved_resize_may_hold_its_pool_or_end_without_the_nodes(setting, early, late):
    cloud = with_cluster(pools={"starved_resize": setting})
    cloud.finish(cloud.create_pool(machineType="g2-standard-4"))
    cloud.stockout("*", slow=True)
    started = resize(cloud, 3)
    cloud.wait(300)
    assert (cloud.pool()["status"], cloud.counts()) == (early, (3, 1))
    assert ("error" in cloud.finish(started), cloud.pool()["status"]) == (setting == "fail", late)
    cloud.recover()
    cloud.wait(HOUR)
    assert gpus(cloud) == ["1"] * 3


def test_only_the_nodes_that_a_resize_adds_wait_for_their_gpus():
    cloud = with_cluster(durations={"pool_resize": 60})
    cloud.finish(cloud.create_pool(machineType="g2-standard-4"))
    resize(cloud, 2)
    cloud.wait(61)
    assert gpus(cloud) == ["1", None]
    cloud.wait(75)
    assert gpus(cloud) == ["1", "1"]


@pytest.mark.parametrize(("setting", "status", "nodes"), [("accept", 200, 1), ("refuse", 400, 0)])
def test_a_flex_start_pool_may_refuse_a_resize(setting, status, nodes):
    cloud = with_cluster(pools={"flex_start_resize": setting})
    affinity = {"consumeReservationType": "NO_RESERVATION"}
    cloud.finish(
        cloud.create_pool(count=0, fields=SCALED, flexStart=True, reservationAffinity=affinity)
    )
    assert resize(cloud, 1).status == status
    cloud.wait(HOUR)
    assert len(cloud.nodes()) == nodes


def test_a_cluster_runs_on_without_its_default_pool_and_without_its_last():
    cloud = with_cluster()
    cloud.finish(cloud.create_pool())
    for name, left in ("default-pool", ["extra"]), ("extra", []):
        assert "error" not in cloud.finish(cloud.gke("DELETE", f"clusters/c/nodePools/{name}"))
        cluster = cloud.get().body
        assert [pool["name"] for pool in cluster.get("nodePools", ())] == left
        assert (cluster["status"], cluster.get("currentNodeCount", 0)) == ("RUNNING", len(left))
    cloud.finish(cloud.create_pool())
    assert len(cloud.nodes()) == 1
    assert "error" not in cloud.finish(cloud.delete())

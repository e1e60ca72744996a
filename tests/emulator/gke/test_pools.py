import pytest

from tests.emulator.virtual import HOUR, POOL, ZONE, VirtualCloud, refusal, with_cluster


def test_a_pool_is_created_listed_resized_and_deleted():
    cloud = with_cluster()
    started = cloud.create_pool(count=2, labels={"a": "b"})
    assert (started.body["operationType"], started.body["status"]) == (
        "CREATE_NODE_POOL",
        "PENDING",
    )
    assert started.body["targetLink"].endswith(f"/zones/{ZONE}/{POOL}")
    assert (cloud.pool()["status"], cloud.counts(), cloud.nodes()) == ("PROVISIONING", (2, 0), [])
    assert "error" not in cloud.finish(started)
    assert (cloud.pool()["status"], cloud.counts()) == ("RUNNING", (2, 2))
    assert [node["metadata"]["labels"]["a"] for node in cloud.nodes()] == ["b", "b"]
    listed = cloud.gke("GET", "clusters/c/nodePools").body["nodePools"]
    assert listed == cloud.get().body["nodePools"]
    assert [pool["name"] for pool in listed] == ["default-pool", "extra"]

    for size in (5, 1):
        cloud.finish(cloud.gke("POST", f"{POOL}:setSize", {"nodeCount": size}))
        assert (cloud.counts(), len(cloud.nodes())) == ((size, size), size)

    (group,) = cloud.pool()["instanceGroupUrls"]
    assert cloud.finish(cloud.gke("DELETE", POOL))["operationType"] == "DELETE_NODE_POOL"
    assert refusal(cloud.gke("GET", POOL)) == (404, 'Not found: node pool "extra" not found.')
    assert (cloud.nodes(), cloud.compute("GET", group).status) == ([], 404)


def test_only_some_updates_recreate_the_nodes():
    cloud = with_cluster()
    cloud.finish(cloud.create_pool(labels={"old": "1"}))
    pool, etag = cloud.clusters()[0].pool("extra"), cloud.pool()["etag"]
    (before,) = cloud.nodes()
    taints = {"taints": [{"key": "k", "value": "v", "effect": "NO_EXECUTE"}]}
    change = {"labels": {"labels": {"new": "1"}}, "taints": taints, "etag": etag}
    cloud.finish(cloud.gke("PUT", POOL, change))
    autoscaling = {"autoscaling": {"enabled": True, "maxNodeCount": 3}}
    cloud.finish(cloud.gke("POST", f"{POOL}:setAutoscaling", autoscaling))
    (node,) = cloud.nodes()
    assert (node["metadata"]["name"], pool.recreations) == (before["metadata"]["name"], 0)
    assert {"old", "new"} & node["metadata"]["labels"].keys() == {"new"}
    assert node["spec"]["taints"] == [{"key": "k", "value": "v", "effect": "NoExecute"}]
    assert cloud.pool()["autoscaling"]["maxNodeCount"] == 3
    assert cloud.gke("PUT", POOL, change).body["error"]["status"] == "ABORTED"

    cloud.finish(cloud.gke("PUT", POOL, {"resourceLabels": {"labels": {"owner": "me"}}}))
    assert (pool.recreations, pool.labels) == (1, {"owner": "me"})
    assert cloud.nodes()[0]["metadata"]["name"] != before["metadata"]["name"]


def test_a_stuck_pool_blocks_its_own_delete_and_its_clusters_but_no_other_pool():
    cloud = with_cluster(failures=[{"kind": "slow_stockout", "pool": "extra"}])
    busy = (400, f"Cluster is running incompatible operation {cloud.create_pool().body['name']}.")
    labels = {"labelFingerprint": cloud.get().body["labelFingerprint"]}
    assert refusal(cloud.gke("DELETE", POOL)) == refusal(cloud.delete()) == busy
    assert refusal(cloud.gke("POST", "clusters/c:setResourceLabels", labels)) == busy
    assert cloud.create_pool("other").status == 200
    assert cloud.gke("DELETE", "clusters/c/nodePools/default-pool").status == 200
    cloud.wait(HOUR)
    assert (cloud.pool()["status"], cloud.get().body["status"]) == ("ERROR", "RUNNING")
    assert cloud.create_pool().status == 409
    assert cloud.delete().status == 200
    assert cloud.create_pool("late").status == 400


def test_a_cluster_runs_at_most_a_hundred_operations():
    cloud = with_cluster()
    statuses = [cloud.create_pool(f"p{number}", count=0).status for number in range(101)]
    assert statuses == [200] * 100 + [429]


@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize(
    ("rule", "running", "listed", "words"),
    [
        ({"kind": "slow_stockout"}, 0, True, "[GCE_STOCKOUT]"),
        ({"kind": "silent_stockout"}, 0, False, "running 0, transitioning 3. Current errors: ."),
        ({"kind": "slow_stockout", "machines": 2}, 2, True, "running 2, transitioning 1."),
        ({"kind": "nodes_not_registered"}, 3, False, "only 0 nodes out of 3"),
    ],
)
def test_a_group_shows_what_a_failing_create_has(alone, rule, running, listed, words):
    cloud = (with_cluster if alone else VirtualCloud)(failures=[rule])
    pools = [{"name": "extra", "initialNodeCount": 3}]
    started = cloud.create_pool(count=3) if alone else cloud.create(nodePools=pools)
    cloud.wait(27)
    assert cloud.counts() == (3, 0)
    cloud.wait(300)
    (group,) = cloud.pool()["instanceGroupUrls"]
    assert (cloud.counts(), bool(cloud.list_errors(group).body)) == ((3, running), listed)
    vms = cloud.compute("POST", f"{group}/listManagedInstances").body["managedInstances"]
    assert sum(vm.get("instanceStatus") == "RUNNING" for vm in vms) == running
    assert words in cloud.finish(started)["error"]["message"]
    assert len(cloud.nodes()) == (running if alone and listed else 0)


def test_a_peered_cluster_gets_its_first_vm_later():
    cloud = VirtualCloud(durations={"create": 400})
    private = {"enablePrivateNodes": True, "masterIpv4CidrBlock": "172.16.0.0/28"}
    cloud.create(privateClusterConfig=private)
    cloud.wait(148)
    assert cloud.counts("default-pool") == (1, 0)
    cloud.wait(102)
    assert cloud.counts("default-pool") == (1, 1)


def test_a_failed_pool_goes_on_seeking_machines():
    cloud = with_cluster(failures=[{"pool": "late", "machines_after": 600}, {}])
    cloud.create_pool("late")
    cloud.finish(cloud.create_pool())
    assert (cloud.counts("late"), cloud.counts()) == ((1, 1), (1, 0))
    cloud.recover()
    cloud.wait(HOUR)
    assert (cloud.pool()["status"], cloud.counts(), len(cloud.nodes())) == ("ERROR", (1, 1), 1)


def test_a_rule_starves_one_machine_bought_one_way_in_one_zone():
    rule = {"location": ZONE, "machine_type": "n2-standard-2", "purchase": "spot"}
    cloud = with_cluster(failures=[rule])
    starved = {"machineType": "n2-standard-2", "spot": True}
    cloud.create_pool("starved", **starved)
    cloud.create_pool("zone", **starved, fields={"locations": ["us-central1-b"]})
    cloud.create_pool("machine", spot=True)
    cloud.create_pool("purchase", machineType="n2-standard-2")
    cloud.wait(HOUR)
    assert [pool.name for pool in cloud.clusters()[0].pools if not pool.machines] == ["starved"]


def test_a_pool_holds_quota_until_it_is_gone():
    cloud = with_cluster(quota={"regional_cpus": 10})
    cloud.finish(cloud.create_pool(count=2))
    assert cloud.create_pool("other").status == 403
    assert cloud.gke("POST", f"{POOL}:setSize", {"nodeCount": 3}).status == 403
    cloud.finish(cloud.gke("DELETE", POOL))
    assert cloud.create_pool("other").status == 200


def test_a_delete_failure_that_names_a_pool_spares_the_cluster():
    cloud = with_cluster(delete_failures=[{"pool": "extra"}])
    cloud.add_pool("p", ZONE, "c", {"name": "extra", "initialNodeCount": 1})
    assert "error" in cloud.finish(cloud.gke("DELETE", POOL))
    assert cloud.pool()["status"] == "ERROR"
    assert "error" not in cloud.finish(cloud.delete())
    assert [pool.machines for pool in cloud.history[0].pool_history] == [0, 0]


def test_a_cancel_is_refused_unless_the_project_may_use_it():
    cloud = with_cluster()
    cancel = f"operations/{cloud.create_pool().body['name']}:cancel"
    assert cloud.gke("POST", cancel).body["error"]["status"] == "INVALID_ARGUMENT"

    cloud = with_cluster(pools={"cancel": "accept"}, failures=[{"kind": "slow_stockout"}])
    started = cloud.create_pool()
    cancel = f"operations/{started.body['name']}:cancel"
    assert [cloud.gke("POST", cancel).status for _ in range(2)] == [200, 200]
    assert cloud.poll(started)["status"] == "ABORTING"
    cloud.wait(13)
    assert cloud.pool()["status"] == "STOPPING"
    cloud.wait(53)
    replies = cloud.gke("GET", POOL), cloud.gke("DELETE", POOL), cloud.create_pool()
    assert [reply.status for reply in replies] == [404, 400, 400]
    cloud.wait(10)
    assert cloud.poll(started)["error"]["code"] == 1
    assert (cloud.gke("POST", cancel).status, cloud.create_pool().status) == (404, 200)


def test_what_is_not_known_can_go_the_other_way():
    pools = {
        "side_by_side": False,
        "relabel_during_operation": "accept",
        "cluster_during_operation": "RECONCILING",
        "cluster_after_failure": "ERROR",
        "failed_status": "RUNNING_WITH_ERROR",
        "outside_cluster_zone": "refuse",
    }
    failures = [{"kind": "slow_stockout", "conditions_show": True}]
    cloud = with_cluster(pools=pools, failures=failures, instance_groups_after=100)
    assert cloud.create_pool(fields={"locations": ["us-central1-b"]}).status == 400
    started = cloud.create_pool()
    assert "instanceGroupUrls" not in cloud.pool()
    assert (cloud.create_pool("other").status, cloud.get().body["status"]) == (400, "RECONCILING")
    labels = {"labelFingerprint": cloud.get().body["labelFingerprint"]}
    assert cloud.gke("POST", "clusters/c:setResourceLabels", labels).status == 200
    cloud.wait(240)
    assert cloud.counts() == (1, 0)
    assert cloud.poll(started)["nodepoolConditions"] == cloud.pool()["conditions"]
    cloud.wait(HOUR)
    assert (cloud.pool()["status"], cloud.get().body["status"]) == ("RUNNING_WITH_ERROR", "ERROR")
    cloud.finish(cloud.gke("DELETE", POOL))
    assert cloud.get().body["status"] == "RUNNING"

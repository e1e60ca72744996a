import pytest

from tests.emulator.virtual import HOUR, START, ZONE, VirtualCloud, refusal

FOUR_CPUS = {"nodeConfig": {"machineType": "e2-standard-4"}}


def statuses(cloud):
    cloud.wait(HOUR)
    return [cluster.status for cluster in cloud.clusters()]


def groups(cloud, location=ZONE):
    return cloud.get(location=location).body["nodePools"][0].get("instanceGroupUrls")


@pytest.mark.parametrize(
    ("kind", "soonest", "latest", "words"),
    [
        ("stockout", 15, 56, f"enough resources available to fulfill request: {ZONE}."),
        ("slow_stockout", 2100, 2400, "[GCE_STOCKOUT]"),
        ("apiserver_unhealthy", 660, 1800, 'component "kube-apiserver"'),
        ("nodes_not_registered", 660, 1800, "only 0 nodes out of 1 have registered"),
        ("quota", 14, 73, "Quota 'CPUS' exceeded"),
        ("ip_space", 14, 73, "[IP_SPACE_EXHAUSTED]"),
        ("permission", 14, 73, "[PERMISSIONS_ERROR]"),
        ("unsupported_machine_type", 14, 73, 'Invalid machine type "e2-medium"'),
        ("internal", 14, 73, "Failed to create cluster"),
    ],
)
def test_a_failure_comes_through_the_operation_and_leaves_its_cluster(kind, soonest, latest, words):
    cloud = VirtualCloud()
    cloud.fail(ZONE, kind, refused=False)
    started = cloud.create()
    cloud.wait(soonest - 1)
    assert cloud.poll(started) == started.body
    cloud.wait(latest - soonest + 1)
    done = cloud.poll(started)
    assert words in done["error"]["message"] == done["statusMessage"]
    assert (done["status"], cloud.get().body["status"]) == ("DONE", "ERROR")
    assert cloud.create().status == 409


@pytest.mark.parametrize(
    ("kind", "options", "status", "words"),
    [
        ("quota", {}, 403, "Insufficient regional quota"),
        ("permission", {}, 403, "container.clusters.create"),
        ("unsupported_machine_type", {}, 400, "GCE_NOT_FOUND"),
        ("stockout", {"refused": True}, 429, "Try a different location"),
        ("custom", {"refused": True, "message": "no {braces}"}, 400, "no {braces}"),
    ],
)
def test_a_refused_create_leaves_nothing(kind, options, status, words):
    cloud = VirtualCloud()
    cloud.fail(ZONE, kind, **options)
    reply = cloud.create()
    assert (reply.status, cloud.history) == (status, [])
    assert words in refusal(reply)[1]


def test_skip_and_times_fail_one_of_several_clusters():
    cloud = VirtualCloud()
    cloud.stockout(ZONE, skip=1, times=1)
    for name in "abc":
        cloud.create(name)
    assert statuses(cloud) == ["RUNNING", "ERROR", "RUNNING"]


@pytest.mark.parametrize(
    "narrowing",
    [
        {"machine_type": "g2-standard-4"},
        {"accelerator": "nvidia-l4"},
        {"spot": True},
        {"name_prefix": "g"},
    ],
)
def test_a_stockout_can_be_narrowed(narrowing):
    cloud = VirtualCloud()
    cloud.stockout(ZONE, **narrowing)
    gpu = {
        "machineType": "g2-standard-4",
        "spot": True,
        "accelerators": [{"acceleratorType": "nvidia-l4"}],
    }
    cloud.create("plain")
    cloud.create("gpu", nodeConfig=gpu)
    cloud.create("gpu-at-zero", nodePools=[{"name": "a", "config": gpu}])
    assert statuses(cloud) == ["RUNNING", "ERROR", "RUNNING"]


def test_one_empty_zone_fails_the_regional_clusters_that_use_it():
    cloud = VirtualCloud()
    cloud.stockout("us-central1-b")
    cloud.create("c", "us-central1")
    cloud.create("autopilot", "us-central1", autopilot={"enabled": True})
    cloud.create("elsewhere", "us-central1", locations=[ZONE, "us-central1-f"])
    assert statuses(cloud) == ["ERROR", "ERROR", "RUNNING"]
    shown = [bool(cloud.list_errors(url).body) for url in groups(cloud, "us-central1")]
    assert shown == [False, True, False]


def test_only_compute_shows_a_slow_stockout_early():
    cloud = VirtualCloud()
    cloud.stockout(ZONE, slow=True)
    started = cloud.create()
    (group,) = groups(cloud)
    cloud.wait(119)
    assert cloud.list_errors(group).body == {}
    cloud.wait(121)
    (item,) = cloud.list_errors(group).body["items"]
    assert item["error"]["code"] == "ZONE_RESOURCE_POOL_EXHAUSTED"
    assert "STOCKOUT" not in str([cloud.poll(started), cloud.get().body])


def test_conditions_can_show_it_instead():
    cloud = VirtualCloud()
    cloud.stockout(ZONE, slow=True, compute_shows=False, conditions_show=True)
    started = cloud.create()
    cloud.wait(240)
    operation = cloud.poll(started)
    assert (operation["status"], operation.get("error")) == ("RUNNING", None)
    assert operation["nodepoolConditions"][0]["code"] == "GCE_STOCKOUT"
    assert cloud.get().body["conditions"][0]["code"] == "GCE_STOCKOUT"
    assert cloud.list_errors(groups(cloud)[0]).body == {}


def test_a_create_that_finally_gets_its_machines_keeps_only_computes_history():
    cloud = VirtualCloud()
    cloud.fail(ZONE, "late_capacity", after="20m", conditions_show=True)
    done = cloud.finish(cloud.create())
    assert "STOCKOUT" not in str([done, cloud.get().body])
    assert cloud.history[0].ready_at == START + 1200
    assert cloud.list_errors(groups(cloud)[0]).body["items"]


def test_a_symptom_can_have_a_stockout_behind_it():
    cloud = VirtualCloud()
    cloud.fail(ZONE, "nodes_not_registered", compute_shows=True)
    assert "have registered" in cloud.finish(cloud.create())["statusMessage"]
    assert "POOL_EXHAUSTED" in str(cloud.list_errors(groups(cloud)[0]).body)


def test_compute_can_be_out_of_reach():
    cloud = VirtualCloud(instance_groups_while_provisioning=False, compute_forbidden=True)
    cloud.create()
    assert groups(cloud) is None
    cloud.wait(HOUR)
    assert cloud.list_errors(groups(cloud)[0]).status == 403


def test_a_broken_cluster_holds_its_quota_until_it_is_gone():
    cloud = VirtualCloud(quota={"regional_cpus": 6})
    cloud.stockout(ZONE)
    cloud.finish(cloud.create(**FOUR_CPUS))
    deleting = cloud.delete()
    assert refusal(cloud.create("d", "us-central1-b", **FOUR_CPUS)) == (
        403,
        "Insufficient regional quota to satisfy request: resource \"CPUS\": request requires '4.0' "
        "and is short '2.0'. project has a quota of '6.0' with '2.0' available.",
    )
    assert cloud.create("d", "us-east1-b", **FOUR_CPUS).status == 200
    cloud.finish(deleting)
    assert cloud.create("d", "us-central1-b", **FOUR_CPUS).status == 200


def test_project_quota_spans_regions_and_counts_every_zone():
    cloud = VirtualCloud(quota={"project_cpus": 12, "refused": False})
    assert "error" not in cloud.finish(cloud.create("a", "us-east1", **FOUR_CPUS))
    message = cloud.finish(cloud.create("b"))["statusMessage"]
    assert message.endswith("Quota 'CPUS_ALL_REGIONS' exceeded.  Limit: 12.0 globally.")


def test_a_fixed_range_collides_until_its_holder_is_gone():
    cloud = VirtualCloud()
    private = {"privateClusterConfig": {"masterIpv4CidrBlock": "172.16.0.0/28"}}
    cloud.finish(cloud.create(**private))
    cloud.delete()
    assert (
        "Conflicting IP cidr range" in cloud.finish(cloud.create("d", **private))["statusMessage"]
    )
    cloud.create("e", **private)
    cloud.create("f", network="other", **private)
    assert statuses(cloud) == ["ERROR", "RUNNING", "RUNNING"]


def test_gke_can_remove_a_broken_cluster_by_itself():
    cloud = VirtualCloud(remove_error_clusters_after="10m")
    cloud.stockout(ZONE, after="30s")
    assert "error" in cloud.finish(cloud.create())
    assert cloud.history[0].gone_at == START + 630

import statistics

import pytest

from provisioner.errors import UsageError
from tests.emulator.virtual import HOUR, START, ZONE, VirtualCloud, refusal


def test_a_cluster_has_an_endpoint_only_once_it_runs():
    cloud = VirtualCloud(durations={"create": "5m"})
    started = cloud.create()
    cloud.wait(299)
    assert (cloud.poll(started)["status"], cloud.get().body["status"]) == (
        "RUNNING",
        "PROVISIONING",
    )
    assert "endpoint" not in cloud.get().body
    cloud.wait(1)
    assert (cloud.poll(started)["status"], cloud.get().body["status"]) == ("DONE", "RUNNING")
    assert cloud.get().body["endpoint"].startswith("127.0.0.1:")


def test_history_has_exact_times_however_seldom_anyone_looks():
    cloud = VirtualCloud(durations={"create": "10m", "delete": "4m"}, speed=2)
    cloud.finish(cloud.create())
    cloud.finish(cloud.delete())
    (one,) = cloud.history
    times = (one.created_at, one.ready_at, one.delete_accepted_at, one.gone_at)
    assert [at - START for at in times] == [0, 300, HOUR, HOUR + 120]
    assert (cloud.clusters(), cloud.get().status, cloud.gke("GET", "clusters").body) == (
        [],
        404,
        {},
    )


@pytest.mark.slow
def test_creates_take_as_long_as_they_are_reported_to():
    cloud = VirtualCloud(quota={"clusters_per_location": 500})
    for index in range(500):
        cloud.create(f"c{index}")
    cloud.wait(HOUR)
    minutes = [(one.ready_at - one.created_at) / 60 for one in cloud.history]
    assert 2.5 <= min(minutes) < 3.2
    assert 8.3 < max(minutes) <= 9
    assert statistics.median(minutes) == pytest.approx(5.5, abs=0.2)


def test_clients_that_act_differently_meet_the_same_draws():
    def ready_at(seed, *detours):
        cloud = VirtualCloud(seed=seed)
        for location in detours:
            cloud.create("other", location)
            cloud.add_cluster("p", ZONE, location)
        cloud.finish(cloud.create(f"c{len(detours)}"))
        return cloud.history[-1].ready_at

    assert ready_at(1) == ready_at(1, "us-east1-b", "us-west1-a") != ready_at(2)


def test_an_operation_is_as_odd_as_gkes():
    cloud = VirtualCloud()
    done = cloud.finish(cloud.create(location="us-east1"))
    assert "/" not in done["name"]
    assert done["zone"] == "us-east1"
    assert not done.keys() & {"location", "error"}
    assert "/projects/p/" not in done["targetLink"]
    assert [metric["intValue"] for metric in done["progress"]["metrics"]] == ["1", "2"]


def test_a_name_is_unique_in_its_project_and_location_and_comes_back_with_another_id():
    cloud = VirtualCloud()
    cloud.finish(cloud.create())
    first = cloud.get().body["id"]
    assert refusal(cloud.create()) == (409, f"Already exists: projects/p/zones/{ZONE}/clusters/c.")
    assert cloud.create(location="us-east1-b").status == cloud.create(project="q").status == 200
    cloud.finish(cloud.delete())
    cloud.create()
    assert cloud.get().body["id"] != first


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"name": "x" * 40}, "less than 40 characters"),
        ({"name": "Bad_Name"}, "Must match"),
        ({"resourceLabels": {"branch": "fix/it"}}, "resource_labels.value"),
        ({"resourceLabels": {"1st": "x"}}, "start with a letter"),
        ({"resourceLabels": {f"k{index}": "" for index in range(65)}}, "at most 64"),
        ({"initialClusterVersion": "1.3"}, 'Master version "1.3" is unsupported.'),
        ({"initialClusterVersion": "latest", "releaseChannel": {"channel": 1}}, '"RAPID" channel'),
        ({"autopilot": {"enabled": True}}, "must be regional"),
        ({"locations": ["us-east1-b"]}, "not a zone in the region"),
        ({"location": "nowhere"}, "does not exist"),
        ({"initialNodeCount": 0}, "greater than zero"),
        ({"initialNodeCount": 1, "nodePools": [{"name": "a"}]}, "only provide a node pool"),
        ({"nodeConfig": {"accelerators": [{"acceleratorType": "t4"}]}}, "default machine type"),
        ({"clusterIpv4Cidr": "10.0.0.1/8"}, "Invalid value"),
        ({"controlPlaneEndpointsConfig": "yes"}, "Invalid value"),
    ],
)
def test_a_bad_create_is_refused_and_leaves_nothing(fields, words):
    cloud = VirtualCloud()
    status, message = refusal(cloud.create(**fields))
    assert (status, cloud.history) == (400, [])
    assert words in message


def test_a_body_that_is_not_json_and_an_unknown_route_are_errors():
    cloud = VirtualCloud()
    assert cloud.gke("POST", "clusters", b"{").status == 400
    assert cloud.gke("PUT", "clusters/c").status == 404
    assert [request.call for request in cloud.requests] == ["clusters.create", "unknown"]


def test_a_location_takes_a_hundred_clusters():
    cloud = VirtualCloud()
    assert [cloud.create(f"c{index}").status for index in range(101)] == [200] * 100 + [403]
    assert [cloud.create(location=at).status for at in ("us-central1-b", "us-central1")] == [
        200
    ] * 2


def test_versions_differ_by_location_and_channel():
    old, new = "1.31.9-gke.1", "1.31.10-gke.1"
    cloud = VirtualCloud(
        versions=[
            {"location": "us-east1", "channel": "stable", "available": [old]},
            {"location": "us-east1", "available": [old, new], "default": old},
        ]
    )
    config = cloud.gke("GET", "serverConfig", location="us-east1-b").body
    assert (config["validMasterVersions"], config["defaultClusterVersion"]) == ([new, old], old)
    cloud.create("a", "us-east1-b", initialClusterVersion="1.31")
    cloud.create("b", "us-east1-b", initialClusterVersion="1.31", releaseChannel={"channel": 3})
    assert [cluster.version for cluster in cloud.history] == [new, old]
    assert cloud.create(initialClusterVersion=new).status == 400


def test_a_delete_is_refused_during_a_create_a_repair_and_another_delete():
    cloud = VirtualCloud(durations={"create": "5m"}, maintenance=[{"duration": "10m"}])
    cloud.create()
    assert "is currently creating cluster c." in refusal(cloud.delete())[1]
    cloud.wait(899)
    assert cloud.get().body["status"] == "RECONCILING"
    assert "incompatible operation" in refusal(cloud.delete())[1]
    cloud.wait(1)
    assert [cloud.delete().status, cloud.delete().status] == [200, 400]


def test_an_accepted_delete_can_fail():
    cloud = VirtualCloud()
    cloud.add_cluster("p", ZONE, "c")
    cloud.fail_delete(times=1)
    assert "already being used" in cloud.finish(cloud.delete())["error"]["message"]
    assert cloud.get().body["status"] == "ERROR"
    assert "error" not in cloud.finish(cloud.delete())
    assert cloud.clusters() == []


def test_labels_change_only_with_the_current_fingerprint_on_an_idle_cluster():
    cloud = VirtualCloud(clusters=[{"project": "p", "location": ZONE, "name": "c"}])

    def relabel(fingerprint):
        body = {"resourceLabels": {"by": "api"}, "labelFingerprint": fingerprint}
        return cloud.gke("POST", "clusters/c:setResourceLabels", body)

    stale = cloud.get().body["labelFingerprint"]
    cloud.set_labels("p", ZONE, "c", {"by": "stranger"})
    assert "fingerprint" in refusal(relabel(stale))[1]
    current = cloud.get().body["labelFingerprint"]
    cloud.start_maintenance("p", ZONE, "c", "1m", kind="upgrade")
    assert "currently upgrading" in refusal(relabel(current))[1]
    cloud.wait(60)
    started = relabel(current)
    assert cloud.get().body["resourceLabels"] == {"by": "stranger"}
    assert cloud.finish(started)["operationType"] == "UPDATE_CLUSTER"
    assert cloud.get().body["resourceLabels"] == {"by": "api"}


def test_a_new_cluster_can_exist_before_it_can_be_read():
    cloud = VirtualCloud(late_visibility="30s")
    cloud.create()
    assert [cloud.get().status, cloud.delete().status, cloud.create().status] == [404, 404, 409]
    assert (cloud.gke("GET", "clusters").body, len(cloud.clusters())) == ({}, 1)
    cloud.wait(30)
    assert cloud.get().status == 200


def test_a_list_leaves_out_missing_zones_and_other_projects():
    cloud = VirtualCloud(missing_zones=[ZONE])
    cloud.create("hidden")
    cloud.create("shown", "us-east1-b")
    cloud.create("foreign", "us-east1-b", project="q")
    listed = cloud.gke("GET", "clusters", location="-").body
    assert [one["name"] for one in listed["clusters"]] == ["shown"]
    assert listed["missingZones"] == [ZONE]
    assert len(cloud.gke("GET", "operations", location="-").body["operations"]) == 1
    assert cloud.get("hidden").status == 200


def test_a_cluster_removed_in_mid_create_stays_gone():
    cloud = VirtualCloud()
    started = cloud.create()
    cloud.remove_cluster("p", ZONE, "c")
    assert cloud.finish(started)["status"] == "DONE"
    assert (cloud.clusters(), cloud.history[0].ready_at) == ([], None)
    with pytest.raises(UsageError, match="has no cluster c in"):
        cloud.remove_cluster("p", ZONE, "c")


def test_a_region_lists_its_zones():
    zones = VirtualCloud().handle("GET", "/compute/v1/projects/p/regions/us-east1").body["zones"]
    assert [url.rpartition("/zones/")[2] for url in zones] == [f"us-east1-{x}" for x in "bcd"]


@pytest.mark.parametrize(
    ("setting", "status", "winner"), [("accept", 200, "second"), ("refuse", 400, "first")]
)
def test_the_fingerprint_does_not_stop_a_racing_relabel(setting, status, winner):
    cloud = VirtualCloud(racing_relabels=setting, durations={"relabel": "10s"})
    fingerprint = cloud.add_cluster("p", ZONE, "c").label_fingerprint
    statuses = []
    for writer in ("first", "second"):
        body = {"resourceLabels": {"by": writer}, "labelFingerprint": fingerprint}
        statuses.append(cloud.gke("POST", "clusters/c:setResourceLabels", body).status)
        cloud.wait(4)
    cloud.wait(6)
    assert (statuses, cloud.get().body["resourceLabels"]) == ([200, status], {"by": winner})


def test_a_cluster_lists_the_instance_groups_of_all_its_pools():
    cloud = VirtualCloud()
    cloud.create(nodePools=[{"name": "a"}, {"name": "b"}])
    shown = cloud.get().body
    assert shown["instanceGroupUrls"] == [one["instanceGroupUrls"][0] for one in shown["nodePools"]]


def test_both_fields_for_private_nodes_pass_only_with_a_master_range():
    def status(**private):
        private = {"enablePrivateNodes": True, **private}
        network = {"defaultEnablePrivateNodes": True}
        return VirtualCloud().create(privateClusterConfig=private, networkConfig=network).status

    assert (status(), status(masterIpv4CidrBlock="172.16.0.0/28")) == (400, 200)


def test_creates_collide_on_a_subnet_unless_they_are_spaced_out():
    cloud = VirtualCloud(subnet_busy="10s")
    started = [cloud.create("a"), cloud.create("b"), cloud.create("c", "us-east1-b")]
    cloud.wait(10)
    started.append(cloud.create("d"))
    messages = [cloud.finish(one).get("statusMessage", "") for one in started]
    assert ["default' is not ready" in text for text in messages] == [False, True, False, False]


def test_a_stockout_can_name_zones_that_have_capacity():
    cloud = VirtualCloud()
    cloud.stockout(ZONE, slow=True, zones_with_capacity=["us-central1-c", "us-central1-f"])
    told = cloud.finish(cloud.create())["statusMessage"]
    (listed,) = cloud.list_errors(cloud.get().body["instanceGroupUrls"][0]).body["items"]
    for text in (told, listed["error"]["message"]):
        assert "in the us-central1-c, us-central1-f zone(s), which currently has capacity" in text

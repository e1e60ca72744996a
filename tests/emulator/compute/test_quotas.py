import pytest

from tests.emulator.virtual import REGION, VirtualCloud, refusal

T4 = [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": "2"}]
NODE, DISK = {"INSTANCES": 1, "IN_USE_ADDRESSES": 1}, {"SSD_TOTAL_GB": 100}


def usage(cloud, path=REGION):
    quotas = cloud.compute("GET", path).body["quotas"]
    return {one["metric"]: one["usage"] for one in quotas if one["usage"]}


@pytest.mark.parametrize(
    ("config", "used"),
    [
        ({"machineType": "e2-standard-4"}, {"CPUS": 4}),
        ({"machineType": "n2-standard-4", "spot": True}, {"N2_CPUS": 4}),
        ({"machineType": "n4-standard-4"}, {}),
        ({"machineType": "g2-standard-24"}, {"NVIDIA_L4_GPUS": 2}),
        ({"machineType": "n1-standard-4", "accelerators": T4}, {"CPUS": 4, "NVIDIA_T4_GPUS": 2}),
    ],
)
def test_a_node_draws_on_the_quotas_of_its_series_until_it_is_gone(config, used):
    cloud = VirtualCloud()
    cloud.finish(cloud.create(nodeConfig=config))
    # N4 boots from Hyperdisk, which has no metric among the region's.
    assert usage(cloud) == NODE | used | ({} if "n4" in config["machineType"] else DISK)
    cloud.finish(cloud.delete())
    assert usage(cloud) == {}


def test_private_spot_nodes_use_granted_preemptible_quota_and_no_address():
    cloud = VirtualCloud(quota={"regional": {"*": {"PREEMPTIBLE_CPUS": 8, "CPUS": 0}}})
    config = {"spot": True, "diskType": "pd-standard", "diskSizeGb": 30}
    cloud.create(nodeConfig=config, networkConfig={"defaultEnablePrivateNodes": True})
    assert usage(cloud) == {"PREEMPTIBLE_CPUS": 2, "DISKS_TOTAL_GB": 30, "INSTANCES": 1}


def test_a_create_is_refused_by_the_figures_that_the_region_shows():
    cloud = VirtualCloud(quota={"regional": {"us-central1": {"SSD_TOTAL_GB": 250}}})
    disk = {"sizeGb": "30", "type": "pd-ssd"}
    cloud.add_compute_resource(f"projects/p/{REGION}/disks/replicated", disk)
    shown = cloud.compute("GET", REGION).body["quotas"]
    assert {"metric": "SSD_TOTAL_GB", "limit": 250, "usage": 60} in shown
    words = "\"SSD_TOTAL_GB\": request requires '200.0' and is short '10.0'"
    assert words in refusal(cloud.create(initialNodeCount=2))[1]
    assert cloud.create().status == cloud.create(location="us-east1-b").status == 200


def test_leaked_firewall_rules_block_creates():
    cloud = VirtualCloud(quota={"project": {"FIREWALLS": 7}})
    leaked = cloud.add_compute_resource("projects/p/global/firewalls/leaked")
    assert '"FIREWALLS"' in refusal(cloud.create())[1]
    cloud.remove_compute_resource(leaked.path)
    assert (cloud.create().status, usage(cloud, "")["FIREWALLS"]) == (200, 7)


def test_some_quotas_are_not_shown():
    cloud = VirtualCloud(quota={"unreported": ["us-central1"]})
    region = cloud.compute("GET", REGION).body
    assert ("quotas" in region, "quotaStatusWarning" in region) == (False, True)
    limited = VirtualCloud(quota={"project_cpus": 8})
    for one in (cloud, limited):
        one.create()
    assert [usage(one, "").get("CPUS_ALL_REGIONS") for one in (cloud, limited)] == [None, 2]

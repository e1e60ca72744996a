from dataclasses import astuple

import pytest

from provisioner.emulator.compute import accelerators
from provisioner.spec import implied_gpus, tpu_chips
from tests.emulator.virtual import HOUR, POOL, ZONE, VirtualCloud, refusal, with_cluster

L4 = {"machineType": "g2-standard-24"}
TPU = {"machineType": "ct5lp-hightpu-4t"}
FLEX = {"flexStart": True, "reservationAffinity": {"consumeReservationType": "NO_RESERVATION"}}
SCALED = {"autoscaling": {"enabled": True, "maxNodeCount": 2, "locationPolicy": "ANY"}}
RESERVED = {
    "machineType": "n2-standard-2",
    "reservationAffinity": {"consumeReservationType": "SPECIFIC_RESERVATION", "values": ["mine"]},
}


def topology(shape):
    return {"placementPolicy": {"type": "COMPACT", "tpuTopology": shape}}


def gpu(name, count=1):
    return {"accelerators": [{"acceleratorType": name, "acceleratorCount": str(count)}]}


def allocatable(cloud, resource):
    return [node["status"]["allocatable"].get(resource) for node in cloud.nodes()]


def test_the_spec_and_the_emulator_agree_on_what_machines_come_with():
    assert {name: astuple(implied_gpus(name)) for name in accelerators.GPUS} == accelerators.GPUS
    assert all(tpu_chips(name) == tpus.chips for name, tpus in accelerators.TPUS.items())


def test_implied_gpus_are_allocatable_a_while_after_their_node_is_ready():
    cloud = with_cluster(durations={"pool_create": 120})
    cloud.create_pool(**L4)
    cloud.wait(121)
    assert cloud.pool()["config"]["accelerators"] == gpu("nvidia-l4", 2)["accelerators"]
    assert allocatable(cloud, "nvidia.com/gpu") == [None]
    cloud.wait(75)
    assert allocatable(cloud, "nvidia.com/gpu") == ["2"]
    listed = cloud.compute("GET", "aggregated/machineTypes", filter="name = g2-standard-24").body
    assert listed["items"][f"zones/{ZONE}"]["machineTypes"][0]["accelerators"] == [
        {"guestAcceleratorType": "nvidia-l4", "guestAcceleratorCount": 2}
    ]


@pytest.mark.parametrize(
    "scenario",
    [{"missing_devices": [{"pool": "extra"}]}, {"pools": {"omitted_accelerators": "ignore"}}],
)
def test_gpus_may_never_be_allocatable(scenario):
    cloud = with_cluster(**scenario)
    cloud.finish(cloud.create_pool(**L4))
    assert allocatable(cloud, "nvidia.com/gpu") == [None]


def test_omitted_accelerators_may_be_refused():
    cloud = with_cluster(pools={"omitted_accelerators": "refuse"})
    assert cloud.create_pool(**L4).status == 400
    assert cloud.create_pool(**L4, **gpu("nvidia-l4", 2)).status == 200


def test_gpu_nodes_are_tainted_only_if_the_cluster_has_other_nodes():
    cloud = VirtualCloud()
    cloud.finish(cloud.create(nodeConfig=L4))
    cloud.finish(cloud.create_pool("cpu"))
    cloud.finish(cloud.create_pool(**L4))
    taints = [cloud.nodes(pool)[0]["spec"]["taints"] for pool in ("default-pool", "cpu", "extra")]
    assert taints == [
        [],
        [],
        [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}],
    ]


@pytest.mark.parametrize(
    ("count", "fields", "shape"), [(1, {}, "2x2"), (4, topology("4x4"), "4x4")]
)
def test_tpu_nodes_have_chips_labels_and_a_taint(count, fields, shape):
    cloud = with_cluster()
    cloud.finish(cloud.create_pool(count=count, fields=fields, **TPU))
    assert allocatable(cloud, "google.com/tpu") == ["4"] * count
    node = cloud.nodes()[0]
    labels = node["metadata"]["labels"]
    assert labels["cloud.google.com/gke-tpu-accelerator"] == "tpu-v5-lite-podslice"
    assert labels["cloud.google.com/gke-tpu-topology"] == shape
    assert [taint["key"] for taint in node["spec"]["taints"]] == ["google.com/tpu"]
    assert cloud.gke("POST", f"{POOL}:setSize", {"nodeCount": 2}).status == (400 if fields else 200)


def test_a_tpu_is_offered_in_few_zones_unless_the_scenario_names_it():
    cloud = with_cluster(zones={"us-central1-f": {"machine_types": ["*", "ct6e-*"]}})
    statuses = [
        cloud.create_pool(
            end, fields={"locations": [f"us-central1-{end}"]}, machineType="ct6e-standard-4t"
        ).status
        for end in ("a", "b", "f", "ai1a")
    ]
    assert statuses == [400, 200, 200, 200]
    in_ai_zone = cloud.create("d", "us-central1-ai1a", nodeConfig={"machineType": "a3-highgpu-8g"})
    assert "cannot hold a control plane" in refusal(in_ai_zone)[1]


@pytest.mark.parametrize("shows", [None, True])
def test_a_queued_tpu_request_lists_an_error_only_if_the_scenario_says_so(shows):
    cloud = with_cluster(failures=[{"kind": "slow_stockout", "compute_shows": shows}])
    done = cloud.finish(cloud.create_pool(count=4, fields=topology("4x4"), **TPU))
    assert "cannot be created now due to lack of capacity" in done["error"]["message"]
    assert bool(cloud.list_errors(*cloud.pool()["instanceGroupUrls"]).body) == bool(shows)


@pytest.mark.parametrize("config", [L4 | FLEX, L4])
def test_a_pool_without_nodes_runs_soon_even_in_a_stockout(config):
    cloud = with_cluster(failures=[{"kind": "slow_stockout"}])
    cloud.create_pool(count=0, fields=SCALED, **config)
    cloud.wait(20)
    assert cloud.pool()["status"] == "RUNNING"
    cloud.wait(HOUR)
    assert cloud.counts() == (0, 0)


@pytest.mark.parametrize("refused", [True, False])
def test_a_reservation_outlasts_a_stockout_until_it_is_full(refused):
    reservation = {"name": "mine", "location": ZONE, "machine_type": "n2-standard-2", "count": 3}
    cloud = with_cluster(reservations=[reservation | {"refused": refused}], failures=[{}])
    assert "error" not in cloud.finish(cloud.create_pool(count=2, **RESERVED))
    assert cloud.create_pool("other", **RESERVED | {"machineType": "n2-standard-4"}).status == 400
    second = cloud.create_pool("second", count=2, **RESERVED)
    if refused:
        assert second.status == 429
        assert "required 2 and short of 1" in refusal(second)[1]
    else:
        assert "reservation 'mine' does not have" in cloud.finish(second)["error"]["message"]
    cloud.finish(cloud.gke("DELETE", POOL))
    assert "error" not in cloud.finish(cloud.create_pool("third", count=3, **RESERVED))


@pytest.mark.parametrize(
    ("count", "fields", "config", "words"),
    [
        (-1, {}, {}, "negative"),
        (1, {"autoscaling": {"enabled": True, "minNodeCount": 2, "maxNodeCount": 1}}, {}, "least"),
        (1, {"locations": ["us-east1-b"]}, {}, "not a zone in the region"),
        (1, {}, {"resourceLabels": {"A": "b"}}, "resource_labels.key"),
        (1, {}, {"taints": "none"}, "Invalid value"),
        (1, {}, {"spot": True, "preemptible": True}, "Only one"),
        (1, {}, RESERVED | {"spot": True}, "cannot consume a reservation"),
        (1, SCALED, FLEX, "node count of 0"),
        (0, {}, FLEX, "requires autoscaling"),
        (0, SCALED, FLEX | {"spot": True}, "Spot"),
        (0, SCALED, {"flexStart": True}, "reservation affinity"),
        (1, {}, L4 | gpu("nvidia-l4"), "not compatible"),
        (1, {}, {"machineType": "n2-standard-4"} | gpu("nvidia-tesla-t4"), "not compatible"),
        (1, {}, TPU | gpu("nvidia-l4"), "not compatible"),
        (1, topology("2x2"), TPU, "single-host"),
        (2, topology("2x2x2"), TPU, "not valid"),
        (3, topology("4x4"), TPU, "gang size"),
        (4, topology("4x4"), L4, "cannot be specified"),
        (4, topology("4x4") | {"locations": [ZONE, "us-central1-b"]}, TPU, "single zone"),
        (2, topology("2x2x2"), {"machineType": "tpu7x-standard-4t"}, "workload policy"),
    ],
)
def test_fields_that_do_not_go_together_are_refused(count, fields, config, words):
    cloud = with_cluster()
    status, message = refusal(cloud.create_pool(count=count, fields=fields, **config))
    assert (status, words in message) == (400, True), message
    assert cloud.gke("GET", POOL).status == 404

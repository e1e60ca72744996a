import pytest

from provisioner.health.checks.expectation import ExpectedPool
from provisioner.resources.cluster.expectation import expectation_of
from tests.support.kube_objects import node, requested


def pool_of(cluster, zones=1, **options):
    [pool] = expectation_of(cluster, zones=zones, **options).pools
    return pool


@pytest.mark.parametrize(
    ("fields", "bounds"),
    [
        ({}, (6, 6)),
        ({"locations": ["us-central1-a"]}, (2, 2)),
        ({"autoscaling": {"enabled": True, "minNodeCount": 1}}, (3, None)),
        ({"autoscaling": {"enabled": True, "minNodeCount": 5}}, (6, None)),
        ({"autoscaling": {"enabled": True, "totalMinNodeCount": 4}}, (4, None)),
        ({"autoscaling": {"enabled": True}}, (0, None)),
    ],
)
def test_the_node_count_allows_for_zones_and_autoscaling(fields, bounds):
    pool = pool_of(requested(2, **fields), zones=3)
    assert (pool.min_nodes, pool.max_nodes) == bounds


@pytest.mark.parametrize(
    ("machine", "vcpus"),
    [
        ("e2-standard-4", 4),
        ("n2d-highmem-16", 16),
        ("c3-standard-8-lssd", 8),
        ("g2-standard-12", 12),
        ("custom-6-23040", 6),
        ("n2-custom-8-65536-ext", 8),
        ("e2-medium", None),
        ("e2-custom-medium-4096", None),
        ("a2-highgpu-4g", None),
        ("ct5lp-hightpu-4t", None),
    ],
)
def test_vcpus_are_verified_only_where_the_name_states_them(machine, vcpus):
    assert pool_of(requested(config={"machineType": machine})).vcpus == vcpus


@pytest.mark.parametrize(("threads", "vcpus"), [("1", None), ("2", 4)])
def test_vcpus_are_not_verified_with_one_thread_per_core(threads, vcpus):
    config = {"advancedMachineFeatures": {"threadsPerCore": threads}}
    assert pool_of(requested(config=config)).vcpus == vcpus


def test_only_what_was_declared_is_verified():
    bare = {"nodePools": [{"name": "default-pool", "initialNodeCount": 3}]}
    bare["initialClusterVersion"] = "latest"
    assert pool_of(bare) == ExpectedPool("default-pool", 3, 3)


def test_a_pools_own_settings_outrank_the_clusters():
    default = {"defaultMaxPodsConstraint": {"maxPodsPerNode": "64"}}
    own = requested(version="1.30.9-gke.7", maxPodsConstraint={"maxPodsPerNode": 16})
    assert pool_of(requested() | default).max_pods == 64
    assert (pool_of(own | default).max_pods, pool_of(own).version) == (16, "1.30.9")


def test_verification_can_be_turned_off_without_losing_the_count():
    assert pool_of(requested(), verify=False) == ExpectedPool("default-pool", 2)


@pytest.mark.parametrize(
    ("fields", "difference"),
    [
        (
            {"machine": "e2-medium"},
            "machine type is e2-medium, but the spec declares e2-standard-4",
        ),
        ({"cpu": "2"}, "vCPU count is 2, but the spec declares 4"),
        ({"version": "v1.310.1"}, "version is 1.310.1, but the spec declares 1.31"),
    ],
)
def test_a_different_value_fails_at_once(cluster, fields, difference):
    cluster.put(node("b", **fields))
    error = cluster.failure(expectation_of(requested(), zones=1))
    assert str(error).splitlines()[0] == f"differs from the spec: node b: {difference}"
    assert (error.error_class, cluster.now) == ("invalid", 0)


def test_other_spellings_of_the_same_value_pass(cluster):
    cluster.put(node("a", machine="custom-4-8192", cpu="4000m"), node("b", machine="custom-4-8192"))
    declared = requested(config={"machineType": "n1-custom-4-8192"}, version="1.31.4-gke.1001")
    assert cluster.wait(expectation_of(declared, zones=1)) == 10


def test_a_missing_node_is_a_bringup_error(cluster):
    cluster.put(node("c", pool="another"))
    error = cluster.failure(expectation_of(requested(3), zones=1))
    assert str(error).startswith(
        "not ready after 10m: pool default-pool: 2 of 3 nodes registered\n"
    )
    assert error.error_class == "bringup"


def test_a_lasting_extra_node_is_a_mismatch(cluster):
    error = cluster.failure(expectation_of(requested(1), zones=1))
    assert "pool default-pool: has 2 nodes, but the spec declares 1" in str(error)
    assert (error.error_class, cluster.now) == ("invalid", 60)


def test_a_cordoned_node_is_neither_judged_nor_counted(cluster):
    cluster.put({**node("c", ready=False), "spec": {"unschedulable": True}})
    assert cluster.wait(expectation_of(requested(2), zones=1)) == 10
    error = cluster.failure(expectation_of(requested(3), zones=1))
    assert "2 of 3 nodes registered, not counting the cordoned c" in str(error)


def test_a_ready_node_without_a_network_is_not_ready(cluster):
    cluster.put(node("b", alarms=["NetworkUnavailable"]))
    assert "node b: NotReady" in str(cluster.failure())

import pytest

from tests.spec.writing import body, faults, one


@pytest.mark.parametrize(
    ("own", "passed", "path"),
    [
        ("network: a", "cluster: {network: b}", "cluster.network"),
        ("labels: {k: a}", "cluster: {resourceLabels: {k: b}}", "cluster.resourceLabels.k"),
        (
            "version: 1.30",
            "cluster: {initialClusterVersion: 1.31}",
            "cluster.initialClusterVersion",
        ),
        ("pod_range: /21", "cluster: {clusterIpv4Cidr: /20}", "cluster.clusterIpv4Cidr"),
        ("autopilot: no", "cluster: {autopilot: {enabled: yes}}", "cluster.autopilot.enabled"),
        (
            "workload_identity: no",
            "cluster: {workloadIdentityConfig: {workloadPool: a}}",
            "cluster.workloadIdentityConfig",
        ),
        ("num_nodes: 3", "node_pool: {initialNodeCount: 4}", "node_pool.initialNodeCount"),
        ("spot: no", "cluster: {nodeConfig: {spot: yes}}", "cluster.nodeConfig.spot"),
        (
            "disk_size_gb: 50",
            "node_pool: {config: {bootDisk: {sizeGb: 60}}}",
            "node_pool.config.bootDisk.sizeGb",
        ),
    ],
)
def test_a_setting_given_both_ways_with_different_values_is_refused(own, passed, path):
    key = own.partition(":")[0]
    assert faults(one(own, passed)) == [
        f"spec.yaml:4: up[0].{key}: {path} sets this too, to something else. Keep one."
    ]


def test_a_setting_given_both_ways_alike_is_accepted():
    cluster = body("network: a", "labels: {k: v}", "cluster: {network: a, resourceLabels: {l: w}}")
    assert (cluster["network"], cluster["resourceLabels"]) == ("a", {"k": "v", "l": "w"})


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        (["autopilot: yes", "num_nodes: 1"], "5: up[0].num_nodes: Autopilot manages this itself."),
        (["autopilot: yes", "workload_identity: no"], "5: up[0].workload_identity: cannot be"),
        (["autopilot: yes", "release_channel: none"], "5: up[0].release_channel: Autopilot needs"),
        (["autopilot: yes", "retry_locations: us-west1-*"], "Did you mean us-west1?"),
        (["release_channel: rapid", "auto_upgrade: no"], "5: up[0].auto_upgrade: must stay on"),
        (["autoscaling: {min: 3, max: 2}"], "4: up[0].autoscaling.min: 3 is more than max"),
        (["node_pools: [{name: default-pool}]"], "already a pool called default-pool"),
        (["image_type: windows_ltsc_containerd"], "4: up[0].image_type: system pods need a Linux"),
        (["spot: yes", "cluster: {nodePools: [{name: a}]}"], "4: up[0].spot: cluster.nodePools"),
        (["subnetwork: a", "create_subnetwork: yes"], "5: up[0].create_subnetwork: cannot be"),
        (["create_subnetwork: yes", "pod_range: pods"], "5: up[0].pod_range: names a secondary"),
        (["pod_range: 10.0.0.0/16", "service_range: 10.0.1.0/24"], "overlaps pod_range"),
        (
            ["node_locations: us-east1-b", "retry_locations: us-west1"],
            "5: up[0].retry_locations: node_locations has us-east1-b, which is outside us-west1.",
        ),
        (
            ["node_locations: us-east1-b", "retry_locations: us-east1-c"],
            "must include the cluster's own zone, us-east1-c.",
        ),
        (
            ["subnetwork: projects/h/regions/us-east1/subnetworks/s", "retry_locations: us-west1"],
            "the subnetwork is in us-east1, not us-west1.",
        ),
        (
            ["subnetwork: a", "retry_locations: [{region: us-west1, create_subnetwork: yes}]"],
            "5: up[0].retry_locations[0].create_subnetwork: cannot be",
        ),
    ],
)
def test_settings_that_gke_would_refuse_together_are_one_fault(lines, fault):
    (found,) = faults(one(*lines, location="us-east1"))
    assert fault in found


def test_labels_leave_room_for_the_three_reserved_ones():
    labels = "labels: " + ",".join(f"k{n}=v" for n in range(61))
    assert len(body(labels)["resourceLabels"]) == 61
    (fault,) = faults(one(labels, "cluster: {resourceLabels: {more: v}}"))
    assert "62 labels. The most is 61" in fault

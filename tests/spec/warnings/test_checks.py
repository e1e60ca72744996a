from unittest import mock

import pytest

from provisioner.spec import Spec, lint
from provisioner.spec.warnings import request
from tests.spec.writing import load, one

ELSEWHERE = "retry_locations: us-east1-b"
GPU_POOL = "{name: gpu, machine_type: g2-standard-4, accelerators: nvidia-l4}"


def entry(keys):
    return f"retry_locations: {{zone: us-east1-b, {keys}}}"


@pytest.mark.parametrize(
    ("lines", "warning", "words"),
    [
        (
            ["disk_size_gb: 250", "disk_type: pd-standard"],
            "low-disk-iops",
            "spec.yaml:4: up[0].disk_size_gb: 250 GB of pd-standard gives 187.5 read IOPS",
        ),
        (
            ["node_pools: [{name: a, disk_size_gb: 20}]"],
            "low-disk-iops",
            "or more. `provision up --up",
        ),
        (["node_pool: {config: {diskType: pd-standard}}"], "low-disk-iops", "75 read IOPS"),
        (["pod_range: /21", "num_nodes: 9"], "small-pod-range", "about 8 nodes fit. Use a /20"),
        (
            ["pod_range: /21", "autoscaling: {max: 40}", "max_pods: 32"],
            "small-pod-range",
            "40 nodes take 2,560",
        ),
        (
            ["pod_range: /21", "node_locations: us-central1-a,us-central1-b,us-central1-c"],
            "small-pod-range",
            "9 nodes",
        ),
        (["num_nodes: 1"], "one-small-node", "num_nodes: system pods have only one e2-medium"),
        (
            ["num_nodes: 1", "machine_type: e2-small", f"node_pools: {GPU_POOL}"],
            "one-small-node",
            "only one e2-small",
        ),
        (
            ["taints: a=b:NoSchedule", "node_pools: {name: system, num_nodes: 1}"],
            "one-small-node",
            "up[0].node_pools.num_nodes",
        ),
        (["release_channel: none", "auto_upgrade: no"], "no-channel", "14 June 2027"),
        (["cluster: {releaseChannel: {channel: UNSPECIFIED}}"], "no-channel", "up[0].cluster: "),
        (["auto_upgrade: no", "node_pools: {name: a}"], "auto-upgrade-off", "no_upgrades: true"),
        (["node_pool: {management: {autoUpgrade: no}}"], "auto-upgrade-off", "lands in regular"),
        (["auto_repair: no", "release_channel: stable"], "auto-repair-off", "4: up[0].auto_repair"),
        (
            ["auto_repair: no", "release_channel: stable"],
            "auto-repair-off",
            "auto_repair: in the stable channel, GKE",
        ),
        (
            ["auto_upgrade: no", "cluster: {releaseChannel: {channel: RAPID}}"],
            "auto-upgrade-off",
            "auto_upgrade: in the rapid channel, GKE",
        ),
        (["cluster: {clusterIpv4Cidr: /21}", "num_nodes: 9"], "small-pod-range", "a /21 has"),
        (["cluster: {clusterIpv4Cidr: 10.0.0.0/16}", "count: 8"], "fixed-range", "up to 8"),
        (
            ["node_pools: [{name: a}, {name: b}]", entry("node_pools: {name: a}")],
            "dropped-pool",
            "5: up[0].retry_locations.node_pools: the cluster in us-east1-b has no pool b,",
        ),
        (
            ["node_pools: {name: a, spot: yes}", entry("spot: no")],
            "pool-still-spot",
            "spot: covers only the default pool, so a stays on Spot in us-east1-b.",
        ),
        (
            ["node_pools: {name: a, node_pool: {config: {preemptible: yes}}}", entry("spot: no")],
            "pool-still-spot",
            "{name: a, preemptible: false}",
        ),
        (["count: 8"], "default-pod-range", "8 clusters take the default /14"),
        (["retry_locations: us-east1"], "regional-node-count", "3 becomes 9 nodes"),
        (["retry_locations: us-central1-*"], "single-region", "all 4 locations are in us-central1"),
        (["subnetwork: ci", ELSEWHERE], "shared-subnetwork", "span us-central1 and us-east1"),
        (["master_range: 10.0.0.0/28", ELSEWHERE], "fixed-range", "up to 2 clusters"),
        (["pod_range: pods", "count: 3"], "fixed-range", "up to 3 clusters"),
        (
            [
                "pod_range: 10.0.0.0/16",
                "retry_locations: {zone: us-east1-b, pod_range: 10.0.8.0/21}",
            ],
            "fixed-range",
            "up to 2 clusters",
        ),
    ],
)
def test_a_flaky_setting_is_warned_of_with_its_figures_unless_silenced(lines, warning, words):
    (finding,) = lint(load(one(*lines)))
    assert finding.id == warning
    assert words in finding.message
    assert lint(load(f"ignore_warnings: [{warning}]\n{one(*lines)}")) == ()


@pytest.mark.parametrize(
    "text",
    [
        one(),
        one("num_nodes: 1", "machine_type: e2-standard-2"),
        one("num_nodes: 1", "autoscaling: {max: 3}"),
        one("num_nodes: 1", "node_pools: {name: a, taints: 'a:PreferNoSchedule'}"),
        one("pod_range: /21", "num_nodes: 8"),
        one("count: 20", "pod_range: /21", ELSEWHERE),
        one("disk_type: pd-standard", "disk_size_gb: 400"),
        one("cluster: {ipAllocationPolicy: {clusterIpv4CidrBlock: 10.0.0.0/255.0.0.0}}"),
        one("num_nodes: 1", location="us-east1"),
        one("node_locations: us-east1-b", location="us-east1"),
        one("autopilot: true", "count: 9", location="us-east1"),
        one("retry_locations: {zone: us-central1-a, spot: no}", "spot: yes"),
        one(
            "subnetwork: a", "pod_range: pods", "retry_locations: {zone: us-east1-b, subnetwork: b}"
        ),
        one("pod_range: 10.0.0.0/16", "retry_locations: {zone: us-east1-b, network: other}"),
        one("count: 8", "cluster: {clusterIpv4Cidr: /20}"),
        one("count: 8", "cluster: {ipAllocationPolicy: {clusterIpv4Cidr: /20}}"),
        one("pod_range: /21", "node_pool: {autoscaling: {enabled: no, maxNodeCount: 50}}"),
        one("pod_range: /22", "node_pools: {name: a, node_pool: {networkConfig: {podRange: b}}}"),
        one(
            *("pod_range: /21", "num_nodes: 16"),
            "cluster: {ipAllocationPolicy: {podCidrOverprovisionConfig: {disable: yes}}}",
        ),
        one(
            *("pod_range: pods", "cluster: {subnetwork: a}"),
            "retry_locations: [{zone: us-central1-b, cluster: {subnetwork: b}},",
            "  {zone: us-east1-b, cluster: {subnetwork: c}}]",
        ),
        one("subnetwork: ci", entry("network: other")),
        one("pod_range: 10.0.0.0/16", entry("create_network: yes")),
        one("node_pools: {name: a, spot: yes}", entry("spot: no, node_pools: {name: a, spot: no}")),
        one("node_pools: {name: a}", entry("spot: no, node_pools: {name: a, spot: yes}")),
        one(
            *("num_nodes: 1", "node_pools: {name: a, num_nodes: 1}"),
            "retry_locations: {region: us-east1, autopilot: yes}",
        ),
    ],
)
def test_a_sound_spec_has_no_warnings(text):
    assert lint(load(text)) == ()


def test_locations_that_share_their_settings_are_examined_once():
    regions = [f"us-east{n}" for n in range(100)]
    pools = [{"name": f"p{n}"} for n in range(50)]
    profile = {"name": "a", "zone": "us-west1-a", "retry_locations": regions, "node_pools": pools}
    spec = Spec(up=[profile])
    with mock.patch.object(request, "pool_bodies", wraps=request.pool_bodies) as built:
        found = lint(spec)
    assert built.call_count == 1
    assert [finding.id for finding in found] == ["regional-node-count"] * 51

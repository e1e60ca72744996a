import json
import subprocess
import sys

import pytest
from google.cloud import container_v1

from provisioner.nested import dig
from tests.spec.writing import ROOT, body, profile, request

AUTH = "https://www.googleapis.com/auth/"


def test_a_bare_profile_gets_gclouds_defaults_and_a_disk_type():
    scopes = "devstorage.read_only logging.write monitoring service.management.readonly"
    assert body(labels={"provision-run": "r"}) == {
        "name": "c",
        "ipAllocationPolicy": {"useIpAliases": True},
        "resourceLabels": {"provision-run": "r"},
        "nodePools": [
            {
                "name": "default-pool",
                "initialNodeCount": 3,
                "management": {"autoRepair": True, "autoUpgrade": True},
                "config": {
                    "machineType": "e2-medium",
                    "diskType": "pd-balanced",
                    "diskSizeGb": 100,
                    "oauthScopes": [
                        AUTH + scope for scope in f"{scopes} servicecontrol trace.append".split()
                    ],
                },
            }
        ],
    }


@pytest.mark.parametrize(
    ("line", "path", "value"),
    [
        ("release_channel: stable", "releaseChannel.channel", "STABLE"),
        ("release_channel: None", "releaseChannel.channel", "UNSPECIFIED"),
        ("workload_identity: true", "workloadIdentityConfig.workloadPool", "p.svc.id.goog"),
        ("network_policy: true", "networkPolicy", {"enabled": True, "provider": "CALICO"}),
        ("network: projects/h/global/networks/n", "network", "projects/h/global/networks/n"),
        ("subnetwork: ci", "subnetwork", "ci"),
        ("create_subnetwork: true", "ipAllocationPolicy.createSubnetwork", True),
        ("pod_range: /21", "ipAllocationPolicy.clusterIpv4CidrBlock", "/21"),
        ("pod_range: pods", "ipAllocationPolicy.clusterSecondaryRangeName", "pods"),
        ("service_range: 10.1.0.0/24", "ipAllocationPolicy.servicesIpv4CidrBlock", "10.1.0.0/24"),
        ("private_nodes: true", "networkConfig.defaultEnablePrivateNodes", True),
        ("master_range: 10.2.0.0/28", "privateClusterConfig.masterIpv4CidrBlock", "10.2.0.0/28"),
        (
            "authorized_networks: 192.0.2.1",
            "controlPlaneEndpointsConfig.ipEndpointsConfig.authorizedNetworksConfig",
            {"enabled": True, "cidrBlocks": [{"cidrBlock": "192.0.2.1/32"}]},
        ),
        (
            "dns_endpoint: yes",
            "controlPlaneEndpointsConfig.dnsEndpointConfig",
            {"allowExternalTraffic": True},
        ),
        ("max_pods_per_node: 32", "defaultMaxPodsConstraint.maxPodsPerNode", 32),
        ("node_locations: us-central1-a", "locations", ["us-central1-a"]),
        (
            "cluster: {ipAllocationPolicy: {useRoutes: yes}}",
            "ipAllocationPolicy",
            {"useRoutes": True},
        ),
        ("num_nodes: 0", "pool.initialNodeCount", 0),
        ("autoscaling: {min: 1, max: 2}", "pool.initialNodeCount", 2),
        ("autoscaling: {min: 5, max: 9}", "pool.initialNodeCount", 5),
        (
            "autoscaling: {max: 9}",
            "pool.autoscaling",
            {"enabled": True, "minNodeCount": 0, "maxNodeCount": 9},
        ),
        ("image_type: ubuntu_containerd", "pool.config.imageType", "UBUNTU_CONTAINERD"),
        *(
            (f"machine_type: {old}", "pool.config.diskType", "pd-balanced")
            for old in ("n2d-standard-2", "custom-2-4096", "a3-highgpu-8g", "ct5lp-hightpu-4t")
        ),
        *(
            (f"machine_type: {new}", "pool.config.diskType", None)
            for new in ("n4-standard-2", "e4a-standard-2", "z4d-highmem-8", "c9-standard-2")
        ),
        ("machine_type: a3-ultragpu-8g", "pool.config.diskType", None),
        ("machine_type: c3-standard-192-metal", "pool.config.diskType", None),
        ("node_pool: {config: {bootDisk: {diskType: pd-ssd}}}", "pool.config.diskType", "pd-ssd"),
        ("spot: true", "pool.config.spot", True),
        ("auto_repair: false", "pool.management", {"autoRepair": False, "autoUpgrade": True}),
        ("scopes: storage-rw", "pool.config.oauthScopes", [f"{AUTH}devstorage.read_write"]),
        (
            "service_account: a@b.c",
            "pool.config.oauthScopes",
            [f"{AUTH}cloud-platform", f"{AUTH}userinfo.email"],
        ),
        (
            "taints: a.io/B=c:NoExecute, d:prefer_no_schedule",
            "pool.config.taints",
            [
                {"key": "a.io/B", "value": "c", "effect": "NO_EXECUTE"},
                {"key": "d", "value": "", "effect": "PREFER_NO_SCHEDULE"},
            ],
        ),
        (
            "accelerator: type=nvidia-l4,count=2,gpu-driver-version=latest",
            "pool.config.accelerators",
            [
                {
                    "acceleratorType": "nvidia-l4",
                    "acceleratorCount": 2,
                    "gpuDriverInstallationConfig": {"gpuDriverVersion": "LATEST"},
                }
            ],
        ),
    ],
)
def test_each_key_sets_its_field_in_a_body_that_the_api_type_accepts(line, path, value):
    cluster = body(line)
    assert container_v1.Cluster.from_json(json.dumps(cluster)).name == "c"
    assert dig(cluster | {"pool": cluster["nodePools"][0]}, *path.split(".")) == value


def test_further_pools_share_identity_and_upkeep_but_not_machines():
    _, windows = body(
        "machine_type: n2-standard-8",
        "service_account: ci@p.iam.gserviceaccount.com",
        "auto_repair: false",
        "node_pools: [{name: win, image_type: windows_ltsc_containerd, num_nodes: 1}]",
    )["nodePools"]
    assert (windows["name"], windows["initialNodeCount"]) == ("win", 1)
    assert windows["config"]["machineType"] == "e2-medium"
    assert windows["config"]["serviceAccount"] == "ci@p.iam.gserviceaccount.com"
    assert windows["management"]["autoRepair"] is False


@pytest.mark.parametrize("line", ["autopilot: true", "cluster: {autopilot: {enabled: true}}"])
def test_autopilot_has_no_pools_and_keeps_its_node_identity_on_the_cluster(line):
    cluster = body(line, "service_account: a@b.c", "tags: web", location="us-east1")
    assert container_v1.Cluster.from_json(json.dumps(cluster)).autopilot.enabled
    assert "nodePools" not in cluster
    assert cluster["autoscaling"]["autoprovisioningNodePoolDefaults"]["serviceAccount"] == "a@b.c"
    assert cluster["nodePoolAutoConfig"] == {"networkTags": {"tags": ["web"]}}


@pytest.mark.parametrize(
    ("expires", "end"), [(3600, "1970-01-01T01:00:00Z"), (None, "1970-01-31T00:00:00Z")]
)
def test_no_upgrades_lasts_until_expiry_or_at_most_30_days(expires, end):
    cluster = container_v1.Cluster.from_json(json.dumps(body("no_upgrades: yes", expires=expires)))
    (window,) = cluster.maintenance_policy.window.maintenance_exclusions.values()
    assert window.end_time.strftime("%Y-%m-%dT%H:%M:%SZ") == end


def test_a_body_shares_nothing_with_the_settings_or_the_next_body():
    settings = profile("node_labels: {a: b}", "labels: {c: d}").places[0].settings
    first = request(settings, labels={"provision-run": "r"}, version="1.33.1-gke.1")
    first["nodePools"][0]["config"]["labels"].clear()
    assert first["resourceLabels"] == {"c": "d", "provision-run": "r"}
    assert first["initialClusterVersion"] == "1.33.1-gke.1"
    assert request(settings)["nodePools"][0]["config"]["labels"] == {"a": "b"}
    assert request(settings)["resourceLabels"] == {"c": "d"}


@pytest.mark.slow
def test_googles_libraries_are_not_imported_for_a_spec_that_passes_nothing_through():
    script = (
        "import sys; from provisioner.spec import *;"
        "spec = load_spec(sys.argv[1]); lint(spec);"
        "print([name for name in sys.modules if name.startswith('google.cloud.')])"
    )
    command = [sys.executable, "-c", script, ROOT / "specs" / "private.yaml"]
    assert subprocess.check_output(command, text=True, cwd=ROOT) == "[]\n"


def test_the_older_private_nodes_field_is_sent_only_with_a_master_range():
    assert "privateClusterConfig" not in body("private_nodes: true")
    both = body("private_nodes: true", "master_range: 10.2.0.0/28")
    assert both["networkConfig"] == {"defaultEnablePrivateNodes": True}
    assert both["privateClusterConfig"]["enablePrivateNodes"] is True


def test_an_empty_list_of_authorized_networks_closes_the_endpoint_and_null_opens_it():
    fallback = "retry_locations: [us-east1-b, {zone: us-east1-c, authorized_networks: null}]"
    places = profile("authorized_networks: []", fallback).places
    path = "controlPlaneEndpointsConfig", "ipEndpointsConfig", "authorizedNetworksConfig"
    closed = {"enabled": True, "cidrBlocks": []}
    assert [dig(request(place.settings), *path) for place in places] == [closed, closed, None]


def test_the_users_labels_are_copied_to_every_pool_below_its_own():
    own = "node_pools: {name: a, node_pool: {config: {resourceLabels: {team: b}}}}"
    pools = body("labels: team=a,job=1", own, labels={"provision-run": "r"})["nodePools"]
    assert [pool["config"]["resourceLabels"] for pool in pools] == [
        {"team": "a", "job": "1"},
        {"team": "b", "job": "1"},
    ]

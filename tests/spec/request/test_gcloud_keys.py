"""Keys that stand for a flag of gcloud. The expected fields are those that gcloud sends."""

import json

import pytest
from google.cloud import container_v1

from provisioner.nested import dig
from provisioner.resources.cluster.expectation import expectation_of
from provisioner.spec import lint
from provisioner.spec.values import components
from tests.spec.writing import body, faults, load, one, profile, request

OFF, ON = {"disabled": True}, {"enabled": True}
PUBLIC = "controlPlaneEndpointsConfig.ipEndpointsConfig.enablePublicEndpoint"
FIELDS = [
    (
        "addons: nodelocaldns, HttpLoadBalancing",
        "addonsConfig",
        {
            "dnsCacheConfig": ON,
            "httpLoadBalancing": {"disabled": False},
            "horizontalPodAutoscaling": OFF,
            "kubernetesDashboard": OFF,
            "networkPolicyConfig": OFF,
        },
    ),
    ("addons: []", "addonsConfig.httpLoadBalancing", OFF),
    ("logging: NONE", "loggingConfig.componentConfig.enableComponents", []),
    ("monitoring: false", "monitoringConfig.componentConfig.enableComponents", []),
    (
        "logging: API_SERVER,SYSTEM,WORKLOAD",
        "loggingConfig.componentConfig.enableComponents",
        ["SYSTEM_COMPONENTS", "WORKLOADS", "APISERVER"],
    ),
    ("preemptible: true", "pool.config.preemptible", True),
    ("local-ssd-count: 2", "pool.config.localSsdCount", 2),
    ("node-version: 1.30", "pool.version", "1.30"),
    ("enable-private-endpoint: true", PUBLIC, False),
    ("enable-dataplane-v2: true", "networkConfig.datapathProvider", "ADVANCED_DATAPATH"),
    (
        "reservation: none",
        "pool.config.reservationAffinity.consumeReservationType",
        "NO_RESERVATION",
    ),
    ("tags: [CI_job, ci-job]", "pool.config.tags", ["ci-job"]),
    ("reservation: gpus", "pool.config.reservationAffinity.values", ["gpus"]),
    ("metadata: A_b=true,c=x=y", "pool.config.metadata", {"A_b": "true", "c": "x=y"}),
    ('metadata: {script: " Two\\nlines "}', "pool.config.metadata", {"script": " Two\nlines "}),
    (
        "autoscaling: {total-min-nodes: 1, total_max: 5}",
        "pool.autoscaling",
        {"enabled": True, "totalMinNodeCount": 1, "totalMaxNodeCount": 5},
    ),
    ("create_subnetwork: /26", "ipAllocationPolicy.nodeIpv4CidrBlock", "/26"),
    ("create-subnetwork: range=/26", "ipAllocationPolicy.createSubnetwork", True),
    ("create_subnetwork: range=10.1.0.0/24", "ipAllocationPolicy.nodeIpv4CidrBlock", "10.1.0.0/24"),
]


@pytest.mark.parametrize(("line", "path", "value"), FIELDS)
def test_a_key_sets_the_field_that_its_flag_does(line, path, value):
    cluster = body(line)
    assert container_v1.Cluster.from_json(json.dumps(cluster)).name == "c"
    assert dig(cluster | {"pool": cluster["nodePools"][0]}, *path.split(".")) == value


def test_every_add_on_and_component_is_one_that_the_api_has():
    cluster = body(
        f"addons: {','.join(components.ADDONS)}",
        f"logging: {','.join(components.LOGGING)}",
        f"monitoring: {','.join(components.MONITORING)}",
    )
    sent = container_v1.Cluster.from_json(json.dumps(cluster))
    assert len(sent.addons_config._pb.ListFields()) == len(components.ADDONS)


def test_logging_that_is_off_still_reaches_gke():
    assert "logging_config" in container_v1.Cluster.from_json(json.dumps(body("logging: none")))


def test_network_policy_keeps_its_add_on_beside_a_list_of_others():
    addons = body("network_policy: true", "addons: NodeLocalDNS")["addonsConfig"]
    assert addons["networkPolicyConfig"] == {"disabled": False}


@pytest.mark.parametrize(
    ("wanted", "sent"), [("1.35", "1.35.8-gke.1"), ("latest", "1.35.8-gke.1"), ("1.3", "1.3")]
)
def test_a_node_version_never_resolves_past_the_control_plane(wanted, sent):
    cluster = body("version: 1.35", f"node_version: {wanted}", version="1.35.8-gke.1")
    assert cluster["nodePools"][0]["version"] == sent


@pytest.mark.parametrize(
    ("bounds", "location", "zones", "per_zone", "awaited"),
    [
        ("total_min: 1, total_max: 2", "us-east1-b", 1, 2, 1),
        ("total_min: 2, total_max: 4", "us-east1", 3, 1, 2),
        ("total_min: 4, total_max: 5", "us-east1", 3, 1, 3),
        ("total_min: 10, total_max: 30", "us-east1", 3, 4, 10),
        ("total_max: 30", "us-east1", 3, 3, 0),
    ],
)
def test_total_bounds_limit_the_first_nodes_and_what_readiness_awaits(
    bounds, location, zones, per_zone, awaited
):
    cluster = request(profile(f"autoscaling: {{{bounds}}}", location=location), location=location)
    assert cluster["nodePools"][0]["initialNodeCount"] == per_zone
    (pool,) = expectation_of(cluster, zones=zones).pools
    assert (pool.min_nodes, pool.max_nodes) == (awaited, None)


def test_tags_are_made_valid_visibly():
    spec = load(one("tags: [ci, '${JOB}']"), JOB="7/QA_e2e-" + "x" * 51 + "_tail")
    assert spec.up[0].tags == ("ci", "c-7-qa-e2e-" + "x" * 51)
    assert len(spec.notices) == 1


def test_a_fixed_range_for_new_subnetworks_is_warned_of():
    (finding,) = lint(load(one("create_subnetwork: 10.1.0.0/24", "count: 2")))
    assert finding.id == "fixed-range"


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        (["addons: NodeLocalDSN"], "Did you mean NodeLocalDNS?"),
        (["logging: workload"], "must include system, or be none."),
        (["logging: system,none"], "'none' is not a component."),
        (["autopilot: yes", "monitoring: none"], "cannot be turned off on Autopilot"),
        (["autopilot: yes", "addons: none"], "Autopilot manages this itself"),
        (["spot: yes", "preemptible: yes"], "cannot be used with spot"),
        (["version: 1.35", "node_version: 1.36.1"], "cannot be newer than version"),
        (["node_version: oldest"], "cannot be oldest"),
        (["network_policy: yes", "dataplane_v2: yes"], "dataplane_v2 enforces it already"),
        (["network_policy: no", "addons: NetworkPolicy"], "but addons has NetworkPolicy"),
        (["metadata: {a b: c}"], "a metadata key is up to 128"),
        (["reservation: false"], "is not any, none or a reservation's name"),
        (["reservation: specific"], "is not any, none or a reservation's name"),
        (["metadata: [{a: b}]"], "write `key: value` with no dash"),
        (["tags: 集群"], "cannot be made into a network tag"),
        (["autoscaling: {min: 1}"], "autoscaling: max is missing."),
        (["autoscaling: {total_min: 1}"], "total_max is missing."),
        (["autoscaling: {min: 1, total_max: 3}"], "Keep one pair."),
        (["autoscaling: {total_min: 4, total_max: 3}"], "4 is more than total_max"),
        (["autoscaling: {max: lots}"], "is not a whole number"),
        (["create_subnetwork: maybe"], "is not true or false"),
        (["create_subnetwork: /33"], "is not true, false, a size"),
        (["create_subnetwork: 26"], "is not true, false, a size"),
        (["create_subnetwork: /9", "create_network: true"], "is too large for create_network"),
        (["create_subnetwork: name=a,range=/26"], "cannot name the subnetwork"),
        (["create_subnetwork: 10.0.0.0/24", "pod_range: 10.0.0.0/16"], "overlaps pod_range"),
    ],
)
def test_a_bad_value_is_one_fault(lines, fault):
    (found,) = faults(one(*lines, location="us-east1"))
    assert fault in found

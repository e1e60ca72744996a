"""Clusters with nothing unhealthy that cannot be used, and usable ones that look unhealthy."""

import json

import pytest

from provisioner.health import Expectation
from provisioner.resources.cluster.expectation import expectation_of
from tests.support.kube_cluster import FakeCluster, refusal
from tests.support.kube_objects import api_service, node, pod, requested, unscheduled, workload

UP = expectation_of(requested(), zones=1)
AUTOPILOT = expectation_of({"autopilot": {"enabled": True}}, zones=3)
ESSENTIALS = [
    unscheduled(f"{name}-5d8f-x", owner=f"ReplicaSet/{name}-5d8f")
    for name in ("kube-dns", "konnectivity-agent")
]
PRESSURE = {"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}
METRICS = "/apis/metrics.k8s.io/v1beta1"
TAINT = {"key": "dedicated", "value": "ci", "effect": "NoSchedule"}


def cause(cluster, expectation=None):
    first_line = str(cluster.failure(expectation, timeout=30)).splitlines()[0]
    return first_line.removeprefix("not ready after 30s: ")


def with_gpus(driver, version="1.35", labels=None, **options):
    gpu = {"acceleratorType": "nvidia-l4", "acceleratorCount": "2"}
    gpu |= {"gpuDriverInstallationConfig": {"gpuDriverVersion": driver}}
    config = {"accelerators": [gpu], "labels": labels}
    declared = requested(config=config) | {"initialClusterVersion": version}
    return expectation_of(declared, zones=1, verify=False, **options)


@pytest.mark.parametrize("expectation", [UP, Expectation()])
def test_gke_nodes_without_system_pods_are_not_ready(expectation):
    cluster = FakeCluster(node("a"), node("b"), pod("web", "shop"))
    assert cause(cluster, expectation) == "namespace kube-system: has no pod yet"


def test_another_distribution_may_have_no_system_pods():
    assert FakeCluster(node("a", pool=None)).wait() == 10


@pytest.mark.parametrize(
    "expectation",
    [Expectation(), expectation_of(requested(autoscaling={"enabled": True}), zones=1)],
)
def test_a_cluster_without_nodes_is_not_ready(expectation):
    assert cause(FakeCluster(), expectation) == "cluster nodes: none has registered"


def test_a_cluster_whose_nodes_are_all_cordoned_is_not_ready():
    cluster = FakeCluster({**node("a"), "spec": {"unschedulable": True}}, pod("dns"))
    assert cause(cluster) == "cluster nodes: every one is cordoned"


def test_autopilot_is_recognised_without_a_spec_and_needs_no_nodes():
    cluster = FakeCluster(unscheduled("dns"), api_service(available=False))
    cluster.intercept = {"/apis/auto.gke.io": (200, b"{}")}.get
    assert cluster.wait() == 10


@pytest.mark.parametrize("expectation", [AUTOPILOT, Expectation()])
@pytest.mark.parametrize("nodes", [[], [node("gk3-a", taints=[TAINT])]], ids=["none", "closed"])
def test_autopilot_without_a_node_says_what_does_not_work_yet(expectation, nodes):
    cluster, warnings = FakeCluster(*nodes, *ESSENTIALS), []
    cluster.intercept = {"/apis/auto.gke.io": (200, b"{}")}.get
    assert cluster.wait(expectation, on_warning=warnings.append) == 10
    [warning] = warnings
    assert "names will not resolve and webhooks will fail until a workload" in warning


def test_autopilot_with_a_node_waits_for_one_pod_each_of_dns_and_konnectivity():
    cluster, warnings = FakeCluster(node("gk3-a"), *ESSENTIALS, unscheduled("metrics")), []
    cluster.at(20, pod("kube-dns-5d8f-y", owner="ReplicaSet/kube-dns-5d8f"))
    assert cause(cluster, AUTOPILOT).startswith("pod kube-system/konnectivity-agent-5d8f-x: Unsch")
    cluster.put(pod("konnectivity-agent-5d8f-y", owner="ReplicaSet/konnectivity-agent-5d8f"))
    assert (cluster.wait(AUTOPILOT, on_warning=warnings.append), warnings) == (40, [])


@pytest.mark.parametrize("expectation", [UP, Expectation()])
@pytest.mark.parametrize(
    "key",
    [
        "node.kubernetes.io/disk-pressure",
        "node.kubernetes.io/network-unavailable",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cilium.io/agent-not-ready",
    ],
)
def test_a_system_taint_on_every_node_is_waited_for(cluster, expectation, key):
    taints = [{"key": key, "effect": "NoSchedule"}]
    cluster.put(node("a", taints=taints), node("b", taints=taints))
    assert cause(cluster, expectation) == f"node a: Ready, but takes no pods: {key} (and 1 more)"
    cluster.put(node("b"))
    assert cluster.wait(expectation) == 40


def test_a_healthy_node_that_is_reserved_does_not_make_up_for_the_open_ones(cluster):
    cluster.put(node("a", taints=[PRESSURE]), node("b", taints=[TAINT]))
    assert cause(cluster).startswith("node a: Ready, but takes no pods")


def test_each_declared_pool_needs_a_node_that_takes_pods(cluster):
    cluster.put(node("a", taints=[PRESSURE]), node("b", taints=[PRESSURE]), node("c", pool="x"))
    assert cause(cluster, UP).startswith("node a: Ready, but takes no pods")


def test_a_system_taint_that_the_spec_declares_is_no_obstacle(cluster):
    taint = {"key": "node.cilium.io/agent-not-ready", "value": "true", "effect": "NoExecute"}
    cluster.put(node("a", taints=[taint]), node("b", taints=[taint]))
    declared = requested(config={"taints": [{**taint, "effect": "NO_EXECUTE"}]})
    warnings = []
    assert cluster.wait(expectation_of(declared, zones=1), on_warning=warnings.append) == 10
    assert warnings == []


def test_a_deliberate_taint_on_every_node_is_warned_of(cluster):
    cluster.put(node("a", taints=[TAINT]), node("b", taints=[TAINT]))
    warnings = []
    assert cluster.wait(on_warning=warnings.append) == 10
    assert warnings == ["every node is tainted, so a pod must tolerate dedicated."]


def test_an_empty_namespace_passes_for_a_role_that_may_not_read_namespaces(cluster):
    path = "/api/v1/namespaces/shop"
    hidden = {path: refusal(403, "forbidden")}
    cluster.intercept = hidden.get
    assert cluster.wait(Expectation(["shop"])) == 10
    cluster.named.remove("default")
    assert cause(cluster, Expectation(["shop"])) == "namespace shop: does not exist"
    hidden[f"{path}/serviceaccounts/default"] = refusal(403, "forbidden")
    assert cluster.wait(Expectation(["shop"])) == 50


@pytest.mark.parametrize("expectation", [UP, Expectation()])
def test_an_unavailable_aggregated_api_is_waited_for(cluster, expectation):
    cluster.put(api_service(available=False))
    assert (
        cause(cluster, expectation)
        == "apiservice v1beta1.metrics.k8s.io: unavailable: no endpoints"
    )
    cluster.at(50, api_service())
    assert cluster.wait(expectation) == 60


def test_an_aggregated_api_that_answers_503_while_called_available_is_not_ready(cluster):
    cluster.put(api_service())
    cluster.intercept = {METRICS: refusal(503, "starting")}.get
    assert cause(cluster).endswith(f"GET {METRICS}: HTTP 503: starting")


def test_a_role_that_cannot_list_aggregated_apis_can_still_wait(cluster):
    cluster.intercept = {"/apis/apiregistration.k8s.io/v1/apiservices": refusal(403, "no")}.get
    assert cluster.wait() == 10


def test_up_leaves_aggregated_apis_of_other_namespaces_alone(cluster):
    cluster.put(api_service("shop", available=False))
    assert cluster.wait(UP) == 10


def test_taints_that_leave_dns_pending_give_one_warning(cluster):
    cluster.put(node("a", taints=[TAINT]), node("b", taints=[TAINT]), api_service(available=False))
    cluster.put(unscheduled("kube-dns-5d8f-x", owner="ReplicaSet/kube-dns-5d8f"))
    declared = requested(config={"taints": [{**TAINT, "effect": "NO_SCHEDULE"}]})
    warnings = []
    assert cluster.wait(expectation_of(declared, zones=1), on_warning=warnings.append) == 10
    [warning] = warnings
    assert warning.startswith("the spec's taints leave deployment kube-system/kube-dns pending")


@pytest.mark.parametrize(
    "expectation",
    [with_gpus("DEFAULT"), with_gpus(None), with_gpus("INSTALLATION_DISABLED", after_setup=True)],
)
def test_declared_gpus_must_be_allocatable(cluster, expectation):
    cluster.put(node("a", gpus="2"), node("b", gpus="1"))
    assert cause(cluster, expectation).startswith("node b: 1 of 2 GPUs allocatable")
    cluster.put(node("b", gpus="2"))
    assert cluster.wait(expectation) == 40


@pytest.mark.parametrize(
    "expectation", [with_gpus("INSTALLATION_DISABLED"), with_gpus(None, version="1.29")]
)
def test_what_needs_the_users_own_gpu_driver_is_not_waited_for(cluster, expectation):
    plugin = "nvidia-gpu-device-plugin-small-cos"
    cluster.put(workload("DaemonSet", plugin, desiredNumberScheduled=1))
    cluster.put(pod(f"{plugin}-x", waiting="PodInitializing", owner=f"DaemonSet/{plugin}"))
    assert cluster.wait(expectation) == 10


def test_gpus_are_not_counted_without_gkes_device_plugin(cluster):
    labels = {"gke-no-default-nvidia-gpu-device-plugin": "true"}
    assert cluster.wait(with_gpus("DEFAULT", labels=labels)) == 10


def test_recorded_dns_that_lacks_cpu_is_not_excused_by_the_gpu_nodes_taint(shared):
    recording = json.loads(
        (shared / "recordings/kubernetes-small-node-beside-gpu.json").read_text()
    )
    cluster = FakeCluster(
        *({**each, "kind": "Node"} for each in recording["nodes"]),
        *({**each, "kind": "Pod"} for each in recording["pods"]),
    )
    taints = frozenset({("nvidia.com/gpu", "present", "NoSchedule")})
    assert "1 Insufficient cpu" in cause(cluster, Expectation(taints=taints))

"""A check of some pools alone, and a check of all but some pools."""

import json
from dataclasses import replace

import pytest

from provisioner.health import Expectation, ExpectedPool, write_bundle
from tests.support.kube_cluster import FakeCluster
from tests.support.kube_objects import (
    api_service,
    crashing,
    event,
    node,
    pod,
    unscheduled,
    workload,
)

OURS = Expectation(["kube-system"], pools=(ExpectedPool("gpu", 1),), only_pools=True)
WHOLE = Expectation(
    ["kube-system"], pools=(ExpectedPool("default-pool", 2),), ignored_pools=frozenset({"starved"})
)
DAEMON = "DaemonSet/logs"


def cause(cluster, expectation):
    first_line = str(cluster.failure(expectation, timeout=30)).splitlines()[0]
    return first_line.removeprefix("not ready after 30s: ")


def meant_for(name):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return unscheduled(f"logs-{name}", owner=DAEMON, affinity={"nodeAffinity": required})


def daemons(desired, created, ready):
    counts = {"desiredNumberScheduled": desired, "numberReady": ready, "numberAvailable": ready}
    counts |= {"currentNumberScheduled": created, "updatedNumberScheduled": created}
    return workload("DaemonSet", "logs", **counts)


@pytest.fixture
def shared_cluster():
    """Our pool is healthy, and nothing else is."""
    theirs = [node("a", ready=False), crashing("theirs"), unscheduled("dns"), meant_for("a")]
    theirs += [crashing("job", "shop", on="g"), daemons(9, 1, 1), api_service(available=False)]
    return FakeCluster(node("g", pool="gpu"), pod("logs-g", on="g", owner=DAEMON), *theirs)


@pytest.fixture
def with_starved_pool():
    nodes = node("a"), node("b"), node("s", pool="starved", ready=False)
    return FakeCluster(*nodes, pod("logs-a", owner=DAEMON), pod("logs-b", owner=DAEMON, on="b"))


def test_a_pool_is_ready_whatever_the_rest_of_the_cluster_is(shared_cluster):
    warnings = []
    assert (shared_cluster.wait(OURS, on_warning=warnings.append), warnings) == (10, [])
    assert all("Selector=" in one for one in shared_cluster.requests if one != "/readyz")


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (node("g", pool="gpu", ready=False), "node g: NotReady"),
        (node("g2", pool="gpu"), "node g2: has no system pod yet"),
        (crashing("logs-g", on="g", restarts=1), "pod kube-system/logs-g: container main is in"),
        (meant_for("g"), "pod kube-system/logs-g: Unschedulable"),
    ],
)
def test_its_own_nodes_and_system_pods_are_judged(shared_cluster, fault, expected):
    shared_cluster.put(fault)
    assert cause(shared_cluster, OURS).startswith(expected)


@pytest.mark.parametrize(("strangers", "reads"), [(10, 2), (2000, 22)])
def test_a_large_pool_is_read_by_the_cheaper_way(strangers, reads):
    cluster = FakeCluster(*(crashing(f"theirs-{n}") for n in range(strangers)))
    for n in range(20):
        cluster.put(node(f"g{n}", pool="gpu"), pod(f"logs-{n}", on=f"g{n}"))
    cluster.wait(OURS, passes=1)
    assert sum("/pods" in one for one in cluster.requests) == reads


def test_a_pools_bundle_tells_nothing_of_the_rest_of_the_cluster(shared_cluster, tmp_path):
    ours, theirs = crashing("logs-g", on="g"), crashing("theirs")
    shared_cluster.put(ours, event(ours, "Unhealthy", "ours"), event(theirs, "Failed", "theirs"))
    write_bundle(tmp_path, title="gpu", kube=shared_cluster.kube, pools=["gpu"])
    text = "".join(path.read_text() for path in tmp_path.iterdir())
    assert "Unhealthy: ours" in text
    assert "theirs" not in text


def test_recorded_dns_that_lacks_cpu_is_not_the_gpu_pools_fault(shared):
    found = json.loads((shared / "recordings/kubernetes-small-node-beside-gpu.json").read_text())
    cluster = FakeCluster(
        *({**each, "kind": "Node"} for each in found["nodes"]),
        *({**each, "kind": "Pod"} for each in found["pods"]),
        pod("kube-proxy", on=found["nodes"][1]["metadata"]["name"]),
    )
    assert cluster.wait(replace(OURS, pools=(ExpectedPool("gpu-pool", 1),))) == 10


@pytest.mark.parametrize(
    "objects",
    [
        [crashing("logs-s", on="s", owner=DAEMON), daemons(3, 3, 2)],
        [pod("logs-s", on="s", owner=DAEMON), daemons(3, 3, 3)],
        [meant_for("s"), daemons(3, 3, 2)],
        [daemons(3, 2, 2)],
        [crashing("logs-x", on="deleted", owner=DAEMON), daemons(3, 2, 2)],
    ],
)
def test_an_ignored_pools_nodes_pods_and_share_of_daemons_do_not_count(with_starved_pool, objects):
    with_starved_pool.put(*objects)
    assert with_starved_pool.wait(WHOLE) == 10


def test_an_ignored_daemon_does_not_stand_in_for_a_missing_one(with_starved_pool):
    del with_starved_pool.objects["pods", "kube-system", "logs-b"]
    with_starved_pool.put(pod("logs-s", on="s", owner=DAEMON), daemons(3, 2, 2))
    assert cause(with_starved_pool, WHOLE) == "daemonset kube-system/logs: 1 of 2 pods created"


def test_a_deployment_needs_a_ready_pod_outside_the_ignored_pool(with_starved_pool):
    owner, counts = "ReplicaSet/dns-5d8f", {"replicas": 2, "updatedReplicas": 2}
    with_starved_pool.put(
        workload("Deployment", "dns", spec={"replicas": 2}, **counts),
        *(pod(name, on="s", ready=False, owner=owner) for name in ("dns-1", "dns-2")),
    )
    assert cause(with_starved_pool, WHOLE) == "deployment kube-system/dns: 0 of 2 pods ready"
    with_starved_pool.put(pod("dns-2", owner=owner))
    assert with_starved_pool.wait(WHOLE) == 40


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (
            {"gke-tpu-accelerator": "tpu-v6e-slice", "gke-accelerator-count": "4"},
            "0 of 4 TPU chips",
        ),
        ({"gke-gpu-driver-version": "default"}, "0 of 1 GPU"),
    ],
)
def test_without_a_spec_gkes_labels_say_which_accelerators_are_due(cluster, labels, expected):
    labels = {f"cloud.google.com/{key}": value for key, value in labels.items()}
    cluster.put(node("a", labels=labels))
    assert cause(cluster, None).startswith(f"node a: {expected} allocatable")
    cluster.put(node("a", labels=labels, gpus="1", tpus="4"))
    assert cluster.wait() == 40

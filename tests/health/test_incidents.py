"""Four failures from real CI systems. Each must be reported by its real cause."""

import pytest

from provisioner.health import EventuallyError, eventually, write_bundle
from provisioner.resources.cluster.expectation import expectation_of
from tests.support.kube_objects import crashing, event, node, pod, requested, workload

SERVICES = [f"service-{letter}" for letter in "abcdefghijk"]
WEBHOOK = (
    'Internal error occurred: failed calling webhook "inject.mesh.test": context deadline exceeded'
)


@pytest.fixture
def twelve_starting(cluster):
    cluster.put(*(pod(name, "shop", ready=False) for name in [*SERVICES, "payments"]))
    cluster.put(*(event(pod(name, "shop"), "Unhealthy", "Not up yet") for name in SERVICES))
    cluster.at(40, *(pod(name, "shop") for name in SERVICES))
    broken = crashing("payments", "shop")
    cluster.at(
        300,
        broken,
        event(broken, "Unhealthy", "Startup probe failed: connection refused", count=18),
        event(broken, "BackOff", "Back-off restarting failed container", at="2020-01-01T00:09:00Z"),
    )
    cluster.logs["payments previous"] = "loading rules\nwaiting for the ledger service\n"


@pytest.mark.usefixtures("twelve_starting")
def test_the_one_broken_pod_is_named_and_none_of_the_eleven_that_recovered(cluster):
    error = cluster.failure()

    culprit = "pod shop/payments: container main is in CrashLoopBackOff (exit code 137, 6 restarts)"
    assert str(error).splitlines() == [
        f"cannot become ready: {culprit}; Startup probe failed",
        f"  {culprit}",
        "    warning: Unhealthy (x18): Startup probe failed: connection refused",
        "    previous log of main:",
        "      | loading rules",
        "      | waiting for the ledger service",
    ]
    assert error.error_class == "bringup"
    assert cluster.now == 360


@pytest.mark.usefixtures("twelve_starting")
def test_the_summary_too_names_only_the_broken_pod(cluster, tmp_path):
    cluster.sleep(300)
    summary = write_bundle(tmp_path, title="mesh", kube=cluster.kube).read_text()
    assert "shop/payments" in summary
    assert "service-" not in summary


def test_the_webhook_that_refused_a_deployments_pods_is_named(cluster):
    refused = {"type": "ReplicaFailure", "status": "True", "message": WEBHOOK}
    cluster.put(workload("Deployment", "web", "shop", conditions=[refused]))
    replica_set = workload("ReplicaSet", "web-5d8f", "shop")
    cluster.put(event(replica_set, "FailedCreate", f"Error creating: {WEBHOOK}"))

    assert str(cluster.failure()).splitlines() == [
        f"not ready after 10m: deployment shop/web: cannot create pods: {WEBHOOK}",
        f"  deployment shop/web: cannot create pods: {WEBHOOK}",
    ]


@pytest.mark.parametrize("kind", ["DaemonSet", "StatefulSet", "Job"])
def test_the_webhook_is_named_where_only_an_event_tells_of_it(cluster, kind):
    refused = workload(kind, "agent", "shop", desiredNumberScheduled=1)
    cluster.put(refused, event(refused, "FailedCreate", f"Error creating: {WEBHOOK}"))
    assert str(cluster.failure()).splitlines()[0].endswith(f" pod created; {WEBHOOK}")


@pytest.mark.slow
def test_dropped_tls_handshakes_are_ridden_out(cluster, server):
    server.handshakes_to_drop = 60
    progress = []
    with server.connect() as cluster.kube:
        assert cluster.wait(on_progress=progress.append) == 110
    assert progress[0].startswith("waiting for the API server: the connection was dropped")


def test_the_network_daemons_cpu_limit_is_pointed_out(cluster, tmp_path):
    def limited(name, owner, cpu):
        return pod(name, owner=owner, resources={"limits": {"cpu": cpu}})

    cluster.put(
        limited("netd-1", "DaemonSet/netd", "100m"),
        limited("netd-2", "DaemonSet/netd", "100m"),
        limited("logger-1", "DaemonSet/logger", "1"),
        limited("scaler-5d8f-1", "ReplicaSet/scaler-5d8f", "100m"),
    )
    summary = write_bundle(tmp_path, title="mesh", kube=cluster.kube, namespaces=["default"])
    [suspect] = [line for line in summary.read_text().splitlines() if "CPU limit" in line]
    assert suspect.startswith(
        "- daemonset kube-system/netd: container main has a CPU limit of 100m."
    )


def test_a_vcpu_count_that_is_still_empty_is_waited_for(cluster):
    cluster.put(node("b", cpu=None))
    cluster.at(20, node("b"))
    progress = []
    assert cluster.wait(expectation_of(requested(), zones=1), on_progress=progress.append) == 30
    assert progress[0] == "waiting for node b: has not reported its vCPU count"


def test_a_test_author_can_tell_an_empty_vcpu_count_from_a_wrong_one():
    assert eventually(iter(["", "", "4"]).__next__, "4", poll=0) == "4"
    with pytest.raises(EventuallyError, match=r"^expected '4', but read '2'$"):
        eventually(iter(["", "2", "4"]).__next__, "4", poll=0)


def test_an_overridden_max_pods_setting_fails_with_both_values(cluster):
    cluster.put(node("a", pods="32"))
    declared = requested(maxPodsConstraint={"maxPodsPerNode": "32"})

    error = cluster.failure(expectation_of(declared, zones=1))

    assert str(error).splitlines()[0] == (
        "differs from the spec: node b: max pods is 110, but the spec declares 32"
    )
    assert (error.error_class, cluster.now) == ("invalid", 0)


def test_small_standard_disks_are_blamed_for_flapping_nodes(cluster, tmp_path):
    cluster.put(event(node("b"), "NodeNotReady", "Node b is not ready", count=14, type="Normal"))
    declared = requested(config={"diskType": "pd-standard", "diskSizeGb": 250})

    summary = write_bundle(tmp_path, title="ci", gke={"cluster": declared}, kube=cluster.kube)

    assert (
        "## Suspects\n\n"
        "- Slow disks: pool default-pool boots from 250 GB of pd-standard, which allows 187.5 read"
        " and 375 write IOPS. Throttled I/O stalls the kubelet, and nodes go NotReady."
        " Set disk_type to pd-balanced or pd-ssd."
        " `provision up --update` moves a running cluster: see docs/updating-pools.md.\n"
        "- Flapping: b (NotReady 14 times).\n"
    ) in summary.read_text()


@pytest.mark.parametrize("trouble", [{"ready": False}, {"changed": "2020-01-01T07:00:00Z"}])
def test_slow_disks_are_seen_from_the_nodes_alone(cluster, tmp_path, trouble):
    disk = {
        "labels": {"cloud.google.com/gke-boot-disk": "pd-standard"},
        "ephemeral-storage": "94Gi",
    }
    cluster.put(node("b", **disk, **trouble))
    summary = write_bundle(tmp_path, title="ci", kube=cluster.kube)
    assert "boots from about 94 GB of pd-standard" in summary.read_text()

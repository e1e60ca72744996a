"""A workload is ready when `kubectl rollout status` would say so."""

import pytest

from tests.support.kube_cluster import refusal
from tests.support.kube_objects import crashing, pod, workload

REVISION = "deployment.kubernetes.io/revision"
ONE = {"replicas": 1, "readyReplicas": 1, "availableReplicas": 1, "updatedReplicas": 1}
DAEMON = ("desiredNumberScheduled", "currentNumberScheduled", "numberReady")
DAEMON = dict.fromkeys((*DAEMON, "updatedNumberScheduled"), 1)


def annotated(document, annotations):
    document["metadata"]["annotations"] = annotations
    return document


def rolling_out(kind, revision, broken):
    """Return a workload that is on its way to revision 2, and last a broken pod of `revision`."""
    if kind == "Deployment":
        web = annotated(workload(kind, "web", replicas=2, updatedReplicas=1), {REVISION: "2"})
        replicas = annotated(workload("ReplicaSet", "web-5d8f"), {REVISION: revision})
        return web, replicas, broken(owner="ReplicaSet/web-5d8f")
    if kind == "DaemonSet":
        web = workload(kind, "web", desiredNumberScheduled=1, currentNumberScheduled=1)
        labels = {"pod-template-generation": revision, "controller-revision-hash": "5d8f"}
        annotated(web, {"deprecated.daemonset.template.generation": "2"})
    else:
        web = workload(kind, "web", replicas=1, updateRevision="web-2")
        labels = {"controller-revision-hash": f"web-{revision}"}
    return web, broken(owner=f"{kind}/web", labels=labels)


def misspelt(**keys):
    return pod("web-x", waiting="InvalidImageName", **keys)


def looping(**keys):
    return crashing("web-x", **keys)


@pytest.mark.parametrize(
    ("kind", "status", "reason"),
    [
        ("Deployment", ONE | {"replicas": 2}, "1 old pod still running"),
        ("Deployment", ONE | {"availableReplicas": 0}, "0 of 1 pod ready for minReadySeconds"),
        (
            "Deployment",
            ONE | {"updatedReplicas": 0, "spec": {"paused": True}},
            "its rollout is paused, with 0 of 1 pod updated",
        ),
        ("DaemonSet", DAEMON, "0 of 1 pod ready for minReadySeconds"),
        (
            "StatefulSet",
            ONE | {"currentRevision": "a", "updateRevision": "b"},
            "not yet at revision b",
        ),
    ],
)
def test_an_unfinished_rollout_is_not_ready(cluster, kind, status, reason):
    cluster.put(workload(kind, "web", **status))
    assert str(cluster.failure()).splitlines()[0].endswith(f"kube-system/web: {reason}")


def test_a_paused_deployment_with_nothing_to_roll_out_is_ready(cluster):
    cluster.put(workload("Deployment", "web", spec={"paused": True}, **ONE))
    assert cluster.wait() == 10


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet", "StatefulSet"])
@pytest.mark.parametrize(("broken", "patience"), [(misspelt, 0), (looping, 60)])
def test_only_a_broken_pod_of_the_current_revision_ends_the_wait(cluster, kind, broken, patience):
    cluster.put(*rolling_out(kind, "1", broken))
    assert ", in an old revision" in str(cluster.failure())
    assert cluster.now == 600
    cluster.put(*rolling_out(kind, "2", broken))
    assert str(cluster.failure()).startswith("cannot become ready: pod kube-system/web-x: ")
    assert cluster.now == 600 + patience


def test_a_pod_is_old_while_the_controller_has_yet_to_see_a_change(cluster):
    web, *others = rolling_out("Deployment", "2", misspelt)
    web["metadata"]["generation"] = 2
    cluster.put(web, *others)
    assert "its controller has not acted on it yet" in str(cluster.failure()).splitlines()[0]


def test_a_role_that_may_not_read_replica_sets_waits_for_the_rollout(cluster):
    path = "/apis/apps/v1/namespaces/kube-system/replicasets/web-5d8f"
    cluster.intercept = {path: refusal(403, "forbidden")}.get
    cluster.put(*rolling_out("Deployment", "1", misspelt))
    assert (cluster.failure().error_class, cluster.now) == ("bringup", 600)

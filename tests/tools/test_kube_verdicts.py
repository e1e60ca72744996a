"""The wait agrees with kubectl and the scheduler, on real controllers. The tests play kubelet."""

import json
import os
import signal
from pathlib import Path

import pytest

from provisioner.errors import NotReadyError
from provisioner.health import Expectation, Kube, await_ready, eventually
from tests.support.kube_apiserver import real_api_server
from tests.support.kube_objects import node, pod
from tests.support.kube_server import write_kubeconfig

PROGRAMS = os.environ.get("TEST_KUBE_BIN")
KINDS = ["Deployment", "DaemonSet", "StatefulSet"]

pytestmark = pytest.mark.skipif(
    not PROGRAMS, reason="needs a real etcd, kube-apiserver and kubectl: set TEST_KUBE_BIN"
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with real_api_server(Path(PROGRAMS).resolve(), tmp_path_factory.mktemp("kube")) as running:
        running.create(node("a", memory="8Gi"), pod("dns"))
        yield running


@pytest.fixture
def namespace(server):
    document = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "test-"}}
    name = server.kubectl("create", "-f-", "-o=name", input=json.dumps(document))
    return name.strip().removeprefix("namespace/")


def verdict(kubeconfig, expectation, timeout=0):
    try:
        with Kube.from_kubeconfig(kubeconfig) as kube:
            await_ready(kube, expectation, timeout=timeout, poll=0.1)
    except NotReadyError as error:
        return str(error).splitlines()[0]
    return "ready"


class Rollout:
    """One workload with one replica, whose image names its revision."""

    def __init__(self, server, namespace, kind, **spec):
        self.server, self.namespace, self.kind = server, namespace, kind
        labels = {"app": "web"}
        template = {"metadata": {"labels": labels}}
        # A pod that is deleted goes at once, as there is no kubelet to stop it.
        template["spec"] = {"terminationGracePeriodSeconds": 0}
        template["spec"]["containers"] = [{"name": "main", "image": "old"}]
        spec |= {"selector": {"matchLabels": labels}, "template": template}
        metadata = {"name": "web", "namespace": namespace}
        server.create({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec})

    def kubectl(self, *arguments, **options):
        return self.server.kubectl(f"--namespace={self.namespace}", *arguments, **options)

    def update(self):
        self.kubectl("set", "image", f"{self.kind}/web", "main=new")

    def pod_of(self, image):
        names = f'-o=jsonpath={{.items[?(@.spec.containers[0].image=="{image}")].metadata.name}}'
        return eventually(lambda: self.kubectl("get", "pods", names), poll=0.1)

    def report(self, image, **state):
        status = pod("web", **state)["status"]
        status["conditions"][0]["lastTransitionTime"] = self.kubectl(
            "get", "pod", name := self.pod_of(image), "-o=jsonpath={.metadata.creationTimestamp}"
        )
        patch = f"--patch={json.dumps({'status': status})}"
        self.kubectl("patch", "pod", name, "--subresource=status", "--type=merge", patch)

    def verdict_once_kubectl_says(self, words):
        def said():
            status = self.kubectl("rollout", "status", f"{self.kind}/web", "--watch=false")
            return words in status or None

        eventually(said, poll=0.1)
        return verdict(self.server.kubeconfig, Expectation([self.namespace]))


def done(kind):
    return "complete" if kind == "StatefulSet" else "successfully rolled out"


@pytest.mark.parametrize("kind", KINDS)
def test_a_rollout_is_ready_when_kubectl_says_so(server, namespace, kind):
    web = Rollout(server, namespace, kind)
    web.report("old")
    assert web.verdict_once_kubectl_says(done(kind)) == "ready"
    web.update()
    new = web.pod_of("new")
    assert web.verdict_once_kubectl_says("Waiting").startswith(
        f"not ready after 0s: pod {namespace}/{new}"
    )
    web.report("new")
    assert web.verdict_once_kubectl_says(done(kind)) == "ready"


def test_an_old_replica_that_still_serves_is_waited_for(server, namespace):
    web = Rollout(server, namespace, "Deployment")
    web.report("old")
    web.verdict_once_kubectl_says(done("Deployment"))
    web.kubectl("patch", "deployment/web", '--patch={"spec": {"minReadySeconds": 500}}')
    web.update()
    web.report("new")
    ready = ["get", "deployment/web", "-o=jsonpath={.status.readyReplicas}"]
    eventually(lambda: web.kubectl(*ready) == "2" or None, poll=0.1)
    found = web.verdict_once_kubectl_says("1 old replicas are pending termination")
    assert found.endswith("/web: 1 old pod still running")


@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet"])
def test_min_ready_seconds_are_waited_for(server, namespace, kind):
    web = Rollout(server, namespace, kind, minReadySeconds=500)
    web.report("old")
    counts = "-o=jsonpath={.status.readyReplicas}{.status.numberReady}"
    eventually(lambda: web.kubectl("get", f"{kind}/web", counts) == "1" or None, poll=0.1)
    assert web.verdict_once_kubectl_says("0 of 1 updated").endswith("ready for minReadySeconds")


def test_a_paused_rollout_is_not_ready(server, namespace):
    web = Rollout(server, namespace, "Deployment")
    web.report("old")
    web.verdict_once_kubectl_says(done("Deployment"))
    web.kubectl("rollout", "pause", "deployment/web")
    web.update()
    assert "its rollout is paused" in web.verdict_once_kubectl_says("0 out of 1 new replicas")


def test_a_partition_keeps_its_old_pods(server, namespace):
    web = Rollout(
        server, namespace, "StatefulSet", updateStrategy={"rollingUpdate": {"partition": 1}}
    )
    web.report("old")
    web.update()
    assert web.verdict_once_kubectl_says("complete: 0 new pods") == "ready"


@pytest.mark.parametrize("kind", KINDS)
def test_a_broken_replica_ends_the_wait_only_until_it_is_being_replaced(server, namespace, kind):
    # With OnDelete the old pod stays until the test removes it, as it would under a slow rollout.
    slow = {} if kind == "Deployment" else {"updateStrategy": {"type": "OnDelete"}}
    web, scope = Rollout(server, namespace, kind, **slow), Expectation([namespace])
    web.report("old", waiting="InvalidImageName")
    assert verdict(server.kubeconfig, scope, timeout=30).startswith("cannot become ready: pod ")
    web.update()
    assert verdict(server.kubeconfig, scope, timeout=2).startswith("not ready after 2s")
    if slow:
        web.kubectl("delete", "pod", web.pod_of("old"))
    web.report("new")
    assert verdict(server.kubeconfig, scope, timeout=30) == "ready"


def test_a_cluster_is_ready_when_the_scheduler_can_place_a_pod(server, namespace):
    def scheduled(field):
        path = f'-o=jsonpath={{.status.conditions[?(@.type=="PodScheduled")].{field}}}'
        return server.kubectl("get", "pod/plain", f"--namespace={namespace}", path)

    nodes, taint = Expectation(workloads=False), "node.kubernetes.io/disk-pressure:NoSchedule"
    server.kubectl("taint", "node", "a", taint)
    try:
        server.kubectl("run", "plain", "--image=web", f"--namespace={namespace}")
        assert "untolerated taint" in eventually(lambda: scheduled("message"), poll=0.1)
        assert "node a: Ready, but takes no pods" in verdict(server.kubeconfig, nodes)
    finally:
        server.kubectl("taint", "node", "a", f"{taint}-")
    eventually(lambda: scheduled("status") == "True" or None, poll=0.1)
    assert verdict(server.kubeconfig, nodes) == "ready"


def test_a_role_for_one_namespace_can_wait_for_it_while_it_is_empty(server, namespace, tmp_path):
    scope, resources = f"--namespace={namespace}", "pods,deployments,daemonsets,statefulsets,jobs"
    server.kubectl("create", "role", "reader", "--verb=list", f"--resource={resources}", scope)
    server.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=stranger", scope)
    entry = {"server": f"https://{server.endpoint}", "certificate-authority": str(server.ca_file)}
    kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", entry, {"token": "stranger"})
    assert verdict(kubeconfig, Expectation([namespace]), timeout=30) == "ready"


def test_a_lost_etcd_is_named(server):
    server.processes["etcd"].send_signal(signal.SIGSTOP)
    try:
        with Kube.from_kubeconfig(server.kubeconfig) as kube:
            eventually(lambda: kube.transport("/readyz", 15)[0] == 500 or None, poll=0.1)
        found = verdict(server.kubeconfig, Expectation(), timeout=8)
    finally:
        server.processes["etcd"].send_signal(signal.SIGCONT)
    assert "[-]etcd failed" in found

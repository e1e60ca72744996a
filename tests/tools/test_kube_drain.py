"""The drain, against Kubernetes' own API server, controllers and scheduler."""

import json
import os
import time
from pathlib import Path

import pytest

from provisioner.drain import Drain, DrainError
from provisioner.health import Kube, eventually
from provisioner.health.client.kube import has_condition
from tests.support.kube_apiserver import real_api_server
from tests.support.kube_objects import node
from tests.support.workloads import PATHS, bare_pod, budget, deployment

PROGRAMS = os.environ.get("TEST_KUBE_BIN")
RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}

pytestmark = pytest.mark.skipif(
    not PROGRAMS, reason="needs a real etcd, kube-apiserver and kubectl: set TEST_KUBE_BIN"
)


def until(holds):
    eventually(lambda: holds() or None, timeout="1m", poll=0.2)


class Cluster:
    """The test plays the kubelets, each time that the drain pauses."""

    def __init__(self, server, kube):
        self.server, self.kube = server, kube
        self.lines, self.ready_counts = [], []

    def pods(self, **query):
        return list(self.kube.items("pods", "default", **query))

    def set_status(self, name, status):
        self.kube.write("PATCH", f"{PATHS['Pod']}/{name}/status", {"status": status})

    def play_kubelets(self):
        """Start and stop Pods, and return how many of the Deployment's were ready before that."""
        ready = 0
        for pod in self.pods():
            name, metadata = pod["metadata"]["name"], pod["metadata"]
            if "deletionTimestamp" in metadata:
                self.kube.writer("DELETE", f"{PATHS['Pod']}/{name}?gracePeriodSeconds=0", None, 15)
            elif has_condition(pod, "Ready"):
                ready += metadata.get("labels", {}).get("app") == "web"
            elif pod["status"]["phase"] == "Pending" and pod["spec"].get("nodeName"):
                self.set_status(name, RUNNING)
        return ready

    def drain(self, on_progress=lambda line: None):
        def sleep(seconds):
            if seconds:
                time.sleep(seconds)
                self.ready_counts.append(self.play_kubelets())

        def report(line):
            self.lines.append(line)
            on_progress(line)

        end = time.monotonic() + 120
        return Drain(self.kube, ["old"], until=end, poll=0.2, sleep=sleep, on_progress=report)

    def cordoned(self):
        nodes = self.kube.items("nodes")
        return [one["metadata"]["name"] for one in nodes if one["spec"].get("unschedulable")]


@pytest.fixture
def cluster(tmp_path):
    with (
        real_api_server(Path(PROGRAMS).resolve(), tmp_path) as server,
        Kube.from_kubeconfig(server.kubeconfig) as kube,
    ):
        yield Cluster(server, kube)


def test_a_budget_first_refuses_and_then_allows(cluster):
    server, kube = cluster.server, cluster.kube
    server.create(node("old-1", pool="old"), node("old-2", pool="old"), node("old-3", pool="old"))
    server.kubectl("cordon", "old-3")
    daemon = deployment("daemon") | {"kind": "DaemonSet"}
    del daemon["spec"]["replicas"]
    mirror = bare_pod("mirror", nodeName="old-1")
    mirror["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "abc"}
    bare = [bare_pod(name, nodeName="old-2") for name in ("finished", "debug")]
    for manifest in (deployment(replicas=4), budget(minAvailable=4), daemon, mirror, *bare):
        server.kubectl("create", "--filename=-", input=json.dumps(manifest))
    cluster.set_status("finished", {"phase": "Succeeded"})
    until(lambda: cluster.play_kubelets() == 4)
    status = f"{PATHS['PodDisruptionBudget']}/web"
    until(lambda: kube.get(status)["status"]["currentHealthy"] == 4)
    server.create(node("new-1", pool="new"))

    with pytest.raises(DrainError, match="no controller would bring back pod default/debug\\."):
        cluster.drain().run()
    assert cluster.cordoned() == ["old-3"]
    assert not [pod for pod in cluster.pods() if "deletionTimestamp" in pod["metadata"]]
    server.kubectl("delete", "pod", "debug", "--wait=false")

    def relent(line):
        if "The disruption budget web needs 4 healthy pods and has 4 currently" in line:
            assert set(cluster.ready_counts) == {4}
            kube.write("PATCH", status, {"spec": {"minAvailable": 3}})

    cluster.drain(relent).run()
    assert any(line.startswith("waiting for pod default/web-") for line in cluster.lines)
    assert (min(cluster.ready_counts), cluster.play_kubelets()) == (3, 4)
    assert {pod["spec"]["nodeName"] for pod in cluster.pods(labelSelector="app=web")} == {"new-1"}
    left = {pod["metadata"]["name"].partition("-")[0] for pod in cluster.pods()}
    assert left == {"web", "daemon", "mirror", "finished"}

    assert cluster.cordoned() == ["old-1", "old-2", "old-3"]
    cluster.drain().uncordon()
    assert cluster.cordoned() == ["old-3"]

    # The check before a shrink asks the budget with a dry run, which evicts nothing.
    until(lambda: kube.get(status)["status"]["disruptionsAllowed"] == 1)
    shrink = Drain(kube, ["new"], until=time.monotonic() + 60, poll=0.2)
    assert (list(shrink.prepare_to_shrink(to=0).values()), cluster.play_kubelets()) == ([4], 4)

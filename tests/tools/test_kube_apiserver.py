"""Checks against Kubernetes' own programs what the other tests assume of its API."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from kubernetes import client

from provisioner.emulator import Emulator
from provisioner.errors import NotReadyError
from provisioner.health import (
    Expectation,
    Kube,
    api_client,
    await_ready,
    eventually,
    write_bundle,
)
from provisioner.resources.cluster.expectation import expectation_of
from tests.support.kube_apiserver import free_ports, real_api_server
from tests.support.kube_objects import api_service, crashing, event, node, pod, requested

PROGRAMS = os.environ.get("TEST_KUBE_BIN")
SPEC = """
project: test-project
timing: {poll: 0.2s}
up:
- name: real
  zone: us-central1-a
  machine_type: e2-standard-4
  num_nodes: 2
  readiness: {timeout: 1m}
"""

pytestmark = pytest.mark.skipif(
    not PROGRAMS, reason="needs a real etcd, kube-apiserver and kubectl: set TEST_KUBE_BIN"
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with real_api_server(Path(PROGRAMS).resolve(), tmp_path_factory.mktemp("kube")) as running:
        running.create(node("a"), node("b"), pod("dns"))
        yield running


@pytest.fixture
def kube(server):
    with Kube.from_kubeconfig(server.kubeconfig) as connected:
        yield connected


def failure(kube, expectation, timeout=0):
    with pytest.raises(NotReadyError) as raised:
        await_ready(kube, expectation, timeout=timeout, poll=0.01)
    return raised.value


def namespace(name):
    return {"kind": "Namespace", "metadata": {"name": name}}


def test_a_healthy_cluster_is_ready(kube):
    progress = []
    expectation = expectation_of(requested(), zones=1)
    await_ready(kube, expectation, timeout=60, poll=0.01, on_progress=progress.append)
    assert progress == ["healthy; checking that it stays so"]


def test_a_mismatch_is_found(kube):
    declared = requested(maxPodsConstraint={"maxPodsPerNode": "32"})
    error = failure(kube, expectation_of(declared, zones=1))
    assert "node a: max pods is 110, but the spec declares 32" in str(error)


def test_a_missing_namespace_is_found(kube):
    assert "namespace absent: does not exist" in str(failure(kube, Expectation(["absent"])))


@pytest.mark.parametrize(("token", "status"), [("stranger", 403), ("unknown", 401)])
def test_a_refused_token_is_a_permission_error(server, token, status):
    ca_data = base64.b64encode(server.ca_file.read_bytes()).decode()
    with Kube.connect(f"https://{server.endpoint}", ca_data, lambda *_: token) as kube:
        error = failure(kube, Expectation(), timeout=60)
    assert error.error_class == "permission"
    assert f"HTTP {status}" in str(error)


def test_a_broken_pod_is_found_across_pages(server, kube, tmp_path, monkeypatch):
    monkeypatch.setattr("provisioner.health.client.kube.PAGE_SIZE", 2)
    broken = crashing("payments", "shop", labels={"app": "shop"})
    healthy = [pod(name, "shop", labels={"app": "shop"}) for name in ("cart", "catalog", "front")]
    server.create(namespace("shop"), *healthy, broken)
    server.create(event(broken, "Unhealthy", "Startup probe failed: refused"))
    server.create(event(node("b"), "NodeNotReady", "Node b is not ready", count=3, type="Normal"))

    error = failure(kube, Expectation(selector="app in (shop)"))
    summary = write_bundle(tmp_path, title="real", kube=kube).read_text()

    assert (
        str(error)
        .splitlines()[0]
        .endswith(
            ": pod shop/payments: container main is in CrashLoopBackOff"
            " (exit code 137, 6 restarts); Startup probe failed"
        )
    )
    assert "Startup probe failed: refused" in summary
    assert "Flapping: b (NotReady 3 times)" in summary
    assert "Not read" not in summary


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_webhook_that_keeps_a_real_controller_from_creating_pods_is_named(server, kube, kind):
    name = f"hooked-{kind.lower()}"
    hook = {
        "name": "inject.mesh.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://127.0.0.1:{free_ports(1)[0]}"},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": ["CREATE"],
                "resources": ["pods"],
            }
        ],
    }
    labels = {"app": "web"}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "web", "image": "web"}]},
    }
    server.create(
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [hook],
        },
        namespace(name),
        {
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": "web", "namespace": name},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        },
    )
    eventually(lambda: list(kube.items("events", name, fieldSelector="type=Warning")), poll=0.1)

    first_line = str(failure(kube, Expectation([name], "app=web"))).splitlines()[0]

    assert f"{kind.lower()} {name}/web: " in first_line
    assert first_line.count('failed calling webhook "inject.mesh.test"') == 1


def test_an_aggregated_api_without_a_server_is_named(server, kube):
    broken = {**api_service(), "apiVersion": "apiregistration.k8s.io/v1"}
    broken["spec"] |= {"groupPriorityMinimum": 100, "versionPriority": 100}
    server.create(broken)
    try:
        error = failure(kube, expectation_of(requested(), zones=1))
    finally:
        server.kubectl("delete", "apiservice", broken["metadata"]["name"])
    assert "apiservice v1beta1.metrics.k8s.io: unavailable" in str(error)


def test_the_official_client_works_with_eventually(server):
    with api_client(server.kubeconfig) as api:
        core = client.CoreV1Api(api)
        assert eventually(lambda: core.list_namespace().items[0].metadata.name) == "default"
        with pytest.raises(AssertionError, match="the last read got a 404"):
            eventually(lambda: core.read_node("absent"), timeout=0)


def test_up_passes_readiness_and_kubectl_works_with_its_kubeconfig(server):
    Path("spec.yaml").write_text(SPEC)
    scenario = {"kubernetes": {"endpoint": server.endpoint, "ca_file": str(server.ca_file)}}
    with Emulator(scenario) as emulator:
        command = ["up", "spec.yaml", "--endpoint", emulator.endpoint, "--json"]
        up = subprocess.run(
            [sys.executable, "-m", "provisioner", *command],
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert up.returncode == 0, up.stderr
    nodes = server.kubectl(
        "get", "nodes", "-o=name", kubeconfig=json.loads(up.stdout)["kubeconfig"]
    )
    assert nodes.split() == ["node/a", "node/b"]

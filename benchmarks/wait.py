"""How long `provision wait` takes, and how much memory, on 500 to 5,000 pods."""

from __future__ import annotations

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from benchmarks.processes import Cost, Sandbox, sandbox, typical
from benchmarks.report import Target, judge, print_table

Json = dict[str, Any]

SMALL, MIDDLE, LARGE = 500, 2500, 5000
RUNS = 5
STAMP = "2030-01-01T00:00:00Z"


def pod(number: int) -> Json:
    """A Deployment's pod with a sidecar, complete with the field records that bloat real ones."""
    app = f"service-{number // 10}"
    containers = [container("app"), container("proxy")]
    states = (
        "PodReadyToStartContainers",
        "Initialized",
        "Ready",
        "ContainersReady",
        "PodScheduled",
    )
    spec = {
        "nodeName": f"node-{number // 50}",
        "containers": containers,
        "volumes": [{"name": "config", "configMap": {"name": app, "defaultMode": 420}}],
        "tolerations": [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
            for key in ("not-ready", "unreachable")
        ],
    }
    status = {
        "phase": "Running",
        "conditions": [
            {"type": state, "status": "True", "lastProbeTime": None, "lastTransitionTime": STAMP}
            for state in states
        ],
        "containerStatuses": [
            {
                "name": each["name"],
                "ready": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": STAMP}},
                "image": each["image"],
                "imageID": f"{each['image']}@sha256:{number:064x}",
                "containerID": f"containerd://{number:064x}",
            }
            for each in containers
        ],
    }
    metadata = {
        "name": f"{app}-5d8f7c9b6d-{number:05x}",
        "namespace": "shop",
        "uid": f"{number:036x}",
        "creationTimestamp": STAMP,
        "labels": {"app": app, "pod-template-hash": "5d8f7c9b6d"},
        "ownerReferences": [
            {"kind": "ReplicaSet", "name": f"{app}-5d8f7c9b6d", "controller": True}
        ],
        "managedFields": [
            {
                "manager": manager,
                "operation": "Update",
                "time": STAMP,
                "fieldsV1": field_record(part),
            }
            for manager, part in (("kube-controller-manager", spec), ("kubelet", status))
        ],
    }
    return {"metadata": metadata, "spec": spec, "status": status}


def container(name: str) -> Json:
    probe = {
        "httpGet": {"path": "/healthz", "port": 8080},
        "periodSeconds": 10,
        "timeoutSeconds": 1,
    }
    return {
        "name": name,
        "image": f"us-docker.pkg.dev/example/shop/{name}:1.24.3",
        "args": ["--config=/etc/shop/config.yaml", "--log-format=json"],
        "env": [{"name": f"SETTING_{n}", "value": f"a-value-of-usual-size-{n}"} for n in range(10)],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/shop", "readOnly": True}],
        "readinessProbe": probe,
        "livenessProbe": probe,
    }


def field_record(value: object) -> Json:
    if isinstance(value, dict):
        return {f"f:{name}": field_record(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return {f'k:{{"name":"item-{n}"}}': field_record(item) for n, item in enumerate(value)}
    return {}


def deployment(number: int) -> Json:
    template = {"spec": {"containers": [container("app"), container("proxy")]}}
    return {
        "metadata": {"name": f"service-{number}", "namespace": "shop", "generation": 1},
        "spec": {"replicas": 10, "template": template},
        "status": {
            "observedGeneration": 1,
            "replicas": 10,
            "readyReplicas": 10,
            "availableReplicas": 10,
            "updatedReplicas": 10,
        },
    }


def node(number: int) -> Json:
    ready = {"type": "Ready", "status": "True"}
    return {"metadata": {"name": f"node-{number}"}, "status": {"conditions": [ready]}}


def encoded(document: Json) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


@contextmanager
def serving(pods: int) -> Iterator[str]:
    collections = {
        "pods": [encoded(pod(n)) for n in range(pods)],
        "deployments": [encoded(deployment(n)) for n in range(pods // 10)],
        "nodes": [encoded(node(n)) for n in range(pods // 50)],
    }

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            query = dict(parse_qsl(url.query))
            items = collections.get(url.path.rpartition("/")[2], [])
            start = int(query.get("continue", 0))
            end = start + int(query.get("limit", len(items)))
            more = encoded({"continue": str(end)} if end < len(items) else {})
            body = b'{"metadata":%s,"items":[%s]}' % (more, b",".join(items[start:end]))
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Keeps the access log out of the table."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def run_wait(box: Sandbox, url: str) -> Cost:
    kubeconfig = box.folder() / "kubeconfig"
    document = {
        "current-context": "only",
        "contexts": [{"name": "only", "context": {"cluster": "only"}}],
        "clusters": [{"name": "only", "cluster": {"server": url}}],
    }
    kubeconfig.write_bytes(encoded(document))
    options = "--kubeconfig", str(kubeconfig), "--timeout", "2m", "--poll", "0.1s"
    return box.provision("wait", *options).cost()


def measure(*sizes: int) -> dict[int, Cost]:
    with sandbox() as box, ExitStack() as servers:
        urls = {pods: servers.enter_context(serving(pods)) for pods in sizes}
        # In turns, so that a change in the machine's load strikes every size alike.
        rounds = [{pods: run_wait(box, urls[pods]) for pods in sizes} for _ in range(1 + RUNS)]
    return {pods: typical([costs[pods] for costs in rounds[1:]]) for pods in sizes}


def main() -> int:
    costs = measure(SMALL, MIDDLE, LARGE)
    # Growth is judged between sizes, since start-up would hide a curve, and it varies by as much
    # as the smallest size adds to it.
    each = {b: (costs[b].cpu - costs[a].cpu) / (b - a) for a, b in pairwise(costs)}
    size = f"Pods, of {len(encoded(pod(0))) / 1000:.1f} kB each"
    rows = []
    for pods, (seconds, cpu, megabytes) in costs.items():
        share = f"{each[pods] * 1000:.2f} ms" if pods in each else ""
        rows.append((f"{pods:,}", f"{seconds:.2f} s", f"{cpu:.2f} s", f"{megabytes:.0f} MB", share))
    print_table((size, "Time", "CPU", "Peak memory", "CPU per added pod"), rows, labels=0)
    large, growth = costs[LARGE], each[LARGE] / each[MIDDLE]
    return judge(
        [
            Target(f"{LARGE:,} pods: time", large.seconds, "under", 5, "{:.2f} s"),
            Target(f"{LARGE:,} pods: memory", large.megabytes, "under", 200, "{:.0f} MB"),
            Target("CPU per added pod, second step over first", growth, "at most", 1.5, "{:.2f}"),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())

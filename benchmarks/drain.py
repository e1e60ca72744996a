"""What `provision up --update` costs while it drains up to 100 nodes and 3,000 Pods."""

from __future__ import annotations

import json
import re
import sys
from itertools import pairwise
from pathlib import Path

from kubernetes.client import AppsV1Api, PolicyV1Api

from benchmarks.processes import Cost, Sandbox, sandbox
from benchmarks.report import Target, judge, print_table
from benchmarks.wait import container
from provisioner.emulator import Emulator
from provisioner.health import api_client

SMALL, MIDDLE, LARGE = 300, 1500, 3000
PODS_PER_NODE, REPLICAS = 30, 10


def write_spec(folder: Path, pods: int, disk_size_gb: int) -> str:
    nodes = {"num_nodes": pods // PODS_PER_NODE, "disk_size_gb": disk_size_gb}
    spec = {
        "project": "benchmark",
        "timing": {"poll": "0.05s", "settle": "0.5s"},
        "up": [{"name": "busy", "location": "us-central1-a", **nodes}],
    }
    (path := folder / "spec.json").write_text(json.dumps(spec))
    return str(path)


def deploy(kubeconfig: Path, pods: int) -> None:
    """One budget covers all the Deployments, and refuses some of each node's evictions at first."""
    containers = [container("app"), container("proxy")]
    with api_client(kubeconfig, None) as client:
        for number in range(pods // REPLICAS):
            labels = {"app": f"service-{number}", "team": "shop"}
            pod = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
            spec = {"selector": {"matchLabels": labels}, "replicas": REPLICAS, "template": pod}
            deployment = {"metadata": {"name": labels["app"]}, "spec": spec}
            AppsV1Api(client).create_namespaced_deployment("default", deployment)
        spec = {"selector": {"matchLabels": {"team": "shop"}}, "maxUnavailable": PODS_PER_NODE // 2}
        budget = {"metadata": {"name": "shop"}, "spec": spec}
        PolicyV1Api(client).create_namespaced_pod_disruption_budget("default", budget)


def measure(box: Sandbox, pods: int) -> Cost:
    folder = box.folder()
    kubeconfig = folder / "kubeconfig"
    with Emulator() as emulator:
        where = "--endpoint", emulator.endpoint, "--state", str(folder), "--run-id", "busy"
        up = "up", *where, "--kubeconfig", str(kubeconfig)
        box.provision(*up, write_spec(folder, pods, 250)).cost()
        deploy(kubeconfig, pods)
        update = box.provision(*up, "--update", write_spec(folder, pods, 500))
        cost = update.cost()
    moved = sum(map(int, re.findall(r"draining gke-.*: (\d+) Pod", update.output)))
    if moved < pods:
        sys.exit(f"Only {moved} of {pods} Pods were moved.")
    return cost


def main() -> int:
    with sandbox() as box:
        measure(box, PODS_PER_NODE)
        costs = {pods: measure(box, pods) for pods in (SMALL, MIDDLE, LARGE)}
    # Growth is judged between sizes, since start-up would hide a curve.
    each = {b: (costs[b].cpu - costs[a].cpu) / (b - a) for a, b in pairwise(costs)}
    rows = []
    for pods, (_, cpu, megabytes) in costs.items():
        share = f"{each[pods] * 1000:.2f} ms" if pods in each else ""
        size = f"{pods // PODS_PER_NODE}", f"{pods:,}"
        rows.append((*size, f"{cpu:.2f} s", f"{megabytes:.0f} MB", share))
    print_table(("Nodes", "Pods", "CPU", "Peak memory", "CPU per added Pod"), rows, labels=0)
    large, growth = costs[LARGE], each[LARGE] / each[MIDDLE]
    times = large.cpu / costs[SMALL].cpu
    return judge(
        [
            Target(f"{LARGE:,} Pods: memory", large.megabytes, "under", 200, "{:.0f} MB"),
            Target("Ten times the Pods: CPU ratio", times, "at most", LARGE / SMALL, "{:.1f}"),
            Target("CPU per added Pod, second step over first", growth, "at most", 1.5, "{:.2f}"),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())

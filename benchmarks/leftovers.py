"""What finding one cluster's leftovers costs in a project full of a stranger's disks and rules."""

from __future__ import annotations

import json
import sys
import uuid

from benchmarks.growth import judge_growth
from benchmarks.processes import Cost, Sandbox, sandbox
from provisioner.emulator import Emulator

PROJECT, ZONE = "ci-project", "us-central1-a"
SMALL, LARGE = 1_000, 10_000
DISKS_PER_RULE = 10
SPEC = f"""
project: {PROJECT}
leftovers: report
timing: {{poll: 0.2s}}
up: [{{name: app, location: {ZONE}}}]
"""


def add_strangers(emulator: Emulator, disks: int) -> None:
    """Name them as GKE's controllers do, so that no filter spares the command any of them."""
    for number in range(disks):
        name, cluster = f"pvc-{uuid.uuid4()}", uuid.uuid4().hex
        body = {
            "sizeGb": "10",
            "labels": {"cluster-id-gke-io": cluster, "goog-k8s-cluster-name": "app"},
            "description": json.dumps({"kubernetes.io/created-for/pv/name": name}),
        }
        emulator.cloud.add_compute_resource(f"projects/{PROJECT}/zones/{ZONE}/disks/{name}", body)
        if number % DISKS_PER_RULE == 0:
            emulator.cloud.add_compute_resource(
                f"projects/{PROJECT}/global/firewalls/k8s-fw-a{cluster[:31]}",
                {"network": "default", "targetTags": [f"gke-app-{cluster[:8]}-node"]},
            )


def measure(box: Sandbox, disks: int) -> Cost:
    folder = box.folder()
    (folder / "spec.yaml").write_text(SPEC)
    kinds = ["disk", "regional_disk", "legacy_l4", "l4", "ingress", "neg", "firewall"]
    with Emulator({"speed": 2000, "leftovers": [{"kinds": kinds, "lookalikes": []}]}) as emulator:
        options = "--run-id", "run", "--state", str(folder), "--endpoint", emulator.endpoint
        box.provision("up", str(folder / "spec.yaml"), *options).cost()
        add_strangers(emulator, disks)
        cost = (down := box.provision("down", *options)).cost()
        left = [one for one in emulator.cloud.compute_resources() if one.made_by == "cluster"]
    commands = [line.split() for line in down.output.splitlines() if "gcloud compute" in line]
    named = sorted(words[words.index("delete") + 1] for words in commands)
    if not left or named != sorted(one.name for one in left):
        sys.exit(f"`down` named {len(named)} leftovers, where the cluster left {len(left)}.")
    return cost


def main() -> int:
    with sandbox() as box:
        _, small, large = (measure(box, disks) for disks in (0, SMALL, LARGE))
    costs = {SMALL: small, LARGE: large}
    return judge_growth("disks", "Firewall rules", costs, seconds=10, factor=10)


if __name__ == "__main__":
    sys.exit(main())

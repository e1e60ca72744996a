"""Moves a running cluster from 250 GB to 500 GB disks, on the emulator, under a Deployment.

python larger_disks.py

On a real cluster, edit `disk_size_gb` and run `provision up --update spec.yaml`.
"""

import tempfile
from typing import Any

from kubernetes.client import ApiClient, AppsV1Api, PolicyV1Api

import provisioner
from provisioner.emulator import Emulator

REPLICAS, LEAST_READY = 6, 5


def spec(disk_size_gb: int) -> dict[str, Any]:
    nodes = {"num_nodes": 3, "disk_type": "pd-ssd", "disk_size_gb": disk_size_gb}
    return {
        "project": "my-ci-project",
        # The emulator's time passes 240 times as fast as GKE's.
        "timing": {"poll": "0.05s", "settle": "0.5s"},
        "up": [{"name": "build", "location": "us-central1-a", **nodes}],
    }


def deploy(client: ApiClient) -> None:
    labels = {"app": "web"}
    pod = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "web", "image": "nginx"}]},
    }
    named, selector = {"metadata": {"name": "web"}}, {"selector": {"matchLabels": labels}}
    AppsV1Api(client).create_namespaced_deployment(
        "default", {**named, "spec": {**selector, "replicas": REPLICAS, "template": pod}}
    )
    PolicyV1Api(client).create_namespaced_pod_disruption_budget(
        "default", {**named, "spec": {**selector, "minAvailable": LEAST_READY}}
    )


def main() -> None:
    with Emulator() as emulator, tempfile.TemporaryDirectory() as state:
        where: dict[str, Any] = {"endpoint": emulator.endpoint, "state": state}
        run = provisioner.up(spec(250), **where)
        try:
            with run.clusters[0].api_client() as client:
                deploy(client)
            provisioner.wait(run.clusters[0], namespace="default", poll="0.05s")

            provisioner.up(
                spec(500),
                update=True,
                run_id=run.id,
                on_event=lambda event: print(event.message),
                **where,
            )

            for pool in emulator.cloud.clusters()[0].pools:
                print(f"{pool.name} has {pool.nodes} nodes of {pool.config['diskSizeGb']} GB")
        finally:
            provisioner.down(run.id)


if __name__ == "__main__":
    main()

"""Has a release write a job's state against the emulator, and keeps it as samples:

python -m tests.compatibility.record_state FOLDER_OF_THE_RELEASE FOLDER_FOR_THE_SAMPLES

A stock's id covers its endpoint, so the emulator listens where the tests in virtual time have it.
That is port 1, which needs root. Only the job's folder is replaced in what the release wrote.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from provisioner.emulator import Emulator

FOLDER, ENDPOINT = "/job", "http://127.0.0.1:1"
HEAD = "project: ci-project\ntiming: {poll: 1s, settle: 4s}\ndefaults: {readiness: false}\nup:\n"
SPECS = {
    "plain": "- {name: app, zone: us-central1-a, retry_locations: [us-central1-b]}\n",
    "network": "- {name: app, zone: us-east1-c, create_network: true, private_nodes: true,\n"
    "   nat: true, firewall: [{allow: ['tcp:8080'], source_ranges: [203.0.113.0/24]}]}\n",
    "stock": "- {name: app, zone: us-west1-a, machine_type: e2-standard-4}\n",
}
COMMANDS = (
    "up plain.yaml --run-id plain",
    "up network.yaml --run-id network",
    "spares fill stock.yaml --count 2",
    "up stock.yaml --run-id claimed",
    "spares fill stock.yaml --count 2",
)
SCENARIO = {"speed": 300, "failures": [{"location": "us-central1-a", "kind": "stockout"}]}


def record(release, samples):
    for name, profiles in SPECS.items():
        Path(f"{name}.yaml").write_text(HEAD + profiles)
    with Emulator(SCENARIO, port=1) as emulator:
        env = {**os.environ, "PYTHONPATH": release, "PROVISION_ENDPOINT": ENDPOINT}
        env["PROVISION_OWNER"] = "e2e"
        for command in COMMANDS:
            line = [sys.executable, "-m", "provisioner", *command.split()]
            subprocess.run(line, env=env, check=True)
        Path("cloud.json").write_text(json.dumps(describe(emulator.cloud), indent=1) + "\n")
    for path in (*Path().rglob("*.json"), *Path().glob("*.yaml")):
        if "artifacts" not in path.parts:
            target = samples / str(path).replace(".provision", "state")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(path.read_text().replace(os.getcwd(), FOLDER))


def describe(cloud):
    """Return what it takes to make the job's clusters and network again, with their ids."""
    keys = "id", "name", "location", "network", "subnetwork", "resourceLabels"
    listing = cloud.handle("GET", "/v1/projects/ci-project/locations/-/clusters").body
    parts = [one for one in cloud.compute_resources() if one.made_by == "client"]
    return {
        "at": int(time.time()),
        "clusters": [{key: one[key] for key in keys} for one in listing["clusters"]],
        "compute": {one.path: one.body for one in parts},
    }


if __name__ == "__main__":
    release, samples = (Path(argument).absolute() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        record(str(release), samples)

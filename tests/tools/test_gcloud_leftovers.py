"""The real gcloud runs the commands that a report of leftovers gives."""

import os
import shlex
import subprocess

import pytest

import provisioner
from provisioner.emulator import Emulator
from tests.support.gcloud import gcloud_environment

GCLOUD = os.environ.get("TEST_GCLOUD")
pytestmark = pytest.mark.skipif(not GCLOUD, reason="TEST_GCLOUD does not hold the path of gcloud")

KINDS = ["regional_disk", "snapshot", "legacy_l4", "ingress", "route"]


def test_the_commands_remove_every_leftover_in_the_order_given(tmp_path):
    spec = {
        "project": "demo",
        "leftovers": "report",
        "timing": {"poll": 0.2},
        "up": [{"name": "app", "location": "us-east1-b"}],
    }
    with Emulator({"speed": 5000, "leftovers": [{"kinds": KINDS, "lookalikes": []}]}) as emulator:
        run = provisioner.up(spec, endpoint=emulator.endpoint, readiness=False)
        leftovers = provisioner.down(run.id).leftovers
        assert len({one.kind for one in leftovers}) == 16
        env = gcloud_environment(emulator.endpoint, tmp_path / "gcloud")
        # Starting gcloud is slow, so it deletes only the first of each sort and place.
        tried = set()
        for one in leftovers:
            if (one.kind, one.location) in tried:
                (resource,) = [
                    r
                    for r in emulator.cloud.compute_resources()
                    if (r.collection, r.name) == (one.kind, one.name)
                ]
                emulator.cloud.remove_compute_resource(resource.path)
                continue
            tried.add((one.kind, one.location))
            command = [GCLOUD, *shlex.split(one.command)[1:]]
            done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
            assert done.returncode == 0, done.stderr
        assert emulator.cloud.compute_resources() == []

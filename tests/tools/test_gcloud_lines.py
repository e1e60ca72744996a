"""Real projects' gcloud lines go from `import` through `run` to `down`, and leave nothing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from provisioner.emulator import Emulator

GCLOUD = os.environ.get("TEST_GCLOUD")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not GCLOUD, reason="TEST_GCLOUD does not hold the path of gcloud"),
]

LINES = ["cilium", "eck", "eck-autopilot", "knative", "stackrox", "stackrox-pinned"]
PROJECT = "my-ci-project"
TOO_OLD, CURRENT = "--cluster-version=1.33", "--cluster-version=1.35"
LEFT = [{"kinds": ["disk", "legacy_l4", "l4"], "lookalikes": []}]


def provision(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "provisioner", *arguments],
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("line", LINES)
def test_a_line_survives_a_stockout_and_one_down_leaves_nothing(shared, line):
    assert sorted(file.stem for file in shared.glob("gcloud-lines/*.txt")) == sorted(LINES)
    file = shared / f"gcloud-lines/{line}.txt"
    words = file.read_text().replace(TOO_OLD, CURRENT).splitlines()[1:]
    text = provision("import", "--", GCLOUD, *words, f"--project={PROJECT}")
    text = text.replace("# retry_locations", "retry_locations")
    Path("spec.yaml").write_text(text + "timing: {poll: 0.2s}\n")
    (first,) = (word.partition("=")[2] for word in words if word.startswith(("--zone", "--region")))
    with Emulator({"speed": 500, "leftovers": LEFT}) as emulator:
        cloud, endpoint = emulator.cloud, ("--endpoint", emulator.endpoint)
        cloud.stockout(first)
        provision("run", "spec.yaml", *endpoint, "--", "true")
        provision("down", *endpoint)
        assert [one.location == first for one in cloud.history] == [True, False]
        made = {one.collection for one in cloud.compute_resources(gone=True)}
        assert made >= {"disks", "forwardingRules"}
        assert (cloud.clusters(), cloud.compute_resources()) == ([], [])

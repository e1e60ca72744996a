"""Today's commands on ledgers, a board and pointers that release fd3425d wrote.

The job has four runs, each named after the state that the release left it in.
"""

import json
import os
import re
import time
from pathlib import Path

import pytest

from tests.cli.conftest import cloud, provision, serve, write_spec  # noqa: F401
from tests.compatibility.record_state import ENDPOINT, FOLDER

pytestmark = pytest.mark.slow

SAMPLES = Path(__file__).with_name("fd3425d") / "job"


@pytest.fixture
def restore(cloud):  # noqa: F811
    """Put the job's files and its clusters back, as if the release had stopped `ago`."""

    def restore(ago=0):
        shift = int(time.time()) - ago - json.loads((SAMPLES / "cloud.json").read_text())["at"]
        changes = {FOLDER: os.getcwd(), ENDPOINT: os.environ["PROVISION_ENDPOINT"]}

        def read(path):
            text = re.sub(r'(?<=[ "])\d{10}\b', lambda t: str(int(t[0]) + shift), path.read_text())
            for old, new in changes.items():
                text = text.replace(old, new)
            return text

        for one in json.loads(read(SAMPLES / "cloud.json"))["clusters"]:
            if one["status"] == "PROVISIONING":
                path = f"/v1/projects/{one['project']}/locations/{one['location']}/clusters"
                body = {"name": one["name"], "initialNodeCount": 3, "resourceLabels": one["labels"]}
                changes[one["operation"]] = cloud.handle("POST", path, {"cluster": body}).body[
                    "name"
                ]
            elif one["status"] == "RUNNING":
                cloud.add_cluster(one["project"], one["location"], one["name"], one["labels"])
            else:
                continue
            cloud.history[-1].id = one["id"]
        for sample in SAMPLES.rglob("*.*"):
            path = Path(str(sample.relative_to(SAMPLES)).replace("state", ".provision", 1))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(read(sample))

    return restore


@pytest.fixture
def runs(cloud):  # noqa: F811
    return lambda: sorted(one.labels["provision-run"] for one in cloud.clusters())


def test_status_follows_the_pointers_and_reads_each_ledger_whole(restore, provision):  # noqa: F811
    restore()
    status = provision("status", "--json").json
    shown = {
        run["run_id"]: (run["state"], len(run["clusters"]), len(run["pending_cleanup"]))
        for run in status["runs"]
    }
    assert shown.pop("down", ("down", 0, 0)) == ("down", 0, 0)
    assert shown == {
        "ready": ("ready", 1, 0),
        "failed": ("failed", 0, 1),
        "creating": ("creating", 1, 0),
    }
    assert status["problems"] == []


@pytest.mark.parametrize("name", ["ready", "creating"])
def test_up_resumes_by_its_spec_file_and_creates_nothing(restore, provision, runs, name):  # noqa: F811
    restore()
    up = provision("up", f"{name}.yaml", "--json")
    assert (up.code, up.json["run_id"], up.json["state"]) == (0, name, "ready")
    assert runs() == ["creating", "failed", "ready"]


def test_a_new_run_follows_the_board(restore, provision):  # noqa: F811
    restore()
    up = provision("up", "ready.yaml", "--run-id", "new", "--json")
    assert [attempt["location"] for attempt in up.json["attempts"]] == ["us-central1-b"]


def test_down_follows_the_pointers_and_leaves_nothing(restore, provision, runs):  # noqa: F811
    restore()
    assert (provision("down").code, runs()) == (0, [])


@pytest.mark.parametrize(("ago", "left"), [(0, ["creating", "ready"]), (7 * 86400, [])])
def test_the_janitor_deletes_what_is_pending_or_expired(restore, provision, runs, ago, left):  # noqa: F811
    restore(ago)
    assert (provision("janitor").code, runs()) == (0, left)
    assert sorted(path.stem for path in Path(".provision/runs").glob("*.json")) == left

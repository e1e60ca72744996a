"""The commands of action.yml, on a simulated runner."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.examples.pages import ROOT
from tests.examples.runners import ACTION, BASH, GitHubJob, stub_installing

pytestmark = pytest.mark.examples


@pytest.fixture
def job(scratch):
    stub_installing(scratch)
    return GitHubJob(scratch)


def test_inputs_arrive_as_typed_and_every_output_is_set(scratch, job):
    odd = "-a b; $(touch expanded) 'c\""
    Path("spec.yaml").rename(odd)
    places = {"artifacts": f"{odd}1", "state": f"{odd}2"}
    outputs = job.action({"spec": odd, "project": "other-project", "run-id": "mine", **places})
    assert all(outputs.values())
    assert (outputs["run-id"], outputs["cluster-projects"]) == ("mine", "other-project")
    assert job.env["KUBECONFIG"] == outputs["kubeconfig"]
    assert Path(outputs["artifacts"], "junit_runner.xml").exists()
    assert Path(places["state"]).is_dir()

    job.action({"mode": "down", "spec": odd})
    assert scratch.cloud.clusters() == []
    assert not Path("expanded").exists()
    [install] = scratch.stub_calls()
    assert install.endswith(f" {ROOT}[gcs]")


def test_a_job_on_an_existing_cluster_gets_what_its_pods_need(scratch, job):
    shared = scratch.cloud.add_cluster("my-ci-project", "us-central1-a", "shared")
    Path("spec.yaml").write_text(
        "timing: {poll: 0.05s}\nup:\n- {name: app, location: us-central1-a,"
        " existing_cluster: shared, node_pools: [{name: cpu, num_nodes: 1}]}"
    )
    outputs = job.action({"run-id": "mine"})
    assert json.loads(outputs["node-selector"]) == {"provision-run": "mine"}
    assert json.loads(outputs["tolerations"])[0]["value"] == "mine"
    job.action({"mode": "down"})
    assert (scratch.undeleted(), len(shared.pools)) == (["shared"], 1)


def test_matrix_legs_in_one_folder_keep_to_their_own_clusters(scratch, job):
    other, idle = GitHubJob(scratch), GitHubJob(scratch)
    job.action({})
    theirs = other.action({})["cluster-names"]
    idle.action({"mode": "down"})
    assert len(scratch.undeleted()) == 2
    job.action({"mode": "down"})
    assert scratch.undeleted() == [theirs]


def test_down_does_not_choose_between_two_runs(scratch, job):
    first, second = job.action({}), job.action({})
    job.action({"mode": "down"}, status=2)
    assert "Give each down the run-id output of its up." in job.log
    job.action({"mode": "down", "run-id": first["run-id"]})
    assert scratch.undeleted() == [second["cluster-names"]]


def test_a_failed_cluster_can_be_kept_and_a_failed_delete_allowed(scratch, job):
    scratch.cloud.fail("us-central1-a", "nodes_not_registered")
    job.action({"keep-on-failure": "true"}, status=1)
    scratch.cloud.fault("clusters.delete", status=403)
    job.action({"mode": "down"}, status=4)
    job.action({"mode": "down", "allow-pending": "true"})
    assert len(scratch.undeleted()) == 1


@pytest.mark.parametrize(
    "inputs", [{"mode": "Down"}, {"keep-on-failure": "yes"}, {"artifacts": "a\nrun-id=b"}]
)
def test_a_bad_input_creates_nothing(scratch, job, inputs):
    job.action(inputs, status=2)
    assert job.log.startswith("::error title=provision::")
    assert scratch.cloud.requests == []


def test_a_cancel_reaches_provision_and_down_finishes(scratch, job):
    job.action({"mode": "install"})
    scratch.cloud.fail("us-central1-a", "late_capacity", compute_shows=False, after="3h")
    step = ACTION["runs"]["steps"][-1]
    env = os.environ | job.step_env(step, job.inputs({}))
    with subprocess.Popen([*BASH, step["run"]], env=env) as up:
        while not scratch.cloud.clusters() and up.poll() is None:
            time.sleep(0.01)
        up.send_signal(signal.SIGINT)
    assert up.returncode == 130
    assert "GKE clusters: failed" in job.files["STEP_SUMMARY"].read_text("utf-8")
    job.action({"mode": "down"})
    assert scratch.cloud.clusters() == []

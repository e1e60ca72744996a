import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.runs import A, B


@pytest.mark.slow
def test_a_stockout_moves_the_group_and_down_leaves_only_the_stranger(cloud, write_spec, launch):
    write_spec(name="mesh", count=2, readiness={"timeout": "1m"})
    cloud.stockout(A, skip=1)
    strangers = [cloud.add_cluster("ci-project", zone, "mesh-0") for zone in (A, B)]

    up = launch("up", "spec.yaml", "--json").finish()
    assert (up.code, up.json["error"], up.json["pending_cleanup"]) == (0, None, [])
    assert [(c["profile"], c["context"], c["location"]) for c in up.json["clusters"]] == [
        ("mesh", "mesh-0", B),
        ("mesh", "mesh-1", B),
    ]
    contexts = yaml.safe_load(Path(up.json["kubeconfig"]).read_text())["contexts"]
    assert [context["name"] for context in contexts] == ["mesh-0", "mesh-1"]
    assert not (Path.home() / ".kube").exists()

    assert launch("down").finish().code == 0
    assert set(cloud.clusters()) == set(strangers)


def test_a_stranger_under_an_exact_name_fails_the_run_and_survives(cloud, write_spec, provision):
    write_spec(exact_name=True)
    stranger = cloud.add_cluster("ci-project", A, "app")
    up = provision("up", "spec.yaml", "--json")
    assert (up.code, up.json["error"]["class"]) == (1, "already_exists")
    assert (provision("down").code, cloud.clusters()) == (0, [stranger])


@pytest.mark.parametrize(
    ("scenario", "code", "error_class", "says"),
    [
        ({"failures": [{}]}, 3, "stockout", "us-east1-c: stockout after"),
        ({"failures": [{"kind": "apiserver_unhealthy"}]}, 1, "bringup", "retry_on"),
        ({"api_disabled": True}, 1, "permission", "gcloud services enable container"),
        ({"forbidden_projects": ["ci-project"]}, 1, "permission", "roles/container"),
    ],
)
def test_a_failure_has_its_exit_code_class_and_fix(
    serve, provision, scenario, code, error_class, says
):
    serve(**scenario)
    up = provision("up", "spec.yaml", "--json")
    assert (up.code, up.json["error"]["class"], up.json["clusters"]) == (code, error_class, [])
    assert says in up.err


def test_out_of_time_is_worth_running_again(cloud, write_spec, provision):
    write_spec(top={"timeout": "0.05s"})
    up = provision("up", "spec.yaml", "--json")
    assert (up.code, up.json["error"]["class"]) == (3, "timeout")


@pytest.mark.parametrize(
    "arguments",
    [
        ["absent.yaml"],
        ["spec.yaml", "--no-such-flag"],
        ["spec.yaml", "--run-id", "../Up"],
        ["spec.yaml", "--project", "a/b"],
        ["spec.yaml", "--endpoint", "http://gke.invalid"],
        ["spec.yaml", "--state", "s3://bucket"],
        ["spec.yaml", "--kubeconfig", "spec.yaml"],
        [],
    ],
)
def test_bad_usage_creates_nothing_and_still_prints_the_fixed_keys(cloud, provision, arguments):
    up = provision("up", *arguments, "--json")
    assert (up.code, up.json["error"]["class"], cloud.requests) == (2, "spec", [])
    assert up.json.keys() >= {"run_id", "kubeconfig", "clusters", "pending_cleanup"}


def test_nothing_is_created_where_the_ledger_cannot_be_written(cloud, provision):
    up = provision("up", "spec.yaml", "--state", "spec.yaml/state")
    assert (up.code, cloud.history) == (1, [])
    assert "--state" in up.err


def test_a_dry_run_calls_nothing_and_writes_nothing(cloud, provision, tmp_path):
    up = provision("up", "spec.yaml", "--dry-run", "--json")
    first, second, _ = up.json["requests"]
    assert first["url"].endswith(f"/v1/projects/ci-project/locations/{A}/clusters")
    assert (first["fallback"], second["fallback"], second["location"]) == (False, True, B)
    assert (cloud.requests, [path.name for path in tmp_path.iterdir()]) == ([], ["spec.yaml"])


def test_the_project_comes_from_the_profile_the_flag_the_spec_or_the_variable(
    provision, write_spec, monkeypatch
):
    def projects(*flags):
        requests = provision("up", "spec.yaml", "--dry-run", "--json", *flags).json["requests"]
        return list(dict.fromkeys(request["url"].split("/")[5] for request in requests))

    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "variable")
    write_spec({"name": "a", "project": "own-project"}, {"name": "b"})
    assert projects("--project", "flag") == ["own-project", "flag"]
    assert projects() == ["own-project", "ci-project"]
    write_spec(top={"project": None})
    assert projects() == ["variable"]


def test_the_ledger_holds_nothing_of_the_resolved_spec(cloud, write_spec, provision, monkeypatch):
    monkeypatch.setenv("ARTIFACTS", "published")
    monkeypatch.setenv("SECRET", "hunter2")
    write_spec(cluster={"description": "${SECRET}"}, setup=[["false", "${SECRET}"]])
    assert provision("up", "spec.yaml", "--run-id", "job").code == 1
    files = [path for path in Path("published").rglob("*") if path.is_file()]
    assert Path("published/provision/runs/job.json") in files
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []


@pytest.mark.slow
def test_a_stuck_loser_is_a_warning_for_up_and_an_error_for_down(cloud, provision):
    cloud.stockout(A, slow=True)
    up = provision("up", "spec.yaml", "--json")
    assert (up.code, [c["location"] for c in up.json["pending_cleanup"]]) == (0, [A])
    assert f"provision down --run-id {up.json['run_id']}" in up.err

    down = provision("down", "--no-wait", "--json")
    assert (down.code, [c["location"] for c in down.json["remaining"]]) == (4, [A])
    assert provision("down", "--no-wait", "--allow-pending").code == 0
    assert provision("down", "--timeout", "0.1s").code == 4


@pytest.mark.slow
def test_one_profile_can_be_taken_down(cloud, write_spec, provision):
    write_spec({"name": "first"}, {"name": "second"})
    provision("up", "spec.yaml")
    assert provision("down", "--profile", "third").code == 2
    assert provision("down", "--profile", "first").code == 0
    assert [one.name[:6] for one in cloud.clusters()] == ["second"]
    assert provision("env", "--json").json["env"]["GKE_CLUSTER_CONTEXTS"] == "second"


def test_env_can_be_evaluated_by_a_shell(cloud, write_spec, provision):
    write_spec(count=2)
    up = provision("up", "spec.yaml", "--kubeconfig", "it's here", "--json").json
    script = provision("env").out + 'echo "$KUBECONFIG|$GKE_CLUSTER_LOCATIONS"'
    assert (
        subprocess.check_output(["sh", "-c", script], text=True) == f"{up['kubeconfig']}|{A},{A}\n"
    )


def test_a_spec_may_come_from_standard_input(cloud, provision, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("spec.yaml").read_bytes())))
    assert (provision("up", "-").code, len(cloud.clusters())) == (0, 1)


def test_the_board_can_be_shown(cloud, provision):
    cloud.stockout(A)
    provision("up", "spec.yaml")
    assert provision("stockouts").out.splitlines()[1].split()[:2] == [A, "e2-medium"]


@pytest.mark.slow
def test_a_bucket_serves_every_command(cloud, provision, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", os.environ["PROVISION_ENDPOINT"])
    up = provision("up", "spec.yaml", "--state", "gs://fleet/ci", "--json")
    assert provision("status", "--json").json["runs"][0]["run_id"] == up.json["run_id"]
    assert (provision("down").code, cloud.clusters()) == (0, [])
    assert provision("janitor", "--state", "gs://fleet/ci").code == 0
    assert provision("status", "--all", "--state", "gs://fleet/ci").out == "No runs.\n"


def test_a_version_of_another_channel_fails_with_advice_on_channels(cloud, write_spec, provision):
    write_spec(version="1.33")
    up = provision("up", "spec.yaml")
    assert (up.code, cloud.clusters()) == (1, [])
    assert "set `release_channel: extended`" in up.err
    assert "hardware" not in up.err

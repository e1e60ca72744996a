"""Step outputs, KUBECONFIG for later steps, and the job summary."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from provisioner import wait
from provisioner.ci import github
from provisioner.gke.endpoint import GOOGLE
from provisioner.results import Attempt, Run


def test_later_steps_get_the_outputs_and_a_kubeconfig(cloud, provision, write_spec, reports):
    write_spec(count=2)
    cloud.stockout("us-central1-a")
    up = provision("up", "spec.yaml", "--json").json
    outputs, made = reports.outputs, {cluster.name: cluster for cluster in cloud.clusters()}
    assert json.loads(outputs.pop("clusters")) == up["clusters"]
    assert [pool["name"] for pool in json.loads(outputs.pop("pools"))] == ["default-pool"] * 2
    assert outputs == {
        "run-id": up["run_id"],
        "kubeconfig": up["kubeconfig"],
        "cluster-projects": "ci-project,ci-project",
        "cluster-names": ",".join(cluster["name"] for cluster in up["clusters"]),
        "cluster-locations": "us-central1-b,us-central1-b",
        "cluster-contexts": "app-0,app-1",
        "cluster-versions": ",".join(cluster["version"] for cluster in up["clusters"]),
        "cluster-networks": "default,default",
        "cluster-subnetworks": "default,default",
        "cluster-pod-ranges": ",".join(made[c["name"]].addresses.pods for c in up["clusters"]),
        "cluster-ids": ",".join(made[cluster["name"]].id for cluster in up["clusters"]),
        "node-selector": "{}",
        "tolerations": "[]",
    }
    assert reports.env == {"KUBECONFIG": up["kubeconfig"]}
    [causes] = reports.blocks("text")
    assert causes.startswith("app in us-central1-a: ")
    assert "does not have enough resources" in causes


@pytest.mark.slow
def test_the_laptop_commands_need_nothing_but_labels(
    cloud, provision, write_spec, reports, tmp_path_factory
):
    write_spec({"name": "web"}, {"name": "db", "project": "other-project"})
    cloud.stockout("us-central1-a")
    provision("up", "spec.yaml")
    [script] = reports.blocks("sh")
    laptop = {name: os.environ[name] for name in ("HOME", "PYTHONPATH", "TEST_STRAY_CONNECTIONS")}
    kubeconfig = subprocess.check_output(
        ["sh", "-ec", f"{script}printenv KUBECONFIG"],
        cwd=tmp_path_factory.mktemp("laptop"),
        env={**laptop, "PATH": f"{Path(sys.executable).parent}:{os.defpath}"},
        text=True,
    ).strip()
    assert kubeconfig != reports.env["KUBECONFIG"]
    for context in "web", "db":
        wait(kubeconfig, context=context, poll=0.01, timeout=30)


def test_the_timeline_shows_attempts_that_overlap(reports):
    attempts = (
        Attempt("app", "us-east1-b", "failed", "stockout", "No\nmachines.", 1000, 1120, ()),
        Attempt("app", "us-east1-c", "abandoned", None, None, 1120, 1480, ()),
        Attempt("app", "us-east1-d", "won", None, None, 1240, 1480, ()),
    )
    attempts = tuple(replace(one, where=one.location) for one in attempts)
    run = Run("r", "ready", (), attempts, (), (), None, 1000, None)
    reports.files["STEP_SUMMARY"].write_text(github.summary(run, None, GOOGLE), "utf-8")
    cells = reports.prose()[1:]
    assert [" ".join(cells[start : start + 6]) for start in range(0, len(cells), 6)] == [
        "Profile Location Timeline Start Took Outcome",
        "app us-east1-b `██████··················` +0s 2m failed (**stockout**)",
        "app us-east1-c `······██████████████████` +2m 6m abandoned",
        "app us-east1-d `············████████████` +4m 4m won",
    ]
    assert reports.blocks("text") == ["app in us-east1-b: No machines.\n"]


def test_a_huge_error_is_cut_to_fit_the_summary():
    assert len(github.summary(None, "é" * 2**20, GOOGLE).encode()) < 2**20

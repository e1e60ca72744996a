"""No command reports success for work that it did not do, and no output is lost or leaks."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import yaml

from tests.faults.conftest import PROVISION, TERM
from tests.support.kube_cluster import FakeCluster
from tests.support.kube_server import KubeServer, write_kubeconfig
from tests.support.runs import A

pytestmark = pytest.mark.slow


def contexts(path):
    return sorted(one["name"] for one in yaml.safe_load(Path(path).read_text())["contexts"])


@pytest.mark.usefixtures("bucket")
def test_a_janitor_that_is_stopped_part_way_claims_no_success(cloud, start):
    cloud.fault("storage.*", kind="hang")
    janitor = start(*PROVISION, "janitor", "--metrics", "metrics")
    janitor.until(lambda: cloud.requests)
    janitor.send_signal(TERM)
    done = janitor.finish()
    assert (done.code, done.out) == (143, "")
    assert "The sweep was stopped" in done.err
    assert "provision_janitor_success 0" in Path("metrics").read_text()


def test_down_says_that_no_state_was_found_and_how_to_look_by_label(cloud, provision):
    provision("up", "spec.yaml")
    shutil.rmtree(".provision")
    said = provision("down", "--spec", "spec.yaml").out
    assert said.startswith("No state was found")
    assert "provision down --run-id ID --project PROJECT" in said


def test_down_does_not_say_that_nothing_is_left_beside_a_live_run(cloud, provision, start):
    run = start(*PROVISION, "run", "spec.yaml", "--", "sh", "-c", "touch started; exec sleep 600")
    run.until(Path("started").exists)
    down = provision("down")
    assert (down.code, down.out, len(cloud.clusters())) == (0, "Nothing was deleted.\n", 1)
    assert "is in use by a live process" in down.err


def test_run_says_that_its_deletes_are_accepted_and_not_confirmed(serve, provision):
    serve({"delete": "1h"})
    assert "they are not confirmed gone" in provision("run", "spec.yaml", "--", "true").err


def test_a_failing_command_fails_run_where_sigchld_is_inherited_as_ignored(cloud, start):
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    run = start(*PROVISION, "run", "spec.yaml", "--", "false", preexec_fn=ignore)
    assert run.finish().code == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(("verb", "redirection"), [("env", ">/dev/full"), ("status --json", ">&-")])
def test_output_that_cannot_be_written_is_a_failure(cloud, provision, start, verb, redirection):
    provision("up", "spec.yaml")
    done = start("sh", "-c", f'"$@" {verb} {redirection}', "sh", *PROVISION).finish()
    assert (done.code, "Cannot write to standard output" in done.err) == (1, True)
    assert "Traceback" not in done.err


@pytest.mark.parametrize(("verb", "number"), [("wait", TERM), ("diagnose", signal.SIGHUP)])
def test_a_signal_to_a_command_on_any_cluster_still_gives_json(start, tmp_path, verb, number):
    with KubeServer(FakeCluster(), tmp_path) as server:
        server.drips = True
        write_kubeconfig(Path("config"), server.entry, {"token": "dummy"})
        process = start(*PROVISION, verb, "--kubeconfig=config", "--timeout=10m", "--json")
        process.until(lambda: server.authorizations)
        process.send_signal(number)
        done = process.finish()
    assert (done.code, done.json["error"]["class"]) == (128 + number, "interrupted")


@pytest.mark.usefixtures("bucket")
@pytest.mark.parametrize(
    "verb",
    ["status --all", "extend 1h --run-id=a"],
)
def test_a_signal_to_a_command_that_reads_the_store_still_gives_json(cloud, start, verb):
    cloud.fault("storage.*", kind="hang")
    process = start(*PROVISION, *verb.split(), "--json")
    process.until(lambda: cloud.requests)
    process.send_signal(TERM)
    done = process.finish()
    assert (done.code, done.json["error"]["class"]) == (143, "interrupted")


def test_ups_share_a_kubeconfig_and_each_down_takes_only_its_own_out(
    cloud, write_spec, start, provision
):
    for name in "abc":
        write_spec(name=name, file=name)
    ups = [start(*PROVISION, "up", name, "--run-id", name, "--kubeconfig=all") for name in "abc"]
    assert ([up.finish().code for up in ups], contexts("all")) == ([0, 0, 0], ["a", "b", "c"])
    # The context `b` is a live run's, so a later run gets another.
    provision("up", "b", "--run-id", "later", "--kubeconfig=all")
    assert [provision("down", "--run-id", name).code for name in "ab"] == [0, 0]
    assert contexts("all") == ["b.2", "c"]


@pytest.mark.parametrize("status", [0, 1])
def test_the_output_of_setup_is_kept_without_its_secrets(
    cloud, write_spec, provision, monkeypatch, status
):
    monkeypatch.setenv("DEPLOY_TOKEN", secret := "n0t-for-the-log")
    write_spec(setup=[["sh", "-c", f"echo installed with $DEPLOY_TOKEN; exit {status}"]])
    up = provision("up", "spec.yaml", "--json", "--artifacts", "artifacts")
    (log,) = Path("artifacts/commands").iterdir()
    assert (up.code, log.read_text().startswith("installed with")) == (status, True)
    written = [path.read_text() for path in Path().rglob("*") if path.is_file()]
    assert not any(secret in text for text in (up.out, up.err, *written))


@pytest.mark.parametrize("folder", [".", "/"])
def test_extend_inside_run_means_that_run(cloud, provision, folder):
    script = f'cd {folder} && "$0" -m provisioner extend never --json'
    run = provision("run", "spec.yaml", "--run-id=job", "--", "sh", "-c", script, sys.executable)
    assert json.loads(run.out)["runs"] == [{"run_id": "job", "expires_at": None}]


def test_up_starts_afresh_at_once_where_all_clusters_were_deleted_from_outside(cloud, provision):
    provision("up", "spec.yaml")
    cloud.remove_cluster("ci-project", A, cloud.history[0].name)
    assert (provision("up", "spec.yaml").code, len(cloud.clusters())) == (0, 1)


def test_up_refuses_and_names_down_where_some_clusters_survive(cloud, write_spec, provision):
    write_spec(count=2)
    provision("up", "spec.yaml")
    cloud.remove_cluster("ci-project", A, cloud.history[0].name)
    up = provision("up", "spec.yaml")
    assert (up.code != 0, "provision down" in up.err) == (True, True)
    assert (len(cloud.history), [one.status for one in cloud.clusters()]) == (2, ["RUNNING"])

import shutil
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def run_of(result):
    assert result.code == 0, result.err
    return result.json["run_id"]


@pytest.fixture
def up(provision):
    return lambda *flags, file="spec.yaml": provision("up", file, "--json", *flags)


def move_to(monkeypatch, folder):
    folder.mkdir()
    shutil.copy("spec.yaml", folder)
    monkeypatch.chdir(folder)


def test_up_again_resumes_and_creates_nothing(cloud, up):
    assert run_of(up()) == run_of(up())
    assert len(cloud.history) == 1


def test_a_changed_spec_is_refused(cloud, up, write_spec):
    run_of(up())
    write_spec(num_nodes=1)
    assert (up().code, len(cloud.history)) == (2, 1)


def test_another_spec_file_is_another_run_and_down_means_both(cloud, up, write_spec, provision):
    write_spec(file="other.yaml", name="other")
    assert run_of(up()) != run_of(up(file="other.yaml"))
    assert provision("env", "--json").json["env"]["GKE_CLUSTER_CONTEXTS"] == "app,other"
    assert (provision("down").code, cloud.clusters()) == (0, [])


@pytest.mark.parametrize("flags", [(), ("--run-id", "job")])
def test_after_down_or_a_failure_up_starts_afresh(cloud, up, provision, flags):
    cloud.fail("*", "apiserver_unhealthy", times=1)
    assert up(*flags).code == 1
    run_of(up(*flags))
    assert provision("down", *flags).code == provision("down", *flags).code == 0
    run_of(up(*flags))
    assert (len(cloud.history), len(cloud.clusters())) == (3, 1)


def test_a_live_up_holds_its_run_until_down_ends_it(serve, launch, up, provision):
    cloud = serve({"create": "1h"})
    child = launch("up", "spec.yaml", "--json")
    child.until(cloud.clusters)
    assert "A live process holds" in up().err
    cloud.remove_cluster(
        *[getattr(cloud.clusters()[0], f) for f in ("project", "location", "name")]
    )
    assert provision("down").code == 0
    assert (child.finish().code, len(cloud.history)) == (1, 1)


def test_another_build_s_pointer_is_ignored(cloud, up, provision, monkeypatch):
    monkeypatch.setenv("CI_JOB_ID", "1")
    first = run_of(up())
    monkeypatch.setenv("CI_JOB_ID", "2")
    down = provision("down")
    assert (down.code, first in down.err) == (2, True)
    assert run_of(up()) != first
    assert provision("down").code == 0
    assert [one.labels["provision-run"] for one in cloud.clusters()] == [first]


def test_in_shared_state_down_never_guesses(cloud, up, provision, monkeypatch, tmp_path):
    monkeypatch.setenv("PROVISION_STATE", str(tmp_path / "shared"))
    assert provision("down").code == 0
    run_id = run_of(up())
    move_to(monkeypatch, tmp_path / "other-job")
    assert (provision("down").code, len(cloud.clusters())) == (2, 1)
    assert provision("status", "--json").json["runs"] == []
    assert provision("status", "--all", "--json").json["runs"][0]["run_id"] == run_id
    assert (provision("down", "--run-id", run_id).code, cloud.clusters()) == (0, [])


def test_the_pointer_leads_to_the_store(cloud, up, provision):
    run_of(up("--state", "elsewhere"))
    assert (provision("down").code, cloud.clusters()) == (0, [])


def test_a_ledger_never_redirects_a_command(serve, up, provision):
    first = serve()
    run_of(up())
    calls, second = len(first.requests), serve()
    for command in (["down"], ["kubeconfig"], ["extend", "1h"]):
        assert provision(*command).code == 2
    assert (len(first.requests), second.requests) == (calls, [])


def test_labels_lead_to_a_run_whose_ledger_is_lost(cloud, up, provision, monkeypatch, tmp_path):
    run_of(up("--run-id", "other"))
    made = up("--run-id", "job").json
    move_to(monkeypatch, tmp_path / "laptop")
    assert provision("status", "--run-id", "job").code == 2
    flags = ["--run-id", "job", "--project", "ci-project"]
    assert provision("status", *flags, "--json").json["runs"][0]["clusters"] == made["clusters"]
    assert "name: app\n" in Path(provision("kubeconfig", *flags).out.strip()).read_text()
    assert provision("extend", "1h", "--poll", "0.03s", *flags).code == 0
    assert int(cloud.clusters()[1].labels["provision-expires"]) == made["expires_at"] + 3600
    assert provision("down", "--poll", "0.03s", *flags).code == 0
    assert [one.labels["provision-run"] for one in cloud.clusters()] == ["other"]


@pytest.mark.parametrize(("damage", "code"), [(Path.unlink, 0), (lambda p: p.write_text("{"), 4)])
def test_down_falls_back_on_labels_where_its_ledger_is_damaged(cloud, up, provision, damage, code):
    damage(Path(f".provision/runs/{run_of(up())}.json"))
    assert (provision("down", "--poll", "0.03s").code, cloud.clusters()) == (code, [])


def test_the_janitor_reports_and_writes_metrics(cloud, up, write_spec, provision):
    write_spec(top={"ttl": "2s"})
    expires_at = up().json["expires_at"]
    time.sleep(max(expires_at - time.time(), 0))
    assert "expired  delete_pending" in provision("janitor", "--dry-run").out
    Path(".provision/runs/torn.json").write_text("{")
    swept = provision("janitor", "--json", "--metrics", "janitor.prom")
    assert (swept.code, [c["state"] for c in swept.json["clusters"]]) == (4, ["gone"])
    assert "provision_janitor_problems 1\n" in Path("janitor.prom").read_text()


def test_a_pointer_does_not_lead_to_another_job_s_later_run_of_the_id(
    cloud, up, provision, monkeypatch, tmp_path
):
    monkeypatch.setenv("PROVISION_STATE", str(tmp_path / "shared"))
    run_of(up("--run-id", "nightly"))
    provision("down")
    move_to(monkeypatch, tmp_path / "other-job")
    run_of(up("--run-id", "nightly"))
    monkeypatch.chdir(tmp_path)
    assert (provision("down").code, len(cloud.clusters())) == (0, 1)


def test_a_corrupt_ledger_does_not_block_the_next_up(cloud, up):
    first = run_of(up())
    Path(f".provision/runs/{first}.json").write_text("{")
    second = up()
    assert (run_of(second) != first, "is corrupt" in second.err) == (True, True)


def test_labels_cannot_choose_a_profile(cloud, up, provision):
    Path(f".provision/runs/{run_of(up())}.json").unlink()
    assert (provision("down", "--profile", "app").code, len(cloud.clusters())) == (2, 1)


def test_down_is_not_green_where_it_could_not_mark_a_creating_run(
    cloud, up, provision, monkeypatch
):
    def full(path, data):
        raise OSError(28, "No space left on device")

    ledger = Path(f".provision/runs/{run_of(up())}.json")
    ledger.write_text(ledger.read_text().replace('"state": "ready"', '"state": "creating"', 1))
    monkeypatch.setattr("provisioner.state.local.replace_file", full)
    assert (provision("down").code, cloud.clusters()) == (4, [])


def test_an_emulator_s_runs_end_with_it(launch, provision):
    inner = [sys.executable, "-m", "provisioner", "up", "spec.yaml"]
    assert launch("emulator", "--", *inner).finish().code == 0
    assert (provision("down").code, provision("env").code) == (0, 2)

"""junit_runner.xml, metadata.json and events.jsonl, however a command ends."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from provisioner.ci.junit import Step
from provisioner.ci.reporter import Reporter

FIRST, SECOND = "Up attempt 1: app in us-central1-a", "Up attempt 2: app in us-central1-b"


@pytest.mark.slow
def test_a_failover_is_visible_and_green_and_down_adds_to_it(cloud, provision, reports):
    cloud.stockout("us-central1-a")
    assert provision("up", "spec.yaml").code == 0
    assert reports.cases == [("Up", "passed"), (FIRST, "skipped"), (SECOND, "passed")]
    assert reports.junit[1][0].get("message").startswith("stockout: ")

    assert [provision("down").code, provision("down").code] == [0, 0]
    up, _, _, down = reports.junit
    assert (up.get("classname"), down.get("classname")) == ("provision.spec", "provision")
    totals = {name: float(value) for name, value in reports.junit.items() if name != "name"}
    seconds = pytest.approx(float(up.get("time")) + float(down.get("time")))
    assert totals == {"tests": 4, "failures": 0, "errors": 0, "skipped": 1, "time": seconds}


@pytest.mark.slow
def test_a_failed_up_is_one_failure_until_a_second_try_succeeds(cloud, provision, reports):
    cloud.stockout("us-*")
    assert provision("up", "spec.yaml").code == 3
    assert [verdict for _, verdict in reports.cases] == ["failure", *["skipped"] * 3]
    assert reports.metadata["gke-cluster-locations"] == ""
    assert (reports.events[-1]["kind"], reports.events[-1]["error_class"]) == ("failed", "stockout")

    cloud.recover()
    assert provision("up", "spec.yaml").code == 0
    assert [verdict for _, verdict in reports.cases] == ["passed", "passed"]


def test_a_down_that_leaves_a_cluster_is_a_failure(cloud, provision, reports):
    provision("up", "spec.yaml")
    cloud.fault("clusters.delete", status=403)
    assert provision("down").code == 4
    assert reports.cases[-1] == ("Down", "failure")
    assert cloud.clusters()[0].name in reports.junit[-1][0].text


def test_run_reports_its_command_as_the_test_step(cloud, provision, reports):
    assert provision("run", "spec.yaml", "--", "sh", "-c", "exit 7").code == 7
    steps = [("Up", "passed"), ("Test", "failure"), ("Down", "passed")]
    assert reports.cases == [*steps, (FIRST, "passed")]
    assert reports.junit[1][0].text == "The command exited with 7."
    assert reports.env == {}


def test_a_bad_spec_is_reported_everywhere(cloud, provision, write_spec, reports):
    write_spec(retry_location="us-east1-b")
    assert provision("up", "spec.yaml").code == 2
    assert reports.cases == [("Up", "failure")]
    for text in reports.junit[0][0].text, reports.events[-1]["message"], *reports.blocks("text"):
        assert "Did you mean retry_locations?" in text
    assert reports.prose() == ["GKE clusters: failed"]
    assert (reports.metadata, reports.outputs, reports.env) == ({}, {}, {})


@pytest.mark.slow
def test_a_signal_is_reported_everywhere(serve, launch, reports):
    cloud = serve({"create": "1h"})
    up = launch("up", "spec.yaml")
    up.until(cloud.clusters)
    up.send_signal(signal.SIGTERM)
    assert up.finish().code == 143
    assert reports.cases == [("Up", "failure"), (FIRST, "skipped")]
    assert reports.junit[0][0].text.startswith("interrupted: ")
    assert "interrupted" in [event["error_class"] for event in reports.events]
    [cluster] = cloud.clusters()
    run_id = cluster.labels["provision-run"]
    assert reports.metadata["gke-run-id"] == reports.outputs["run-id"] == run_id
    assert reports.prose()[-1].endswith(f"or the janitor: `{cluster.name}`")


@pytest.mark.slow
def test_a_signal_during_run_s_command_fails_only_the_test_step(cloud, launch, reports):
    run = launch("run", "spec.yaml", "--", "sh", "-c", "touch started && exec sleep 60")
    run.until(Path("started").exists)
    run.send_signal(signal.SIGTERM)
    assert run.finish().code == 143
    assert reports.cases[:3] == [("Up", "passed"), ("Test", "failure"), ("Down", "passed")]


def test_metadata_names_the_winners_beside_what_was_there(cloud, provision, write_spec, reports):
    reports.folder.mkdir()
    (reports.folder / "metadata.json").write_text('{"revision": "abc", "gke-run-id": "old"}')
    write_spec({"name": "web"}, {"name": "db", "zone": "europe-west1-b", "version": "1.34"})
    cloud.stockout("us-central1-a")
    provision("up", "spec.yaml", "--run-id", "build-7")
    db, web = sorted((c for c in cloud.clusters() if c.status == "RUNNING"), key=lambda c: c.name)
    metadata = reports.metadata
    versions = metadata.pop("gke-cluster-versions").split(",")
    assert [version.startswith("1.34.") for version in versions] == [False, True]
    assert [pool["cluster"] for pool in json.loads(metadata.pop("gke-pools"))] == [
        web.name,
        db.name,
    ]
    assert metadata == {
        "revision": "abc",
        "gke-run-id": "build-7",
        "gke-cluster-projects": "ci-project,ci-project",
        "gke-cluster-names": f"{web.name},{db.name}",
        "gke-cluster-locations": "us-central1-b,europe-west1-b",
        "gke-cluster-contexts": "web,db",
        "gke-cluster-networks": "default,default",
        "gke-cluster-subnetworks": "default,default",
        "gke-cluster-pod-ranges": f"{web.addresses.pods},{db.addresses.pods}",
        "gke-cluster-ids": f"{web.id},{db.id}",
        "gke-node-selector": "{}",
        "gke-tolerations": "[]",
    }


@pytest.mark.parametrize("content", [b"[1]", b"{", b"\xff"])
def test_metadata_that_is_no_object_is_left_alone(reports, content):
    path, warnings = reports.folder / "metadata.json", []
    reports.folder.mkdir()
    path.write_bytes(content)
    Reporter(reports.folder, "s", warnings.append).add_up(Step("Up", 1), None, "", export=True)
    assert path.read_bytes() == content
    assert warnings == [f"{path} is not a JSON object, so it is left as it is."]


def test_the_events_of_up_and_down_are_one_log(cloud, provision, reports):
    # Otherwise a slow poll may see Compute's error first, which is one more event.
    cloud.stockout("us-central1-a", compute_shows=False)
    provision("up", "spec.yaml")
    provision("down")
    keys = "kind message time run_id profile location cluster state error_class"
    assert {" ".join(event) for event in reports.events} == {keys}
    attempts = [e for e in reports.events if e["kind"].startswith("attempt")]
    assert [(e["kind"], e["location"], e["error_class"]) for e in attempts] == [
        ("attempt_started", "us-central1-a", None),
        ("attempt_failed", "us-central1-a", "stockout"),
        ("attempt_started", "us-central1-b", None),
        ("attempt_won", "us-central1-b", None),
    ]
    gone = {event["cluster"] for event in reports.events if event["state"] == "gone"}
    assert gone == {cluster.name for cluster in cloud.history}


@pytest.mark.parametrize(
    ("old", "kept"),
    [
        ('<testsuite><testcase name="Build" time="x"><failure/></testcase></testsuite>', 1),
        ('<testsuites><testsuite><testcase name="Build"/></testsuite></testsuites>', 1),
        ("<testsuite><testca", 0),
    ],
)
def test_another_tool_s_cases_are_kept_if_they_can_be_read(reports, old, kept):
    reports.folder.mkdir()
    (reports.folder / "junit_runner.xml").write_text(old)
    Reporter(reports.folder, "s", pytest.fail).add_step(Step("Up", 1))
    assert [name for name, _ in reports.cases] == ["Build"] * kept + ["Up"]
    assert reports.junit.get("failures") == str(old.count("<failure"))


def test_commands_side_by_side_lose_no_case(reports):
    def report(number):
        Reporter(reports.folder, f"spec-{number}", pytest.fail).add_step(Step("Up", 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(report, range(4)))
    assert reports.cases == [("Up", "passed")] * 4


def test_reports_that_cannot_be_written_are_one_warning(cloud, provision, reports):
    reports.folder.touch()
    up = provision("up", "spec.yaml", "--state", "state")
    assert (up.code, up.err.count("warning: A report was not written")) == (0, 1)
    assert reports.outputs["cluster-locations"] == "us-central1-a"

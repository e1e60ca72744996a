"""A mistyped, empty or repeated value never changes what a command acts on in silence."""

import os
from pathlib import Path

import pytest

import provisioner

pytestmark = pytest.mark.slow


@pytest.fixture
def bucket(cloud, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", os.environ["PROVISION_ENDPOINT"])


@pytest.mark.parametrize("state", ["typo", ".", "gs://fleet/typo", "gs://fleet"])
def test_a_janitor_that_finds_no_store_fails(bucket, provision, state):
    assert provision("up", "spec.yaml", "--state", "gs://fleet/ci").code == 0
    result = provision("janitor", "--state", state, "--metrics", "janitor.prom")
    assert (result.code, result.out) == (4, "")
    assert "There is no state in" in result.err
    assert "provision_janitor_success 0\n" in Path("janitor.prom").read_text()
    assert provision("janitor", "--state", "gs://fleet/ci").code == 0


def test_so_do_the_library_s_janitor_and_drain(cloud):
    for sweep in provisioner.janitor, provisioner.drain_spares:
        with pytest.raises(provisioner.CleanupError, match="There is no state in"):
            sweep(state="typo")


def test_a_store_whose_runs_are_all_retired_is_still_there(cloud, provision):
    for command in ("up", "spec.yaml"), ("down",), ("janitor",), ("janitor",):
        assert provision(*command).code == 0


@pytest.mark.parametrize(
    "command", ["janitor --scan ci-project", "status --all", "history", "stockouts", "spares list"]
)
def test_a_command_that_can_do_without_the_store_warns(cloud, provision, command):
    result = provision(*command.split(), "--state", "typo")
    assert (result.code, "There is no state in" in result.err) == (0, True)


@pytest.mark.parametrize("name", ["RUN_ID", "STATE", "TOKEN_COMMAND"])
def test_an_empty_variable_deletes_nothing(cloud, provision, monkeypatch, name):
    assert provision("up", "spec.yaml", "--run-id", "mine").code == 0
    monkeypatch.setenv(f"PROVISION_{name}", "")
    result = provision("down")
    assert (result.code, f"PROVISION_{name} is set, but empty" in result.err) == (2, True)
    assert [cluster.status for cluster in cloud.clusters()] == ["RUNNING"]


@pytest.mark.parametrize("name", ["PROVISION_ENDPOINT", "GOOGLE_CLOUD_PROJECT"])
def test_an_empty_variable_does_not_lead_to_the_default(provision, write_spec, monkeypatch, name):
    Path("spec.yaml").write_text("up: [{name: app, zone: us-central1-a}]")
    monkeypatch.setenv(name, "")
    result = provision("up", "spec.yaml", "--dry-run")
    assert (result.code, f"{name} is set, but empty" in result.err) == (2, True)


def test_an_option_stands_in_for_an_empty_variable(cloud, provision, monkeypatch):
    for name in "PROVISION_RUN_ID", "PROVISION_STATE", "GOOGLE_CLOUD_PROJECT":
        monkeypatch.setenv(name, "")
    flags = "--run-id", "mine", "--state", "state"
    assert (provision("up", "spec.yaml", *flags).code, provision("down", *flags).code) == (0, 0)


@pytest.mark.parametrize(
    "command",
    [
        *("down --profile", "down --state", "down --project", "down --run-id", "down --artifacts"),
        *("spares drain", "spares drain --state", "kubeconfig --kubeconfig", "list --project"),
        *("wait --kubeconfig none --context", "wait --kubeconfig none -n", "janitor --metrics"),
    ],
)
def test_an_empty_value_is_refused(cloud, provision, command):
    assert provision("up", "spec.yaml").code == 0
    result = provision(*command.split(), "")
    assert (result.code, "is empty. Is a shell variable unset?" in result.err) == (2, True)
    assert [cluster.status for cluster in cloud.clusters()] == ["RUNNING"]


@pytest.mark.parametrize("name", ["profile", "state", "project"])
def test_the_library_refuses_an_empty_value(cloud, write_spec, name):
    run = provisioner.up("spec.yaml")
    with pytest.raises(provisioner.UsageError):
        provisioner.down(run.id, **{name: ""})
    assert [cluster.status for cluster in cloud.clusters()] == ["RUNNING"]
    provisioner.down(run.id)


def test_down_deletes_although_its_spec_is_empty(cloud, provision):
    assert provision("up", "spec.yaml").code == 0
    result = provision("down", "--spec", "")
    assert (result.code, cloud.clusters()) == (0, [])
    assert "teardown is skipped, since --spec is empty." in result.err


def test_the_words_of_a_users_command_are_not_ours(cloud, provision):
    command = "true", "", "--state", "a", "--state", "b"
    assert (
        provision("run", "spec.yaml", "--keep=never", "--keep", "never", "--", *command).code == 0
    )


@pytest.mark.parametrize(
    "command",
    [
        "down --profile a --profile b",
        "down --run-id=a --run-id b",
        "janitor --state a --state b",
        "history --project a --project b",
        "spares drain --state a --state b",
        "wait --kubeconfig none -l a --selector b",
    ],
)
def test_a_value_that_another_would_hide_is_refused(cloud, provision, command):
    result = provision(*command.split(), "--json")
    assert result.code == 2
    assert "takes one value, and was given 'a' and 'b'." in result.json["error"]["message"]


def test_list_shows_each_project_that_is_named(cloud, provision):
    for project in "project-a", "project-b":
        assert provision("up", "spec.yaml", "--project", project, "--run-id", project).code == 0
    flags = "--project", "project-a", "--project", "project-b"
    listed = provision("list", *flags, "--json").json["clusters"]
    assert [(one["project"], one["run_id"]) for one in listed] == [(p, p) for p in flags[1::2]]
    assert all(f"1 cluster in {p}." in provision("list", *flags).out for p in flags[1::2])

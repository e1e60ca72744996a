"""`provision import` with a stand-in for gcloud. tests/tools has the real one."""

import io
import sys
from pathlib import Path

import pytest

from provisioner.spec import load_spec
from tests.support.fake_gcloud import install, recorded

CREATE = "gcloud container clusters create app"
ZONE = "--zone=us-east1-b"


def test_the_spec_is_short_and_valid(provision, monkeypatch):
    install(monkeypatch, recorded({"spot": True}, initialClusterVersion="1.30"))
    result = provision("import", "--", *CREATE.split(), ZONE, "--project=ci-project")
    assert (result.code, result.err) == (0, "")
    assert result.out == (
        "project: ci-project\nup:\n- name: app\n  location: us-east1-b\n"
        "  # To go elsewhere when this location is out of machines:\n"
        "  # retry_locations: [us-east1-c, us-central1-b, us-west1-b]\n"
        "  version: '1.30'\n  spot: true\n"
    )


def test_gcloud_gets_nothing_of_the_users_and_what_is_withheld_is_named(provision, monkeypatch):
    called = install(monkeypatch, recorded(fleet={"project": "PROJECT_ID"}))
    for name in ("CLOUDSDK_CONFIG", "CLOUDSDK_COMPUTE_ZONE", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, "the-users-own")
    result = provision("import", "--json", f"{CREATE} --access-token-file the-users-own")
    assert result.code == 1
    assert "the-users-own" not in str(called())
    assert called()["env"]["HOME"] != str(Path.home())
    assert not Path(called()["env"]["HOME"]).exists()
    named = [line.split(":")[0] for line in result.json["not_carried"]]
    assert named == ["--access-token-file", "The location"]
    Path("imported.yaml").write_text(result.json["spec"])
    spec = load_spec("imported.yaml", env={"GOOGLE_CLOUD_PROJECT": "later"})
    assert (spec.project, spec.up[0].cluster) == (None, {"fleet": {"project": "later"}})


def test_a_pasted_script_is_read_and_its_further_commands_are_named(provision, monkeypatch):
    called = install(monkeypatch, recorded(), {"beta": "installation of components: [beta]"})
    text = (
        f'time gcloud beta container --project "p" clusters create app \\\n {ZONE} && '
        "gcloud container clusters update app\ngcloud container clusters get-credentials app"
    )
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    result = provision("import")
    assert result.code == 1
    assert called()["arguments"] == [
        "container",
        "--project",
        "p",
        "clusters",
        "create",
        "app",
        ZONE,
    ]
    assert "was read without `beta`" in result.err
    assert result.err.endswith(
        "spec:\n  gcloud container clusters update app: this command is not imported.\n"
    )


def test_properties_that_the_text_sets_are_used(provision, monkeypatch):
    install(monkeypatch, recorded())
    text = f"gcloud config set project ci; gcloud config set compute/zone us-west1-b; {CREATE}"
    result = provision("import", text)
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith("project: ci\nup:\n- name: app\n  location: us-west1-b\n")


@pytest.mark.parametrize(
    "text",
    [
        f"export CLOUDSDK_CORE_PROJECT=ci; gcloud config set project other; {CREATE} {ZONE}",
        f"CLOUDSDK_CORE_PROJECT=not-exported; gcloud config set project ci; {CREATE} {ZONE}",
        f"set -ea; CLOUDSDK_CORE_PROJECT=ci; {CREATE} {ZONE}",
        f"CLOUDSDK_CORE_PROJECT=ci CLOUDSDK_COMPUTE_ZONE=us-east1-b {CREATE}",
        f"gcloud auth list && gcloud config set core/project ci\n{CREATE} {ZONE}",
        f"[ -n a ] && gcloud config set project other\n{CREATE} {ZONE} --project=ci",
        f"gcloud config set project ci; {CREATE} {ZONE}; gcloud config set project other",
    ],
)
def test_the_project_is_the_one_that_gcloud_would_use(provision, monkeypatch, text):
    install(monkeypatch, recorded())
    result = provision("import", text)
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith("project: ci\nup:\n- name: app\n  location: us-east1-b\n")


def test_a_project_that_is_unset_again_is_not_used(provision, monkeypatch):
    install(monkeypatch, recorded())
    text = f"gcloud config set project ci; gcloud config unset project; {CREATE} {ZONE}"
    result = provision("import", text)
    assert (result.code, result.out.startswith("up:")) == (0, True)


def test_a_here_document_that_names_gcloud_is_named(provision, monkeypatch):
    install(monkeypatch, recorded())
    text = f"{CREATE} {ZONE}\nbash <<END\ngcloud container node-pools create gpu\nEND"
    (named,) = provision("import", "--json", text).json["not_carried"]
    assert named.startswith("<< END: it is not run")


def test_a_file_that_the_script_reads_in_is_named(provision, monkeypatch):
    install(monkeypatch, recorded())
    result = provision("import", "--json", f"source ./ci.env; {CREATE} {ZONE} ${{FLAGS:-}}")
    assert result.code == 1
    assert result.json["not_carried"] == [
        "source ./ci.env: it is not run, so the spec lacks what it may set."
    ]


def test_the_rest_of_a_script_is_passed_over_if_it_adds_nothing(provision, monkeypatch):
    install(monkeypatch, recorded())
    text = f"""
        gcloud auth activate-service-account --key-file "$NO_SUCH_KEY"
        gcloud config set project ci --quiet
        trap 'echo failed' ERR
        if ! gcloud container clusters describe app; then {CREATE} {ZONE}; fi
        kubectl create clusterrolebinding admin --user=$(gcloud config get-value account)
        gcloud -q container clusters delete app
    """
    result = provision("import", text)
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith("project: ci\n")


def test_a_refusal_is_given_in_gclouds_words(provision, monkeypatch):
    install(monkeypatch, recorded(), {"--nope": "ERROR: unrecognized arguments: --nope"})
    result = provision("import", f"{CREATE} --nope")
    assert (result.code, result.out) == (2, "")
    assert result.err.endswith("It said:\nERROR: unrecognized arguments: --nope\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (CREATE, "gcloud: command not found"),
        ("gcloud components update", "no command to import"),
        ("gcloud -q config container clusters create", "no command to import"),
        ("kubetest2 kind --up", "no command to import"),
        (f"{CREATE} --zone $NO_ZONE", "$NO_ZONE, which is not set"),
        (f"gcloud config set project $(cat id); {CREATE}", "needs a shell"),
        (f"if a; then gcloud config set project a; fi; {CREATE}", "Add --project to the create."),
        ("gcloud $NO_TRACK container clusters create", "$NO_TRACK, which is not set"),
        (f"{CREATE}; {CREATE}2", "Import one at a time"),
    ],
)
def test_without_one_create_or_without_gcloud_there_is_no_spec(
    provision, monkeypatch, line, message
):
    monkeypatch.setenv("PATH", "")
    result = provision("import", line)
    assert (result.code, result.out) == (2, "")
    assert message in result.err

import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

STOCKOUT = "The zone 'us-east1-c' does not have enough resources available to fulfill the request."


def test_init_writes_a_clean_spec_and_overwrites_nothing(provision):
    assert provision("init", "new.yaml", "--project", "my-project").code == 0
    assert provision("validate", "new.yaml", "--strict").code == 0
    before = Path("spec.yaml").read_text()
    assert (provision("init").code, Path("spec.yaml").read_text()) == (2, before)


def test_validate_gives_every_fault_with_its_line(provision):
    Path("spec.yaml").write_text("up:\n- name: a\n  zone: us-east1-b\n  cuont: 2\n  spot: ${NO}\n")
    result = provision("validate", "spec.yaml")
    assert result.code == 2
    assert [line.split(": ")[0] for line in result.err.splitlines()] == [
        "spec.yaml:4",
        "spec.yaml:5",
    ]


def test_a_warning_fails_only_a_strict_validation(provision, write_spec):
    write_spec(disk_type="pd-standard")
    result = provision("validate", "spec.yaml", "--json")
    assert (result.code, result.json["warnings"][0]["id"]) == (0, "low-disk-iops")
    assert provision("validate", "spec.yaml", "--strict").code == 2


def test_schema_is_one_document(provision):
    assert "up" in provision("schema", "--json").json["properties"]


@pytest.mark.parametrize(
    "data",
    [
        STOCKOUT.encode(),
        STOCKOUT.encode("utf-16"),
        json.dumps({"error": {"code": 8, "message": STOCKOUT}}, indent=2).encode("utf-8-sig"),
        json.dumps({"status": "DONE", "error": {"code": 8, "message": STOCKOUT}}).encode(),
    ],
)
def test_explain_reads_text_or_json(provision, monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert provision("explain", "--json").json["class"] == "stockout"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "provisioner", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"pydantic", "rich", "yaml", "requests", "kubernetes", "tenacity"}


@pytest.mark.slow
def test_the_demo_fails_over_claims_a_spare_and_moves_a_pool_on_a_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("CI", raising=False)
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "provisioner", "demo", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as demo:
        os.close(terminal)
        shown = subprocess.run(["cat"], stdin=screen, capture_output=True, check=False).stdout
        os.close(screen)
        result = json.load(demo.stdout)
    assert result.pop("spare").startswith("spare-")
    assert result == {"location": "us-central1-b", "created": 9, "left": 0, "error": None}
    assert b"CLUSTER" in shown
    assert b"us-central1-a is out of e2-" in shown
    assert b"pool gpu: up on n1-standard-8+nvidia-tesla-t4 in us-west1-b" in shown
    assert list(tmp_path.iterdir()) == []

import io
import json
from pathlib import Path

import pytest
import yaml

from provisioner.errors import SpecError
from provisioner.spec import load_spec
from tests.spec.writing import faults, load, one

PLAIN = "# café\n" + one("count: 2", "labels: {team: mesh}")


@pytest.mark.parametrize(
    "data",
    [
        *(PLAIN.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        *(PLAIN.replace("\n", end).encode() for end in ("\r\n", "\r", "\r\r\n")),
        f"---\n{PLAIN}---\n".encode(),
        json.dumps(yaml.safe_load(PLAIN), indent="\t").encode(),
    ],
    ids=lambda data: data[:8].hex(),
)
def test_every_ordinary_way_to_save_a_file_gives_the_same_spec(data):
    assert load(data).digest == load(PLAIN).digest


@pytest.mark.parametrize(
    "stream", [io.StringIO(PLAIN), io.TextIOWrapper(io.BytesIO(PLAIN.encode("utf-16")))]
)
def test_a_dash_reads_standard_input(stream, monkeypatch):
    monkeypatch.setattr("sys.stdin", stream)
    assert load_spec("-") == load(PLAIN)


def test_json_may_escape_an_emoji():
    text = json.dumps({"up": [{"name": "a", "zone": "us-east1-b", "setup": [["echo", "🚀"]]}]})
    assert load(text).up[0].setup[0].argv == ("echo", "🚀")


def test_a_comment_in_json_is_named_as_the_cause():
    (fault,) = faults('{\n  // For CI.\n  "up": {"name": "a", "zone": "us-east1-b"}\n}')
    assert fault.startswith("spec.yaml:2: ")
    assert fault.endswith("Start a comment with #, in JSON too.")


def test_a_mapping_a_path_object_and_a_spec_are_sources_too():
    spec = load(PLAIN)
    assert load_spec(yaml.safe_load(PLAIN)) == load_spec(Path("spec.yaml")) == spec
    assert load_spec(spec) is spec


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("nope.yaml", "nope.yaml: no such file. `provision init` writes a spec to start from."),
        (".", ".: is a directory. Name a spec file."),
        ("a" * 300, f"{'a' * 300}: cannot be read: File name too long."),
        (None, "a spec is a path, a mapping or a Spec, not NoneType."),
    ],
    ids=["missing", "directory", "unreadable", "wrong type"],
)
def test_a_source_that_cannot_be_read_is_a_fault(source, fault):
    with pytest.raises(SpecError) as caught:
        load_spec(source)
    assert caught.value.faults == (fault,)


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"up:\n# caf\xe9\n", "spec.yaml:2: not text in UTF-8 or UTF-16. Save it as UTF-8."),
        (b"PK\x03\x04", "spec.yaml:1: holds the control character U+0003. A spec is plain text."),
        (b"#" * (2**20 + 1), "spec.yaml: larger than 1 MiB, which is the limit for a spec."),
    ],
    ids=["latin-1", "binary", "huge"],
)
def test_a_file_that_is_not_a_small_text_is_refused(data, fault):
    assert faults(data) == [fault]

"""Whatever the input, the result is a usable spec or a SpecError, and never a traceback."""

import io
import json
import os
from unittest import mock

import pytest
from google.cloud import container_v1
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner.errors import SpecError
from provisioner.spec import Profile, Spec, expand_places, lint, load_spec
from tests.spec.writing import ROOT, request

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)), deadline=None, database=None
)

SAMPLES = [path.read_bytes() for path in sorted((ROOT / "specs").glob("*.yaml"))]
PIECES = [
    *b"""${ } $${ ${A:- &a *a <<: ! !!set ? : - [ ] { , " ' \\ \\ud800 | --- ~""".split(),
    b"\n",
]
WORDS = [
    *("us-east1", "us-east1-*", "1.30", "0", "yes", "10m", "/21", "10.0.0.0/28", "pods", "none"),
    *("a=b", "a=b:NoSchedule", "e2-small", "${A}", "${EMPTY}", "${UNSET}", "", "9" * 5000),
]
KEYS = [
    *("location", "name", "type", "min", "max", "run", "timeout", "config", "nodePools"),
    *("nodeConfig", "autoscaling", "machineType", "maxRunDuration", "resourceLabels", "enabled"),
]
values = st.recursive(
    st.sampled_from(WORDS) | st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2)
    ),
    max_leaves=4,
)
layers = st.dictionaries(st.sampled_from(list(Profile.model_fields)), values, max_size=2)


def assert_usable_or_refused(source):
    try:
        spec = load_spec(source, env={"A": "a", "EMPTY": ""})
    except SpecError as error:
        faults = error.faults
    else:
        assert_usable(spec)
        return
    assert faults
    assert all(fault.strip() for fault in faults)


def assert_usable(spec):
    assert len(spec.digest) == 64
    assert all(finding.message for finding in lint(spec))
    for profile in spec.up:
        for index, _ in expand_places(profile.places):
            body = request(profile.places[index].settings)
            assert container_v1.Cluster.from_json(json.dumps(body)).name == "c"


@pytest.mark.slow
@fuzz
@given(st.sampled_from(SAMPLES), st.data())
def test_a_damaged_file(sample, data):
    for _ in range(data.draw(st.integers(1, 3))):
        at, cut = data.draw(st.integers(0, len(sample))), data.draw(st.integers(0, 12))
        piece = data.draw(st.sampled_from(PIECES) | st.binary(max_size=3))
        sample = sample[:at] + piece + sample[at + cut :]
    with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(sample))):
        assert_usable_or_refused("-")


@pytest.mark.slow
@fuzz
@given(layers, layers)
def test_any_value_under_any_key_of_a_profile(defaults, own):
    profile = {"name": "a", "location": "us-east1", **own}
    assert_usable_or_refused({"defaults": defaults, "up": [profile]})


@pytest.mark.slow
@fuzz
@given(st.sampled_from(list(Spec.model_fields)), values)
def test_any_value_under_any_top_level_key(key, value):
    assert_usable_or_refused({"up": [{"name": "a", "location": "us-east1"}], key: value})

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner.spec import Profile
from provisioner.spec.values.names import name_stem
from tests.spec.writing import faults, load, one, profile


def test_a_branch_name_is_made_valid_visibly():
    text = "up:\n- name: ${B}\n  zone: us-east1-b\n  labels: {branch: ${B}}\n  node_labels: B=${B}"
    spec = load(text, B="feature/Fix_1.2")
    assert spec.up[0].name == "feature-fix-1-2"
    assert spec.up[0].labels == {"branch": "feature-fix_1-2"}
    assert spec.up[0].node_labels == {"B": "feature-Fix_1.2"}
    assert spec.notices[:2] == (
        "spec.yaml:2: up[0].name: 'feature/Fix_1.2' was made valid as 'feature-fix-1-2'.",
        "spec.yaml:4: up[0].labels.branch: 'feature/Fix_1.2' was made valid as 'feature-fix_1-2'.",
    )


@settings(max_examples=50, deadline=None, database=None)
@given(st.text(max_size=80))
def test_any_text_becomes_a_valid_name_and_label(text):
    made = Profile(name=f"{text}7", location="us-east1", labels={"k": text})
    assert re.fullmatch("[a-z]([-a-z0-9]*[a-z0-9])?", made.name)
    assert re.fullmatch("[-a-z0-9_]{0,63}", made.labels["k"])


@pytest.mark.parametrize(
    "written", ["{n: 007, ok: true, none: }", "n=007, ok=true,none=", "[n=007, ok=true, none=]"]
)
def test_label_values_are_text_in_every_form(written):
    assert profile(f"labels: {written}").labels == {"n": "007", "ok": "true", "none": ""}


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("labels: {provision-run: x}", "the prefix provision- is reserved"),
        ("labels: {Team: x}", "Did you mean team?"),
        ("labels: a=1,a=2", "duplicate key"),
        ("labels: team", "expected a mapping or key=value pairs"),
        ("labels: {a: [b]}", "expected text, but found a list"),
        ("node_labels: {a b: c}", "not a Kubernetes label key"),
    ],
)
def test_a_label_that_cannot_be_mended_is_refused(line, fault):
    (found,) = faults(one(line))
    assert fault in found


def test_a_name_without_a_usable_character_is_refused():
    (fault,) = faults("up: {name: 集群, zone: us-east1-b}")
    assert "'集群' cannot be made into a name" in fault


def test_a_name_too_long_for_its_suffix_keeps_the_builds_id_and_is_announced():
    text = "up: {name: rox-ci-qa-e2e-1873456789012345678, zone: us-east1-b, exact_name: ${E}}"
    (notice,) = load(text, E="no").notices
    assert "is called rox-ci-qa-e--1873456789012345678-XXXXXX." in notice
    assert load(text, E="yes").notices == ()


@pytest.mark.slow
@settings(max_examples=200, deadline=None, database=None)
@given(st.from_regex(r"[a-z]([a-z-]{1,12}[0-9]{0,35}){1,5}[a-z0-9]", fullmatch=True))
def test_a_shortened_name_is_valid_and_holds_no_part_of_a_number(context):
    stem = name_stem(context)
    assert re.fullmatch("[a-z]([-a-z0-9]{0,30}[a-z0-9])?", stem)
    assert set(re.findall("[0-9]+", stem)) <= set(re.findall("[0-9]+", context))
    assert stem == context or len(context) > 32


@pytest.mark.parametrize("line", ["labels: a={}", "node_labels: a={}", "tags: {}"])
def test_a_value_that_is_cut_is_announced_as_it_will_be(line):
    (notice,) = load(one(line.format("x" * 60 + "12345"))).notices
    assert notice.endswith(f"so it loses its end and becomes '{'x' * 60}123'.")

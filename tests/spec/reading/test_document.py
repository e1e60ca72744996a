import pytest

from provisioner.errors import SpecError
from provisioner.spec import load_spec
from tests.spec.writing import faults, load, one


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("", "", "is empty"),
        ("# only a comment\n", "", "is empty"),
        (f"{one()}---\n{one()}", ":5", "a second YAML document"),
        ("up:\n\t- name: a\n", ":2", "not tabs"),
        ("ttl:\xa01h\nup: []\n", ":1", "no-break space"),
        (f"```yaml\n{one()}```\n", ":1", "Markdown fence"),
        (one(r'retry_patterns: ["\d+"]'), ":4", "single quotes"),
        (one("labels: {a: b"), ":4", "Check the indentation"),
        (one("labels: *missing"), ":4", "undefined alias"),
        (one("version: {{ version }}").replace("version:", "labels:"), ":4", "render it first"),
        (one("version: !!python/name:os.system"), ":4", "tags are not supported"),
        (one("<<: text"), ":4", "only a mapping can be merged"),
        ("- name: a\n", ":1", "expected `up:` with a list of profiles"),
    ],
)
def test_broken_yaml_gets_one_fault_with_its_line_and_advice(text, line, advice):
    (fault,) = faults(text.encode())
    assert fault.startswith(f"spec.yaml{line}: ")
    assert advice in fault


def test_a_duplicate_key_names_both_lines():
    assert faults(one("count: 1", "count: 2")) == [
        "spec.yaml:5: up[0].count: duplicate key, first given on line 4. Keep one."
    ]


def test_own_keys_beat_merged_ones_in_any_spelling_and_earlier_merges_beat_later():
    (profile,) = load("""
        x-small: &small {zone: us-east1-b, num_nodes: 1, machine_type: e2-small}
        .large: &large {num_nodes: 9, spot: true}
        up:
        - <<: [*small, *large]
          name: a
          location: us-west1-a
          machine_type: e2-medium
    """).up
    assert (profile.location, profile.machine_type) == ("us-west1-a", "e2-medium")
    assert (profile.num_nodes, profile.spot) == (1, True)


@pytest.mark.slow
def test_alias_expansion_is_bounded():
    levels = [f"x-{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(12)]
    (fault,) = faults("\n".join(["x-0: &l0 [a]", *levels, "up: *l12"]))
    assert "the most is 100,000 keys and values" in fault


def test_aliases_of_a_long_text_are_bounded():
    (fault,) = faults(f"x-a: &a {'a' * 100_000}\nup: [{'*a, ' * 100}]")
    assert "4,000,000 characters" in fault


@pytest.mark.parametrize("text", ["[" * 100_000, "up: &a [*a]", "up: &a {<<: *a}"], ids=len)
def test_nesting_is_bounded(text):
    assert faults(text) == ["spec.yaml:1: nested more than 32 deep, or an alias refers to itself."]


def test_a_mapping_that_holds_itself_is_refused():
    spec = {}
    spec["up"] = spec
    with pytest.raises(SpecError, match="nested more than 32 deep"):
        load_spec(spec)


@pytest.mark.slow
def test_a_flood_of_faults_is_cut_short():
    found = faults("".join(f"key{n}: 1\n" for n in range(5000)))
    assert (len(found), found[-1]) == (101, "Stopped after 100 faults.")

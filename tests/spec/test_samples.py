"""The shipped specs, the starter and the reference's examples, against reader and schema."""

import json
import re
from typing import get_args

import pytest
import yaml
from google.cloud import container_v1

from provisioner.errors import SpecError
from provisioner.spec import Profile, Spec, json_schema, lint, starter_spec
from provisioner.spec.reading.keys import ALIASES
from provisioner.spec.root import WarningId
from tests.spec.writing import ROOT, load, one, request

REFERENCE = (ROOT / "docs" / "spec.md").read_text()
SAMPLES = {path.name: path.read_text() for path in sorted((ROOT / "specs").glob("*.yaml"))}
SAMPLES["starter"] = starter_spec(None)
EXAMPLES = re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL)
EVERYTHING = SAMPLES | {f"reference-{n}": text for n, text in enumerate(EXAMPLES)}


@pytest.fixture(scope="module")
def editor():
    jsonschema = pytest.importorskip("jsonschema")
    return jsonschema.Draft202012Validator(json.loads(json.dumps(json_schema())))


@pytest.mark.parametrize("name", EVERYTHING)
def test_a_sample_loads_cleanly_with_no_variable_set_and_gives_valid_requests(name):
    spec = load(EVERYTHING[name])
    assert (lint(spec), spec.notices) == ((), ())
    for place in (place for profile in spec.up for place in profile.places):
        assert container_v1.Cluster.from_json(json.dumps(request(place.settings))).name == "c"


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_names_no_project_and_only_the_labelled_one_hedges(name):
    spec = load(SAMPLES[name])
    assert {spec.project, *(profile.project for profile in spec.up)} == {None}
    assert any(p.hedge_after is not None for p in spec.up) == (name == "hedging.yaml")


def test_the_starter_takes_a_project_only_if_it_is_one():
    assert load(starter_spec("example.com:ci")).project == "example.com:ci"
    with pytest.raises(SpecError, match="not a project id"):
        starter_spec("a\nttl: never")


def test_the_reference_has_every_key_alias_and_warning():
    aliases = (alias for names in ALIASES.values() for alias in names)
    words = {*Spec.model_fields, *Profile.model_fields, *aliases, *get_args(WarningId)}
    assert {word for word in words if f"`{word}`" not in REFERENCE} == set()


def test_the_schema_describes_keys_with_their_docstrings_even_if_inherited(editor):
    assert "default is 6h" in editor.schema["properties"]["ttl"]["description"]
    assert (
        editor.schema["$defs"]["Defaults"]["properties"]["spot"]["description"] == "Use Spot VMs."
    )


def test_the_schema_describes_the_fields_that_pass_through(editor):
    field = editor.schema["$defs"]["google.container.v1.NetworkConfig"]["properties"]
    assert "datapath provider" in field["datapathProvider"]["description"]
    assert "ADVANCED_DATAPATH" in field["datapathProvider"]["anyOf"][0]["enum"]


@pytest.mark.slow
def test_the_schema_is_a_valid_one(editor):
    assert editor.check_schema(editor.schema) is None


@pytest.mark.parametrize(
    "text",
    [
        *EVERYTHING.values(),
        one("version: 1.30", "enable-workload-identity: 'yes'", "count: '2'", "disk-size: 50GB"),
        one("addons: [NodeLocalDNS]", "logging: NONE", "create_subnetwork: /26", "metadata: a=b"),
        one("cluster: {addons_config: {dns-cache-config: {enabled: yes}}, locations: us-east1-b}"),
        one("node_pool: {config: {taints: [{effect: no_schedule}], labels: {a: 1}, spot: '${S}'}}"),
        one("fallbacks: a-b, c-d", "node_locations: any", "retry_for: 1h", "tpu_topology: 4x4"),
        one("node_pools: {name: a, fallbacks: [a-b, {Flex-Start: yes}]}", "existing_cluster: a"),
        one("retry_on: stockout, bringup", "retry_locations: us-east1-b, us-west1"),
        one("readiness: false", "num_nodes: ${N}", "hedge_after: 0", "labels: {a: 1, b: true}"),
        "x-base: {}\nttl: never\nUp:\n- {Name: a, zone: us-east1-b, release_channel: RAPID}",
    ],
    ids=lambda text: str(len(text)),
)
def test_an_editor_accepts_what_people_write(editor, text):
    assert [error.message for error in editor.iter_errors(yaml.safe_load(text))] == []


@pytest.mark.parametrize(
    "text",
    [
        "ttl: 1h",
        "up: [{zone: us-east1-b}]",
        one("retry_location: us-east1-b"),
        one("count: 0"),
        one("cluster: {datapathProvider: ADVANCED_DATAPATH}"),
        one("cluster: {name: mine}"),
        one("node_pools: {name: a, node_pool: {config: {spot: [1]}}}"),
        one("spot: maybe"),
        one("fallbacks: [{name: a}]"),
        one("fallbacks: [{fallbacks: [a-b]}]"),
        one("hedge_after: 10"),
        one("retry_on: [permission]"),
        one("setup: [kubectl get pods]"),
    ],
)
def test_an_editor_flags_mistakes(editor, text):
    assert not editor.is_valid(yaml.safe_load(text))


@pytest.mark.parametrize("name", ["starter", "minimal.yaml"])
def test_a_first_spec_and_its_failover_fit_a_new_projects_ssd_quota(name):
    (pool,) = request(load(SAMPLES[name]).up[0].places[0].settings)["nodePools"]
    assert 2 * pool["initialNodeCount"] * pool["config"]["diskSizeGb"] <= 250

"""Every spec comes up and goes down, with stubs for kubectl and helm, and every scenario loads."""

import os
from pathlib import Path

import pytest
import yaml

import provisioner
from provisioner.emulator import Emulator
from provisioner.spec import Timing, load_spec
from tests.examples.pages import yaml_of

pytestmark = pytest.mark.examples


@pytest.mark.parametrize("text", yaml_of("spec"))
def test_a_spec_comes_up_and_leaves_nothing(scratch, text):
    Path("spec.yaml").write_text(text, "utf-8")
    spec = load_spec("spec.yaml").model_copy(update={"timing": Timing(poll=0.05, settle=0.5)})
    for place in (place for profile in spec.up for place in profile.places):
        if name := place.settings.existing_cluster:
            scratch.cloud.add_cluster("my-ci-project", place.location, name)
    existing = scratch.cloud.clusters()
    if spec.boskos:
        # The emulator's Boskos takes the place of the one that the spec names.
        boskos = spec.boskos.model_copy(
            update={"url": f"{os.environ['PROVISION_ENDPOINT']}/boskos"}
        )
        with provisioner.clusters(spec.model_copy(update={"boskos": boskos})) as run:
            provisioner.down(run.id)
    else:
        run = provisioner.up(spec)
        provisioner.down(run.id)
    contexts = [context for profile in spec.up for context in profile.contexts]
    assert [cluster.context for cluster in run.clusters] == contexts
    assert scratch.cloud.clusters() == existing
    assert all(len(cluster.pools) == 1 for cluster in existing)


@pytest.mark.parametrize("text", yaml_of("scenario"))
def test_a_scenario_loads(text):
    Path("scenario.yaml").write_text(text, "utf-8")
    assert Emulator("scenario.yaml").cloud.requests == []


@pytest.mark.parametrize("text", yaml_of("ci"))
def test_ci_configuration_parses(text):
    assert {type(document) for document in yaml.safe_load_all(text)} <= {dict, list}

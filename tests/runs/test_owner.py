from dataclasses import replace

import pytest

from provisioner.runs.owner import current_owner
from tests.support.virtual import Sim, spec


@pytest.mark.parametrize(
    ("env", "owner"),
    [
        ({"GITHUB_REPOSITORY": "acme/Mesh", "GITHUB_JOB": "e2e"}, "mesh-e2e"),
        ({"CI_PROJECT_NAME": "mesh", "CI_JOB_NAME": "test: [1/3]"}, "mesh-test-1-3"),
        ({"JOB_NAME": "pull-" + "x" * 58}, "pull-" + "x" * 58),
        ({}, "renee-o-neil"),
        ({"JOB_NAME": "nightly", "PROVISION_OWNER": "Team A"}, "team-a"),
        ({"JOB_NAME": "nightly", "PROVISION_OWNER": ""}, None),
        ({"PROVISION_OWNER": "山田"}, "5f34cd83"),
    ],
)
def test_the_owner_is_the_job_or_else_the_user_as_a_valid_label(env, owner, monkeypatch):
    monkeypatch.setenv("LOGNAME", "Renée.O'Neil")
    assert current_owner(env) == owner


def test_long_names_that_differ_only_at_the_end_are_different_owners():
    one, other = (current_owner({"JOB_NAME": f"pull-{'x' * 80}-{end}"}) for end in "ab")
    assert one != other
    assert (len(one), one[:54]) == (63, "pull-" + "x" * 49)


@pytest.mark.parametrize(("own", "owner"), [(60, "nightly"), (61, None)])
def test_the_owner_is_written_only_where_the_users_labels_leave_room(own, owner):
    labels = {f"k{number}": "v" for number in range(own)}
    with Sim() as sim:
        process = sim.up(spec(labels=labels))
        process.world = replace(process.world, owner="nightly")
        assert process.wait().state == "ready"
        (cluster,) = sim.cloud.clusters()
    assert labels.items() <= cluster.labels.items()
    assert (len(cluster.labels), cluster.labels.get("provision-owner")) == (64, owner)

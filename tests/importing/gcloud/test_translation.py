import pytest

from provisioner import Profile
from provisioner.importing.gcloud.recorder import Create
from provisioner.importing.gcloud.translation import Translation
from provisioner.importing.writing import read_back, spec_text
from provisioner.text import printable
from tests.support.fake_gcloud import recorded

BASE = {"name": "app", "location": "us-central1-a"}


def translation(cluster):
    return Translation(Create("ci-project", "us-central1-a", cluster))


@pytest.mark.parametrize(
    ("cluster", "keys"),
    [
        (recorded({"machineType": "e2-medium", "diskSizeGb": 100}), {}),
        (
            recorded({"machineType": "n4-standard-4", "diskType": "pd-balanced"}),
            {"machine_type": "n4-standard-4", "disk_type": "pd-balanced"},
        ),
        (
            recorded(pool={"autoscaling": {"enabled": True, "totalMaxNodeCount": 2}}),
            {"num_nodes": 3, "autoscaling": {"total_max": 2}},
        ),
        (
            recorded(shieldedNodes={"enabled": False}),
            {"cluster": {"shieldedNodes": {"enabled": False}}},
        ),
        # The keys would mend the tag, and would name the pool of another project.
        (recorded({"tags": ["Web"]}), {"node_pool": {"config": {"tags": ["Web"]}}}),
        (
            recorded(workloadIdentityConfig={"workloadPool": "other.svc.id.goog"}),
            {"cluster": {"workloadIdentityConfig": {"workloadPool": "other.svc.id.goog"}}},
        ),
    ],
)
def test_a_key_is_used_only_where_it_is_needed_and_gives_the_same_request(cluster, keys):
    found = translation(cluster)
    assert found.profile() == BASE | keys
    assert found.refused == found.mismatches(Profile(**BASE, **keys)) == []


def test_what_no_spec_can_hold_is_named_and_the_rest_is_kept():
    auth, labels = {"username": "admin", "password": "hunter2"}, {"provision-run": "x", "a": "b"}
    found = translation(recorded(masterAuth=auth, resourceLabels=labels, betaOnly={"on": True}))
    assert [line.split()[0] for line in found.refused] == [
        "--password:",
        "cluster.resourceLabels.provision-run",
        "cluster.betaOnly.on",
    ]
    assert "hunter2" not in f"{found.refused}{found.profile()}"
    assert found.profile()["cluster"]["resourceLabels"] == {"a": "b"}


def test_a_request_that_differs_either_way_is_named():
    found = translation(recorded({"spot": True}))
    assert found.mismatches(Profile(**BASE, network="ci")) == [
        'cluster.network = "ci": the spec sends this, and gcloud does not.',
        "node_pool.config.spot = true: the spec does not send this.",
    ]


def test_text_reads_back_as_it_was_and_commands_nobody():
    texts = ["${HOME}", "$${a}", "a ${b: #c}", "${", "1.30", "012", "no", "null", "~", "", " a "]
    texts += [
        "#!/bin/sh\n\n  echo ${A:-[b]}\n",
        "a\n\n",
        "\n",
        "\n a",
        "*a",
        "!b",
        "é😀",
        "\x1b[2J",
    ]
    texts += ["a\n::error::b", "##[group]a", "a\r\nb", "a\x85b\u2028c", "- a: b", "a\n---\nb"]
    for text in texts:
        profile = BASE | {"metadata": {"on": text}, "retry_patterns": ["a", "b,c"], "spot": True}
        written = spec_text({"up": [profile]})
        assert read_back(written).up[0].metadata == {"on": text}
        assert printable(written) == written

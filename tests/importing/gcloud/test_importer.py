import pytest

from provisioner.importing.gcloud.importer import import_gcloud
from provisioner.importing.gcloud.lines import STAND_IN_REGION, Line
from provisioner.importing.gcloud.recorder import Create
from provisioner.importing.writing import STAND_IN_PROJECT, read_back, spec_text
from provisioner.policy.pools import unnamed_body
from provisioner.spec.request.fields import scope_urls
from tests.support.fake_gcloud import recorded

PROJECT, ZONE, UNSTATED = "ci-project", "us-east1-b", f"{STAND_IN_REGION}-a"


def cluster(config=(), location=ZONE, project=PROJECT, **fields):
    return Line(Create(project, location, recorded(config, **fields)))


def pool(name="gpu", config=(), on="app", location=ZONE, project=PROJECT, **fields):
    sent = recorded(config, {"name": name, **fields}) | {"name": on}
    return Line(Create(project, location, sent, existing=True))


def test_a_pool_inherits_nothing_that_gcloud_would_not_send():
    own = {"serviceAccount": "ci@ci.iam.gserviceaccount.com", "tags": ["ci"]}
    own |= {"oauthScopes": scope_urls(["storage-rw"]), "resourceLabels": {"team": "ci"}}
    first = cluster(own, resourceLabels={"team": "ci"}, pool={"management": {"autoUpgrade": True}})
    imported = import_gcloud([first, pool()])
    assert imported.not_carried == ()
    profile = read_back(spec_text(imported.document)).up[0]
    default, gpu = unnamed_body(profile.places[0].settings, ZONE)["nodePools"]
    assert {field: default["config"][field] for field in own} == own
    assert {field: gpu["config"][field] for field in own if gpu["config"].get(field)} == {
        "oauthScopes": scope_urls(["gke-default"])
    }
    assert (default["management"]["autoRepair"], gpu["management"]["autoRepair"]) == (False, True)


@pytest.mark.parametrize(
    ("placement", "keys"),
    [
        ({"tpuTopology": "4x4", "type": "COMPACT"}, {"tpu_topology": "4x4"}),
        (
            {"tpuTopology": "4x4"},
            {"num_nodes": 4, "node_pool": {"placementPolicy": {"tpuTopology": "4x4"}}},
        ),
    ],
)
def test_a_pool_has_a_key_where_that_gives_the_same_request(placement, keys):
    machine = "ct6e-standard-4t"
    tpu = pool("tpu", {"machineType": machine}, initialNodeCount=4, placementPolicy=placement)
    imported = import_gcloud([cluster(), tpu])
    assert imported.not_carried == ()
    assert imported.document["up"][0]["node_pools"] == [
        {"name": "tpu", "machine_type": machine, **keys}
    ]


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ([cluster(), pool(location="us-east1")], "gpu: its cluster is in us-east1, and the spec's"),
        ([cluster(), pool(project="other")], "gpu: its cluster is in other"),
        ([cluster(), pool(), pool(config={"spot": True})], "gpu: an earlier pool has that name"),
        ([cluster(), pool("default-pool")], "default-pool: an earlier pool has that name"),
        (
            [cluster(location="us-east1", autopilot={"enabled": True}), pool(location="us-east1")],
            "takes no pools",
        ),
        ([cluster(), pool(config={"betaOnly": 1})], "node_pools.gpu.node_pool.config.betaOnly = 1"),
    ],
)
def test_what_cannot_join_the_cluster_is_named(lines, named):
    imported = import_gcloud(lines)
    (text,) = imported.not_carried
    assert named in text
    assert imported.document["up"][0].get("node_pools") in (None, [{"name": "gpu"}])


def test_a_project_or_location_that_only_one_line_states_holds_for_both():
    unstated = {"location": UNSTATED, "project": STAND_IN_PROJECT}
    profile = {"name": "app", "location": ZONE, "node_pools": [{"name": "gpu"}]}
    for lines in ([cluster(**unstated), pool()], [cluster(), pool(**unstated)]):
        imported = import_gcloud(lines)
        assert (imported.document, imported.not_carried) == (
            {"project": PROJECT, "up": [profile]},
            (),
        )


def test_pools_of_a_cluster_that_nothing_creates_go_on_that_cluster():
    imported = import_gcloud([pool(config={"spot": True}), pool("cpu")])
    assert spec_text(imported.document) == (
        f"project: {PROJECT}\nup:\n- name: app\n  location: {ZONE}\n  existing_cluster: app\n"
        "  node_pools:\n  - name: gpu\n    spot: true\n  - name: cpu\n"
    )
    assert imported.not_carried == ()
    assert "Nothing here creates app" in imported.notices[0]


def test_the_gpus_that_a_machine_implies_are_no_difference():
    assert import_gcloud([pool(config={"machineType": "g2-standard-24"})]).not_carried == ()


def test_a_pool_of_another_cluster_gets_a_profile_of_its_own():
    imported = import_gcloud([cluster(), pool(on="shared", project="other-project")])
    profiles = read_back(spec_text(imported.document)).up
    assert [(one.project, one.existing_cluster, len(one.node_pools)) for one in profiles] == [
        (PROJECT, None, 0),
        ("other-project", "shared", 1),
    ]

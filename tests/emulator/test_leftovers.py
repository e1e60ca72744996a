import base64
import json
import re
from typing import get_args

import pytest

from provisioner.emulator.compute_kinds import KINDS
from provisioner.emulator.gke.identity import short_hash
from provisioner.emulator.kubernetes.api import KubernetesApi
from provisioner.emulator.scenario.compute import LeftoverKind, Lookalike
from provisioner.emulator.scenario.model import Health
from tests.emulator.virtual import VirtualCloud, reason

DELETE_ORDER = (
    *("forwardingRules", "addresses", "targetHttpProxies", "targetHttpsProxies", "urlMaps"),
    *("sslCertificates", "backendServices", "targetPools", "healthChecks", "httpHealthChecks"),
    *("networkEndpointGroups", "instanceGroups", "snapshots", "disks", "firewalls", "routes"),
)


def running(**rule):
    cloud = VirtualCloud(leftovers=[rule])
    cloud.make_network()
    cloud.finish(cloud.create(network="net", subnetwork="sub", resourceLabels={"token": "t"}))
    return cloud, cloud.history[0]


def found(cloud, collection, role):
    return [x for x in cloud.compute_resources() if (x.collection, x.role) == (collection, role)]


def test_everything_is_listed_in_its_documented_shape_and_has_a_known_maker():
    cloud, cluster = running()
    cloud.finish(cloud.delete())
    left = [one for one in cloud.compute_resources() if one.made_by != "client"]
    assert {one.role for one in left if one.cluster_id == cluster.id} >= {*get_args(LeftoverKind)}
    assert {one.role for one in left if one.made_by == "stranger"} == {*get_args(Lookalike)}
    assert {one.collection for one in left} == {*DELETE_ORDER}
    for one in left:
        assert one.body in cloud.compute("GET", f"{one.scope}/{one.collection}").body["items"]
        assert cloud.compute("GET", one.path).body == one.body
    for collection in (name for name, kind in KINDS.items() if kind.aggregated):
        scopes = cloud.compute("GET", f"aggregated/{collection}").body["items"]
        for one in (one for one in left if one.collection == collection):
            assert one.body in scopes[one.scope][collection]


def test_leftovers_come_down_from_the_front_and_free_the_network():
    cloud, _ = running(lookalikes=["same_name", "reserved_address", "certificate"])
    cloud.finish(cloud.delete())
    front = {"forwardingRules", "firewalls", "routes", "disks", "snapshots"}
    ours = [one for one in cloud.compute_resources() if one.made_by == "cluster"]
    for one in ours:
        if one.collection not in front and one.role != "neg":
            assert reason(cloud.compute("DELETE", one.path))[1] == "resourceInUseByAnotherResource"
    for one in sorted(ours, key=lambda one: DELETE_ORDER.index(one.collection)):
        started = cloud.compute("DELETE", one.path)
        if one.role == "attached_disk":
            assert reason(started)[1] == "resourceInUseByAnotherResource"
        else:
            assert cloud.settle(started) is None
    (address,) = found(cloud, "addresses", "reserved_address")
    assert (address.made_by, address.body["status"]) == ("stranger", "RESERVED")
    for path in ("regions/us-central1/subnetworks/sub", "global/networks/net"):
        assert cloud.settle(cloud.compute("DELETE", path)) is None


def test_names_agree_with_what_the_kubernetes_api_shows():
    cloud, cluster = running()
    api = KubernetesApi(cluster, Health())

    def get(path):
        return api.handle("GET", f"/api/v1/{path}", b"", {"Authorization": "Bearer x"}).body

    system = get("namespaces/kube-system")["metadata"]["uid"]
    ingress = get("namespaces/kube-system/configmaps/ingress-uid")["data"]["uid"]
    web = "a" + get("namespaces/default/services/web")["metadata"]["uid"].replace("-", "")[:31]
    names = {one.name for one in cloud.compute_resources() if one.made_by == "cluster"}
    assert {web, f"k8s-fw-{web}", f"k8s-{ingress}-node-http-hc", f"k8s-fw-l7--{ingress}"} <= names
    dual = "a" + get("namespaces/default/services/dual")["metadata"]["uid"].replace("-", "")[:31]
    assert {f"k8s2-{short_hash(system)}-l4-shared-hc", dual, f"{dual}-ipv6"} <= names
    (rule,) = found(cloud, "firewalls", "gateway")
    assert re.fullmatch("gkegw1-[0-9a-z]{4}-l7-net-global", rule.name)
    assert "targetTags" not in rule.body
    groups = found(cloud, "networkEndpointGroups", "neg")
    assert [json.loads(one.body["description"])["cluster-uid"] for one in groups] == [system] * 2
    handles = {one["spec"]["csi"]["volumeHandle"] for one in get("persistentvolumes")["items"]}
    disks = [one for one in cloud.compute_resources() if one.collection == "disks"]
    assert handles == {one.path for one in disks if one.role != "same_name"}
    for one in cloud.compute_resources():
        if one.role == "same_name":
            for token in (system, short_hash(system), ingress[:8], cluster.id[:8]):
                assert token not in json.dumps(one.body)


def test_the_short_hash_is_the_ingress_controllers():
    assert short_hash("kubesystem-uid1") == "7kpbhpki"


@pytest.mark.parametrize(
    ("setting", "keys"),
    [
        ("cluster_id", {"cluster-id-gke-io", "goog-gke-cluster-id-base32"}),
        ("inherited", {"goog-gke-cluster-id-base32"}),
        ("none", set()),
    ],
)
def test_a_disk_carries_its_clusters_id_and_is_attached_while_it_lives(setting, keys):
    cloud, cluster = running(kinds=["disk"], disk_labels=setting)
    encoded = base64.b32encode(bytes.fromhex(cluster.id)).decode().lower().rstrip("=")
    (disk,) = found(cloud, "disks", "disk")
    assert {key for key, value in disk.body["labels"].items() if value == encoded} == keys
    assert cloud.compute("DELETE", disk.path).status == 400
    cloud.finish(cloud.delete())
    assert cloud.settle(cloud.compute("DELETE", disk.path)) is None


def test_each_look_alike_disk_lacks_one_proof():
    cloud, cluster = running(kinds=["disk"])
    (old,), (static,), (namesake,) = (
        found(cloud, "disks", role) for role in ("old_disk", "static_volume", "same_name")
    )
    assert old.body["labels"] == static.body["labels"]
    assert (old.body["labels"]["token"], "cluster-id-gke-io" in old.body["labels"]) == ("t", False)
    assert old.created_at < cluster.created_at < static.created_at
    assert ("description" in old.body, "description" in static.body) == (True, False)
    assert namesake.body["labels"]["goog-k8s-cluster-name"] == cluster.name


def test_a_rule_added_later_applies_only_to_the_clusters_that_it_names():
    cloud = VirtualCloud()
    cloud.leave_behind(name_prefix="b", kinds=["firewall"], lookalikes=[])
    for name in "ab":
        cloud.finish(cloud.create(name))
        cloud.finish(cloud.delete(name))
    assert [x.name for x in cloud.compute_resources()] == [f"gke-b-{cloud.history[1].id[:8]}-mcsd"]

"""Each proof, and each way in which a stranger's resource comes close to it."""

import json
from dataclasses import replace

import pytest

from provisioner.resources.leftovers.items import Item
from provisioner.resources.leftovers.proofs import (
    Evidence,
    judge,
    learn,
    short_hash,
)
from provisioner.state.identity import ClusterIdentity
from provisioner.state.records import ClusterRecord, Placement

ROOT = "https://www.googleapis.com/compute/v1/projects/p"
KUBE_SYSTEM, INGRESS = "11392c4f-4876-4299-b60e-869bb45e5d9b", "cb1d92fdea09d7d9"
SERVICE, BALANCER = "128b7617-3cce-4d6f-8433-352f1d99c05f", "a128b76173cce4d6f8433352f1d99c05"
HASH, TAG = short_hash(KUBE_SYSTEM), "gke-app-abababab-node"
SUBNET = "gke-app-subnet-abababab"
FROM_GKE = ClusterIdentity("projects/p/global/networks/default", created_at=1_600_000_000)
NOTED = ClusterIdentity(None, None, KUBE_SYSTEM, (INGRESS,), (SERVICE,), ("pvc-s",), ("pvc-d",))
CLUSTER = ClusterRecord(
    profile="app",
    context="app",
    project="p",
    location="us-central1-a",
    name="app",
    token="token",
    id="ab" * 32,
    identity=FROM_GKE.merged(NOTED),
    placement=Placement("default", SUBNET),
)
UNASKED = replace(CLUSTER, identity=FROM_GKE)
CREATED = {"cluster-id-gke-io": Evidence(CLUSTER).base32}
INHERITED = {"goog-gke-cluster-id-base32": Evidence(CLUSTER).base32}
MOUNTED_ELSEWHERE = {"goog-gke-cluster-id-base32": "x"}
LONG_AGO = "2019-01-01T00:00:00.000-08:00"


def item(collection, name, **fields):
    usual = {"name": name, "selfLink": f"{ROOT}/global/{collection}/{name}"}
    return Item.of(
        "p", collection, {**usual, "creationTimestamp": "2024-01-01T00:00:00Z", **fields}
    )


def disk(labels, name="pvc-1", volume=None, **fields):
    description = json.dumps({"kubernetes.io/created-for/pv/name": volume or name})
    return item("disks", name, **{"labels": labels, "description": description, **fields})


def rule(name, tags=(TAG,), network="default"):
    return item(
        "firewalls", name, targetTags=list(tags), network=f"{ROOT}/global/networks/{network}"
    )


def subnet(name, network="default", **fields):
    return item("subnetworks", name, network=f"{ROOT}/global/networks/{network}", **fields)


def group(name, uid):
    return item("networkEndpointGroups", name, description=json.dumps({"cluster-uid": uid}))


def verdict(one, cluster=CLUSTER, rules=(), groups=()):
    found = judge(one, learn(cluster, rules, groups))
    return "not ours" if found is None else "proven" if found.proven else "doubted"


CASES = {
    "disk with the id from its creation": (disk(CREATED), "proven"),
    "disk with the id from a node": (disk(INHERITED), "proven"),
    "disk with the token from a node": (disk({"provision-token": "token"}), "proven"),
    "own disk in a static volume": (disk(CREATED, "pvc-s"), "proven"),
    "attached disk": (disk(CREATED, users=["vm"]), "doubted"),
    "copy of a disk": (disk(CREATED, volume="pvc-2"), "doubted"),
    "disk made by hand": (disk(INHERITED, description="data"), "doubted"),
    "disk of unknown age": (disk(CREATED, creationTimestamp=""), "doubted"),
    "disk that only a volume names": (disk({}, "pvc-d"), "doubted"),
    "old disk": (disk(INHERITED, creationTimestamp=LONG_AGO), "not ours"),
    "new disk in a static volume": (disk(INHERITED, "pvc-s"), "not ours"),
    "disk that another cluster made": (disk({**INHERITED, "cluster-id-gke-io": "x"}), "not ours"),
    "disk that another cluster mounted": (disk(CREATED | MOUNTED_ELSEWHERE), "doubted"),
    "disk of a cluster with a copy of our labels": (
        disk({"provision-token": "token"} | MOUNTED_ELSEWHERE),
        "doubted",
    ),
    "disk with the cluster's name": (disk({"goog-k8s-cluster-name": "app"}), "not ours"),
    "rule of GKE": (rule("gke-app-abababab-mcsd"), "proven"),
    "rule for IPv6": (rule("gke-abababab-ipv6-all"), "proven"),
    "rule on a shortened tag": (rule("gke-a-abababab-all", ["gke-a-abababab-node"]), "proven"),
    "rule of a user": (rule("gke-app-abababab-webhooks"), "doubted"),
    "rule with another target": (rule("gke-app-abababab-all", [TAG, "vm"]), "doubted"),
    "rule with the hash": (rule(f"k8s2-{HASH}-l4-shared-hc-fw"), "proven"),
    "rule with another hash": (rule("k8s2-zzzzzzzz-l4-shared-hc-fw"), "doubted"),
    "rule in another network": (rule("gke-app-abababab-all", network="other"), "doubted"),
    "rule of a namesake": (rule("gke-app-cdcdcdcd-all", ["gke-app-cdcdcdcd-node"]), "not ours"),
    "rule of a like id": (rule("gke-db-abababab-all", ["gke-db-abababab-node"]), "not ours"),
    "subnet that GKE made for it": (subnet(SUBNET), "proven"),
    "subnet that it found there": (subnet(SUBNET, creationTimestamp=LONG_AGO), "not ours"),
    "subnet of a namesake": (subnet("gke-app-subnet-cdcdcdcd"), "not ours"),
    "subnet in another network": (subnet(SUBNET, network="other"), "not ours"),
    "group with the UID": (group("mine", KUBE_SYSTEM), "proven"),
    "group with another UID": (group(f"k8s2-{HASH}-default-api-x", "other"), "not ours"),
    "pool of a Service": (item("targetPools", BALANCER), "proven"),
    "pool of another Service": (item("targetPools", "a" + "0" * 31), "not ours"),
    "address named after a pool": (item("addresses", f"{BALANCER}-kept"), "not ours"),
    "old address": (item("addresses", BALANCER, creationTimestamp=LONG_AGO), "not ours"),
    "shared health check": (item("healthChecks", f"k8s-{INGRESS}-node"), "proven"),
    "instance group": (item("instanceGroups", f"k8s-ig--{INGRESS}"), "proven"),
    "URL map": (item("urlMaps", f"k8s2-um-{HASH}-default-site-x"), "proven"),
    "hash at another place": (item("urlMaps", f"k8s2-um-zzzzzzzz-{HASH}-site-x"), "not ours"),
    "backend with no group": (item("backendServices", f"k8s1-{INGRESS[:8]}-a-b"), "doubted"),
}


@pytest.mark.parametrize("case", CASES)
def test_only_the_clusters_own_identifiers_prove_a_resource(case):
    one, expected = CASES[case]
    assert verdict(one) == expected


def test_where_the_hash_is_unknown_a_rule_needs_the_whole_form_of_the_name():
    assert verdict(rule("k8s2-internal-ports"), UNASKED) == "doubted"
    assert verdict(rule(f"k8s2-{HASH}-default-api-h6srow57-fw"), UNASKED) == "proven"


def test_a_subnet_that_a_person_named_is_not_the_clusters_however_new_it_is():
    cluster = replace(CLUSTER, placement=Placement("default", "nodes"))
    assert verdict(subnet("nodes"), cluster) == "not ours"


def test_half_an_identifier_is_enough_beside_a_proven_group_of_that_name():
    name = f"k8s1-{INGRESS[:8]}-default-site-80-x"
    ours, theirs = [group(name, KUBE_SYSTEM)], [group(name, "other")]
    assert verdict(item("backendServices", name), groups=ours) == "proven"
    assert verdict(item("backendServices", name), groups=theirs) == "doubted"
    assert verdict(item("addresses", name), groups=ours) == "doubted"


def test_only_a_proven_rule_reveals_what_was_not_noted():
    pool, named = item("targetPools", BALANCER), f"k8s-fw-{BALANCER}"
    assert verdict(pool, UNASKED) == "not ours"
    assert verdict(pool, UNASKED, [rule(named)]) == "proven"
    assert verdict(pool, UNASKED, [rule(named, [TAG, "vm"])]) == "not ours"
    shared = [rule(f"k8s2-{HASH}-l4-shared-hc-fw")]
    assert verdict(group("mine", KUBE_SYSTEM), UNASKED, shared) == "proven"
    assert verdict(group("mine", "other"), UNASKED, shared) == "not ours"


def test_an_identifier_that_was_copied_from_another_cluster_proves_nothing():
    theirs = rule(f"k8s-fw-l7--{INGRESS}", ["gke-prod-cdcdcdcd-node"])
    assert verdict(item("instanceGroups", f"k8s-ig--{INGRESS}"), rules=[theirs]) == "doubted"


@pytest.fixture
def real(shared):
    recording = json.loads((shared / "recordings/compute-objects-of-gke.json").read_text())
    return {name: one["data"] for name, one in recording["excerpts"].items()}


def test_real_rules_are_told_apart_by_real_cluster_ids(real):
    rules = [Item.of("p", "firewalls", one) for one in real["firewalls"]]
    identity = replace(FROM_GKE, network=rules[0].network)
    gke4 = replace(CLUSTER, identity=identity, **real["cluster_ids"][1])
    assert {one.name for one in rules if verdict(one, gke4) != "not ours"} == {
        *(f"gke-gke4-3520a9df-{ending}" for ending in ("vms", "all", "master")),
        "k8s-fw-l7--8b12f35ea8442830",
    }
    assert set(learn(gke4, rules, ()).keys) == {"8b12f35ea8442830"}


def test_identifiers_are_derived_as_gke_derives_them(real):
    (node,) = real["node_identity"]
    evidence = Evidence(replace(CLUSTER, name="gke1", id=node["metadata_cluster_uid"]))
    assert evidence.base32 == node["labels"]["goog-gke-cluster-id-base32"]
    assert evidence.is_node_tag(node["tags"]["items"][0])
    assert short_hash("kubesystem-uid1") == "7kpbhpki"


@pytest.mark.parametrize("name", ["a; rm -rf", "../networks/default", "--quiet", "a?b"])
def test_a_name_that_is_not_plain_reaches_neither_a_url_nor_a_command(name):
    assert item("disks", name) is None

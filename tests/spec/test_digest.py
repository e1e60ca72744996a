"""A run resumes only with the digest that it began with, so no release may change one."""

import pytest

from provisioner.policy.spares.match import stock_id
from provisioner.spec.digests import key_digests
from provisioner.spec.reading.section import fingerprint
from tests.spec.writing import load, one, request

NODES = (
    *("machine_type: n2-standard-4", "num_nodes: 2", "spot: no", "disk_size: 1TB", "tags: A,b"),
    *("autoscaling: {min: 1, max: 4}", "taints: a=b:NoSchedule", "accelerator: nvidia-l4"),
    *("node_pools: {name: b, autoscaling: {max: 2}}", "node_pool: {config: {localSsdCount: 1}}"),
)
CLUSTER = (
    *("version: 1.35", "release_channel: stable", "labels: a=B", "create_subnetwork: yes"),
    *("private_nodes: yes", "authorized_networks: 10.0.0.0/8", "pod_range: /21"),
    *("setup: [[echo, a]]", "readiness: {verify: no}", "hedge_after: 10m"),
)
CLOSED = (
    "authorized_networks: []",
    "retry_locations:",
    "- {zone: us-east1-b, authorized_networks: null, spot: null, tags: null}",
    "- {zone: us-east1-c, authorized_networks: [], create_subnetwork: no}",
)
SPECS = {
    "bare": one(),
    "nodes": one(*NODES),
    "cluster": "ttl: never\ntiming: {poll: 1s}\ndefaults: {count: 2}\n" + one(*CLUSTER),
    "closed": one(*CLOSED),
    "empty": "leftovers: report\n"
    + one("scopes: []", "tags: []", "node_pools: {name: a, tags: []}", "labels: a=" + "x" * 70),
    "layered": "defaults: {labels: {a: b}, node_pools: {name: a, spot: yes}, metadata: c=d}\n"
    + one("labels: {}", "node_pools: {name: a}", "retry_locations: {zone: us-b1, scopes: null}"),
}
# Release fd3425d computed the first four, and cbcb851 the rest.
DIGESTS = {
    "bare": "67593ad0fa90a76288ad1216a311021819d5830aa5309cdb42a78104d4b08c17",
    "nodes": "96d022ef80517c9a92300b54987f2167fe1e638ddfd627d0f07fe0635a6a820f",
    "cluster": "e9c82db7d4ebcbf5fba1844db33abd3ad8cc87486ad178316ea0d63259f03eb6",
    "closed": "a3009f24b5a1e6c70b9414acdd3b22150c321bba0127b82f67e82b9f20a476eb",
    "empty": "29a9d146db1c6e2d05930daae104b84bdc54bb8f0c3e53c3e40601156a8a12b0",
    "layered": "c4fe8f160d816ece513d59ff9675aec1d075cfad7f8cb885743518678dc0e8e2",
}


@pytest.mark.parametrize("name", SPECS)
def test_an_unchanged_spec_keeps_its_released_digest(name):
    assert load(SPECS[name]).digest == DIGESTS[name]


IMPLIED = one(
    "machine_type: g2-standard-8",
    "node_pools: {name: t, machine_type: ct6e-standard-4t}",
    "retry_locations: {zone: us-b1, machine_type: a2-highgpu-1g}",
)
# Each covers a spec's key digests, the id of its stock of spares, and its requests.
STORED_AND_SENT = {
    "bare": "ef57a6d9cd8045c9",
    "nodes": "bc6f5f60d45fe90a",
    "cluster": "44e442031d44abc4",
    "closed": "e2c31773cfd51ba2",
    "empty": "22c2c560bf3dfb41",
    "layered": "8e22497f9ed27ffd",
    "implied": "35b9fc2f1feebda3",
}


@pytest.mark.parametrize("name", STORED_AND_SENT)
def test_a_spec_with_no_choice_of_machines_stores_and_sends_what_it_always_has(name):
    spec, projects = load(SPECS.get(name, IMPLIED)), {"test": "p"}
    requests = [request(place.settings) for place in spec.up[0].places]
    found = [key_digests(spec, projects, "run"), stock_id(spec, projects, "e"), requests]
    assert fingerprint(found)[:16] == STORED_AND_SENT[name]


def digests(text, salt="run"):
    return key_digests(load(text), {"test": "p"}, salt)


def entry(keys):
    return f"retry_locations: {{zone: us-east1-b, {keys}}}"


@pytest.mark.parametrize(
    ("shared", "before", "after", "key"),
    [
        ([], "", "authorized_networks: []", "authorized_networks"),
        ([], "", "scopes: []", "scopes"),
        ([], "", "addons: []", "addons"),
        ([], "fallbacks: a-b", "fallbacks: a-c", "fallbacks"),
        (["spot: yes"], "fallbacks: {spot: no}", "fallbacks: {spot: no, tags: []}", "fallbacks"),
        ([], entry("fallbacks: a-b"), entry("fallbacks: a-c"), "retry_locations"),
        (["tags: a"], "node_pools: {name: a}", "node_pools: {name: a, tags: []}", "node_pools"),
        (
            [entry("tags: a")],
            "node_pools: {name: a}",
            "node_pools: {name: a, tags: []}",
            "retry_locations",
        ),
        (
            [],
            entry("authorized_networks: null"),
            entry("authorized_networks: []"),
            "retry_locations",
        ),
        (
            ["node_pools: {name: a, spot: yes}"],
            entry("node_pools: {name: a}"),
            entry("node_pools: {name: a, spot: null}"),
            "retry_locations",
        ),
    ],
)
def test_a_change_of_the_request_changes_the_digest_of_its_key(shared, before, after, key):
    differing = digests(one(*shared, before)).items() ^ digests(one(*shared, after)).items()
    assert {name for name, _ in differing} == {f"test.{key}"}


def test_what_changes_no_cluster_changes_no_digest():
    plain, pool = one("node_pools: {name: a}"), "node_pools: {name: a, tags: []}"
    assert digests(plain) == digests(f"ttl: 1h\ntimeout: 1h\n{one('tags: []', pool)}")


def test_two_runs_share_no_digest():
    text = one("metadata: {password: x}")
    assert set(digests(text, "a").values()).isdisjoint(digests(text, "b").values())

import pytest

from provisioner.nested import dig
from tests.spec.writing import body, load, one, profile, request

GPU = "{name: gpu, machine_type: g2-standard-4, accelerators: nvidia-l4, num_nodes: 1, spot: true}"


def in_each_layer(below, above, **env):
    """Return the request with `above` in a profile over defaults, and in an entry over that."""
    over_defaults = load(f"defaults: {{{below}}}\n{one(above)}", **env).up[0].places[0]
    over_profile = profile(below, f"retry_locations: [{{zone: us-east1-b, {above}}}]", **env)
    return request(over_defaults.settings), request(over_profile.places[1].settings)


def configs(cluster):
    return [pool["config"] for pool in cluster["nodePools"]]


@pytest.mark.parametrize("account", ["default", "ci@p.iam.gserviceaccount.com"])
def test_no_scopes_means_none_in_every_pool(account):
    cluster = body("scopes: []", f"service_account: {account}", "node_pools: [{name: a}]")
    assert [config["oauthScopes"] for config in configs(cluster)] == [[], []]
    cluster = body("autopilot: yes", "scopes: []", f"service_account: {account}", location="us-a1")
    assert cluster["autoscaling"]["autoprovisioningNodePoolDefaults"]["oauthScopes"] == []


@pytest.mark.parametrize(("key", "field"), [("tags", "tags"), ("scopes", "oauthScopes")])
def test_a_pools_empty_list_inherits_nothing_and_its_null_does(key, field):
    pools = f"node_pools: [{{name: a, {key}: []}}, {{name: b, {key}: null}}]"
    own, empty, null = (config[field] for config in configs(body(f"{key}: [ssh]", pools)))
    assert (len(own), empty, null) == (1, [], own)


@pytest.mark.parametrize(
    ("key", "full", "empty", "path"),
    [
        ("scopes", "[cloud-platform]", "[]", "pool.oauthScopes"),
        ("tags", "[ssh]", "[]", "pool.tags"),
        ("taints", "[a=b:NoSchedule]", "[]", "pool.taints"),
        ("accelerators", "[nvidia-l4]", "[]", "pool.accelerators"),
        ("node_locations", "[us-central1-a]", "[]", "locations"),
        ("labels", "{a: b}", "{}", "resourceLabels"),
        ("labels", "{a: b}", "[]", "resourceLabels"),
        ("node_labels", "{a: b}", "{}", "pool.labels"),
        ("metadata", "{a: b}", "{}", "pool.metadata"),
        ("cluster", "{description: x}", "{}", "description"),
        ("cluster", "{resourceLabels: {a: b}}", "{resource_labels: {}}", "resourceLabels"),
        ("node_pool", "{config: {minCpuPlatform: x}}", "{config: {}}", "pool.minCpuPlatform"),
    ],
)
def test_what_is_written_empty_is_empty_in_every_layer(key, full, empty, path):
    def sent(cluster):
        return dig(cluster | {"pool": configs(cluster)[0]}, *path.split("."))

    assert sent(body(f"{key}: {full}"))
    assert not any(map(sent, in_each_layer(f"{key}: {full}", f"{key}: {empty}")))


@pytest.mark.parametrize("written", ["{pr: ${PR:-}}", "[${PR:-}]", "${PR:-}"])
def test_a_mapping_whose_variables_are_empty_still_inherits(written):
    for cluster in in_each_layer("labels: {team: mesh}", f"labels: {written}"):
        assert cluster["resourceLabels"] == {"team": "mesh"}


def test_a_pool_lies_over_its_namesake_and_the_list_says_which_pools_there_are():
    below = f"node_pools: [{GPU}, {{name: dropped}}]"
    for cluster in in_each_layer(below, "node_pools: [{name: new}, {name: gpu, spot: false}]"):
        _, new, gpu = cluster["nodePools"]
        assert (new["name"], new["config"]["machineType"]) == ("new", "e2-medium")
        assert (gpu["config"]["machineType"], gpu["initialNodeCount"]) == ("g2-standard-4", 1)
        assert gpu["config"]["accelerators"][0]["acceleratorType"] == "nvidia-l4"
        assert gpu["config"]["spot"] is False


def test_a_pools_keys_are_joined_emptied_and_restored_like_a_profiles():
    below = "node_pools: {name: a, node_labels: {x: y}, accelerators: nvidia-l4, num_nodes: 1}"
    above = "node_pools: {name: a, node_labels: {z: y}, accelerators: [], num_nodes: null}"
    for cluster in in_each_layer(below, above):
        pool = cluster["nodePools"][1]
        assert (pool["config"]["labels"], pool["initialNodeCount"]) == ({"x": "y", "z": "y"}, 3)
        assert "accelerators" not in pool["config"]

"""`validate` and `up --dry-run` show a pool's choices without calling anything."""

from provisioner.workflows import preview
from tests.support.pools import GPU, L4, A, B, C, F, pool_sim, with_pools
from tests.support.virtual import ENDPOINT, PROJECT

SPOT_FIRST = {**GPU, "spot": True, "fallbacks": [{"spot": False, "node_locations": B}]}


def requests(provision):
    return provision("up", "spec.yaml", "--dry-run", "--json").json["requests"]


def test_validate_lists_each_pools_choices_in_order(provision, write_spec):
    write_spec(retry_locations=[], fallbacks=["n2-standard-2"], node_pools=[SPOT_FIRST])
    rows = [line.split()[1:] for line in provision("validate", "spec.yaml").out.splitlines()[4:]]
    assert rows == [
        ["default-pool", A, "e2-medium", "3", A],
        ["default-pool", A, "n2-standard-2", "3", A],
        ["gpu", A, f"{L4}+nvidia-l4+spot", "1", "any"],
        ["gpu", A, f"{L4}+nvidia-l4", "1", B],
    ]
    choices = provision("validate", "spec.yaml", "--json").json["choices"]
    assert [(one["purchase"], one["zones"]) for one in choices[2:]] == [
        ("spot", ["any"]),
        ("on_demand", [B]),
    ]


def test_validate_lists_nothing_where_only_locations_fail_over(provision, write_spec):
    write_spec()
    assert provision("validate", "spec.yaml").out == "spec.yaml is valid: 1 cluster.\n"


def test_a_dry_run_has_a_cluster_for_each_zone_of_any(provision, write_spec):
    write_spec(zone="us-central1", retry_locations=[], node_locations="any")
    assert [
        (one["body"]["cluster"]["locations"], one["choice"]) for one in requests(provision)
    ] == [([zone], f"e2-medium in {zone}") for zone in (A, B, C, F)]


def test_a_dry_run_shows_each_request_of_a_pool_once(provision, write_spec):
    write_spec(zone=C, retry_locations=[], fallbacks=["n2-standard-2"], node_pools=[SPOT_FIRST])
    first, *pools, second = requests(provision)
    assert [len(one["body"]["cluster"]["nodePools"]) for one in (first, second)] == [1, 1]
    assert [(*one["body"]["nodePool"]["locations"], one["fallback"]) for one in pools] == [
        (C, False),
        *((zone, True) for zone in (A, B, F, B)),
    ]
    assert (
        f", pool gpu, with {L4}+nvidia-l4 in {B}, only if the earlier choices fail\n"
        in provision("up", "spec.yaml", "--dry-run").out
    )


def test_a_dry_run_creates_no_cluster_where_one_exists(provision, write_spec):
    shared = {"existing_cluster": "shared", "retry_locations": []}
    write_spec({"name": "a", **shared, "node_pools": [GPU]}, {"name": "b", **shared})
    urls = {one["url"].partition("/locations/")[2] for one in requests(provision)}
    assert urls == {f"{A}/clusters/shared/nodePools"}
    assert "# b creates nothing, and uses shared" in provision("up", "spec.yaml", "--dry-run").out


def test_a_pools_request_is_the_one_that_up_sends():
    wanted = with_pools(SPOT_FIRST)
    with pool_sim() as sim:
        run = sim.up(wanted).wait()
        (_, sent) = sim.cloud.clusters()[0].pools
    _, shown, *_ = preview.requests(wanted, {"app": PROJECT}, ENDPOINT, run.id, None)
    expected = shown["body"]["nodePool"]
    expected["name"] = run.pools[0].name
    expected["config"]["resourceLabels"]["provision-token"] = run.pools[0].token
    expected["config"]["resourceLabels"]["provision-created"] = str(int(run.pools[0].started_at))
    assert sent.body == expected

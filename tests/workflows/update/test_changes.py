"""What `up --update` does to a run's pools when nothing goes wrong."""

import pytest

from tests.support.pools import GPU, L4, A, B, pool_sim, tries
from tests.support.spares import fill
from tests.support.updates import LEAST_READY, REPLICAS, WEB, Running, pools, running

pytestmark = pytest.mark.slow

EXTRA = {"name": "extra", "machine_type": "n2-standard-4", "num_nodes": 1}
CHANGES = "nodePools.create", "nodePools.setSize", "nodePools.setAutoscaling", "nodePools.delete"


def changes(sim):
    return [
        one.call.removeprefix("nodePools.") for one in sim.cloud.requests if one.call in CHANGES
    ]


def test_the_default_pool_is_replaced_within_the_budget():
    with running() as run:
        result = run.update(pools(disk_size_gb=500))
        (pool,) = run.cluster.pools
        assert (run.pools(), pool.config["diskSizeGb"]) == ({"default-pool*": 2}, 500)
        assert (run.fewest_ready, run.kubectl.ready()) == (LEAST_READY, REPLICAS)
        assert (result.state, result.unwanted_pools, run.kubectl.cordoned()) == ("ready", (), [])
        assert changes(run.sim) == ["create", "delete"]
        assert len([line for line in run.process.said() if ": draining gke-" in line]) == 2


def test_a_pool_is_added_resized_replaced_and_removed():
    with running() as run:
        for further, expected in [
            ([EXTRA], {"extra": 1}),
            ([{**EXTRA, "num_nodes": 3}], {"extra": 3}),
            ([{**EXTRA, "num_nodes": 2}], {"extra": 2}),
            ([{**EXTRA, "spot": True}], {"extra*": 1}),
            ([], {}),
            ([EXTRA], {"extra*": 1}),
        ]:
            run.update(pools(*further))
            assert run.pools() == {"default-pool": 2, **expected}
            assert run.sim.up(pools(*further), readiness=True).wait().state == "ready"
        assert run.fewest_ready >= LEAST_READY
        assert run.sim.down().wait().ok
        assert run.sim.ledger().finished(run.sim.now)


def test_pools_that_came_with_the_cluster_are_resized_and_removed():
    with running(pools(EXTRA)) as run:
        run.update(pools(num_nodes=3))
        assert (run.pools(), changes(run.sim)) == ({"default-pool": 3}, ["setSize", "delete"])
        assert run.fewest_ready >= LEAST_READY


@pytest.mark.parametrize("keys", [{}, {"disk_size_gb": 100, "auto_repair": True}])
def test_a_spec_that_asks_for_the_same_pools_changes_none(keys):
    with running(pools(GPU)) as run:
        before = changes(run.sim)
        run.update(pools(GPU, **keys))
        assert changes(run.sim) == before
        assert "update: the pools are as the spec says" in run.process.said()


@pytest.mark.parametrize("kind", ["stockout", "slow_stockout"])
def test_a_new_pool_fails_over(kind):
    with running() as run:
        run.sim.cloud.fail(A, kind, machine_type=L4)
        began = run.sim.now
        run.update(pools(GPU))
        assert tries(run.sim.ledger())[-1] == (B, "won")
        assert run.sim.now < began + 600
        run.sim.pass_time(2400)
        assert run.sim.janitor().wait().ok
        assert [p.zones for p in run.cluster.pools if p.machine_type == L4] == [(B,)]


def test_the_default_pools_replacement_takes_its_fallback():
    with running() as run:
        run.sim.cloud.fail(A, "stockout", machine_type="n2-standard-8")
        changed = pools(machine_type="n2-standard-8", fallbacks=["n2d-standard-8"])
        run.update(changed)
        assert [pool.machine_type for pool in run.cluster.pools] == ["n2d-standard-8"]
        assert run.sim.up(changed, readiness=True).wait().state == "ready"


def test_a_cluster_that_came_up_on_a_fallback_can_lose_its_fallbacks():
    scenario = {"failures": [{"kind": "stockout", "machine_type": "n2-standard-8"}]}
    first = {"machine_type": "n2-standard-8", "fallbacks": ["n2d-standard-8"]}
    with running(pools(**first), **scenario) as run:
        run.update(pools(**first, num_nodes=3))
        assert run.pools() == {"default-pool": 3}
        run.update(pools())
        assert [pool.machine_type for pool in run.cluster.pools] == ["e2-standard-4"]


def test_a_key_that_pools_inherit_replaces_them_all_and_moves_each_pod_once():
    with running(pools(EXTRA)) as run:
        run.update(pools(EXTRA, tags=["web"]))
        assert run.pools() == {"default-pool*": 2, "extra*": 1}
        (line,) = [line for line in run.process.said() if "draining pool" in line]
        assert line.endswith("draining pool default-pool and extra")


def test_an_old_pools_autoscaler_is_off_before_its_first_node_is_cordoned():
    scaled = {"autoscaling": {"min": 1, "max": 4}}
    with running(pools(**scaled)) as run:
        (old,), seen = run.cluster.pools, []
        run.start(pools(**scaled, disk_size_gb=500))
        run.when(lambda _: run.kubectl.cordoned(), lambda: seen.append(old.body["autoscaling"]))
        run.process.wait()
        assert seen == [{"enabled": False}]
        assert run.cluster.pools[0].body["autoscaling"]["enabled"]


def test_every_cluster_of_a_profile_is_updated():
    with running(pools(count=2)) as run:
        run.update(pools(count=2, disk_size_gb=500))
        disks = [[p.config["diskSizeGb"] for p in one.pools] for one in run.sim.cloud.clusters()]
        assert disks == [[500], [500]]


def test_the_result_lists_the_new_pools_in_the_clusters_zones():
    regional = {"location": "us-central1", "num_nodes": 1}
    with running(pools(EXTRA, **regional)) as run:
        result = run.update(pools(**regional, spot=True))
        ((pool,), (made,)) = result.clusters[0].pools, run.cluster.pools
        assert (pool.name, pool.gke_name, pool.purchase) == ("default-pool", made.name, "spot")
        assert (pool.zones, len(made.zones)) == (tuple(made.zones), 3)
        assert [(one.pool, one.outcome) for one in result.attempts] == [
            (None, "won"),
            ("default-pool", "won"),
        ]


def test_a_new_pool_gets_the_tag_that_the_firewall_rules_target():
    rules = {"firewall": [{"allow": "tcp:8443", "source_ranges": ["10.0.0.0/8"]}]}
    with running(pools(**rules)) as run:
        tags = run.cluster.pools[0].config["tags"]
        run.update(pools(**rules, disk_size_gb=500))
        assert [pool.config["tags"] for pool in run.cluster.pools] == [tags]


def test_node_fields_that_are_passed_through_reach_the_replacement():
    passed = {"cluster": {"nodeConfig": {"minCpuPlatform": "Intel Ice Lake"}}}
    keys = {**passed, "machine_type": "n2-standard-4", "node_pool": {"name": "first"}}
    with running(pools(**keys)) as run:
        run.update(pools(**keys, disk_size_gb=500))
        (pool,) = run.cluster.pools
        assert (pool.config["minCpuPlatform"], pool.config["diskSizeGb"]) == ("Intel Ice Lake", 500)


def test_a_run_that_came_from_a_spare_is_updated():
    with pool_sim() as sim:
        fill(sim, pools(), 1).wait()
        run = Running(sim, pools(), *WEB)
        assert sim.ledger().served_by_spare
        run.update(pools(disk_size_gb=500))
        assert run.pools() == {"default-pool*": 2}

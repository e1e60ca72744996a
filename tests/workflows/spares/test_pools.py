"""A spare holds a cluster and its default pool, and the job that claims it creates the others."""

import pytest

from provisioner.errors import UsageError
from tests.support.pools import DURATIONS, GPU, L4, A, B, C, live_pools, tries, with_pools
from tests.support.spares import HOUR, fill, states
from tests.support.virtual import Sim, spec

EAST, POOL_CREATE = "us-east1-b", 120
REGIONAL = {"location": "us-central1", "node_locations": "any"}


def spare_sim(relabel=5, **scenario):
    return Sim(durations={**DURATIONS, "relabel": relabel, "devices": 0}, **scenario)


@pytest.fixture
def sim():
    with spare_sim() as sim:
        yield sim


def stocked(sim, wanted, *, empty=None, **machines):
    """Fill a stock of one, while the zones in `empty` are out of machines. Return its cluster."""
    if empty:
        sim.cloud.stockout(empty, **machines)
    fill(sim, wanted, 1, readiness=True).wait()
    sim.cloud.recover()
    sim.pass_time(200)
    (cluster,) = sim.cloud.clusters()
    return cluster


def outcomes(run):
    return [(one.cause, one.location, one.outcome) for one in run.attempts]


@pytest.mark.slow
def test_neither_a_spare_nor_its_replacement_holds_a_further_pool(sim):
    filling = fill(sim, with_pools(**REGIONAL), 1, readiness=True)
    filling.wait()
    assert "1 cluster with 2 e2-medium nodes will be billed" in filling.said("started")[0]
    assert live_pools(sim) == [("default", A)]
    assert sim.up(with_pools(**REGIONAL)).wait().served_by_spare
    assert sim.down().wait().ok
    sim.pass_time(600)
    assert (states(sim), live_pools(sim)) == (["ready"], [("default", A)])


@pytest.mark.slow
@pytest.mark.parametrize("readiness", [True, False])
@pytest.mark.parametrize("relabel", [2, 3.5, 5])
def test_a_job_is_ready_within_15_seconds_of_its_slowest_pools_create(readiness, relabel):
    wanted = with_pools(GPU, {"name": "cpu", "machine_type": "n2-standard-4"})
    with spare_sim(relabel) as sim:
        stocked(sim, wanted)
        up = sim.up(wanted, readiness=readiness)
        assert up.wait().served_by_spare
        assert POOL_CREATE < up.ready_at - up.started_at <= POOL_CREATE + 15
        assert not up.said("warning")


@pytest.mark.slow
@pytest.mark.parametrize("age", [20, 320, 600])
def test_the_pools_are_sent_once_and_only_when_the_cluster_has_the_jobs_labels(age):
    def step(what):
        if what == "before nodePools.create":
            seen.append((claimed.labels["provision-run"], claimed.operation))

    with spare_sim(relabel=20) as sim:
        filling = fill(sim, with_pools(), 1)
        sim.pass_time(age)
        filling.kill()
        (claimed,), seen = sim.cloud.clusters(), []
        up = sim.up(with_pools())
        up.step = step
        assert up.wait().served_by_spare
        assert seen == [("run", None)]
        assert up.ready_at <= max(up.started_at, claimed.ready_at) + 20 + POOL_CREATE + 15


@pytest.mark.slow
@pytest.mark.parametrize("fault", [{"status": 403}, {"kind": "hang"}])
def test_a_relabel_that_fails_is_tried_once_and_the_job_still_beats_a_create(sim, fault):
    stocked(sim, with_pools())
    sim.cloud.fault("clusters.setResourceLabels", **fault)
    up = sim.up(with_pools())
    assert up.wait().served_by_spare
    assert len(up.said("warning")) == 1
    assert up.ready_at - up.started_at < 120 + POOL_CREATE + 15


@pytest.mark.slow
def test_a_job_that_is_killed_while_a_pool_starves_is_found_without_the_store(sim):
    claimed = stocked(sim, with_pools())
    sim.cloud.stockout(A, machine_type=L4, slow=True)
    up = sim.up(with_pools())
    sim.pass_time(60)
    up.kill()
    sim.objects.clear()
    assert [one.name for one in sim.down(None, folder="run").wait().clusters] == [claimed.name]


@pytest.mark.slow
@pytest.mark.parametrize("keys", [REGIONAL, {"node_locations": "any"}])
def test_the_job_goes_on_in_the_zone_of_any_that_the_spare_got(sim, keys):
    wanted = with_pools(**keys, stockout_memory="off")
    claimed = stocked(sim, wanted, empty=A)
    run = sim.up(wanted).wait()
    assert [(one.cause, one.choices[0].zones) for one in run.attempts] == [("spare", (B,))]
    assert [pool.zones for pool in claimed.pools] == [(B,), (B,)]


@pytest.mark.slow
def test_a_spare_with_a_fallback_serves_only_the_specs_that_ask_for_that_machine(sim):
    keys = {**REGIONAL, "machine_type": "n2-standard-4"}
    wanted = with_pools(**keys, fallbacks=["e2-standard-4"])
    stocked(sim, wanted, empty="*", machine_type="n2-standard-4")
    assert not sim.up(with_pools(**keys), "narrow").wait().served_by_spare
    run = sim.up(wanted).wait()
    assert [(a.cause, a.choices[0].machine_type) for a in run.attempts] == [
        ("spare", "e2-standard-4")
    ]


@pytest.mark.slow
def test_a_job_that_knows_only_the_stocks_fallback_orders_its_replacement_with_that(sim):
    wide = with_pools(**REGIONAL, machine_type="n2-standard-4", fallbacks=["e2-standard-4"])
    stocked(sim, wide, empty="*", machine_type="n2-standard-4")
    assert sim.up(with_pools(**REGIONAL, machine_type="e2-standard-4")).wait().served_by_spare
    sim.pass_time(600)
    assert states(sim) == ["ready"]


@pytest.mark.slow
def test_one_stock_serves_specs_with_different_further_pools(sim):
    stocked(sim, with_pools())
    run = sim.up(with_pools({**GPU, "name": "big", "machine_type": "g2-standard-24"})).wait()
    assert (run.served_by_spare, tries(run, "big")) == (True, [(A, "won")])


@pytest.mark.slow
def test_a_spare_goes_where_that_locations_own_pools_are_offered(sim):
    def tpu(machine):
        return {"name": "tpu", "machine_type": machine, "num_nodes": 1, "node_locations": "any"}

    east = {"location": "us-east5-a", "node_pools": [tpu("ct6e-standard-4t")]}
    wanted = with_pools(tpu("ct5lp-hightpu-4t"), retry_locations=[east])
    assert stocked(sim, wanted, empty=A).location == "us-east5-a"


@pytest.mark.slow
def test_a_starved_pool_moves_on_and_keeps_the_spare(sim):
    stocked(sim, with_pools())
    for zone in (A, B):
        sim.cloud.stockout(zone, machine_type=L4)
    run = sim.up(with_pools()).wait()
    assert outcomes(run) == [("spare", A, "won")]
    assert tries(run) == [(A, "stockout"), (B, "stockout"), (C, "won")]


@pytest.mark.slow
@pytest.mark.parametrize("slow", [False, True])
def test_a_pool_that_is_out_of_choices_moves_the_job_on_without_asking_again(sim, slow):
    wanted = with_pools(retry_locations=[B, EAST], timeout="3h")
    claimed = stocked(sim, wanted)
    sim.cloud.stockout("us-central1-*", machine_type=L4, slow=slow)
    run = sim.up(wanted).wait()
    assert [(one.cause == "spare", one.location) for one in run.attempts] == [
        (True, A),
        (False, EAST),
    ]
    assert sim.down().wait().ok
    assert claimed not in sim.cloud.clusters()


@pytest.mark.slow
def test_with_no_location_left_the_job_fails_with_the_pools_stockout(sim):
    stocked(sim, with_pools())
    sim.cloud.stockout("*", machine_type=L4)
    run = sim.up(with_pools()).wait()
    assert (outcomes(run), run.exhausted) == ([("spare", A, "failed")], True)
    assert "pool gpu is out of choices" in run.failure.message


@pytest.mark.slow
def test_retry_for_keeps_the_spare_for_the_next_round(sim):
    wanted = with_pools(retry_for="30m")
    stocked(sim, wanted)
    sim.cloud.stockout("*", machine_type=L4)
    sim.clock.at(sim.now + 600, sim.cloud.recover)
    assert outcomes(sim.up(wanted).wait()) == [("spare", A, "won")]


@pytest.mark.slow
def test_a_quota_where_only_the_spare_drew_the_job_does_not_fail_it(sim):
    wanted = with_pools(retry_locations=[EAST], stockout_memory="off")
    stocked(sim, wanted, empty=A)
    sim.cloud.fail("us-east1-*", "quota", machine_type=L4)
    run = sim.up(wanted).wait()
    assert outcomes(run) == [("spare", EAST, "failed"), ("failover", A, "won")]


@pytest.mark.slow
def test_a_spare_stays_in_stock_where_the_board_shows_no_room_for_a_pool(sim):
    wanted = with_pools(retry_locations=[EAST])
    stocked(sim, wanted)
    sim.cloud.stockout("us-central1-*", machine_type=L4)
    sim.up(wanted.model_copy(update={"spares": False}), "scout").wait()
    up = sim.up(wanted)
    assert outcomes(up.wait()) == [("first", EAST, "won")]
    assert any("board shows no room for pool gpu" in line for line in up.said("notice"))
    assert states(sim) == ["ready"]


def test_fill_refuses_a_spec_whose_cluster_exists(sim):
    wanted = spec(existing_cluster="shared", retry_locations=[], node_pools=[GPU])
    with pytest.raises(UsageError, match="`existing_cluster` never uses spares"):
        fill(sim, wanted, 1, HOUR).wait()
    assert not sim.objects

from dataclasses import replace

import pytest

from provisioner.errors import Failure
from provisioner.fleet.tries import pool_error
from provisioner.results.attempts import attempts_of
from provisioner.state.board import read_board
from tests.fleet.test_history import SLOW_POLLS, figures, plant
from tests.support.existing import shared_sim, visit
from tests.support.pools import GPU, L4, A, B, pool_sim, with_pools
from tests.support.virtual import spec

EAST, GPUS = "us-east1-b", f"{L4}+nvidia-l4"


def rows(sim):
    return {
        (row["machines"], row["location"]): (row["attempts"], row["ready"], row["failures"])
        for row in figures(sim)["locations"]
    }


def advice_after_nine_runs(sim, wanted):
    run = sim.up(wanted).wait()
    assert run.state == "ready", run.failure
    for _ in range(8):
        plant(sim, run)
    return [(one["better"]["location"], one["worse"]["location"]) for one in figures(sim)["advice"]]


@pytest.mark.parametrize("how", [{}, {"kind": "slow_stockout", "conditions_show": True}])
def test_each_try_of_a_pool_counts_under_its_own_zone_and_machine(how):
    with pool_sim() as sim:
        sim.cloud.stockout(A, machine_type=L4, **how)
        sim.up(with_pools(**SLOW_POLLS)).wait()
        assert rows(sim) == {
            ("e2-medium", A): (1, 1, {}),
            (GPUS, A): (1, 0, {"stockout": 1}),
            (GPUS, B): (1, 1, {}),
        }
        found = figures(sim)
        board = sim.start(lambda world: read_board(world.store)).wait()
    assert [(note.machines, note.location) for note in board] == [(GPUS, A)]
    assert found["saved_by_failover"] == 1
    cluster, _, pool = (row["median_time_to_ready"] for row in found["locations"])
    assert (300 <= cluster <= 335, 120 <= pool <= 180) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize("how", [{}, {"kind": "slow_stockout", "conditions_show": True}])
def test_a_pool_that_is_out_of_choices_argues_for_another_order_but_fails_no_cluster(how):
    with pool_sim() as sim:
        sim.cloud.stockout("us-central1-*", machine_type=L4, **how)
        wanted = with_pools(GPU, retry_locations=[EAST], **SLOW_POLLS)
        assert advice_after_nine_runs(sim, wanted) == [(EAST, A)]
        assert rows(sim)["e2-medium", A] == (9, 0, {})
        assert figures(sim)["saved_by_failover"] == 9


def test_the_zones_of_any_have_rows_of_their_own_and_are_one_location_in_the_advice():
    keys = {"location": "us-central1", "retry_locations": ["us-east1"], "node_locations": "any"}
    with pool_sim() as sim:
        sim.cloud.stockout(A)
        sim.up(spec(**keys, **SLOW_POLLS)).wait()
        assert rows(sim) == {
            ("e2-medium", A): (1, 0, {"stockout": 1}),
            ("e2-medium", B): (1, 1, {}),
        }
    with pool_sim() as sim:
        sim.cloud.stockout("us-central1-*")
        assert advice_after_nine_runs(sim, spec(**keys, **SLOW_POLLS)) == [
            ("us-east1", "us-central1")
        ]


def test_where_a_fallback_finds_room_does_not_reorder_the_locations():
    with pool_sim() as sim:
        sim.cloud.stockout("*", machine_type="e2-medium")
        sim.cloud.stockout(A)
        wanted = spec(retry_locations=[B], fallbacks=["n2-standard-4"], **SLOW_POLLS)
        assert advice_after_nine_runs(sim, wanted) == []
        assert rows(sim)["n2-standard-4", B] == (9, 9, {})


def test_on_an_existing_cluster_only_the_pools_count():
    with shared_sim() as sim:
        sim.up(visit(**SLOW_POLLS)).wait()
        assert rows(sim) == {(GPUS, A): (1, 1, {})}


@pytest.mark.parametrize(("inferred", "expected"), [(True, "bringup"), (False, "stockout")])
def test_a_runs_result_gives_a_try_the_class_that_history_does(inferred, expected):
    with pool_sim() as sim:
        run = sim.up(with_pools(**SLOW_POLLS)).wait()
    broken = replace(
        run.pools[0],
        ready_at=None,
        failure=Failure("bringup", "No node has registered.", symptom=True),
        evidence="It lacks machines.",
        evidence_is_inferred=inferred,
    )
    run = replace(run, resources=(*run.clusters, broken))
    assert (attempts_of(run)[-1].error_class, pool_error(run, broken)) == (expected, expected)

"""Quota errors and stockouts bear only on the same machines, bought the same way, in that zone."""

from pathlib import Path

import pytest

from provisioner.state.board import read_board
from provisioner.state.local import LocalStore
from tests.support.runs import FIXED, A, B, C
from tests.support.virtual import Sim, spec

REGION = "us-central1"
FULL = "Specified reservation 'big' does not have available resources for the request."
FLEX_START = {"flex_start": True}


@pytest.fixture
def sim():
    with Sim(durations=FIXED) as sim:
        yield sim


def run(sim, run_id, location=A, retry_locations=(), **keys):
    wanted = spec(location=location, retry_locations=list(retry_locations), **keys)
    return sim.up(wanted, run_id).wait()


def notes(sim):
    Path("stockouts.json").write_bytes(sim.objects.get("stockouts.json", [b""])[0])
    return sorted((note.location, note.machines) for note in read_board(LocalStore(Path())))


@pytest.mark.parametrize(
    ("first", "fallback", "winner"),
    [
        ({}, {"reservation": "big"}, B),
        ({}, {"reservation": "any"}, B),
        ({"reservation": "any"}, {}, B),
        ({"reservation": "big"}, {"reservation": "other"}, B),
        ({}, {"spot": True}, B),
        ({}, {"node_pool": {"config": {"flexStart": True}}, "reservation": "none"}, B),
        ({}, {"reservation": "none"}, C),
        ({"spot": True}, {"spot": False, "preemptible": True}, C),
    ],
    ids=str,
)
def test_a_quota_error_skips_only_a_fallback_that_needs_that_quota(sim, first, fallback, winner):
    sim.cloud.fail(A, "quota")
    others = [{"location": B, **fallback}, C]
    found = run(sim, "run", A, others, retry_on=["quota_location"], **first)
    assert [one.location for one in found.attempts] == [A, winner]


@pytest.mark.parametrize("other", [{"reservation": "big"}, {"reservation": "any"}, FLEX_START])
def test_machines_bought_another_way_do_not_clear_a_note(sim, other):
    sim.cloud.stockout(A, times=1)
    run(sim, "earlier")
    assert run(sim, "other", **other).state == "ready"
    assert notes(sim) == [(A, "e2-medium")]


@pytest.mark.slow
@pytest.mark.parametrize("refused", [True, False])
def test_a_full_reservation_is_noted_for_its_own_users_until_one_succeeds(sim, refused):
    sim.cloud.fail(A, "custom", message=FULL, refused=refused, times=1)
    run(sim, "earlier", reservation="big")
    assert notes(sim) == [(A, "e2-medium+reservation:big")]
    assert run(sim, "same", A, [C], reservation="big").attempts[0].location == C
    assert run(sim, "other", A, [C], reservation="small").attempts[0].location == A
    run(sim, "success", reservation="big")
    assert notes(sim) == []


def test_a_full_reservation_is_never_noted_against_on_demand(sim):
    sim.cloud.fail(A, "custom", message=FULL)
    assert run(sim, "run").failure.error_class == "stockout"
    assert notes(sim) == []


@pytest.mark.parametrize(("zone", "left"), [(B, [(A, "e2-medium")]), (A, [])])
def test_a_regional_success_clears_only_the_zones_of_its_nodes(sim, zone, left):
    sim.cloud.stockout(A, times=1)
    run(sim, "earlier")
    assert run(sim, "regional", REGION, node_locations=[zone]).state == "ready"
    assert notes(sim) == left


@pytest.mark.parametrize(
    ("location", "zones", "words", "noted"),
    [
        (REGION, [B], "GCE_STOCKOUT", B),
        (REGION, [A, B], "GCE_STOCKOUT", REGION),
        (REGION, [A, B], f"GCE_STOCKOUT in {B}", B),
        (A, [A, B], f"GCE_STOCKOUT in {B}", B),
    ],
)
def test_a_note_names_where_the_nodes_were_asked_for(sim, location, zones, words, noted):
    sim.cloud.fail("*", "custom", message=words)
    run(sim, "run", location, node_locations=zones)
    assert notes(sim) == [(noted, "e2-medium")]


def test_a_note_names_only_the_pools_of_its_zone(sim):
    sim.cloud.fail("*", "custom", message=f"GCE_STOCKOUT in {B}")
    pool = {"name": "big", "machine_type": "n2-standard-4", "node_locations": [B]}
    run(sim, "run", REGION, node_locations=[A], node_pools=[pool])
    assert notes(sim) == [(B, "n2-standard-4")]

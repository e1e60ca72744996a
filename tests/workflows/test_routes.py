import pytest

from provisioner.state.bucket import Unavailable
from tests.support.runs import FIXED, A, B, C
from tests.support.virtual import Sim, spec

GPU = {"machine_type": "n1-standard-4", "accelerators": "type=nvidia-tesla-t4,count=1"}


@pytest.fixture
def sim():
    """A run has just found the first zone empty, though it has machines again."""
    sim = Sim(durations=FIXED)
    sim.cloud.stockout(A, times=1)
    sim.up(spec(), "earlier").wait()
    return sim


def route(sim, run_id="run", **keys):
    return [stop.location for stop in sim.up(spec(**keys), run_id).wait().profiles[0].route]


def test_a_location_that_was_just_empty_goes_to_the_back_and_the_run_says_why(sim):
    up = sim.up(spec())
    assert [stop.location for stop in up.wait().profiles[0].route] == [B, C, A]
    assert up.said("notice")[0].startswith(f"app: {A} moves to the back: it was out of e2-medium")


def test_it_is_never_dropped(sim):
    assert route(sim, retry_locations=[]) == [A]


def test_it_returns_after_the_cool_down(sim):
    sim.pass_time(30 * 60)
    assert route(sim) == [A, B, C]


@pytest.mark.slow
def test_a_later_success_clears_it(sim):
    route(sim, "success", retry_locations=[])
    assert route(sim) == [A, B, C]


@pytest.mark.slow
def test_a_sibling_s_success_does_not_clear_it():
    sim = Sim(durations=FIXED)
    sim.cloud.stockout(A, times=1)
    sim.up(spec(count=2), "earlier").wait()
    assert route(sim) == [B, C, A]


@pytest.mark.slow
@pytest.mark.parametrize("refused", [True, False])
def test_a_full_reservation_moves_its_own_run_on_and_no_other(refused):
    full = "Specified reservation 'big' does not have available resources for the request."
    rule = {"location": A, "kind": "custom", "message": full, "refused": refused, "times": 1}
    sim = Sim(durations=FIXED, failures=[rule])
    run = sim.up(spec(reservation="big"), "earlier").wait()
    assert [(one.location, one.outcome) for one in run.attempts] == [(A, "failed"), (B, "won")]
    assert route(sim) == [A, B, C]


@pytest.mark.parametrize("other", [GPU, {"spot": True}, {"machine_type": "n2-standard-4"}])
def test_it_bears_only_on_the_same_machines(sim, other):
    assert route(sim, **other) == [A, B, C]


def test_an_empty_zone_demotes_its_region(sim):
    order = route(sim, location="us-central1", retry_locations=["us-east1"])
    assert order == ["us-east1", "us-central1"]


@pytest.mark.slow
def test_only_entries_with_equal_overrides_change_places(sim):
    other = {"location": C, "machine_type": "n2-standard-4"}
    assert route(sim, retry_locations=[other, B]) == [B, C, A]
    assert route(sim, "again", retry_locations=[other]) == [A, C]


@pytest.mark.slow
def test_evidence_is_noted_while_the_create_is_still_stuck():
    sim = Sim(durations=FIXED)
    sim.cloud.stockout(A, slow=True)
    sim.up(spec(), "earlier")
    sim.pass_time(4 * 60)
    assert route(sim) == [B, C, A]


def test_the_spec_can_turn_the_board_off(sim):
    board = sim.objects["stockouts.json"]
    assert route(sim, stockout_memory=False) == [A, B, C]
    assert sim.objects["stockouts.json"] == board


@pytest.mark.parametrize("content", [b"\xff", b'{"version": 1, "stockouts": 3}', b'{"version": 9}'])
def test_an_unreadable_board_fails_nothing(sim, content):
    sim.objects["stockouts.json"] = content, 999
    assert route(sim) == [A, B, C]


@pytest.mark.slow
@pytest.mark.parametrize("hangs", [True, False])
def test_a_board_in_trouble_delays_a_run_by_two_seconds_at_most(hangs):
    def took(step):
        sim = Sim(durations=FIXED)
        sim.cloud.stockout(A)
        up = sim.up(spec())
        up.step = lambda what: "stockouts.json" in what and step(up)
        assert up.wait().state == "ready"
        return up.ended_at - up.started_at

    def trouble(up):
        up.runtime.sleep(9999 if hangs else 0)
        raise Unavailable("down")

    assert took(trouble) - took(lambda up: None) <= 2


@pytest.mark.parametrize("compute_forbidden", [False, True])
def test_a_wildcard_means_the_region_s_other_zones(compute_forbidden):
    order = route(
        Sim(compute_forbidden=compute_forbidden), location=B, retry_locations=["us-central1-*"]
    )
    assert order == [B, A, "us-central1-c", "us-central1-f"]


@pytest.mark.slow
def test_shuffle_spreads_a_fleet_but_keeps_spot_ahead():
    keys = {"spot": True, "shuffle": True, "retry_locations": [B, {"location": C, "spot": False}]}
    orders = {tuple(route(Sim(seed), **keys)) for seed in range(8)}
    assert orders == {(A, B, C), (B, A, C)}

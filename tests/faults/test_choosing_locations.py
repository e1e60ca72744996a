"""The board, quotas, wildcards and GKE's hints change the order, and never fail a job."""

import pytest

from tests.support.meddling import spec
from tests.support.runs import FIXED, A, B, C, trail
from tests.support.virtual import PROJECT, Sim

F = "us-central1-f"
FORBIDDEN = f"Location ZONE:{C} violates constraint constraints/gcp.resourceLocations."


def locations(run):
    return [entry.location for entry in run.profiles[0].route]


def noted(**scenario):
    """A run has just found the first zone empty, though it has machines again."""
    sim = Sim(durations=FIXED, **scenario)
    sim.cloud.stockout(A, times=1)
    sim.up(spec(), "earlier").wait()
    return sim


@pytest.mark.slow
def test_the_jobs_that_the_board_displaces_spread_over_the_region():
    sim = noted()
    ups = [sim.up(spec(retry_locations=[B, F, C]), f"job{n}") for n in range(5)]
    routes = {tuple(locations(up.wait())) for up in ups}
    assert routes == {(B, F, C, A), (F, B, C, A)}


@pytest.mark.parametrize("kind", ["quota", "unsupported_machine_type", "ip_space", "custom"])
def test_a_location_that_the_board_moved_ahead_does_not_fail_the_job(kind):
    sim = noted()
    sim.cloud.fail(C, kind, message=FORBIDDEN if kind == "custom" else None)
    run = sim.up(spec(retry_locations=[C])).wait()
    assert (run.state, [where for where, _ in trail(run)]) == ("ready", [C, A])


def test_a_broken_bring_up_fails_the_job_wherever_the_board_has_sent_it():
    sim = noted()
    sim.cloud.fail(C, "apiserver_unhealthy")
    assert trail(sim.up(spec(retry_locations=[C])).wait()) == [(C, "bringup")]


def test_a_zone_s_limit_of_clusters_does_not_rule_out_its_siblings():
    sim = Sim(durations=FIXED, quota={"clusters_per_location": 1})
    sim.cloud.add_cluster(PROJECT, A, "theirs")
    run = sim.up(spec(retry_on=["quota_location"])).wait()
    assert trail(run) == [(A, "quota_location"), (B, "won")]


def test_a_quota_error_does_not_rule_out_a_fallback_that_asks_for_less():
    sim = Sim(durations=FIXED, quota={"regional_cpus": 8})
    fallbacks = [B, {"location": F, "num_nodes": 1}]
    keys = {"machine_type": "e2-standard-4", "num_nodes": 3, "retry_on": ["quota_location"]}
    run = sim.up(spec(retry_locations=fallbacks, **keys)).wait()
    assert trail(run) == [(A, "quota_location"), (F, "won")]


def test_a_wildcard_means_the_zones_that_are_up_and_offer_what_is_asked_for():
    zones = {B: {"status": "DOWN"}, "us-central1-c": {"accelerators": []}}
    gpu = {"machine_type": "n1-standard-4", "accelerators": "type=nvidia-tesla-t4,count=1"}
    sim = Sim(durations=FIXED, zones=zones)
    assert locations(sim.up(spec(retry_locations=["us-central1-*"], **gpu)).wait()) == [A, F]
    plain = sim.up(spec(retry_locations=["us-central1-*"]), "plain").wait()
    assert locations(plain) == [A, "us-central1-c", F]


@pytest.mark.parametrize("slow", [False, True])
def test_a_listed_zone_that_the_stockout_says_has_capacity_goes_next(slow):
    sim = Sim(durations=FIXED)
    sim.cloud.stockout(A, slow=slow, zones_with_capacity=["us-central1-c", F])
    run = sim.up(spec(retry_locations=[B, F])).wait()
    assert [where for where, _ in trail(run)] == [A, F]


@pytest.mark.slow
@pytest.mark.parametrize(
    "profiles",
    [[{"count": 5}], [{"count": 5, "colocate": False}], [{"name": name} for name in "abcde"]],
    ids=["one group", "groups of one", "profiles"],
)
def test_creates_that_collided_on_a_subnet_go_again_in_turns(profiles):
    sim = Sim(durations=FIXED, subnet_busy="10s")
    run = sim.up(spec(*profiles, timing={"poll": "20s"})).wait()
    assert (run.state, sim.where()) == ("ready", [A] * 5)

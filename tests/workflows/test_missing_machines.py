"""An instance group that gains no machine is evidence of a stockout, and of nothing else."""

import json

import pytest

from tests.support.pools import GPU, tries, with_pools
from tests.support.runs import FIXED, A, B, trail
from tests.support.virtual import Sim, spec

MINUTE = 60
DURATIONS = {**FIXED, "first_vm": "50s", "pool_create": "2m"}
PEERED = {"private_nodes": True, "master_range": "172.16.0.0/28"}
NOT_REGISTERED = (
    "All cluster resources were brought up, but: only 0 nodes out of 3 have registered."
)


def new_sim(durations=(), **scenario):
    return Sim(durations={**DURATIONS, **dict(durations)}, **scenario)


@pytest.fixture
def sim():
    return new_sim()


def minutes_to_second_attempt(run):
    first, second = run.attempts[:2]
    return int((second.started_at - first.started_at) / MINUTE)


def rewrite_groups(sim, rewrite):
    """`rewrite` takes the seconds that have passed, and returns the fields to replace."""
    began = sim.now

    def rewritten(body):
        return {**body, **rewrite(sim.now - began)} if "targetSize" in body else body

    sim.rewrite_replies("compute.get", rewritten)


def lacking(count):
    return {"targetSize": 3, "currentActions": {"creating": count, "none": 3 - count}}


def noted(sim):
    (board,) = (data for name, (data, _) in sim.objects.items() if name.startswith("stockouts"))
    return [(note["location"], note["machines"]) for note in json.loads(board)["stockouts"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "minutes"),
    [
        ({}, 4),
        ({"timing": {"poll": "2s"}}, 4),
        ({"timing": {"poll": "10s"}}, 8),
        ({"machine_type": "n1-standard-4", "accelerators": "nvidia-tesla-t4"}, 8),
        ({"machine_type": "g2-standard-8"}, 8),
        ({"machine_type": "ct5lp-hightpu-4t"}, 8),
    ],
)
def test_the_next_location_starts_when_no_machine_has_come_for_long(sim, keys, minutes):
    sim.cloud.fail(A, "silent_stockout")
    # Only one zone of a region has this TPU.
    second = "us-west4-a" if keys.get("machine_type", "").startswith("ct") else B
    run = sim.up(spec(**keys, retry_locations=[second])).wait()
    assert trail(run) == [(A, "abandoned"), (second, "won")]
    assert minutes_to_second_attempt(run) == minutes


def test_on_a_fast_emulator_the_wait_shrinks_with_the_poll():
    sim = new_sim(speed=100)
    sim.cloud.fail(A, "silent_stockout")
    first, second = sim.up(spec(timing={"poll": "0.1s"})).wait().attempts
    assert 4.8 < second.started_at - first.started_at < 10


def test_gke_s_closing_words_are_then_the_stockout(sim):
    sim.cloud.fail(A, "silent_stockout", after="5m")
    run = sim.up(spec(retry_locations=[])).wait()
    assert (trail(run), run.exhausted) == ([(A, "stockout")], True)
    assert run.attempts[0].failure.message.startswith(
        "Compute lists no error, but 3 of 3 e2-medium machines are missing in us-central1-a, and "
        "none has come for 4m"
    )
    assert run.attempts[0].failure.message.endswith("running 0, transitioning 3. Current errors: .")


def test_a_create_that_ended_while_no_up_ran_is_a_stockout_by_its_missing_machines(sim):
    sim.cloud.fail(A, "silent_stockout")
    first = sim.up(spec())
    sim.pass_time(MINUTE)
    first.kill()
    sim.pass_time(45 * MINUTE)
    assert trail(sim.up(spec()).wait()) == [(A, "stockout"), (B, "won")]
    assert [zone for zone, _ in noted(sim)] == [A]


def test_a_poll_that_is_too_long_for_evidence_still_moves_a_pool_on(sim):
    sim.cloud.fail(A, "silent_stockout", machine_type=GPU["machine_type"])
    run = sim.up(with_pools(timing={"poll": "1m"})).wait()
    assert tries(run) == [(A, "stockout"), (B, "won")]


@pytest.mark.slow
def test_only_the_starved_zone_of_a_region_is_noted(sim):
    sim.cloud.fail(B, "silent_stockout")
    sim.up(spec(location="us-central1", retry_locations=["us-east1"])).wait()
    assert noted(sim) == [(B, "e2-medium")]


@pytest.mark.slow
def test_a_group_that_stops_short_is_evidence_too(sim):
    sim.cloud.fail(A, "silent_stockout", machines=2)
    run = sim.up(spec()).wait()
    assert "1 of 3 e2-medium machines are missing" in run.clusters[0].evidence


@pytest.mark.slow
def test_a_pool_moves_on_by_itself(sim):
    sim.cloud.fail(A, "silent_stockout", pool="gpu")
    run = sim.up(with_pools(timing={"poll": "10s"})).wait()
    assert (tries(run), trail(run)) == ([(A, "lost"), (B, "won")], [(A, "won")])
    assert int((run.pools[1].started_at - run.pools[0].started_at) / MINUTE) == 16
    assert noted(sim) == [(A, "g2-standard-8+nvidia-l4")]


@pytest.mark.slow
def test_a_pool_s_closing_words_are_the_stockout(sim):
    sim.cloud.fail(A, "silent_stockout", pool="cpu", after="5m")
    run = sim.up(with_pools({**GPU, "name": "cpu", "machine_type": "n2-standard-4"})).wait()
    assert run.state == "ready"
    assert run.pools[0].failure.message.endswith("Current errors: .")


@pytest.mark.parametrize(
    ("scenario", "keys"),
    [
        ({"durations": {"first_vm_peered": "249s"}}, PEERED),
        ({"durations": {"create": "9m", "next_vm": "200s"}}, {}),
        ({"durations": {"create": "7m", "first_vm": "6m"}, "instance_groups_after": "3m"}, {}),
        ({"durations": {"first_vm": "200s"}}, {"timing": {"poll": "2s"}}),
    ],
    ids=["peered", "one by one", "named late", "fast poll"],
)
def test_a_slow_healthy_create_costs_no_second_cluster(scenario, keys):
    assert trail(new_sim(**scenario).up(spec(**keys)).wait()) == [(A, "won")]


@pytest.mark.parametrize(
    "group_at",
    [
        lambda seconds: {},
        lambda seconds: {"currentActions": {"recreating": 3}},
        lambda seconds: {"currentActions": {"verifying": 3}},
        lambda seconds: {"targetSize": 0, "currentActions": {}},
        lambda seconds: lacking(3 * (seconds > 100)),
        lambda seconds: {"currentActions": {"creating": "3"}},
    ],
    ids=["running", "recreating", "verifying", "no target", "made again", "malformed"],
)
def test_a_broken_bring_up_fails_with_its_own_error(sim, group_at):
    rewrite_groups(sim, group_at)
    sim.cloud.fail(A, "nodes_not_registered", after="7m")
    assert trail(sim.up(spec()).wait()) == [(A, "bringup")]


@pytest.mark.parametrize("listed", [False, True])
def test_late_machines_withdraw_the_evidence_for_good(sim, listed):
    late = {"machines_after": "5m", "compute_shows": listed, "conditions_show": listed}
    sim.cloud.fail(A, "slow_stockout", after="7m", message=NOT_REGISTERED, **late)
    up = sim.up(spec(retry_locations=[]))
    sim.pass_time(4.75 * MINUTE)
    assert sim.ledger().clusters[0].evidence
    sim.pass_time(1.75 * MINUTE)
    assert (sim.ledger().clusters[0].evidence, sim.ledger().clusters[0].creating) == (None, True)
    assert any(line.endswith("no longer shows a stockout") for line in up.said("notice"))


def test_machines_that_came_while_no_up_ran_leave_a_broken_bring_up_its_class():
    sim = new_sim({"first_vm": "6m"})
    sim.cloud.fail(A, "nodes_not_registered", after="8m")
    up = sim.up(spec(retry_locations=[]))
    sim.pass_time(5 * MINUTE)
    up.kill()
    assert sim.ledger().clusters[0].evidence
    sim.pass_time(5 * MINUTE)
    assert trail(sim.up(spec(retry_locations=[])).wait()) == [(A, "bringup")]


@pytest.mark.slow
def test_a_starved_sibling_does_not_hide_a_broken_bring_up(sim):
    sim.cloud.fail(A, "silent_stockout", times=1)
    sim.cloud.fail(A, "nodes_not_registered", after="6m")
    assert sim.up(spec(count=2)).wait().failure.error_class == "bringup"


@pytest.mark.slow
def test_a_resumed_run_finds_the_evidence_by_its_own_readings(sim):
    sim.cloud.fail(A, "silent_stockout")
    up = sim.up(spec())
    sim.pass_time(2 * MINUTE)
    up.kill()
    sim.pass_time(MINUTE)
    assert minutes_to_second_attempt(sim.up(spec()).wait()) == 7


@pytest.mark.parametrize("call", ["get", "listErrors"])
def test_there_is_no_evidence_while_compute_does_not_answer(sim, call):
    sim.cloud.fail(A, "silent_stockout", after="6m")
    sim.cloud.fault(f"instanceGroupManagers.{call}", status=503, skip=3)
    assert trail(sim.up(spec()).wait()) == [(A, "unknown")]


@pytest.mark.parametrize("listed_after", ["1m", "5m"])
def test_machines_that_a_quota_withholds_are_no_evidence(listed_after):
    sim = new_sim({"compute_shows": listed_after})
    sim.cloud.fail(A, "quota", refused=False, after="7m")
    run = sim.up(spec(retry_locations=[])).wait()
    assert (trail(run), run.clusters[0].evidence) == ([(A, "quota_location")], None)


def test_flex_start_machines_may_wait_in_their_queue():
    sim = new_sim({"create": "10m"})
    rewrite_groups(sim, lambda seconds: lacking(3))
    pool = {"name": "flex", "machine_type": "g2-standard-8", "flex_start": True}
    sim.rewrite_replies(
        "clusters.get", lambda cluster: {**cluster, "nodePools": cluster["nodePools"][1:]}
    )
    assert trail(sim.up(spec(node_pools=[pool])).wait()) == [(A, "won")]


@pytest.mark.slow
def test_a_hundred_starved_clusters_are_noticed_as_soon_as_one_and_with_few_calls(sim):
    sim.cloud.fail(A, "silent_stockout")
    up = sim.up(spec(count=100))
    sim.pass_time(5 * MINUTE)
    up.kill()
    assert minutes_to_second_attempt(sim.ledger()) == 4
    asked = [one for one in sim.cloud.requests if one.call.startswith("instanceGroupManagers")]
    assert len(asked) / 5 < 30


def test_clusters_that_have_their_machines_share_one_ask_in_three_polls():
    sim = new_sim({"create": "10m"})
    began = sim.now
    sim.up(spec(count=10)).wait()
    asks = [one.at - began for one in sim.cloud.requests if one.call == "instanceGroupManagers.get"]
    assert len([at for at in asks if 3 * MINUTE <= at < 8 * MINUTE]) in range(18, 22)


def test_an_error_is_still_noticed_after_a_group_has_had_its_machines():
    sim = new_sim({"create": "20m"})
    exhausted = {"items": [{"error": {"code": "ZONE_RESOURCE_POOL_EXHAUSTED"}}]}
    lost_at = sim.now + 3 * MINUTE

    def one_lost(body):
        if sim.now < lost_at:
            return body
        return {**body, **lacking(1)} if "targetSize" in body else exhausted

    sim.rewrite_replies("compute.get", one_lost)
    up = sim.up(spec(count=4))
    sim.pass_time(5 * MINUTE)
    up.kill()
    assert minutes_to_second_attempt(sim.ledger()) == 3

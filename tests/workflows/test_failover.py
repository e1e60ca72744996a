import pytest

from tests.support.runs import FIXED, A, B, C, trail
from tests.support.virtual import PROJECT, Sim, spec


@pytest.fixture
def sim():
    return Sim(durations=FIXED)


def test_a_location_with_capacity_gets_one_create_per_cluster(sim):
    run = sim.up(spec(count=2)).wait()
    assert (run.state, sim.where()) == ("ready", [A, A])
    assert len(sim.calls("clusters.create")) == 2


def test_a_stockout_moves_the_whole_group_without_waiting_for_the_sibling(sim):
    sim.cloud.stockout(A, skip=1)
    up = sim.up(spec(count=2))
    run = up.wait()
    assert trail(run) == [(A, "stockout"), (B, "won")]
    assert up.ready_at - up.started_at < 30 + 300 + 15
    assert sim.where() == [B, B]
    assert up.said("attempt_failed")[0].startswith(f"app: {A} is out of e2-medium (stockout after")


@pytest.mark.slow
def test_without_colocate_only_the_failed_cluster_moves(sim):
    sim.cloud.stockout(A, skip=1)
    sim.up(spec(count=2, colocate=False)).wait()
    assert sim.where() == [A, B]
    assert len(sim.cloud.history) == 3


def test_profiles_fail_over_independently(sim):
    sim.cloud.stockout(A, name_prefix="gpu")
    sim.up(spec({"name": "gpu"}, {"name": "web"})).wait()
    alive = [one for one in sim.cloud.clusters() if one.status == "RUNNING"]
    assert {one.name[:3]: one.location for one in alive} == {"gpu": B, "web": A}


def test_a_location_may_be_listed_twice(sim):
    sim.cloud.stockout(A, times=1)
    run = sim.up(spec(retry_locations=[A])).wait()
    assert trail(run) == [(A, "stockout"), (A, "won")]


@pytest.mark.slow
def test_running_out_of_locations_lists_each_with_its_cause(sim):
    sim.cloud.stockout("us-central1-*")
    sim.cloud.fail(C, "apiserver_unhealthy")
    run = sim.up(spec(retry_on=["stockout", "bringup"])).wait()
    assert (run.state, run.exhausted, sim.where()) == ("failed", True, [])
    lines = run.failure.message.splitlines()
    assert [line.split(" after ")[0] for line in lines] == [
        "app is out of locations:",
        f"  {A}: stockout",
        f"  {B}: stockout",
        f"  {C}: bringup",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["apiserver_unhealthy", "nodes_not_registered"])
@pytest.mark.parametrize(("retry_on", "left"), [(["stockout"], []), (["stockout", "bringup"], [B])])
def test_a_broken_bring_up_is_retried_only_by_choice(sim, kind, retry_on, left):
    sim.cloud.fail(A, kind)
    run = sim.up(spec(retry_on=retry_on)).wait()
    assert (trail(run)[0], run.exhausted, sim.where()) == ((A, "bringup"), False, left)


def test_a_given_retry_on_replaces_the_default(sim):
    sim.cloud.stockout(A)
    assert trail(sim.up(spec(retry_on=["bringup"])).wait()) == [(A, "stockout")]


@pytest.mark.parametrize("refused", [True, False])
@pytest.mark.parametrize(
    ("kind", "error_class"),
    [
        ("permission", "permission"),
        ("quota", "quota_location"),
        ("ip_space", "network"),
        ("unsupported_machine_type", "unsupported_location"),
    ],
)
def test_other_errors_fail_at_once(sim, kind, error_class, refused):
    sim.cloud.fail(A, kind, refused=refused)
    run = sim.up(spec()).wait()
    assert (run.state, trail(run), sim.where()) == ("failed", [(A, error_class)], [])


def test_a_permanent_error_outranks_a_sibling_s_stockout(sim):
    sim.cloud.stockout(A, times=1, compute_shows=False)
    sim.cloud.fail(A, "permission", refused=False)
    assert trail(sim.up(spec(count=2)).wait()) == [(A, "permission")]


@pytest.mark.slow
def test_one_failed_profile_rolls_back_the_others(sim):
    sim.cloud.fail(A, "apiserver_unhealthy", name_prefix="bad")
    run = sim.up(spec({"name": "good"}, {"name": "bad"})).wait()
    assert (run.state, sim.where()) == ("failed", [])


@pytest.mark.slow
def test_keep_on_failure_keeps_the_evidence_but_not_the_redundant(sim):
    sim.cloud.stockout(A)
    sim.cloud.fail(B, "apiserver_unhealthy")
    run = sim.up(spec(), keep_on_failure=True).wait()
    assert (run.state, sim.where()) == ("failed", [B])


def test_a_retry_pattern_moves_the_profile(sim):
    sim.cloud.fail(A, "custom", message="The flux capacitor is offline.")
    run = sim.up(spec(retry_patterns=["flux.*offline"])).wait()
    assert trail(run) == [(A, "custom"), (B, "won")]


def test_a_name_never_decides_a_class(sim):
    sim.cloud.fail(A, "custom", message="Cluster gce-stockout could not be made.")
    run = sim.up(spec(name="gce-stockout", exact_name=True)).wait()
    assert trail(run) == [(A, "unknown")]


def test_a_quota_error_skips_the_locations_that_share_the_quota(sim):
    sim.cloud.fail("us-central1-*", "quota")
    run = sim.up(spec(retry_on=["quota_location"])).wait()
    assert trail(run) == [(A, "quota_location"), (C, "won")]


def test_a_passing_fault_that_ends_a_create_is_repeated_in_place_twice(sim):
    sim.cloud.fail(A, "custom", message="The service is currently unavailable.")
    run = sim.up(spec()).wait()
    assert (run.state, trail(run), sim.where()) == ("failed", [(A, "transient")] * 3, [])


def test_a_throttled_create_waits_as_long_as_it_is_told(sim):
    sim.cloud.fault("clusters.create", status=429, retry_after=40, times=2)
    run = sim.up(spec()).wait()
    first, second, third = (request.at for request in sim.calls("clusters.create"))
    assert min(second - first, third - second) >= 40
    assert trail(run) == [(A, "won")]


def test_repeats_of_a_create_are_bounded(sim):
    sim.cloud.fault("clusters.create", status=503)
    run = sim.up(spec()).wait()
    assert (trail(run), len(sim.calls("clusters.create"))) == ([(A, "transient")], 8)
    assert all(record.gone for record in run.clusters)


@pytest.mark.parametrize("fault", [{"status": 503}, {"status": 403}, {"kind": "garbage"}])
@pytest.mark.parametrize("call", ["operations.get", "clusters.get"])
def test_failed_polls_never_fail_an_attempt(sim, call, fault):
    sim.cloud.fault(call, times=50, **fault)
    assert trail(sim.up(spec()).wait()) == [(A, "won")]


def test_a_stockout_is_still_seen_with_operations_unreadable(sim):
    sim.cloud.stockout(A)
    sim.cloud.fault("operations.*", status=403)
    assert trail(sim.up(spec()).wait()) == [(A, "stockout"), (B, "won")]


@pytest.mark.parametrize("limit", ["timeout", "ttl"])
def test_up_gives_up_in_time_and_says_what_it_was_waiting_for(sim, limit):
    run = sim.up(spec(**{limit: "2m"})).wait()
    assert (run.failure.error_class, run.exhausted, sim.where()) == ("timeout", True, [])
    head, line = run.failure.message.splitlines()
    assert f"(`{limit}`)" in head
    assert line == f"  {run.clusters[0].name} in {A}: creating"


def test_the_version_is_resolved_in_each_location():
    versions = [
        {"location": A, "available": ["1.30.9-gke.1", "1.31.2-gke.1"]},
        {"location": B, "available": ["1.30.4-gke.7", "1.30.10-gke.2"]},
    ]
    sim = Sim(versions=versions)
    sim.cloud.stockout(A)
    sim.up(spec(version="1.30")).wait()
    asked = [one.body["initialClusterVersion"] for one in sim.cloud.history]
    assert asked == ["1.30.9-gke.1", "1.30.10-gke.2"]


def test_a_version_that_a_location_lacks_creates_nothing_there(sim):
    run = sim.up(spec(version="1.9")).wait()
    assert (trail(run), sim.cloud.history) == ([(A, "unsupported_location")], [])


@pytest.mark.slow
def test_names_are_unique_valid_and_keep_their_index(sim):
    run = sim.up(spec(name="x" * 37, count=11)).wait()
    names = [record.name for record in run.clusters]
    assert (len(set(names)), max(map(len, names))) == (11, 39)
    assert names[10][:-7].endswith("x-10")


def test_a_long_name_keeps_its_builds_id_as_the_notice_says(sim):
    long = spec(name="rox-ci-qa-e2e-1873456789012345678")
    (record,) = sim.up(long).wait().clusters
    assert record.name[:-7] == "rox-ci-qa-e--1873456789012345678"
    assert f"is called {record.name[:-7]}-XXXXXX." in long.notices[0]


@pytest.mark.slow
def test_a_cluster_deleted_from_outside_fails_the_run(sim):
    sim.cloud.fail(A, "late_capacity", name_prefix="slow", after="35m", machines_after="1m")
    up = sim.up(spec({"name": "slow"}, {"name": "quick"}))
    sim.pass_time(600)
    sim.cloud.remove_cluster(PROJECT, A, sim.ledger().clusters[1].name)
    run = up.wait()
    assert (run.state, run.failure.error_class, sim.where()) == ("failed", "not_found", [])


def test_a_heartbeat_comes_each_minute(sim):
    up = sim.up(spec())
    up.wait()
    assert up.said("heartbeat") == [
        f"still at work after {n}m: 1 creating in {A}" for n in range(1, 6)
    ]


@pytest.mark.slow
def test_a_sibling_that_vanishes_while_it_waits_is_not_handed_over(sim):
    sim.cloud.fail(A, "late_capacity", after="9m", compute_shows=False, skip=1)
    up = sim.up(spec(count=2))
    sim.pass_time(6 * 60)
    sim.cloud.remove_cluster(PROJECT, A, sim.cloud.history[0].name)
    assert (up.wait().failure.error_class, sim.where()) == ("not_found", [])


def test_being_locked_out_for_good_is_a_permission_error_and_no_timeout(sim):
    sim.cloud.fault("*.get", status=403)
    up = sim.up(spec())
    run = up.wait()
    assert (run.failure.error_class, run.exhausted) == ("permission", False)
    assert up.ended_at - up.started_at < 6 * 60


@pytest.mark.parametrize(
    "damage",
    [
        {"status": "DEGRADED", "conditions": [{"code": "GCE_STOCKOUT"}]},
        {"nodePools": [{"status": "ERROR", "conditions": [{"code": "GCE_STOCKOUT"}]}]},
        {"nodePools": [{}, {"status": "ERROR", "statusMessage": "[GCE_STOCKOUT]: no machines"}]},
    ],
)
def test_a_cluster_that_gke_calls_broken_fails_although_its_operation_is_clean(sim, damage):
    def rewrite(cluster):
        broken = cluster.get("status") == "RUNNING" and cluster.get("location") == A
        return {**cluster, **damage} if broken else cluster

    sim.rewrite_replies("clusters.get", rewrite)
    assert trail(sim.up(spec()).wait()) == [(A, "stockout"), (B, "won")]


def test_the_cause_is_told_before_the_rollback_waits(sim):
    up = sim.up(spec(timeout="1m"))
    sim.pass_time(70)
    assert up.said("warning")[0].startswith(
        "rolling back, and waiting for creates until they are 10m old: Not ready after 1m"
    )


def test_an_exact_name_that_cannot_be_freed_fails_with_the_reason(sim):
    sim.cloud.stockout(A, times=1)
    sim.cloud.fault("clusters.delete", status=403)
    run = sim.up(spec(exact_name=True, retry_locations=[A])).wait()
    assert trail(run) == [(A, "stockout"), (A, "already_exists")]
    assert "does not have permission" in run.failure.message

"""A run adds its pools to somebody else's cluster, and takes only those away again."""

import sys

import pytest

from provisioner.errors import UsageError
from provisioner.resources.by_label import SearchLimits, find_run
from provisioner.results import Run
from tests.support.existing import SHARED, cluster_writes, shared_sim, visit, visitors, writes
from tests.support.pools import GPU, L4, A, B, pool_sim, tries
from tests.support.virtual import PROJECT, spec

CPU = {"name": "cpu", "num_nodes": 1}
EAST = "us-east1-c"
ELSEWHERE = [{"location": EAST, "existing_cluster": "east"}]


@pytest.fixture
def sim():
    with shared_sim() as sim:
        yield sim


def test_a_pool_is_added_with_its_marks_and_down_takes_only_that(sim):
    run = sim.up(visit(CPU), readiness=True).wait()
    (pool,), (record,) = visitors(sim), run.pools
    assert run.state == "ready"
    assert pool.name == f"cpu-{record.token[:8]}"
    assert pool.config["resourceLabels"]["provision-token"] == record.token
    assert "provision-expires" not in pool.config["resourceLabels"]
    assert pool.config["labels"] == {
        "provision-pool": "cpu",
        "provision-run": "run",
        "provision-expires": str(run.expires_at),
    }
    taint = {"key": "provision-run", "value": "run", "effect": "NO_SCHEDULE"}
    assert pool.config["taints"] == [taint]

    compute_calls = len([one for one in sim.cloud.requests if "compute" in one.path])
    cleanup = sim.down().wait()
    assert cleanup.ok
    assert (cleanup.clusters, [one.name for one in cleanup.pools]) == ((), [pool.name])
    assert [one.name for one in sim.cloud.clusters()[0].pools] == ["default-pool"]
    assert sim.ledger().finished(sim.now)
    assert cluster_writes(sim) == []
    assert len([one for one in sim.cloud.requests if "compute" in one.path]) == compute_calls


@pytest.mark.parametrize(
    ("taints", "keys"), [(["team=ml:NoSchedule"], ["team"]), ([], []), (None, ["provision-run"])]
)
def test_a_pools_own_taints_replace_the_runs(sim, taints, keys):
    sim.up(visit({**CPU, "taints": taints})).wait()
    assert [taint["key"] for taint in visitors(sim)[0].config.get("taints", ())] == keys


def test_a_run_id_that_no_node_label_could_hold_is_mended(sim):
    up = sim.up(visit(CPU), "job-")
    up.wait()
    assert visitors(sim)[0].config["labels"]["provision-run"] == "job-X"
    assert up.session.run.clusters[0].node_selector == {"provision-run": "job-X"}


def test_with_no_pools_the_cluster_is_only_checked_and_handed_over(sim):
    up = sim.up(visit(node_pools=[]), readiness=True)
    assert up.wait().state == "ready"
    (cluster,) = up.session.run.clusters
    assert (cluster.name, cluster.context, cluster.state) == (SHARED, "app", "ready")
    assert (cluster.node_selector, cluster.tolerations) == ({}, [])
    assert sim.down().wait().ok
    assert sim.ledger().finished(sim.now)
    assert writes(sim) == []


def make_broken(sim):
    sim.cloud.add_cluster(PROJECT, A, "theirs").status = "ERROR"


def make_autopilot(sim):
    sim.cloud.add_cluster(PROJECT, "us-central1", "theirs", body={"autopilot": {"enabled": True}})


@pytest.mark.parametrize(
    ("make", "location", "words"),
    [
        (lambda sim: None, A, f"There is no cluster theirs in {A} of project {PROJECT}."),
        (make_broken, A, "theirs has the status ERROR"),
        (make_autopilot, "us-central1", "theirs is an Autopilot cluster"),
        (lambda sim: sim.cloud.deny("container.clusters.get"), A, "theirs cannot be read"),
    ],
)
def test_an_unusable_cluster_fails_at_once_and_no_profile_creates_anything(make, location, words):
    with pool_sim() as sim:
        make(sim)
        theirs = {"existing_cluster": "theirs", "location": location, "retry_locations": []}
        up = sim.up(spec({"name": "new"}, {**theirs, "node_pools": [CPU]}), keep_on_failure=True)
        run = up.wait()
        assert run.state == "failed"
        assert words in run.failure.message
        assert up.ended_at - up.started_at < 10
        assert writes(sim) == []
        assert sim.ledger().finished(sim.now)


def test_a_starved_pool_moves_on_and_its_failed_try_is_deleted(sim):
    sim.cloud.stockout(A, machine_type=L4)
    run = sim.up(visit(), wait_cleanup=True).wait()
    assert tries(run) == [(A, "stockout"), (B, "won")]
    assert [pool.zones for pool in visitors(sim)] == [(B,)]


@pytest.mark.slow
def test_a_pool_that_is_out_of_choices_moves_to_the_next_cluster_with_its_siblings(sim):
    sim.cloud.add_cluster(PROJECT, EAST, "east")
    sim.cloud.stockout("us-central1-*", machine_type=L4)
    up = sim.up(visit(CPU, GPU, retry_locations=ELSEWHERE), wait_cleanup=True)
    up.wait()
    assert [cluster.name for cluster in up.session.run.clusters] == ["east"]
    assert [len(cluster.pools) for cluster in sim.cloud.clusters()] == [1, 3]
    assert cluster_writes(sim) == []


@pytest.mark.slow
def test_when_every_cluster_is_empty_the_error_names_each_and_nothing_stays(sim):
    sim.cloud.add_cluster(PROJECT, EAST, "east")
    sim.cloud.stockout("*", machine_type=L4)
    run = sim.up(visit(CPU, GPU, retry_locations=ELSEWHERE)).wait()
    assert (run.state, run.exhausted) == ("failed", True)
    assert f"  {SHARED} in {A}: stockout" in run.failure.message
    assert f"  east in {EAST}: stockout" in run.failure.message
    assert visitors(sim) == []


def test_a_missing_cluster_that_only_a_hedge_tried_does_not_fail_the_run(sim):
    run = sim.up(visit(CPU, retry_locations=ELSEWHERE, hedge_after="10s")).wait()
    assert [attempt.outcome for attempt in run.attempts] == ["won", "failed"]


@pytest.mark.slow
def test_another_jobs_failed_pool_does_not_make_the_cluster_unusable():
    with shared_sim(pools={"cluster_after_failure": "ERROR"}) as sim:
        sim.cloud.fail(A, "internal", machine_type=L4)
        assert sim.up(visit(), "other", keep_on_failure=True).wait().state == "failed"
        assert sim.up(visit(CPU), readiness=True).wait().state == "ready"


@pytest.mark.slow
def test_a_busy_cluster_is_waited_out(sim):
    sim.cloud.start_maintenance(PROJECT, A, SHARED, "25m", "upgrade")
    assert sim.up(visit(CPU, timeout="40m")).wait().state == "ready"
    sim.cloud.start_maintenance(PROJECT, A, SHARED, "25m", "upgrade")
    assert sim.down().wait().ok
    assert visitors(sim) == []


def test_a_cluster_that_stays_busy_ends_at_the_timeout(sim):
    sim.cloud.start_maintenance(PROJECT, A, SHARED, "2h", "upgrade")
    up = sim.up(visit(CPU, timeout="10m"))
    run = up.wait()
    assert (run.failure.error_class, up.ended_at - up.started_at < 610) == ("timeout", True)
    assert "GKE refuses its create for now" in run.failure.message
    assert sim.ledger().finished(sim.now)


@pytest.mark.slow
@pytest.mark.parametrize("pools", [{}, {"concurrent_operations": 5}, {"side_by_side": False}])
def test_twenty_jobs_share_a_cluster(pools):
    with shared_sim(pools=pools) as sim:
        ups = [
            sim.up(visit(CPU, timeout="90m", timing={"poll": "30s"}), f"job-{n}") for n in range(20)
        ]
        assert [up.wait().state for up in ups] == ["ready"] * 20
        downs = [sim.down(f"job-{n}") for n in range(1, 20)]
        assert all(down.wait().ok for down in downs)
        assert [pool.config["labels"]["provision-run"] for pool in visitors(sim)] == ["job-0"]


def test_a_repeated_up_keeps_the_pool_and_renews_its_expiry(sim):
    first = sim.up(visit(CPU), readiness=True).wait()
    sim.pass_time(600)
    again = sim.up(visit(CPU), readiness=True).wait()
    (pool,) = visitors(sim)
    assert (again.state, again.started_at) == ("ready", first.started_at)
    assert int(pool.config["labels"]["provision-expires"]) == again.expires_at > first.expires_at
    assert len(sim.calls("nodePools.create")) == 1


def test_a_changed_spec_is_refused_and_the_pool_stays(sim):
    sim.up(visit(CPU)).wait()
    with pytest.raises(UsageError, match="The spec has changed"):
        sim.up(visit(GPU)).wait()
    assert len(visitors(sim)) == 1


def test_a_run_whose_pool_was_deleted_from_outside_starts_afresh(sim):
    first = sim.up(visit(CPU)).wait()
    sim.cloud.remove_pool(PROJECT, A, SHARED, first.pools[0].name)
    assert sim.up(visit(CPU)).wait().state == "ready"
    assert len(visitors(sim)) == 1


def test_down_succeeds_when_the_owner_has_deleted_the_cluster(sim):
    sim.up(visit(CPU)).wait()
    sim.cloud.remove_cluster(PROJECT, A, SHARED)
    assert sim.down().wait().ok
    assert sim.ledger().finished(sim.now)


@pytest.mark.slow
@pytest.mark.parametrize("pools", [[], [CPU, GPU]])
def test_setup_runs_once_and_teardown_once_before_any_delete(sim, tmp_path, pools):
    def note(word):
        log = f"open({str(tmp_path / 'log')!r}, 'a')"
        script = f"import os; print({word!r}, os.environ['GKE_NODE_SELECTOR'], file={log})"
        return [[sys.executable, "-c", script]]

    visiting = visit(node_pools=pools, setup=note("setup"), teardown=note("teardown"))
    sim.up(visiting).wait()
    down, logged_at_delete = sim.down(spec=visiting), []
    down.step = lambda what: (
        what == "before nodePools.delete"
        and logged_at_delete.append((tmp_path / "log").read_text().count("teardown"))
    )
    assert down.wait().ok
    selector = '{"provision-run":"run"}' if pools else "{}"
    assert (tmp_path / "log").read_text() == f"setup {selector}\nteardown {selector}\n"
    assert logged_at_delete == [1] * len(pools)


def test_a_pool_that_names_no_zones_is_in_those_of_the_cluster(sim):
    sim.cloud.add_cluster(PROJECT, A, "wide", body={"locations": [A, B], "initialNodeCount": 1})
    up = sim.up(visit(CPU, existing_cluster="wide"), readiness=True)
    assert up.wait().state == "ready"
    assert [pool.zones for pool in up.session.run.clusters[0].pools] == [(A, B)]


def test_a_cluster_that_is_deleted_during_up_fails_the_run_at_once(sim):
    up = sim.up(visit(CPU))
    sim.pass_time(30)
    sim.cloud.remove_cluster(PROJECT, A, SHARED)
    assert (up.wait().failure.error_class, up.ended_at - up.started_at < 60) == ("not_found", True)
    assert sim.ledger().finished(sim.now)


@pytest.mark.slow
def test_a_cluster_that_is_still_being_created_is_waited_for():
    with pool_sim() as sim:
        sim.up(spec(name=SHARED, exact_name=True), "host")
        sim.pass_time(30)
        assert sim.up(visit(CPU), readiness=True).wait().state == "ready"


@pytest.mark.slow
def test_by_label_a_visited_cluster_with_the_same_run_id_is_not_the_visitors():
    with pool_sim() as sim:
        host = sim.up(spec(), folder="host").wait().clusters[0]
        sim.objects.clear()
        sim.up(visit(CPU, existing_cluster=host.name)).wait()
        sim.objects.clear()
        limits = SearchLimits(5, sim.now + 60, sim.now + 60)
        found = sim.start(lambda world: find_run(world, "run", {PROJECT: ()}, limits)).wait()
        assert [one.kind for one in found[0].run.resources] == ["existing_cluster", "pool"]


def test_the_tolerations_cover_a_pools_own_taints():
    with shared_sim() as sim:
        run = sim.up(visit({**GPU, "taints": ["team=ml:NoExecute"]})).wait()
        [cluster] = Run.of(run).clusters
        own = {"key": "team", "operator": "Equal", "value": "ml", "effect": "NoExecute"}
        assert cluster.tolerations[1:] == [own]


@pytest.mark.slow
def test_the_down_of_a_visited_run_names_the_pool_that_goes_with_it():
    with shared_sim() as sim:
        [host] = sim.up(spec(), "host").wait().clusters
        [pool] = sim.up(visit(existing_cluster=host.name), "guest").wait().pools
        (down := sim.down("host")).wait()
        assert down.said("warning") == [f"{host.name} takes pool {pool.name} of run guest with it."]

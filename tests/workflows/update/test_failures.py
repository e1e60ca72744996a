"""An update that fails or is stopped leaves the run working, and the same command finishes it."""

from collections import Counter

import pytest

from provisioner.errors import UsageError
from provisioner.gke.transport import ErrorReply, NoReply
from provisioner.results import ExhaustedError, Run, UpError
from tests.support.pools import L4, A
from tests.support.updates import LEAST_READY, REPLICAS, WEB, pools, running
from tests.support.virtual import PROJECT, Wire
from tests.support.workloads import bare_pod, budget, deployment

pytestmark = pytest.mark.slow

SCALED = {"autoscaling": {"min": 2, "max": 4}}
LARGER = pools(disk_size_gb=500)
N2 = "n2-standard-8"


def test_a_stockout_leaves_the_old_pool_untouched():
    with running(failures=[{"kind": "stockout", "machine_type": N2, "times": 1}]) as run:
        error = run.failure(pools(machine_type=N2))
        assert (type(error), error.error_class) == (ExhaustedError, "stockout")
        assert str(error).endswith("Run run is still ready. The same command finishes the update.")
        assert (run.pools(), run.fewest_ready) == ({"default-pool": 2}, REPLICAS)
        assert run.sim.up(pools(), readiness=True).wait().state == "ready"
        run.update(pools(machine_type=N2))
        assert [pool.machine_type for pool in run.cluster.pools] == [N2]


def test_a_pool_that_a_failed_update_has_left_is_listed_and_stops_a_plain_up():
    with running(failures=[{"kind": "stockout", "machine_type": N2}]) as run:
        run.failure(pools({"name": "extra", "machine_type": N2}, disk_size_gb=500))
        [cluster] = Run.of(run.sim.ledger()).clusters
        assert [pool.name for pool in cluster.pools] == ["default-pool"] * 2
        with pytest.raises(UsageError, match="An update of run run did not finish"):
            run.sim.up(pools()).wait()
        run.update(pools())
        assert run.pools() == {"default-pool": 2}


def test_retry_for_goes_round_again():
    failures = [{"kind": "stockout", "machine_type": N2, "times": 2}]
    with running(pools(retry_for="1h"), failures=failures) as run:
        run.update(pools(machine_type=N2, retry_for="1h"))
        assert [pool.machine_type for pool in run.cluster.pools] == [N2]
        assert sum("going round again" in line for line in run.process.said()) == 2


def test_a_create_that_outlasts_the_timeout_is_named_and_then_resumed():
    with running() as run:
        error = run.failure(pools(disk_size_gb=500, timeout="1m"))
        assert error.error_class == "timeout"
        assert "still waiting for the new pools:\n  pool default-pool of app-" in str(error)
        run.update(LARGER)
        assert (run.pools(), len(run.sim.calls("nodePools.create"))) == ({"default-pool*": 2}, 1)


def test_a_new_pool_whose_nodes_are_broken_is_deleted_and_the_old_one_stays():
    with running() as run:
        run.sim.cloud.fail(A, "nodes_not_registered", machine_type=N2)
        assert run.failure(pools(machine_type=N2, timeout="2h")).error_class == "bringup"
        assert (run.pools(), run.fewest_ready) == ({"default-pool": 2}, REPLICAS)


@pytest.mark.parametrize("kind", ["stockout", "slow_stockout"])
def test_a_resize_that_finds_no_machines_is_undone(kind):
    with running() as run:
        run.sim.cloud.fail(A, kind, times=1)
        assert run.failure(pools(num_nodes=5, timeout="1h")).error_class == "stockout"
        assert (run.pools(), run.cluster.pools[0].status) == ({"default-pool": 2}, "RUNNING")
        assert run.sim.up(pools(), readiness=True).wait().state == "ready"
        run.update(pools(num_nodes=5))
        assert run.pools() == {"default-pool": 5}


def test_a_budget_that_never_allows_is_named_and_the_old_pool_goes_back_to_work():
    strict = WEB[0], budget("strict", maxUnavailable=0)
    with running(pools(**SCALED), strict) as run:
        changed, (old,) = pools(**SCALED, disk_size_gb=500, timeout="15m"), run.cluster.pools
        error = run.failure(changed)
        assert error.error_class == "timeout"
        assert "pod default/web-" in str(error)
        assert "disruption budget strict" in str(error)
        run.sim.pass_time(120)
        assert (run.kubectl.cordoned(), old.body["autoscaling"]["enabled"]) == ([], True)
        assert run.sim.janitor().wait().ok
        assert (old.delete_accepted_at, run.fewest_ready) == (None, REPLICAS)
        run.kubectl.delete("PodDisruptionBudget", "strict")
        run.update(changed)
        assert (run.pools(), len(run.sim.calls("nodePools.create"))) == ({"default-pool*": 2}, 1)


@pytest.mark.parametrize("changed", [LARGER, pools(num_nodes=1)], ids=["replace", "shrink"])
def test_a_pod_with_no_controller_stops_it(changed):
    with running(manifests=(*WEB, bare_pod())) as run:
        assert "no controller would bring back pod default/debug" in str(run.failure(changed))
        assert (run.pools()["default-pool"], run.kubectl.cordoned()) == (2, [])
        run.kubectl.delete("Pod", "debug")
        run.update(changed)
        assert run.pools() in ({"default-pool*": 2}, {"default-pool": 1})


def test_a_pool_whose_pods_have_nowhere_to_go_is_not_removed():
    extra = {"name": "extra", "num_nodes": 1, "node_labels": {"disk": "fast"}}
    with running(pools(extra), [deployment("db", 1, nodeSelector={"disk": "fast"})]) as run:
        assert "would suit pod default/db-" in str(run.failure(pools()))
        assert (run.pools()["extra"], run.kubectl.ready("db")) == (1, 1)


def test_a_signal_in_the_drain_uncordons_within_its_time():
    with running(pools(**SCALED)) as run:
        process, at = run.start(pools(**SCALED, disk_size_gb=500)), []
        run.when(
            "after kubernetes.evict".__eq__, lambda: (at.append(run.sim.now), process.signal())
        )
        with pytest.raises(UpError, match="Stopped by a signal"):
            process.wait()
        assert process.ended_at < at[0] + 3
        run.sim.pass_time(120)
        assert (run.kubectl.cordoned(), run.kubectl.ready()) == ([], REPLICAS)
        assert [pool.body["autoscaling"]["enabled"] for pool in run.cluster.pools] == [True, True]


def test_the_old_spec_undoes_an_update_that_was_killed_in_its_drain():
    with running(pools(**SCALED)) as run:
        process = run.start(pools(**SCALED, disk_size_gb=500))
        run.when("after kubernetes.evict".__eq__, process.kill)
        process.wait()
        with pytest.raises(UsageError, match="An update of run run did not finish"):
            run.sim.up(pools(**SCALED)).wait()
        run.update(pools(**SCALED))
        assert (run.pools(), run.kubectl.cordoned()) == ({"default-pool": 2}, [])
        assert run.cluster.pools[0].body["autoscaling"]["enabled"]
        assert run.fewest_ready >= LEAST_READY


def test_the_janitor_spares_a_drained_pool_that_has_workloads_again():
    with running() as run:
        process, (old,) = run.start(LARGER), run.cluster.pools
        run.when(lambda _: any(pool.doom for pool in run.sim.ledger().pools), process.kill)
        process.wait()
        run.kubectl.create(bare_pod(nodeName=run.kubectl.cordoned()[0]))
        (left,) = run.sim.janitor().wait().remaining
        assert "It has workloads" in left.error
        assert "pod default/debug" in left.error
        assert old.delete_accepted_at is None
        run.kubectl.delete("Pod", "debug")
        run.sim.pass_time(60)
        assert run.sim.janitor().wait().ok
        assert run.pools() == {"default-pool*": 2}


@pytest.mark.parametrize("step", ["after nodePools.create", "after kubernetes.evict"])
def test_down_wins(step):
    with running() as run:
        process, downs = run.start(LARGER), []
        run.when(step.__eq__, lambda: downs.append(run.sim.down()))
        with pytest.raises(UpError, match=r"Run run was taken down meanwhile\.$"):
            process.wait()
        assert process.ended_at < downs[0].started_at + 15
        assert (downs[0].wait().ok, run.sim.cloud.clusters()) == (True, [])


def test_a_pool_that_was_deleted_from_outside_is_made_again():
    gpu = {"name": "gpu", "machine_type": L4, "num_nodes": 1}
    with running(pools(gpu)) as run:
        run.sim.cloud.handle("DELETE", f"/v1/{run.cluster.path}/nodePools/gpu")
        run.sim.pass_time(300)
        run.update(pools(gpu))
        assert run.pools() == {"default-pool": 2, "gpu*": 1}


def test_a_pool_that_somebody_added_by_hand_is_never_touched():
    with running() as run:
        body = {"nodePool": {"name": "manual", "initialNodeCount": 1}}
        run.sim.cloud.handle("POST", f"/v1/{run.cluster.path}/nodePools", body)
        run.sim.pass_time(300)
        assert run.failure(pools({"name": "manual"})).error_class == "already_exists"
        run.update(LARGER)
        assert (run.pools(), run.kubectl.cordoned()) == ({"manual": 1, "default-pool*": 2}, [])


def test_a_strangers_cluster_of_the_same_name_is_never_touched():
    with running(pools(exact_name=True), manifests=()) as run:
        run.sim.cloud.handle("DELETE", f"/v1/{run.cluster.path}")
        run.sim.pass_time(900)
        run.sim.cloud.add_cluster(PROJECT, A, "app", {})
        with pytest.raises(UpError, match="app was deleted from outside this run"):
            run.update(pools(exact_name=True, num_nodes=3))
        assert run.sim.calls("nodePools.setSize") == []


@pytest.mark.parametrize("lands", [False, True], ids=["refused", "reply lost"])
def test_passing_faults_of_every_call_are_outlasted(lands, monkeypatch):
    deliver, counts = Wire.deliver, Counter()

    def fail_now_and_then(wire, call, *arguments):
        counts[call] += 1
        if counts[call] % 3 != 1:
            return deliver(wire, call, *arguments)
        if not lands:
            raise ErrorReply(503, {"error": {"code": 503, "status": "UNAVAILABLE"}})
        deliver(wire, call, *arguments)
        raise NoReply("timed out")

    with running(pools({"name": "extra", "num_nodes": 1}, **SCALED)) as run:
        monkeypatch.setattr(Wire, "deliver", fail_now_and_then)
        run.update(pools({"name": "extra", "num_nodes": 2}, **SCALED, disk_size_gb=500))
        assert (run.pools(), run.fewest_ready) == ({"default-pool*": 2, "extra": 2}, LEAST_READY)


@pytest.mark.parametrize(
    "gke",
    [
        {"cancel": "accept"},
        {"cluster_during_operation": "RECONCILING", "autoscaling_locks": "cluster"},
        {"cluster_after_failure": "ERROR", "failed_status": "RUNNING_WITH_ERROR"},
        {"side_by_side": False},
    ],
    ids=str,
)
def test_a_replacement_outlasts_a_slow_stockout_however_gke_behaves(gke):
    with running(pools(**SCALED), pools=gke) as run:
        run.sim.cloud.fail(A, "slow_stockout", machine_type=N2)
        run.update(pools(**SCALED, machine_type=N2, fallbacks=["n2d-standard-8"]))
        run.sim.pass_time(2400)
        assert run.sim.janitor().wait().ok
        assert [pool.machine_type for pool in run.cluster.pools] == ["n2d-standard-8"]
        assert run.fewest_ready == LEAST_READY


def test_a_resize_that_gke_calls_done_without_its_machines_is_no_success():
    with running(pools={"starved_resize": "succeed"}) as run:
        run.sim.cloud.fail(A, "slow_stockout")
        assert "default-pool" in str(run.failure(pools(num_nodes=5)))
        run.update(pools())
        assert run.pools() == {"default-pool": 2}


def test_a_new_pool_that_is_given_up_is_drained_of_the_pods_that_landed_on_it():
    with running(pools(**SCALED)) as run:
        process = run.start(pools(**SCALED, disk_size_gb=500))
        run.when("after nodePools.create".__eq__, process.kill)
        process.wait()
        run.sim.pass_time(300)
        run.kubectl.create(deployment("late", 4))
        run.sim.pass_time(60)
        assert len(run.kubectl.pools_in_use("default")) == 2
        run.update(pools(**SCALED))
        assert (run.pools(), run.kubectl.ready("late")) == ({"default-pool": 2}, 4)
        assert len(run.sim.calls("nodePools.setAutoscaling")) == 1

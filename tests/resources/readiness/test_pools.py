"""A pool that is created on its own is checked once it runs, and only a winner is handed over."""

import pytest

from provisioner.emulator.kubernetes import objects
from tests.support.pools import DURATIONS, GPU, L4, A, B, tries, with_pools
from tests.support.virtual import Sim

CPU = {"name": "cpu", "machine_type": "n2-standard-8", "num_nodes": 2}
TPU = {"name": "tpu", "machine_type": "ct5lp-hightpu-4t", "tpu_topology": "4x4"}
FLEX = {"name": "gpu", "machine_type": L4, "fallbacks": [{"flex_start": True}]}
QUICK = {"readiness": {"timeout": "3m"}}


def sim_with(devices=0, **scenario):
    return Sim(durations={**DURATIONS, "devices": devices}, **scenario)


@pytest.fixture
def sim():
    with sim_with() as sim:
        yield sim


@pytest.fixture
def break_nodes(monkeypatch):
    """Have the nodes never become Ready whose pools' names begin with a prefix, in a zone."""
    healthy = objects.nodes

    def install(prefix, zone=A):
        def nodes(*arguments):
            found = healthy(*arguments)
            for node in found:
                labels = node["metadata"]["labels"]
                in_pool = labels["cloud.google.com/gke-nodepool"].startswith(prefix)
                if in_pool and labels["topology.kubernetes.io/zone"] == zone:
                    node["status"]["conditions"][0] |= {"status": "False", "message": "no CNI"}
            return found

        monkeypatch.setattr(objects, "nodes", nodes)

    return install


def test_pools_start_once_the_cluster_runs_and_the_job_is_ready_soon_after_the_slowest(sim):
    up = sim.up(with_pools(GPU, CPU), readiness=True)
    assert up.wait().state == "ready"
    [cluster] = sim.cloud.clusters()
    _, *pools = cluster.pools
    assert max(pool.created_at for pool in pools) - cluster.ready_at < 7
    assert up.ready_at - max(pool.ready_at for pool in pools) < 10


def test_the_job_waits_for_gpus_that_come_after_their_nodes():
    with sim_with(devices="70s") as sim:
        up = sim.up(with_pools(), readiness=True)
        assert up.wait().state == "ready"
        assert 70 <= up.ready_at - sim.cloud.clusters()[0].pools[1].ready_at < 80


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pools", "cause"),
    [([GPU], "0 of 1 GPU allocatable"), ([TPU, GPU], "0 of 4 TPU chips allocatable")],
)
def test_missing_devices_fail_the_run_and_are_not_retried(sim, pools, cause):
    sim.cloud.withhold_devices(pool=(name := pools[0]["name"]))
    run = sim.up(with_pools(*pools, retry_locations=["us-west4-a"], **QUICK), readiness=True).wait()
    assert (run.state, run.exhausted, tries(run, name)) == ("failed", False, [(A, "bringup")])
    assert cause in run.failure.message
    assert (len(sim.cloud.history), sim.where()) == (1, [])


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"readiness": {"verify": False, "timeout": "3m"}}])
def test_an_inline_pool_is_not_ready_without_its_chips_either(sim, keys):
    sim.cloud.withhold_devices(pool="tpu")
    run = sim.up(with_pools(TPU, **keys), readiness=True).wait()
    assert (run.pools, run.failure.error_class) == ((), "bringup")
    assert "0 of 4 TPU chips allocatable" in run.failure.message


@pytest.mark.slow
def test_a_pool_whose_nodes_are_broken_moves_on_if_the_spec_says_so(sim, break_nodes):
    break_nodes("gpu")
    sim.cloud.fail_delete(pool="gpu")
    run = sim.up(with_pools(retry_on="bringup", **QUICK), readiness=True).wait()
    # The loser's broken node is still in the cluster.
    assert (run.state, tries(run)) == ("ready", [(A, "bringup"), (B, "won")])
    assert len(sim.cloud.clusters()[0].pools) == 3
    assert "no CNI" in run.pools[0].failure.message


@pytest.mark.slow
def test_a_failed_pool_leaves_diagnostics(sim, break_nodes):
    break_nodes("gpu")
    run = sim.up(with_pools(**QUICK), readiness=True).wait()
    folder = f"{run.clusters[0].name}-{run.pools[0].name}"
    [summary] = sim.folders.glob(f"**/diagnostics/{folder}/summary.*")
    assert f"{L4}+nvidia-l4 in {A}" in summary.read_text()
    assert "no CNI" in summary.read_text()


@pytest.mark.slow
def test_a_broken_default_pool_is_the_clusters_failure(sim, break_nodes):
    break_nodes("default")
    run = sim.up(with_pools(**QUICK), readiness=True).wait()
    assert (run.failure.error_class, run.attempts[0].failed_pool) == ("bringup", None)
    assert (tries(run), "no CNI" in run.failure.message) == ([(A, "won")], True)


def test_with_readiness_off_a_pool_is_ready_once_it_runs(sim):
    sim.cloud.withhold_devices(pool="gpu")
    assert sim.up(with_pools(readiness=False), readiness=True).wait().state == "ready"


def test_a_flex_start_pool_is_ready_when_it_exists(sim):
    sim.cloud.stockout(A, machine_type=L4)
    up = sim.up(with_pools(FLEX), readiness=True)
    assert (up.wait().state, tries(up.result)) == ("ready", [(A, "stockout"), (A, "won")])
    flex = sim.cloud.clusters()[0].pools[-1]
    assert (flex.machines, up.ready_at - flex.ready_at < 10) == (0, True)


@pytest.mark.slow
@pytest.mark.parametrize("status", ["RUNNING", "RECONCILING"])
@pytest.mark.parametrize("kind", ["slow_stockout", "stockout"])
def test_a_loser_that_is_stuck_or_being_deleted_does_not_hold_up_the_job(kind, status):
    durations = {**DURATIONS, "devices": 0, "pool_delete": "10m"}
    with Sim(durations=durations, pools={"cluster_during_operation": status}) as sim:
        sim.cloud.fail(A, kind, machine_type=L4, conditions_show=True)
        up = sim.up(with_pools(), readiness=True)
        assert (up.wait().state, up.said("warning")) == ("ready", [])
        _, loser, winner = sim.cloud.clusters()[0].pools
        assert loser.status in ("PROVISIONING", "STOPPING")
        assert up.ready_at - winner.ready_at < 10


@pytest.mark.slow
def test_setup_waits_until_the_pools_are_ready():
    with sim_with(devices="70s") as sim:
        up = sim.up(with_pools(setup=[["true"]]), readiness=True)
        assert up.wait().state == "ready"
        [began] = (event.time for event in up.events if "running setup[0]" in event.message)
        assert began - sim.cloud.clusters()[0].pools[1].ready_at >= 70


@pytest.mark.slow
def test_a_timeout_says_what_a_pools_check_was_waiting_for(sim):
    sim.cloud.withhold_devices(pool="gpu")
    run = sim.up(with_pools(timeout="9m"), readiness=True).wait()
    assert run.failure.error_class == "timeout"
    assert "0 of 1 GPU allocatable" in run.failure.message

"""`up --update` of a run whose pools are in somebody else's cluster."""

import json

import pytest

from provisioner.errors import UsageError
from provisioner.results import UpError
from tests.support.existing import cluster_writes, shared_sim, visit, visitors
from tests.support.pools import A
from tests.support.updates import Running
from tests.support.workloads import bare_pod, deployment

pytestmark = pytest.mark.slow

JOB = {"name": "job", "machine_type": "e2-standard-4", "num_nodes": 2}
OURS = {
    "nodeSelector": {"provision-run": "run"},
    "tolerations": [{"operator": "Exists", "key": "provision-run"}],
}


@pytest.fixture
def run():
    with shared_sim() as sim:
        yield Running(sim, visit(JOB), deployment("train", 2, **OURS), bare_pod("theirs"))
        (theirs, *_) = sim.cloud.clusters()[0].pools
        assert (theirs.name, theirs.delete_accepted_at, theirs.updates) == ("default-pool", None, 0)
        assert cluster_writes(sim) == []


def test_only_the_runs_own_pools_change(run):
    run.sim.up(visit(JOB), "neighbour").wait()
    (_, neighbours) = visitors(run.sim)
    result = run.update(visit({**JOB, "disk_size_gb": 500}, {**JOB, "name": "default-pool"}))
    (kept, *new) = visitors(run.sim)
    assert (kept, [pool.config["diskSizeGb"] for pool in new]) == (neighbours, [500, 100])
    assert [pool.gke_name for pool in result.clusters[0].pools] == [pool.name for pool in new]
    assert {pool.config["labels"]["provision-expires"] for pool in new} == {str(result.expires_at)}
    assert (run.kubectl.ready("train"), run.kubectl.cordoned()) == (2, [])
    assert run.sim.down().wait().ok
    assert visitors(run.sim) == [neighbours]


def test_the_last_pool_can_go_and_come_back(run):
    run.kubectl.delete("Deployment", "train")
    run.update(visit(node_pools=[]))
    assert visitors(run.sim) == []
    run.update(visit(JOB))
    assert len(visitors(run.sim)) == 1


def test_another_cluster_is_refused(run):
    with pytest.raises(UsageError, match=r"also differs in app\.existing_cluster"):
        run.update(visit(JOB, existing_cluster="other"))


@pytest.mark.parametrize("end", ["down", "expiry"])
def test_workloads_do_not_keep_a_drained_pool_beyond_the_runs_end(run, end):
    process = run.start(visit({**JOB, "spot": True}))
    run.when(lambda _: any(pool.doom for pool in run.sim.ledger().pools), process.kill)
    process.wait()
    run.kubectl.create(bare_pod(nodeName=run.kubectl.cordoned()[0]))
    assert not run.sim.janitor().wait().ok
    run.sim.pass_time(2 * 86400 if end == "expiry" else 0)
    assert (run.sim.down() if end == "down" else run.sim.janitor()).wait().ok
    assert visitors(run.sim) == []


def test_a_pool_that_has_lost_its_token_is_left_alone(run):
    (pool,) = visitors(run.sim)
    del pool.config["resourceLabels"]["provision-token"]
    run.cluster.changed()
    with pytest.raises(UpError, match="has lost its provision-token label"):
        run.update(visit({**JOB, "num_nodes": 1}))
    assert (pool.nodes, run.kubectl.cordoned()) == (2, [])


def test_a_ledger_that_calls_a_strangers_pool_inline_proves_nothing(run):
    data, generation = run.sim.objects["runs/run.json"]
    ledger = json.loads(data)
    ledger["resources"][-1] |= {"name": "default-pool", "inline": True}
    run.sim.objects["runs/run.json"] = json.dumps(ledger).encode(), generation
    run.sim.down().wait()
    assert run.sim.calls("nodePools.delete") == []


def test_the_next_run_of_the_id_deletes_a_pool_that_an_update_gave_up(run):
    run.sim.cloud.fail(A, "slow_stockout", machine_type="n2-standard-8")
    run.update(visit({**JOB, "machine_type": "n2-standard-8", "fallbacks": ["n2d-standard-8"]}))
    run.sim.down(until="now").wait()
    run.sim.pass_time(2400)
    run.sim.up(visit(JOB)).wait()
    assert [pool.machine_type for pool in visitors(run.sim)] == [JOB["machine_type"]]

"""`list` shows a run's pools in an existing cluster, and counts their machines once."""

import pytest

from provisioner.fleet import inventory_report
from tests.fleet.test_inventory import take
from tests.support.existing import shared_sim, visit
from tests.support.pools import pool_sim
from tests.support.virtual import PROJECT, spec

CPU = {"name": "cpu", "num_nodes": 2, "machine_type": "e2-standard-4"}


def test_a_pool_is_shown_with_no_ledger_and_its_cluster_is_not():
    with shared_sim() as sim:
        (pool,) = sim.up(visit(CPU, ttl="3h"), "pr-7").wait().pools
        sim.objects.clear()
        sim.pass_time(pool.started_at + 3630 - sim.now)
        inventory = take(sim)
    assert list(inventory_report.lines(inventory, everything=False))[:5] == [
        "NAME          LOCATION       STATE    AGE   LEFT  VCPU-H  EST. $",
        f"{pool.name}  us-central1-a  running   1h  1h59m     8.1    0.27",
        "  pool of shared-ci, 2 x e2-standard-4, run pr-7",
        "",
        "1 pool in ci-project. 8.1 vCPU-hours so far. About $0.27: an estimate from",
    ]
    document = inventory_report.document([PROJECT], [inventory], everything=False)
    assert (document["clusters"], document["not_shown"]) == ([], 1)
    assert [(one["cluster"], one["run_id"]) for one in document["pools"]] == [("shared-ci", "pr-7")]


@pytest.mark.slow
def test_a_run_is_not_charged_for_another_runs_pool_in_its_cluster():
    with pool_sim() as sim:
        host = sim.up(spec(machine_type="n2-standard-2"), "host").wait().clusters[0]
        sim.up(visit(CPU, existing_cluster=host.name)).wait()
        inventory = take(sim)
    assert [one.machines for one in inventory.clusters] == [{"n2-standard-2": 3}]
    assert [one.machines for one in inventory.pools] == [{"e2-standard-4": 2}]


def test_an_autoscaled_pool_gets_no_estimate():
    with shared_sim() as sim:
        sim.up(visit({**CPU, "autoscaling": {"min": 0, "max": 4}})).wait()
        (pool,) = take(sim).pools
    assert pool.estimated_cost is None
    assert pool.why_no_cost == "GKE does not say how many nodes it has now"

"""Visiting pools expire as clusters do, with their ledger or without it."""

import copy
from dataclasses import replace

import pytest

from provisioner.errors import ProvisionError
from tests.support.existing import SHARED, cluster_writes, shared_sim, visit, visitors, writes
from tests.support.pools import A, pool_sim
from tests.support.virtual import PROJECT, spec

CPU = {"name": "cpu", "num_nodes": 1, "node_labels": {"role": "worker"}}
HOUR = 3600


@pytest.fixture
def sim():
    with shared_sim() as sim:
        yield sim


def up_as(sim, owner, what, run_id, **options):
    process = sim.up(what, run_id, **options)
    process.world = replace(process.world, owner=owner)
    return process.wait()


def runs_of(pools):
    return sorted(pool.config["labels"]["provision-run"] for pool in pools)


@pytest.mark.parametrize("ledger_is_lost", [False, True])
def test_the_janitor_deletes_a_pool_at_its_expiry_and_no_sooner(sim, ledger_is_lost):
    sim.up(visit(CPU, ttl="1h"), "short").wait()
    sim.up(visit(CPU, ttl="3h"), "long").wait()
    if ledger_is_lost:
        sim.objects.clear()
    scan = [PROJECT] * ledger_is_lost
    assert sim.janitor(scan=scan).wait().pools == ()
    sim.pass_time(HOUR)
    assert len(sim.janitor(scan=scan, dry_run=True).wait().pools) == 1
    assert runs_of(visitors(sim)) == ["long", "short"]
    cleanup = sim.janitor(scan=scan).wait()
    assert [(one.run_id, one.state) for one in cleanup.pools] == [("short", "gone")]
    assert (cleanup.ok, cleanup.clusters, runs_of(visitors(sim))) == (True, (), ["long"])
    assert "runs/short.json" not in sim.objects
    assert cluster_writes(sim) == []


def test_a_scan_leaves_a_strangers_copy_of_an_expired_pool(sim):
    sim.up(visit(CPU, ttl="1h")).wait()
    body = copy.deepcopy(visitors(sim)[0].body)
    sim.cloud.add_pool(PROJECT, A, SHARED, body | {"name": "copied"})
    sim.objects.clear()
    sim.pass_time(HOUR)
    assert sim.janitor(scan=[PROJECT]).wait().ok
    assert [pool.name for pool in visitors(sim)] == ["copied"]


@pytest.mark.slow
@pytest.mark.parametrize("ledger_is_lost", [False, True])
def test_another_runs_cluster_and_its_own_pools_outlive_the_visit(ledger_is_lost):
    with pool_sim() as sim:
        own = {"name": "own", "num_nodes": 1, "node_locations": "any"}
        host = sim.up(spec(ttl="9h", node_pools=[own]), "host").wait().clusters[0]
        labels = dict(sim.cloud.clusters()[0].labels)
        for run_id in ("expires", "ends"):
            sim.up(visit(CPU, existing_cluster=host.name, ttl="1h"), run_id).wait()
        sim.extend(600, "expires").wait()
        if ledger_is_lost:
            sim.objects.clear()
        assert len(sim.down("ends").wait().pools) == 1
        sim.pass_time(2 * HOUR)
        assert len(sim.janitor(scan=[PROJECT]).wait().pools) == 1
        assert [pool.name.partition("-")[0] for pool in visitors(sim)] == ["own"]
        assert sim.cloud.clusters()[0].labels == labels
        assert cluster_writes(sim) == ["clusters.create"]


@pytest.mark.slow
@pytest.mark.parametrize("ledger_is_lost", [False, True])
def test_an_up_sweeps_only_its_own_owners_expired_pools(sim, ledger_is_lost):
    up_as(sim, "ann", visit(CPU, ttl="1h"), "anns")
    up_as(sim, "bob", visit(CPU, ttl="1h"), "bobs")
    up_as(sim, "ann", visit(CPU, ttl="9h"), "fresh")
    if ledger_is_lost:
        sim.objects.clear()
    sim.pass_time(2 * HOUR)
    up_as(sim, "ann", visit(CPU), "next")
    assert runs_of(visitors(sim)) == ["bobs", "fresh", "next"]
    assert cluster_writes(sim) == []


@pytest.mark.parametrize("ledger_is_lost", [False, True])
def test_extend_moves_only_the_node_label(sim, ledger_is_lost):
    run = sim.up(visit(CPU, ttl="1h")).wait()
    (pool,) = visitors(sim)
    before = copy.deepcopy(pool.config)
    if ledger_is_lost:
        sim.objects.clear()
    assert sim.extend(HOUR).wait().expires_at == run.expires_at + HOUR
    before["labels"]["provision-expires"] = str(run.expires_at + HOUR)
    assert (pool.config, pool.recreations) == (before, 0)
    sim.pass_time(1.5 * HOUR)
    assert sim.janitor(scan=[PROJECT]).wait().pools == ()
    assert cluster_writes(sim) == []


@pytest.mark.slow
def test_extend_waits_for_a_busy_cluster(sim):
    run = sim.up(visit(CPU, ttl="1h")).wait()
    sim.cloud.start_maintenance(PROJECT, A, SHARED, "20m", "upgrade")
    assert sim.extend(HOUR).wait().expires_at == run.expires_at + HOUR


def test_extend_leaves_the_ledger_if_the_label_cannot_move(sim):
    run = sim.up(visit(CPU, ttl="1h")).wait()
    sim.cloud.deny("container.clusters.update")
    with pytest.raises(ProvisionError, match="keeps its expiry, since a pool was not relabelled"):
        sim.extend(HOUR).wait()
    assert sim.ledger().expires_at == run.expires_at


def test_a_label_that_a_killed_extend_has_moved_overrules_the_ledger(sim):
    sim.up(visit(CPU, ttl="1h")).wait()
    extend = sim.extend(2 * HOUR)
    extend.step = lambda what: what == "after nodePools.update" and extend.kill()
    sim.pass_time(1.5 * HOUR)
    assert sim.janitor().wait().ok
    assert len(visitors(sim)) == 1
    assert sim.extend(HOUR).wait().clusters[0].state == "ready"


def test_a_run_with_no_pools_is_extended_and_retired_by_its_ledger_alone(sim):
    run = sim.up(visit(node_pools=[], ttl="1h")).wait()
    assert sim.extend(HOUR).wait().expires_at == run.expires_at + HOUR
    sim.pass_time(2 * HOUR + 1)
    assert sim.janitor().wait().ok
    assert "runs/run.json" not in sim.objects
    assert writes(sim) == []


def test_the_janitor_rolls_back_a_killed_up_whose_pool_has_failed(sim):
    sim.cloud.fail(A, "internal")
    up = sim.up(visit(CPU, ttl="9h"))
    sim.pass_time(10)
    up.kill()
    sim.pass_time(HOUR)
    assert sim.janitor().wait().ok
    assert (len(sim.calls("nodePools.create")), visitors(sim)) == (1, [])

"""What `up --update` refuses before it changes anything, and what a plain `up` says."""

import json

import pytest

from provisioner.errors import UsageError
from provisioner.state.store import HeldError
from tests.support.existing import writes
from tests.support.pools import GPU, A, B, pool_sim
from tests.support.updates import pools, start_update
from tests.support.virtual import spec

OFF = {"readiness": False}


@pytest.fixture
def sim():
    with pool_sim() as sim:
        yield sim


def refusal(sim, source):
    before = writes(sim), sim.ledger()
    with pytest.raises(UsageError) as raised:
        start_update(sim, source, **OFF).wait()
    assert (writes(sim), sim.ledger()) == before
    return str(raised.value)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"version": "1.33", "disk_size_gb": 500}, "app.version"),
        ({"location": B, "labels": {"team": "a"}}, "app.labels, app.location"),
        ({"count": 2}, "app.count"),
        ({"max_pods_per_node": 32}, "app.max_pods_per_node"),
        ({"node_locations": [A, B]}, "app.node_locations"),
        ({"retry_locations": [B]}, "app.retry_locations"),
    ],
)
def test_a_change_outside_the_pools_is_refused_by_name(sim, keys, named):
    sim.up(pools()).wait()
    assert refusal(sim, pools(**keys)) == (
        f"Run run cannot be updated. Only pools can change, and the spec also differs in {named}."
    )
    with pytest.raises(UsageError) as raised:
        sim.up(pools(**keys)).wait()
    assert "--update" not in str(raised.value)


def test_another_profile_is_refused(sim):
    sim.up(pools()).wait()
    assert "not its profiles, which are app" in refusal(sim, pools(name="other"))


def test_autopilot_has_no_pools_to_change(sim):
    autopilot = {"autopilot": True, "location": "us-central1", "retry_locations": []}
    sim.up(spec(**autopilot)).wait()
    assert "differs in app.tags" in refusal(sim, spec(**autopilot, tags=["web"]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "changed",
    [
        pools(GPU, num_nodes=0),
        pools(GPU, taints=["dedicated=db:NoSchedule"]),
        pools(GPU, machine_type="g2-standard-8"),
    ],
)
def test_the_last_pool_for_system_pods_must_stay(sim, changed):
    sim.up(pools(GPU)).wait()
    assert "would leave app with no pool that system Pods can run on" in refusal(sim, changed)


def test_a_further_pool_may_be_the_last_one_for_system_pods(sim):
    tainted = {"taints": ["dedicated=db:NoSchedule"]}
    sim.up(pools({"name": "system"}, **tainted)).wait()
    assert "no pool that system Pods can run on" in refusal(sim, pools(**tainted))


def test_a_plain_up_names_the_keys_and_the_update(sim):
    sim.up(pools()).wait()
    with pytest.raises(UsageError) as raised:
        sim.up(pools(GPU, disk_size_gb=500)).wait()
    assert str(raised.value) == (
        "The spec has changed since run run began, in app.disk_size_gb, app.node_pools."
        " End it with `provision down --run-id run`, or choose another --run-id.\n"
        "Or change its pools in place, with `provision up --update --run-id run SPEC`."
    )


def test_an_update_never_creates_a_run(sim):
    assert "has no run run to update" in refusal(sim, pools())
    sim.up(pools()).wait()
    sim.down().wait()
    assert "It has expired, failed or been taken down" in refusal(sim, pools())


def test_a_run_that_is_not_ready_is_refused(sim):
    first = sim.up(pools())
    sim.pass_time(30)
    first.kill()
    assert "It is not ready yet" in refusal(sim, pools(num_nodes=3))


@pytest.mark.slow
def test_only_one_update_runs_at_a_time(sim):
    sim.up(pools()).wait()
    first = start_update(sim, pools(GPU), **OFF)
    sim.pass_time(5)
    with pytest.raises(HeldError):
        start_update(sim, pools(num_nodes=3), **OFF).wait()
    assert [pool.name for pool in first.wait().clusters[0].pools] == ["default-pool", "gpu"]


def test_a_run_of_an_earlier_release_is_first_updated_with_its_own_spec(sim):
    sim.up(pools()).wait()
    data, generation = sim.objects["runs/run.json"]
    ledger = json.loads(data)
    del ledger["attempts"][0]["layout"]
    sim.objects["runs/run.json"] = json.dumps(ledger).encode(), generation
    assert "First run `up --update` with the spec that it began" in refusal(sim, pools(num_nodes=3))
    for size in (2, 3):
        start_update(sim, pools(num_nodes=size), **OFF).wait()
        assert [pool.nodes for pool in sim.cloud.clusters()[0].pools] == [size]

"""A claimed cluster has the job's labels, and is no longer busy, before anybody uses it."""

import pytest

from provisioner.resources.cluster.commands import ClusterTask
from tests.support.spares import fill
from tests.support.virtual import Sim, spec

SPEC = spec()


@pytest.fixture(params=["running", "unfinished"])
def sim(request):
    with Sim(durations={"create": 100, "delete": 20, "relabel": 8}) as sim:
        filling = fill(sim, SPEC, 1, readiness=True)
        sim.pass_time(200 if request.param == "running" else 20)
        filling.kill()
        sim.claimed = sim.cloud.clusters()[0]
        yield sim


@pytest.mark.parametrize("readiness", [True, False])
def test_down_without_waiting_can_follow_up_at_once(sim, readiness):
    assert sim.up(SPEC, readiness=readiness).wait().served_by_spare
    assert sim.claimed.labels["provision-run"] == "run"
    assert sim.down(until="now").wait().ok
    assert sim.claimed.status == "STOPPING"


def test_nothing_would_block_a_signals_delete_at_the_hand_over(sim):
    up = sim.up(SPEC)
    sim.clock.run(lambda: up.ready_at)
    for _ in range(10):
        assert sim.claimed.operation is None
        sim.pass_time(1)
    assert len(sim.calls("clusters.setResourceLabels")) == 1


def test_a_kill_during_setup_with_the_store_lost_leaves_the_cluster_findable(sim, monkeypatch):
    def die(*_):
        up.kill()
        up.reach("setup")

    monkeypatch.setattr(ClusterTask, "execute", die)
    up = sim.up(spec(setup=[["true"]]))
    assert up.wait() is None
    sim.objects.clear()
    assert [one.name for one in sim.down(None, folder="run").wait().clusters] == [sim.claimed.name]


@pytest.mark.parametrize("fault", [{"status": 403}, {"status": 503}, {"kind": "hang"}])
def test_a_relabel_that_fails_is_only_a_warning(sim, fault):
    sim.cloud.fault("clusters.setResourceLabels", **fault)
    up = sim.up(SPEC)
    assert up.wait().served_by_spare
    assert up.ready_at < max(up.started_at, sim.claimed.ready_at) + 120 + 10
    [warning] = up.said("warning")
    assert warning.startswith(f"{sim.claimed.name} may keep the spare's labels: ")


@pytest.mark.slow
def test_the_check_runs_while_gke_relabels():
    waits = []
    for readiness in (False, True):
        with Sim(durations={"create": 100, "relabel": 8}) as sim:
            fill(sim, SPEC, 1, readiness=True).wait()
            (up := sim.up(SPEC, readiness=readiness)).wait()
            waits.append(up.ready_at - up.started_at)
    assert waits[1] == pytest.approx(waits[0], abs=0.1)


def test_a_resumed_run_relabels_what_the_killed_one_had_not(sim):
    first = sim.up(SPEC)
    first.step = lambda what: what == "before clusters.setResourceLabels" and first.kill()
    first.wait()
    [cluster] = (one for one in sim.up(SPEC).wait().clusters if one.wanted)
    [made] = (one for one in sim.cloud.clusters() if one.name == cluster.name)
    assert made.labels["provision-run"] == "run"

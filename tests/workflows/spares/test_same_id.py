"""A run is stopped in mid-claim, and its id is then used again."""

import pytest

from tests.support.spares import drain, fill, states
from tests.support.virtual import Sim, spec

SPEC = spec(ttl="never", timing={"poll": "20s"})
WITHOUT_SPARES = spec({"name": "a"}, {"name": "b"}).model_copy(update={"spares": False})


@pytest.fixture
def sim():
    with Sim(durations={"create": 100, "delete": 20}) as sim:
        fill(sim, SPEC, 2).wait()
        yield sim


@pytest.fixture
def claimed(sim):
    """The cluster of a claim whose answer had not come when a signal ended the job."""

    def step(what):
        if what.startswith("after write spares/"):
            first.signal()
            first.runtime.sleep(30)

    oldest, first = sim.cloud.clusters(), sim.up(SPEC)
    first.step = step
    assert first.wait().state == "interrupted"
    assert states(sim) == ["claimed", "ready", "reserved"]
    [slot] = (data for data, _ in sim.objects.values() if b'"claim": {' in data)
    return next(one for one in oldest if one.name.encode() in slot)


def test_the_next_run_deletes_the_spare_during_its_up(sim, claimed):
    assert sim.up(SPEC).wait().served_by_spare
    assert claimed.delete_accepted_at
    assert "claimed" not in states(sim)


@pytest.mark.parametrize("command", [Sim.down, Sim.janitor, drain, lambda sim: fill(sim, SPEC, 2)])
@pytest.mark.parametrize("reruns", [1, 2])
def test_after_runs_that_did_not_look_any_cleanup_deletes_it(sim, claimed, command, reruns):
    for _ in range(reruns - 1):
        sim.cloud.fault("clusters.create", status=403)
        assert sim.up(WITHOUT_SPARES).wait().state == "failed"
        sim.cloud.recover()
    run = sim.up(WITHOUT_SPARES).wait()
    assert not claimed.delete_accepted_at
    command(sim).wait()
    assert claimed.delete_accepted_at
    assert "claimed" not in states(sim)
    running = {one.name for one in sim.cloud.clusters() if one.status == "RUNNING"}
    assert command is Sim.down or running >= {one.name for one in run.clusters if one.wanted}


def test_the_spare_of_a_run_whose_ledger_was_lost_may_be_in_use_and_stays(sim):
    first = sim.up(SPEC)
    sim.clock.run(lambda: first.ready_at)
    first.kill()
    [used] = (one for one in sim.cloud.clusters() if one.labels["provision-run"] == "run")
    assert "claimed" in states(sim)
    del sim.objects["runs/run.json"]
    for _ in range(2):
        sim.up(SPEC, folder="elsewhere").wait()
        sim.down(folder="elsewhere").wait()
    sim.janitor().wait()
    assert used.status == "RUNNING"

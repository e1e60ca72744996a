"""A sample of the crash sweep. `python -m tests.guarantees.crash_sweep` runs all of it."""

import itertools

import pytest

from tests.guarantees.crash_sweep import Case, launch, play, recoveries, turning_points, unharmed
from tests.guarantees.harm import cut_off
from tests.guarantees.scenes import DURATIONS, SCENES
from tests.guarantees.watched import Watched

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("scene", SCENES)
def test_recovery_from_a_kill_after_a_change_leaves_only_strangers(scene):
    ways = itertools.cycle(recoveries(scene))
    points = turning_points(unharmed(scene))
    assert len(points) > 2
    for number, step in enumerate(points[::2]):
        case = Case(scene, next(ways), step)
        first, recovery = play(case)
        assert len(first) == step
        if number % 3 == 0:
            again = turning_points(recovery)
            play(case._replace(second=again[number % len(again)]))


@pytest.mark.parametrize("harm", ["kill", "signal", "signal, store hangs", "cut off"])
@pytest.mark.parametrize("scene", ["up has no id", "up is repeated"])
def test_what_is_in_use_is_kept_and_the_rest_goes_however_up_is_stopped(scene, harm):
    for step in range(2, len(unharmed(scene)), 12):
        play(Case(scene, recoveries(scene, harm)[0], step, harm=harm))


def test_an_up_that_is_cut_off_around_its_hand_over_ends():
    scene = "up has no id"
    for step in range(len(unharmed(scene)))[-6:]:
        play(Case(scene, recoveries(scene, "cut off")[0], step, harm="cut off"))


@pytest.mark.parametrize("signalled", [False, True])
def test_a_session_whose_store_hangs_during_its_tests_still_deletes_at_once(signalled):
    with Watched(durations=DURATIONS) as sim:
        job = launch(sim, "job", SCENES["job"])
        sim.clock.run(lambda: job.ready_at)
        cut_off(job, hanging=True)
        if signalled:
            job.signal()
        job.wait()
        sim.pass_time(10)
        assert (sim.where(), sim.oracle.counts["deletes that had to be prompt"]) == ([], 1)


def test_a_bare_down_leaves_the_run_of_a_live_session():
    with Watched(durations=DURATIONS) as sim:
        job = launch(sim, "job", SCENES["job"])
        sim.clock.run(lambda: job.ready_at)
        assert launch(sim, "down", SCENES["job"]).wait().clusters == ()
        assert len(sim.where()) == 1


@pytest.mark.parametrize("scene", SCENES)
def test_recovery_from_each_other_harm_after_each_change(scene):
    points = turning_points(unharmed(scene))
    for harm in ("signal", "signal, store hangs", "cut off"):
        for way, step in itertools.product(recoveries(scene, harm), points):
            play(Case(scene, way, step, harm=harm))

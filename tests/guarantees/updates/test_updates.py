import pytest

from tests.guarantees.updates.crash_sweep import CASES, SCENES, sweep


@pytest.mark.slow
@pytest.mark.parametrize(("harm", "recovery"), CASES)
@pytest.mark.parametrize("scene", SCENES)
def test_an_update_survives_harm_at_a_sample_of_its_steps(scene, harm, recovery):
    assert sweep(scene, harm, recovery, every=97) >= 3

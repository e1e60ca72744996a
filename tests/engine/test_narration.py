import pytest

from tests.support.runs import A
from tests.support.virtual import Sim, spec


@pytest.mark.slow
def test_a_long_failure_is_logged_with_the_cause_at_its_end():
    message = f"Waiting on {'projects/example/zones/a/instances/node ' * 10}: the image is broken."
    with Sim(failures=[{"location": A, "kind": "custom", "message": message}]) as sim:
        up = sim.up(spec(retry_patterns=["image is broken"]))
        assert up.wait().state == "ready"
        [line] = up.said("attempt_failed")
        assert line.endswith("the image is broken.")

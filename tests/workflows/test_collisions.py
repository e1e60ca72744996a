"""Creates that met another change to their network go again one after the other."""

from itertools import pairwise

import pytest

from tests.support.runs import FIXED, A, C
from tests.support.virtual import Sim, spec


@pytest.mark.slow
@pytest.mark.parametrize("refused", [True, False], ids=["at once", "in the operation"])
@pytest.mark.parametrize("what", ["peering", "route"])
def test_creates_that_collided_on_a_network_take_turns_across_regions(what, refused):
    message = f"There is a {what} operation in progress on the local or peer network."
    failure = {"kind": "custom", "message": message, "refused": refused, "times": 4}
    with Sim(durations=FIXED, failures=[failure]) as sim:
        profiles = [
            {"name": name, "location": at, "count": 2} for name, at in {"a": A, "c": C}.items()
        ]
        profiles = [profile | {"retry_locations": []} for profile in profiles]
        assert sim.up(spec(*profiles, timing={"poll": "10s"})).wait().state == "ready"
        again = [request.at for request in sim.calls("clusters.create")[4:]]
        assert len(again) == 4
        assert min(later - earlier for earlier, later in pairwise(again)) > 50

"""A cluster is not handed over while GKE runs an operation on it, unless time runs short."""

import pytest

from tests.support.runs import FIXED, A, B
from tests.support.virtual import PROJECT, Sim, spec

WARNING = "GKE is still running an operation"


def warnings(up):
    return sum(WARNING in line for line in up.said("warning"))


@pytest.mark.slow
def test_an_operation_that_follows_the_create_is_waited_for():
    with Sim(durations=FIXED, maintenance=[{"duration": "3m"}]) as sim:
        up = sim.up(spec(), readiness=True)
        assert up.wait().state == "ready"
        assert ([one.status for one in sim.cloud.clusters()], warnings(up)) == (["RUNNING"], 0)


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "minutes"), [({}, 15), ({"timeout": "9m"}, 8)])
def test_one_that_outlasts_either_timeout_is_warned_of_once(keys, minutes):
    with Sim(durations=FIXED, maintenance=[{"duration": "2h"}]) as sim:
        up = sim.up(spec(**keys), readiness=True)
        assert (up.wait().state, warnings(up)) == ("ready", 1)
        assert (up.ready_at - up.started_at) // 60 == minutes


@pytest.mark.slow
def test_one_that_begins_while_the_cluster_waits_for_another_is_waited_for():
    with Sim(durations=FIXED, maintenance=[{"location": B, "duration": "4m"}]) as sim:
        up = sim.up(spec({"name": "a"}, {"name": "b", "location": B}), readiness=True)
        sim.pass_time(8 * 60)
        [first] = [one for one in sim.cloud.clusters() if one.location == A]
        sim.cloud.start_maintenance(PROJECT, A, first.name, "5m")
        assert (up.wait().state, first.status, warnings(up)) == ("ready", "RUNNING", 0)

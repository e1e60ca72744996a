"""The real clock and transport, on a machine whose wall clock is wrong or steps."""

import re
import time

import pytest

from provisioner.runtime import Runtime

HOUR, TRUE_TIME = 3600, time.time


def set_wall_clock(monkeypatch, off_by):
    monkeypatch.setattr(time, "time", lambda: TRUE_TIME() + off_by)


@pytest.mark.slow
@pytest.mark.parametrize("off_by", [-7 * HOUR, 7 * HOUR])
def test_a_cluster_outlives_a_janitor_whose_clock_is_wrong_the_other_way(
    cloud, provision, monkeypatch, off_by
):
    set_wall_clock(monkeypatch, off_by)
    assert provision("up", "spec.yaml").code == 0
    (cluster,) = cloud.clusters()
    assert int(cluster.labels["provision-expires"]) == pytest.approx(TRUE_TIME() + 6 * HOUR, abs=60)

    set_wall_clock(monkeypatch, -off_by)
    assert provision("janitor", "--scan", "ci-project").code == 0
    assert provision("janitor", "--scan", "ci-project", "--state", ".").code == 0
    assert [one.status for one in cloud.clusters()] == ["RUNNING"]
    assert re.search("in (6h|5h59m) ", provision("status").out)
    assert re.search(r"expires in (7h|6h59m)\.", provision("extend", "1h").out)
    assert (provision("down").code, cloud.clusters()) == (0, [])


@pytest.mark.parametrize("step", [-600, 7 * HOUR])
def test_up_is_not_stalled_or_cut_short_by_a_step(cloud, provision, monkeypatch, step):
    monkeypatch.setattr(time, "time", lambda: TRUE_TIME() + step * (len(cloud.requests) > 2))
    assert provision("up", "spec.yaml").code == 0
    assert [one.status for one in cloud.clusters()] == ["RUNNING"]


def test_time_does_not_follow_the_wall_clock_back(monkeypatch):
    runtime = Runtime()
    before = runtime.now()
    set_wall_clock(monkeypatch, -600)
    assert runtime.now() >= before

"""A job that has a stock does at least as well as one that has none."""

from dataclasses import replace
from datetime import datetime

import pytest

from provisioner.errors import UsageError
from tests.support.spares import HOUR, fill, states
from tests.support.virtual import Sim, spec

A, B = "us-central1-a", "us-central1-b"
DAY = 24 * HOUR


@pytest.fixture
def sim():
    with Sim(durations={"create": 100, "delete": 20}) as sim:
        yield sim


def why_none(up):
    assert up.wait().state == "ready"
    assert not up.result.served_by_spare
    return next(line for line in up.said() if line.startswith("no spare: "))


@pytest.mark.parametrize("fault", [{"status": 503}, {"kind": "hang"}])
def test_a_spare_in_a_zone_that_does_not_answer_stays_in_stock(sim, fault):
    fill(sim, spec(location=B, retry_locations=[A]), 1).wait()
    sim.cloud.fault("*", path_contains=f"/{B}/", **fault)
    up = sim.up(spec(location=A, retry_locations=[B]))
    assert f"1 is in {B}, where GKE does not answer" in why_none(up)
    assert up.ended_at - up.started_at < 100 + 15
    assert states(sim) == ["ready"]


def test_one_failed_read_does_not_cost_the_job_its_spare(sim):
    fill(sim, spec(), 1).wait()
    sim.cloud.fault("clusters.get", status=503, times=1)
    assert sim.up(spec()).wait().served_by_spare


@pytest.mark.slow
@pytest.mark.parametrize("just_created", [False, True])
def test_a_zone_that_stops_answering_at_the_claim_costs_one_spare_and_seconds(sim, just_created):
    def step(what):
        if what.startswith("after write spares/"):
            up.step = lambda what: None
            sim.cloud.fault("*", path_contains=f"/{B}/", status=503)

    fill(sim, spec(location=B, retry_locations=[A]), 2, readiness=not just_created).wait()
    up = sim.up(spec(location=A, retry_locations=[B]))
    up.step = step
    assert [(a.cause, a.location, a.outcome) for a in up.wait().attempts] == [
        ("spare", B, "failed"),
        ("first", A, "won"),
    ]
    assert up.ready_at - up.started_at < 100 + 15


def upgrade(cluster, *, control_plane=None, nodes=None):
    cluster.version, cluster.rendered = control_plane or cluster.version, None
    cluster.pools = [replace(pool, version=nodes or pool.version) for pool in cluster.pools]


@pytest.mark.parametrize("part", ["control_plane", "nodes"])
def test_an_upgraded_spare_is_passed_over_and_replaced(sim, part):
    pinned = spec(version="1.35", node_version="1.35")
    fill(sim, pinned, 1).wait()
    upgrade(old := sim.cloud.clusters()[0], **{part: "1.36.1-gke.100"})
    up = sim.up(pinned)
    assert "1 is upgraded to 1.36.1-gke.100, where the spec asks for 1.35" in why_none(up)
    assert old.delete_accepted_at
    assert sim.up(pinned, "next").wait().served_by_spare


@pytest.mark.parametrize("version", ["1.35", "latest", None])
def test_an_upgrade_that_the_spec_allows_leaves_the_spare_usable(sim, version):
    fill(sim, spec(version=version), 1).wait()
    upgrade(sim.cloud.clusters()[0], control_plane="1.35.99-gke.1")
    assert sim.up(spec(version=version)).wait().served_by_spare


def test_an_upgrade_that_no_listing_has_shown_is_found_by_the_check(sim):
    fill(sim, spec(version="1.35"), 1).wait()
    upgrade(sim.cloud.clusters()[0], control_plane="1.36.1-gke.100")
    sim.cloud.fault("clusters.list", status=503)
    [cluster] = (one for one in sim.up(spec(version="1.35")).wait().clusters if one.wanted)
    assert cluster.version.startswith("1.35.")


@pytest.mark.parametrize("watched", [True, False])
def test_fill_replaces_an_upgraded_spare(sim, watched):
    fill(sim, spec(version="1.35"), 1).wait()
    if not watched:
        sim.up(spec(version="1.35")).wait()
        sim.pass_time(200)
    upgrade(old := sim.cloud.history[-1], control_plane="1.36.1-gke.100")
    stock = fill(sim, spec(version="1.35"), 1).wait()
    assert old.delete_accepted_at
    assert [one.clusters for one in stock.spares if one.state == "ready"] == [
        (sim.cloud.history[-1].name,)
    ]


def test_with_no_upgrades_a_spares_exclusion_outlasts_the_job(sim):
    fill(sim, spec(no_upgrades=True), 1).wait()
    sim.pass_time(3.9 * HOUR)
    run = sim.up(spec(no_upgrades=True)).wait()
    assert run.served_by_spare
    [window] = (
        sim.cloud.history[0].body["maintenancePolicy"]["window"]["maintenanceExclusions"].values()
    )
    assert datetime.fromisoformat(window["endTime"][:-1] + "+00:00").timestamp() >= run.expires_at


def test_no_upgrades_never_gets_a_spare_that_has_no_exclusion(sim):
    fill(sim, spec(), 1).wait()
    assert "differs from app in no_upgrades" in why_none(sim.up(spec(no_upgrades=True)))


@pytest.mark.parametrize(("ttl", "max_age"), [("never", HOUR), ("480h", 11 * DAY)])
def test_a_stock_that_would_outlast_its_exclusion_is_refused(sim, ttl, max_age):
    with pytest.raises(UsageError, match="at most 30 days"):
        fill(sim, spec(no_upgrades=True, ttl=ttl), 1, max_age).wait()

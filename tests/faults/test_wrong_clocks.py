"""Commands on machines whose clocks are wrong, in virtual time."""

import dataclasses

import pytest

from provisioner.errors import ProvisionError
from provisioner.gke.transport import NoReply
from provisioner.results import ExhaustedError
from provisioner.state.local import LocalStore
from provisioner.state.store import HeldError
from tests.support import spares
from tests.support.meddling import EXPIRES, HOUR, kill_at, spec, world
from tests.support.runs import A
from tests.support.virtual import PROJECT, Sim

either_way = pytest.mark.parametrize("off_by", [-7 * HOUR, 7 * HOUR])


@pytest.fixture
def sim():
    with world() as sim:
        yield sim


def label(sim):
    (cluster,) = sim.cloud.clusters()
    return int(cluster.labels[EXPIRES])


def in_a_folder(process):
    """No reply of a bucket tells it the time."""
    process.world = dataclasses.replace(process.world, store=LocalStore("state"))
    return process


def unanswered(process):
    def step(what):
        if what == "before time.get":
            raise NoReply("timed out")

    process.step = step
    return process


@either_way
def test_a_cluster_lives_for_its_ttl_by_googles_clock(sim, off_by):
    up = sim.up(spec()).with_clock_off_by(off_by)
    assert up.wait().started_at == pytest.approx(up.started_at, abs=2)
    assert label(sim) == pytest.approx(up.started_at + HOUR, abs=2)
    sim.janitor(scan=[PROJECT]).wait()
    assert sim.where() == [A]


@either_way
@pytest.mark.parametrize("ledger", ["kept", "lost"])
def test_the_janitor_deletes_at_the_expiry_and_no_sooner(sim, off_by, ledger):
    run = sim.up(spec()).wait()
    if ledger == "lost":
        sim.lose_the_state()
    for at, left in ((run.expires_at - 5, [A]), (run.expires_at + 2, [])):
        sim.pass_time(at - sim.now)
        assert sim.janitor(scan=[PROJECT]).with_clock_off_by(off_by).wait().ok
        assert sim.where() == left


@either_way
def test_extend_adds_to_what_is_truly_left(sim, off_by):
    run = sim.up(spec()).wait()
    assert sim.extend(HOUR).with_clock_off_by(off_by).wait().expires_at == run.expires_at + HOUR


@pytest.mark.parametrize("off_by", [120, 7 * HOUR, -7 * HOUR])
@pytest.mark.parametrize("wrong", ["holder", "rival"])
def test_a_live_hold_is_not_taken_over(sim, off_by, wrong):
    holder = sim.up(spec()).with_clock_off_by(off_by * (wrong == "holder"))
    sim.pass_time(45)
    with pytest.raises(HeldError):
        sim.up(spec(), folder="other").with_clock_off_by(off_by * (wrong == "rival")).wait()
    assert holder.wait().state == "ready"


@either_way
def test_the_timeout_is_as_long_as_it_says(off_by):
    with Sim(durations={"create": "50m"}) as sim:
        up = sim.up(spec(timeout="10m", timing={"cleanup_grace": "1s"})).with_clock_off_by(off_by)
        assert up.wait().failure.error_class == "timeout"
        assert up.ended_at - up.started_at == pytest.approx(600, abs=15)


@either_way
@pytest.mark.parametrize("google", ["answers", "is silent at first"])
def test_down_waits_out_settle_by_googles_clock(off_by, google):
    with Sim() as sim:
        sim.cloud.fault("clusters.create", kind="delay", when="before", delay=90, times=1)
        up = in_a_folder(sim.up(spec()))
        sim.pass_time(5)
        up.kill()
        down = in_a_folder(sim.down(folder="elsewhere")).with_clock_off_by(off_by)
        assert (down if google == "answers" else unanswered(down)).wait().ok
        sim.pass_time(HOUR)
        assert (len(sim.cloud.history), sim.cloud.clusters()) == (1, [])


def test_up_stores_and_creates_nothing_until_google_has_answered(sim):
    with pytest.raises(
        ExhaustedError, match=r"No answer from GKE: timed out\. Nothing was created"
    ):
        unanswered(sim.up(spec())).wait()
    assert (sim.objects, sim.cloud.history) == ({}, [])


def test_a_janitor_that_cannot_learn_the_time_says_so_and_changes_nothing(sim):
    kill_at(sim.up(spec()), "before clusters.create")
    before = dict(sim.objects)
    cleanup = unanswered(sim.janitor()).with_clock_off_by(7 * HOUR).wait()
    assert cleanup.problems == ("Cannot tell what has expired. No answer from GKE: timed out",)
    assert sim.objects == before


@either_way
def test_a_signal_while_the_clock_is_being_set_still_ends_up_in_time(sim, off_by):
    up = sim.up(spec()).with_clock_off_by(off_by)
    up.step = lambda what: what == "before time.get" and up.signal()
    with pytest.raises(ProvisionError, match="signal"):
        up.wait()
    assert up.ended_at - up.started_at < 4


@either_way
def test_spares_age_by_googles_clock(off_by):
    with Sim() as sim:
        fill = spares.fill(sim, spec(), 1).with_clock_off_by(off_by)
        (spare,) = fill.wait().spares
        assert spare.ordered_at == pytest.approx(fill.started_at, abs=3)
        sim.janitor(scan=[PROJECT]).with_clock_off_by(-off_by).wait()
        assert sim.up(spec()).with_clock_off_by(-off_by).wait().spare

"""A cut-off holder, a crowded store and a well-used folder, in virtual time."""

import pytest

from provisioner.errors import UsageError
from provisioner.runs.session import Session, UpOptions
from provisioner.state.bucket import Unavailable
from tests.support import virtual
from tests.support.crowded_store import crowd, slow_bucket
from tests.support.meddling import EXPIRES, HOUR, relabel, spec
from tests.support.runs import FIXED, A
from tests.support.virtual import Sim

USUAL = {"poll": "5s"}


@pytest.fixture
def sim():
    with Sim(durations=FIXED) as sim:
        yield sim


def is_bucket_call(what):
    return what.startswith(("before read", "before write", "before list"))


@pytest.mark.slow
@pytest.mark.parametrize("hangs", [False, True])
@pytest.mark.parametrize("cut_off_at", [20, 299])
def test_a_holder_that_loses_the_bucket_spares_what_another_job_has_resumed(sim, cut_off_at, hangs):
    first = sim.up(spec(timing=USUAL), folder="first")
    sim.pass_time(cut_off_at)

    def cut_off(what):
        if is_bucket_call(what):
            first.runtime.sleep(10 * hangs)
            raise Unavailable("The bucket is out of reach.", "transient")

    first.step = cut_off
    sim.pass_time(45)
    assert sim.up(spec(timing=USUAL), folder="second").wait().state == "ready"
    assert first.wait().state != "ready"
    sim.pass_time(600)
    assert (len(sim.cloud.history), sim.where(), sim.ledger().state) == (1, [A], "ready")
    assert any("may be in use and are not deleted" in line for line in first.said("warning"))


@pytest.mark.parametrize(
    ("label", "failed_reads"), [("never", 0), ("never", 2), ("friday", 0)], ids=str
)
def test_up_spares_an_expired_run_unless_a_read_shows_its_label_expired(sim, label, failed_reads):
    sim.up(spec(), folder="job").wait()
    # An `extend` from a machine without the ledger moves only the label.
    relabel(sim, sim.cloud.clusters()[0], {EXPIRES: label})
    sim.pass_time(2 * HOUR)
    if failed_reads:
        sim.cloud.fault("clusters.get", status=503, times=failed_reads)
    with pytest.raises(UsageError, match="its clusters may be in use"):
        sim.up(spec(), folder="job").wait()
    assert (len(sim.cloud.history), sim.where()) == (1, [A])


@pytest.mark.slow
def test_sixty_clusters_all_get_their_delete_after_a_signal_at_half_a_second_a_call(
    sim, monkeypatch
):
    up = sim.up(
        spec({"count": 60}, {"name": "stuck", "location": "us-west1-a"}, timing={"poll": "1m"})
    )
    sim.cloud.stockout("us-west1-a", slow=True, compute_shows=False)
    sim.pass_time(7 * 60)
    monkeypatch.setattr(virtual, "LATENCY", 0.5)
    up.signal()
    signalled_at = sim.now
    up.wait()
    assert (sim.where(), up.ended_at - signalled_at <= 3) == (["us-west1-a"], True)


def run_block(sim, run_id):
    """Do as `run` does in the one folder. Return the bucket's calls before the first create."""
    steps = []

    def work(world):
        session = Session(
            process.workspace("job"),
            spec(timing={"poll": "1m"}),
            UpOptions(readiness=False),
            run_id=run_id,
            keep="never",
        )
        session.up()
        session.close()

    process = sim.start(work)
    process.step = steps.append
    process.wait()
    return sum(map(is_bucket_call, steps[: steps.index("before clusters.create")]))


@pytest.mark.slow
def test_a_folder_s_finished_runs_cost_later_runs_nothing_and_lose_their_pointers(sim):
    calls = [run_block(sim, f"run-{number}") for number in range(6)]
    assert max(calls) == calls[1]
    assert len(list((sim.folders / "job" / "pointers").glob("*.json"))) <= 2


@pytest.mark.parametrize("moment", ["before read runs/used", "before pointer.remove"])
def test_pruning_spares_the_new_pointer_of_an_id_that_is_used_again(sim, moment):
    sim.up(spec(), "used", folder="job").wait()
    sim.down("used", folder="job").wait()
    pruning, again = sim.up(spec(), "other", folder="job"), []

    def use_the_id_again(what):
        if what.startswith(moment) and not again:
            again.append(sim.up(spec(), "used", folder="job"))
            # The new run gets as far as its pointer, and its ledger is still the finished one.
            again[0].step = lambda what: what == "after pointer.write" and again[0].runtime.sleep(5)
            pruning.runtime.sleep(2)

    pruning.step = use_the_id_again
    pruning.wait()
    again[0].wait()
    sim.down(None, folder="job").wait()
    assert (len(sim.cloud.history), sim.where()) == (3, [])


@pytest.mark.slow
def test_the_janitor_deletes_before_it_tidies_and_says_how_far_it_is(sim):
    crowd(sim, finished=200)
    janitor = slow_bucket(sim.janitor(until="now", timeout=30), seconds=2)
    cleanup = janitor.wait()
    assert (cleanup.ok, sim.where(), janitor.ended_at - janitor.started_at <= 30.5) == (
        True,
        [],
        True,
    )
    said = janitor.said("notice")
    assert said[0].startswith("read ")
    assert said[-1].endswith("finished ledgers are left for the next sweep.")


@pytest.mark.slow
def test_a_janitor_that_runs_out_of_time_while_reading_is_no_success(sim):
    crowd(sim, finished=200)
    (problem,) = slow_bucket(sim.janitor(timeout=5), seconds=2).wait().problems
    assert problem.startswith("The sweep ran out of time after reading")

import math

import pytest

from provisioner.errors import ProvisionError
from provisioner.resources.by_label import SearchLimits, find_run
from provisioner.workflows.extend import extend
from tests.support.meddling import EXPIRES, HOUR, TOKEN, relabel, spec, world
from tests.support.runs import A
from tests.support.virtual import PROJECT


@pytest.fixture
def sim():
    with world() as sim:
        yield sim


@pytest.fixture
def run(sim):
    return sim.up(spec(count=2, labels={"team": "mesh"})).wait()


def expiries(sim):
    return {cluster.labels[EXPIRES] for cluster in sim.cloud.clusters()}


def test_it_moves_the_labels_first_and_the_ledger_second(sim, run):
    process, at_the_write = sim.extend(HOUR), []
    process.step = lambda what: "before write runs/" in what and at_the_write.append(expiries(sim))
    later = run.expires_at + HOUR
    assert process.wait().expires_at == sim.ledger().expires_at == later
    assert at_the_write == [{str(later)}]
    assert [cluster.labels["team"] for cluster in sim.cloud.clusters()] == ["mesh"] * 2


def test_an_expiry_can_be_removed_and_is_never_put_back(sim, run):
    sim.extend(math.inf).wait()
    assert (sim.extend(HOUR).wait().expires_at, expiries(sim)) == (None, {"never"})


def test_an_expired_run_is_extended_from_now(sim, run):
    sim.pass_time(5 * HOUR)
    process = sim.extend(HOUR)
    assert process.wait().expires_at == pytest.approx(process.started_at + HOUR, abs=2)


def test_it_outlasts_a_lost_reply_and_a_short_repair(sim, run):
    sim.cloud.fault("clusters.setResourceLabels", kind="drop", when="after", times=1)
    sim.cloud.start_maintenance(PROJECT, A, run.clusters[1].name, "2m")
    assert {str(sim.extend(HOUR).wait().expires_at)} == expiries(sim)


def test_several_at_once_take_turns_and_each_adds_its_time(sim, run):
    for process in [sim.extend(by) for by in (HOUR, 3 * HOUR, 2 * HOUR)]:
        process.wait()
    total = run.expires_at + 6 * HOUR
    assert (sim.ledger().expires_at, expiries(sim)) == (total, {str(total)})


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda sim, one: relabel(sim, one, {TOKEN: None}), "no longer carries this run's token"),
        (lambda sim, one: sim.cloud.remove_cluster(PROJECT, A, one.name), "has been deleted"),
        (lambda sim, one: sim.cloud.fault("*Labels", status=403, skip=1), "permission"),
    ],
)
def test_if_one_cluster_is_not_relabelled_it_fails_and_the_ledger_stays(sim, run, spoil, words):
    spoil(sim, sim.cloud.clusters()[1])
    with pytest.raises(ProvisionError, match=f"keeps its expiry.*{words}"):
        sim.extend(HOUR).wait()
    assert sim.ledger().expires_at == run.expires_at


def test_it_fails_while_a_cluster_is_being_created(sim):
    sim.up(spec())
    sim.pass_time(60)
    with pytest.raises(ProvisionError, match="still being created"):
        sim.extend(HOUR).wait()


def by_label(sim):
    sim.lose_the_state()
    return extend_by_label(sim)


def extend_by_label(sim):
    return sim.start(
        lambda world: extend(world, find_run(world, "run", {PROJECT: ()}, SearchLimits())[0], HOUR)
    )


def test_without_a_ledger_it_goes_by_the_labels(sim, run):
    by_label(sim).wait()
    assert expiries(sim) == {str(run.expires_at + HOUR)}


def test_a_malformed_label_is_mended_and_not_taken_for_never(sim, run):
    for cluster in sim.cloud.clusters():
        relabel(sim, cluster, {EXPIRES: "friday"})
    process = by_label(sim)
    assert process.wait().expires_at == pytest.approx(process.started_at + HOUR, abs=2)


@pytest.mark.parametrize("lag", [1, 4, 8, 25])
def test_a_resume_that_lands_last_does_not_leave_the_label_behind_the_ledger(lag):
    wanted = spec(timing={"poll": "5s"})
    with world(durations={"create": 5, "relabel": 30}) as sim:
        longest = sim.up(wanted).wait().expires_at + 3 * HOUR
        sim.pass_time(60)
        sim.extend(3 * HOUR)
        sim.pass_time(lag)
        sim.up(wanted)
        sim.pass_time(30.9)
        assert expiries(sim) != {str(longest)}
        sim.finish_processes()
        assert (sim.ledger().expires_at, expiries(sim)) == (longest, {str(longest)})


@pytest.mark.parametrize("lag", [-4, 8, 25])
@pytest.mark.parametrize("shorter", ["extend", "extend without the ledger", "resume"])
def test_a_shorter_relabel_whose_sender_is_killed_does_not_undo_a_longer_one(shorter, lag):
    wanted = spec(timing={"poll": "5s"})
    start_shorter = {
        "extend": lambda: sim.extend(HOUR),
        "extend without the ledger": lambda: extend_by_label(sim),
        "resume": lambda: sim.up(wanted),
    }[shorter]

    def doomed():
        process = start_shorter()
        process.step = lambda what: what == "after clusters.setResourceLabels" and process.kill()

    with world(durations={"create": 5, "relabel": 30}) as sim:
        promised = sim.up(wanted).wait().expires_at + 24 * HOUR
        sim.clock.at(sim.now + 60 + lag, doomed)
        sim.pass_time(60)
        assert sim.extend(24 * HOUR).wait().expires_at == promised
        sim.pass_time(3 * HOUR)
        sim.lose_the_state()
        sim.janitor(scan=[PROJECT]).wait()
        assert sim.where() == [A]


def test_it_fails_if_it_cannot_see_whether_another_relabel_is_running(sim, run):
    sim.cloud.fault("operations.list", status=403)
    with pytest.raises(ProvisionError, match="keeps its expiry"):
        sim.extend(HOUR).wait()
    assert sim.ledger().expires_at == run.expires_at

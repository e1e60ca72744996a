import json
from dataclasses import replace

import pytest

from provisioner.runs.session import Session, UpOptions
from provisioner.state.bucket import Unavailable
from tests.support.leases import leased_spec, start_job
from tests.support.meddling import EXPIRES, HOUR, TOKEN, relabel, spec
from tests.support.networks import made, private
from tests.support.runs import FIXED, A, B
from tests.support.virtual import PROJECT, Sim

OWNER = "provision-owner"


@pytest.fixture
def sim():
    with Sim(durations=FIXED) as sim:
        yield sim


def up(sim, run_id, source=None, owner="nightly", **options):
    process = sim.up(source or spec(location=B), run_id, **options)
    process.world = replace(process.world, owner=owner)
    return process


def expired(sim, run_id="old", source=None, owner="nightly"):
    up(sim, run_id, source or spec(), owner).wait()
    sim.pass_time(HOUR)
    return sim.cloud.clusters()[-1]


def job(sim, run_id, lasting=1200):
    """Run a job that goes on for a while after its Up, and keeps its cluster."""

    def work(world):
        workspace, how = process.workspace(run_id), UpOptions(readiness=False)
        session = Session(workspace, spec(location=B), how, run_id=run_id, keep="always")
        session.up()
        world.runtime.sleep(lasting)
        session.close()

    process = sim.start(work)
    process.world = replace(process.world, owner="nightly")
    process.wait()
    return process


@pytest.mark.parametrize("state", ["kept", "lost"])
def test_an_up_deletes_its_owners_expired_cluster_and_says_so(sim, state):
    old = expired(sim)
    if state == "lost":
        sim.objects.clear()
    (later := up(sim, "new")).wait()
    assert [cluster.location for cluster in sim.cloud.clusters()] == [B]
    assert f"Deleting {old.name} in {A}, which the earlier run old left." in later.said("notice")
    assert {event.run_id for event in later.events} == {None, "new"}


def test_a_disk_that_the_earlier_run_leaves_for_good_is_a_warning(sim):
    sim.cloud.leave_behind(A, kinds=["retained_disk"], lookalikes=[])
    expired(sim)
    later = job(sim, "new")
    [disk] = [one for one in sim.cloud.compute_resources() if one.collection == "disks"]
    [warning] = later.said("warning")
    assert f"gcloud compute disks delete {disk.name} " in warning
    assert {event.run_id for event in later.events} == {None, "new"}


def test_the_expired_runs_ledger_is_finished_and_retired(sim):
    expired(sim)
    job(sim, "new")
    assert sim.ledger("old").finished(sim.now)
    assert "runs/old.json" not in sim.objects


@pytest.mark.parametrize("state", ["kept", "lost"])
def test_the_expired_runs_network_goes_too(sim, state):
    expired(sim, source=private())
    if state == "lost":
        sim.objects.clear()
    job(sim, "new")
    assert (made(sim), sim.where()) == ([], [B])


@pytest.mark.slow
@pytest.mark.parametrize("state", ["kept", "lost"])
def test_the_next_up_finishes_a_network_that_the_last_had_no_time_for(sim, state):
    expired(sim, source=private())
    hurried = up(sim, "hurried")
    sim.pass_time(30)
    hurried.kill()
    sim.down("hurried").wait()
    assert (sim.cloud.clusters(), bool(old := made(sim))) == ([], True)
    if state == "lost":
        sim.objects.clear()
    up(sim, "new", private()).wait()
    assert [one for one in made(sim) if one in old] == []


def test_it_leaves_another_owners_network_that_has_no_ledger(sim):
    expired(sim, source=private(), owner="another")
    for cluster in sim.cloud.clusters():
        sim.cloud.remove_cluster(cluster.project, cluster.location, cluster.name)
    sim.objects.clear()
    up(sim, "new", private()).wait()
    assert len(made(sim, "networks")) == 2


def test_an_earlier_run_of_the_same_id_is_swept_where_its_ledger_is_lost(sim):
    expired(sim, "fixed")
    sim.objects.clear()
    assert (up(sim, "fixed").wait().state, sim.where()) == ("ready", [B])


@pytest.mark.parametrize(
    "changes",
    [{OWNER: "another"}, {OWNER: None}, {TOKEN: None}, {EXPIRES: "soon"}, {EXPIRES: "never"}],
    ids=str,
)
@pytest.mark.parametrize("state", ["kept", "lost"])
def test_it_leaves_what_is_not_its_owners_or_not_proven_expired(sim, changes, state):
    relabel(sim, expired(sim), changes)
    if state == "lost":
        sim.objects.clear()
    up(sim, "new").wait()
    assert sim.calls("clusters.delete") == []


def test_it_takes_only_its_owners_clusters_of_a_run_that_has_two_owners(sim):
    relabel(sim, theirs := expired(sim, source=spec(count=2)), {OWNER: "another"})
    up(sim, "new").wait()
    assert [one.name for one in sim.cloud.clusters() if one.location == A] == [theirs.name]


def test_with_no_owner_it_takes_nothing(sim):
    expired(sim, owner=None)
    up(sim, "new", owner=None).wait()
    assert sim.where() == [A, B]


def test_it_stays_in_its_own_project(sim):
    expired(sim, source=spec(project="another-project"))
    up(sim, "new").wait()
    assert sim.where() == [A, B]


def test_a_ledgers_later_expiry_wins(sim):
    up(sim, "old", spec()).wait()
    relabel(sim, sim.cloud.clusters()[0], {EXPIRES: "1"})
    up(sim, "new").wait()
    assert sim.where() == [A, B]


def test_a_ledger_that_cannot_be_read_may_have_a_later_expiry(sim):
    expired(sim)
    sim.objects["runs/old.json"] = json.dumps({"version": 99}).encode(), next(sim.generations)
    (later := up(sim, "new")).wait()
    assert sim.where() == [A, B]
    assert "Run old looks expired, and is left." in str(later.said("notice"))


def test_a_label_that_moves_on_after_the_listing_spares_its_cluster(sim):
    old = expired(sim)
    sim.objects.clear()
    later = up(sim, "new")
    later.step = lambda what: (
        what == "after clusters.list" and relabel(sim, old, {EXPIRES: "never"})
    )
    later.wait()
    assert sim.where() == [A, B]


def test_it_never_deletes_the_run_that_its_up_resumes(sim):
    up(sim, "run", spec()).wait()
    relabel(sim, sim.cloud.clusters()[0], {EXPIRES: "1"})
    assert up(sim, "run", spec()).wait().state == "ready"
    assert sim.calls("clusters.delete") == []


@pytest.mark.parametrize("call", ["clusters.list", "clusters.delete", "read runs/old.json"])
@pytest.mark.parametrize("trouble", ["hangs", "fails", "has a bug"])
def test_trouble_in_the_sweep_neither_slows_nor_fails_the_job(call, trouble):
    def took(owner):
        with Sim(durations=FIXED) as sim:
            expired(sim)
            met, later = [], up(sim, "new", owner=owner)

            def step(what):
                if what == f"before {call}":
                    met.append(what)
                    if trouble == "hangs":
                        later.runtime.sleep(HOUR)
                    raise Unavailable("No.") if trouble == "fails" else KeyError("bug")

            later.step = step
            assert (later.wait().state, later.said("warning")) == ("ready", [])
            assert met or not owner
            return later.ended_at - later.started_at

    assert took("nightly") == pytest.approx(took(None), abs=0.5)


def test_it_leaves_a_leased_project_to_boskos():
    with Sim(durations=FIXED, boskos={"projects": {"gke-project": [PROJECT]}}) as sim:
        expired(sim)
        leased = start_job(sim, leased_spec(profile={"location": B}))
        leased.world = replace(leased.world, owner="nightly")
        leased.wait()
        assert (sim.ledger().lease.project, sim.where()) == (PROJECT, [A])

import json

import pytest

from tests.support.meddling import EXPIRES, HOUR, TOKEN, kill_at, relabel, spec, states, world
from tests.support.runs import A, B
from tests.support.virtual import PROJECT


@pytest.fixture
def sim():
    with world() as sim:
        yield sim


def sweep(sim, **options):
    return sim.janitor(poll=60, **options).wait()


def rewrite(sim, run_id, **fields):
    name = f"runs/{run_id}.json"
    data = json.dumps(json.loads(sim.objects[name][0]) | fields).encode()
    sim.objects.update({name: (data, next(sim.generations))})


def test_it_deletes_an_expired_run_and_leaves_the_others(sim):
    sim.up(spec(), "old").wait()
    sim.up(spec(location=B, ttl="never"), "lasting").wait()
    sim.pass_time(HOUR)
    live = sim.up(spec(location=B), "live")
    sim.pass_time(10)
    (removal,) = sweep(sim, scan=[PROJECT]).clusters
    assert (removal.run_id, removal.reason, removal.state) == ("old", "expired", "gone")
    assert removal.age > HOUR
    assert (live.wait().state, sim.where()) == ("ready", [B, B])


def test_it_deletes_what_an_unexpired_run_left_pending(sim):
    sim.cloud.stockout(A, slow=True)
    sim.up(spec()).wait()
    assert (sweep(sim, until="now").ok, sim.where()) == (False, [A, B])
    (removal,) = sweep(sim).clusters
    assert (removal.reason, removal.state, sim.where()) == ("redundant", "gone", [B])


def test_a_cluster_kept_on_failure_stays_until_the_ttl(sim):
    sim.cloud.fail(A, "apiserver_unhealthy")
    sim.up(spec(), keep_on_failure=True).wait()
    assert (states(sweep(sim, scan=[PROJECT])), sim.where()) == ([], [A])
    sim.pass_time(HOUR)
    assert (states(sweep(sim)), sim.where()) == (["gone"], [])


def test_a_label_that_has_moved_on_overrules_the_ledger(sim):
    sim.up(spec()).wait()
    kill_at(sim.extend(HOUR), "before write runs/")
    sim.pass_time(HOUR)
    cleanup = sweep(sim, scan=[PROJECT])
    assert (cleanup.ok, cleanup.clusters, sim.where()) == (True, (), [A])
    sim.pass_time(HOUR)
    assert states(sweep(sim)) == ["gone"]


def test_a_label_that_moves_on_after_the_scan_spares_its_cluster(sim):
    sim.up(spec()).wait()
    sim.lose_the_state()
    sim.pass_time(HOUR)
    janitor, (cluster,) = sim.janitor(scan=[PROJECT]), sim.cloud.clusters()
    janitor.step = lambda what: "after" in what and relabel(sim, cluster, {EXPIRES: "never"})
    assert (janitor.wait().ok, sim.where()) == (True, [A])


def test_only_the_scan_finds_a_cluster_whose_ledger_has_died(sim):
    sim.up(spec()).wait()
    sim.lose_the_state()
    assert states(sweep(sim, scan=[PROJECT])) == []
    sim.pass_time(HOUR)
    assert states(sweep(sim)) == []
    assert (states(sweep(sim, scan=[PROJECT])), sim.objects) == (["gone"], {})


@pytest.mark.parametrize(
    "damage",
    [{"provision-run": None}, {TOKEN: None}, {TOKEN: ""}, {EXPIRES: None}, {EXPIRES: "-1"}],
    ids=str,
)
def test_a_missing_or_malformed_label_means_hands_off_with_a_warning(sim, damage):
    cluster = sim.cloud.add_cluster(PROJECT, A, "odd")
    relabel(sim, cluster, {"provision-run": "run", TOKEN: "f" * 32, EXPIRES: "1"} | damage)
    sim.cloud.add_cluster(PROJECT, B, "plain")
    janitor = sim.janitor(scan=[PROJECT])
    assert (janitor.wait().ok, sim.where()) == (True, [A, B])
    assert janitor.said() == [
        "There is no state in gs://state. Is --state right?",
        f"odd in {A} is left alone: a provision label is missing or malformed",
    ]


def test_an_expired_ledger_does_not_overrule_a_malformed_label(sim):
    sim.up(spec()).wait()
    relabel(sim, sim.cloud.clusters()[0], {EXPIRES: "friday"})
    sim.pass_time(HOUR)
    assert "missing or malformed" in sweep(sim).remaining[0].error
    assert sim.where() == [A]


def test_a_dry_run_changes_nothing_anywhere(sim):
    for run_id in ("finished", "lost", "expired"):
        sim.up(spec(), run_id).wait()
    sim.down("finished").wait()
    del sim.objects["runs/lost.json"]
    sim.pass_time(HOUR)
    before = dict(sim.objects)
    cleanup = sweep(sim, scan=[PROJECT], dry_run=True)
    assert sorted(removal.run_id for removal in cleanup.clusters) == ["expired", "lost"]
    assert (cleanup.ok, sim.objects, sim.where()) == (True, before, [A, A])


@pytest.mark.parametrize("until", ["gone", "now"])
def test_two_janitors_at_once_both_succeed(sim, until):
    sim.up(spec(count=2)).wait()
    sim.pass_time(HOUR)
    janitors = [sim.janitor(scan=[PROJECT], until=until) for _ in range(2)]
    assert ([janitor.wait().ok for janitor in janitors], sim.where()) == ([True, True], [])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ({"resources": 1}, "is corrupt"),
        ({"version": 99}, "Use a newer gke-provisioner"),
        ({"endpoint": "http://127.0.0.1:2"}, "was made at the endpoint"),
    ],
)
def test_a_ledger_that_cannot_be_used_is_reported_and_left_and_the_sweep_goes_on(
    sim, damage, words
):
    sim.up(spec(), "bad").wait()
    sim.up(spec(location=B), "good").wait()
    rewrite(sim, "bad", **damage)
    sim.pass_time(HOUR)
    before = sim.objects["runs/bad.json"]
    (problem,) = sweep(sim).problems
    assert words in problem
    assert (sim.where(), sim.objects["runs/bad.json"]) == ([A], before)


def test_a_forbidden_project_is_reported_and_the_sweep_goes_on(sim):
    sim.up(spec({"name": "a", "project": "locked"}, {"name": "b", "location": B})).wait()
    sim.cloud.fault("*", status=403, path_contains="/locked/")
    sim.pass_time(HOUR)
    cleanup = sweep(sim, scan=["locked", PROJECT])
    assert ([left.project for left in cleanup.remaining], sim.where()) == (["locked"], [A])
    assert cleanup.problems[0].startswith("Cannot list locked")


def test_a_partial_listing_is_a_problem():
    with world(missing_zones=[A]) as sim:
        assert sweep(sim, scan=[PROJECT]).problems == (f"The listing of {PROJECT} lacks {A}.",)


def test_finished_runs_are_retired_and_never_read_again(sim):
    for run_id in ("done", "expired"):
        sim.up(spec(), run_id).wait()
    sim.down("done").wait()
    kill_at(sim.up(spec(), "empty"), "after write runs/")
    sim.pass_time(HOUR)
    sweep(sim)
    janitor, steps = sim.janitor(), []
    janitor.step = steps.append
    assert janitor.wait().ok
    # One name of a retired ledger shows that this is a store, and not a mistyped place.
    assert steps[1:] == ["before list spares/", "before list runs/", "before list finished/"]
    assert sim.ledger("expired").clusters[0].gone

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from provisioner.errors import Failure
from provisioner.fleet import history_report
from provisioner.fleet.history import read_history
from provisioner.fleet.run_summary import summarise
from provisioner.state.bucket import Unavailable
from provisioner.state.ledger_format import encode
from provisioner.state.store import StoreError
from tests.support.virtual import LATENCY, Sim, spec

DAY = 86400
OLD_LEDGER = Path(__file__).parents[1] / "state/samples/ledger-v1.json"
SLOW_POLLS = {"timing": {"poll": "30s"}}


def history(sim, period=7 * DAY, **options):
    return sim.start(lambda world: read_history(world, period, **options)).wait()


def figures(sim, **options):
    return history_report.document(history(sim, **options))


@cache
def model(stockout):
    """Return a ready run, which has failed over from us-central1-a if `stockout`."""
    with Sim() as sim:
        if stockout:
            sim.cloud.stockout("us-central1-a")
        return sim.up(spec(**SLOW_POLLS)).wait()


def plant(sim, run, days_ago=0, folder="finished", **changes):
    run = replace(run, **{"id": f"run-{len(sim.objects)}", **changes})
    began = sim.now - days_ago * DAY
    attempts = tuple(
        replace(one, started_at=began) if one.outcome == "failed" else one for one in run.attempts
    )
    run = replace(run, started_at=began, attempts=attempts)
    sim.objects[f"{folder}/{run.id}.json"] = encode(run), 1


def test_it_counts_real_runs_open_and_retired():
    with Sim(durations={"create": "5m", "fast_stockout": "1m"}) as sim:
        wanted = spec(machine_type="n2-standard-4", stockout_memory=False, **SLOW_POLLS)
        sim.up(wanted, "plain").wait()
        sim.down("plain").wait()
        sim.janitor().wait()
        sim.cloud.stockout("us-central1-a")
        sim.up(wanted, "saved").wait()
        sim.cloud.stockout("*")
        assert sim.up(wanted, "lost").wait().state == "failed"
        assert "finished/plain.json" in sim.objects
        before, found = dict(sim.objects), figures(sim)
        assert sim.objects == before
    assert [found[key] for key in ("runs", "ready", "saved_by_failover")] == [3, 2, 1]
    rows = {row["location"]: row for row in found["locations"]}
    assert {where: (r["attempts"], r["ready"], r["failures"]) for where, r in rows.items()} == {
        "us-central1-a": (3, 1, {"stockout": 2}),
        "us-central1-b": (2, 1, {"stockout": 1}),
        "us-east1-c": (1, 0, {"stockout": 1}),
    }
    assert {row["machines"] for row in rows.values()} == {"n2-standard-4"}
    assert 300 <= rows["us-central1-b"]["median_time_to_ready"] <= 335
    # Four creates failed after a minute, and each was noticed within a poll.
    assert 4 * 60 <= found["wasted_cluster_hours"] * 3600 <= 4 * 95


@pytest.mark.slow
def test_a_slow_stockout_counts_and_its_waste_ends_with_its_delete():
    with Sim() as sim:
        sim.cloud.stockout("us-central1-a", slow=True)
        sim.up(spec(**SLOW_POLLS)).wait()
        sim.down().wait()
        loser = sim.cloud.history[0]
        sim.pass_time(DAY)
        found = figures(sim)
    assert (found["saved_by_failover"], found["locations"][0]["failures"]) == (1, {"stockout": 1})
    lived = loser.delete_accepted_at - loser.created_at
    assert found["wasted_cluster_hours"] * 3600 == pytest.approx(lived, abs=60)


def test_a_hedge_that_wins_saves_no_job_and_fails_no_location():
    run = model(True)
    lost, won = run.attempts
    clusters = tuple(replace(one, failure=None, evidence=None) for one in run.clusters)
    attempts = replace(lost, outcome="abandoned", failure=None), replace(won, cause="hedge")
    summary = summarise(replace(run, attempts=attempts, resources=clusters), run.started_at)
    assert (summary.saved_by_failover, summary.tries[0].error_class) == (False, None)
    assert summary.wasted_seconds > 0


def test_a_spare_counts_in_the_share_and_not_among_the_creates():
    with Sim() as sim:
        run = model(False)
        plant(sim, run, attempts=(replace(run.attempts[0], cause="spare"),))
        for _ in range(3):
            plant(sim, run)
        found = figures(sim)
    assert (found["spare_share"], found["locations"][0]["attempts"]) == (0.25, 3)


def test_the_median_and_p95_are_of_the_times_to_ready():
    with Sim() as sim:
        run = model(False)
        for seconds in range(10, 410, 10):
            cluster = replace(run.clusters[0], ready_at=run.attempts[0].started_at + seconds)
            plant(sim, run, resources=(cluster,))
        (row,) = figures(sim)["locations"]
    assert (row["median_time_to_ready"], row["p95_time_to_ready"]) == pytest.approx((205, 380))


def test_the_text_charts_failures_by_day_and_argues_for_another_order():
    with Sim() as sim:
        for days_ago in (0, *[2] * 8, *[5] * 4, 8):
            plant(sim, model(True), days_ago)
        lines = list(history_report.lines(history(sim), "here"))
    assert lines[0] == "13 runs on an emulator in the last 7d"
    assert "    ··▄··█·▁  13 stockout" in lines
    assert " ".join(lines[-2:]) == (
        "Put us-central1-b before us-central1-a for app (e2-medium): it had no room in 0 of 13 "
        "attempts, and us-central1-a in 13 of 13."
    )
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize(
    ("stockouts", "plain", "error_class"),
    [(2, 0, "stockout"), (6, 60, "stockout"), (20, 0, "bringup")],
)
def test_chance_and_faults_that_would_happen_anywhere_argue_for_nothing(
    stockouts, plain, error_class
):
    lost, won = model(True).attempts
    with Sim() as sim:
        for _ in range(stockouts):
            plant(sim, model(True), attempts=(replace(lost, failure=Failure(error_class, "")), won))
        for _ in range(plain):
            plant(sim, model(False))
        assert figures(sim)["advice"] == []


def test_advice_that_the_latest_run_follows_is_not_given_again():
    (profile,) = model(True).profiles
    route = tuple(replace(entry, spec_index=-entry.spec_index) for entry in profile.route)
    with Sim() as sim:
        for _ in range(9):
            plant(sim, model(True), days_ago=1)
        assert len(figures(sim)["advice"]) == 1
        plant(sim, model(True), profiles=(replace(profile, route=route),))
        assert figures(sim)["advice"] == []


def test_a_ledger_of_the_first_release_counts_without_its_machines():
    with Sim() as sim:
        sim.objects["runs/sample.json"] = OLD_LEDGER.read_bytes(), 1
        sim.pass_time(3600)
        found = figures(sim)
    assert found["saved_by_failover"] == 1
    assert [(row["machines"], row["failures"]) for row in found["locations"]] == [
        (None, {"stockout": 1}),
        (None, {}),
    ]


def test_an_id_counts_twice_only_if_it_was_used_twice():
    with Sim() as sim:
        for folder, days_ago in ("runs", 0), ("finished", 0):
            plant(sim, model(False), days_ago, folder, id="being-retired")
        for folder, days_ago in ("runs", 0), ("finished", 1):
            plant(sim, model(False), days_ago, folder, id="reused")
        assert (figures(sim)["runs"], figures(sim, project="another")["runs"]) == (3, 0)


def test_real_runs_and_an_emulators_are_not_mixed():
    with Sim() as sim:
        plant(sim, model(False), endpoint="https://container.googleapis.com")
        assert [figures(sim)[key] for key in ("runs", "emulated", "left_out")] == [1, False, 0]
        plant(sim, model(False))
        assert [figures(sim)[key] for key in ("runs", "emulated", "left_out")] == [1, True, 1]


def test_a_corrupt_ledger_is_reported_and_passed_over():
    sample = json.loads(OLD_LEDGER.read_bytes())
    with Sim() as sim:
        plant(sim, model(False))
        sim.objects["runs/cut.json"] = OLD_LEDGER.read_bytes()[:300], 1
        for name, change in ("newer", {"version": 99}), ("endless", {"started_at": float("inf")}):
            sim.objects[f"finished/{name}.json"] = (
                json.dumps(sample | {"id": name} | change).encode(),
                1,
            )
        found = history(sim)
    assert (found.tally.runs, found.unreadable) == (1, [])
    assert [one.split()[:2] for one in found.corrupt] == [
        ["Run", "endless"],
        ["gs://state/finished/newer.json", "has"],
        ["gs://state/runs/cut.json", "is"],
    ]


def test_a_bucket_is_read_in_parallel_and_not_to_its_end_once_it_is_gone():
    with Sim() as sim:
        for _ in range(200):
            plant(sim, model(False))
        began = sim.now
        assert history(sim).tally.runs == 200
        assert sim.now - began < 200 * LATENCY / 4 / 5
        asked = set()

        def refuse(what):
            if what.startswith("before read"):
                asked.add(what)
                raise Unavailable("The bucket is away.")

        process = sim.start(lambda world: read_history(world, DAY))
        process.step = refuse
        with pytest.raises(StoreError, match="The bucket is away"):
            process.wait()
        assert len(asked) < 50


def test_a_project_counts_only_its_own_attempts():
    with Sim() as sim:
        other = {"name": "db", "project": "another", "location": "us-west1-b"}
        sim.up(spec({}, other, **SLOW_POLLS)).wait()
        tally = history(sim, project="another").tally
        assert [location for _, location in tally.locations] == ["us-west1-b"]


def test_a_zone_is_not_blamed_for_quota_that_the_run_itself_held():
    with Sim(quota={"regional_cpus": 12}) as sim:
        sim.cloud.stockout("us-central1-a")
        run = sim.up(spec(machine_type="e2-standard-4", **SLOW_POLLS)).wait()
        assert [attempt.cause for attempt in run.attempts] == ["first", "failover", "freed"]
        failed = {at: one.failed for (_, at), one in history(sim).tally.locations.items()}
        assert failed == {"us-central1-a": 1, "us-central1-b": 0}


@pytest.mark.slow
def test_older_ledgers_count_with_the_same_machines_and_a_reservation_counts_apart():
    with Sim() as sim:
        old = OLD_LEDGER.with_name("ledger-v2-leftovers.json").read_bytes()
        sim.objects[f"runs/{json.loads(old)['id']}.json"] = old, 1
        sim.up(spec(), "new").wait()
        sim.up(spec(reservation="big"), "reserved").wait()
        found = figures(sim)
    assert [(row["machines"], row["attempts"]) for row in found["locations"]] == [
        ("e2-medium", 2),
        ("e2-medium+reservation:big", 1),
    ]

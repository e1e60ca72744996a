"""Time until clusters are ready with a stock of spares, beside the same jobs without one."""

from __future__ import annotations

import argparse
import random
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from statistics import mean, median, quantiles
from typing import Any, NamedTuple

from benchmarks.jobs import TESTS_TAKE, ZONES
from benchmarks.report import Target, judge, print_table
from provisioner.state.bucket import BucketStore
from tests.support.spares import HOUR, drain, fill
from tests.support.virtual import LATENCY, Objects, Process, Sim, spec

DAY = 10 * HOUR
# The stock is filled this long before the first job can come.
HEAD_START = 10 * 60


@dataclass(frozen=True)
class Scenario:
    name: str
    jobs_an_hour: float
    spares: int
    # How many jobs come together, within five seconds.
    burst: int = 1
    # What happens to creates in the first zone, as an entry of the emulator's `failures`.
    failure: dict[str, Any] | None = None
    fill_every: float | None = None
    seeds: int = 3


QUIET = Scenario("10 jobs an hour, 3 spares", 10, 3, seeds=5)
BUSY = Scenario("60 jobs an hour, 10 spares", 60, 10, seeds=1)
BURSTS = Scenario("Bursts of 8 jobs, 3 spares", 16, 3, burst=8)
SHOWN = Scenario(
    "First zone empty, shown", 10, 3, failure={"kind": "slow_stockout"}, fill_every=600, seeds=2
)
SILENT = replace(
    SHOWN,
    name="First zone empty, silent",
    failure={"kind": "slow_stockout", "compute_shows": False},
)
NO_STOCK = Scenario("No stock at all", 10, 0, seeds=1)
SCENARIOS = (QUIET, BUSY, BURSTS, SHOWN, SILENT, NO_STOCK)


class Day(NamedTuple):
    """Ten hours of jobs. Times are in seconds."""

    waits: list[float]
    failed: int
    # The jobs that claimed a spare whose create had ended.
    found_ready: int
    clusters: int
    # The lives of all clusters, and the part of them in which they were running and unclaimed.
    cluster_time: float
    idle_time: float


class Summary(NamedTuple):
    jobs: int
    failed: int
    median: float
    mean: float
    p95: float
    found_ready: float
    clusters: int
    # For each job.
    cluster_time: float
    idle_time: float


class _Bucket(Objects):
    """Each call takes 100 ms: a quarter and a half of that are the usual bucket's own."""

    def get(self, name: str) -> tuple[bytes | None, int]:
        self._process.runtime.sleep(LATENCY * 3 / 4)
        return super().get(name)

    def put(self, name: str, data: bytes, generation: int) -> None:
        self._process.runtime.sleep(LATENCY / 2)
        super().put(name, data, generation)

    def delete(self, name: str, generation: int) -> None:
        self._process.runtime.sleep(LATENCY / 2)
        super().delete(name, generation)

    def names(self, prefix: str, limit: int | None) -> list[str]:
        self._process.runtime.sleep(LATENCY)
        return super().names(prefix, limit)


class _Sim(Sim):
    def new_process(self) -> Process:
        process = super().new_process()
        store = BucketStore("gs://state", _Bucket(process), process.runtime)
        process.world = replace(process.world, store=store)
        return process


def _arrivals(scenario: Scenario, seed: int) -> Iterator[float]:
    dice, at = random.Random(seed), 0.0
    while (at := at + dice.expovariate(scenario.jobs_an_hour / scenario.burst / HOUR)) < DAY:
        yield from (at + dice.uniform(0, 5) for _ in range(scenario.burst))


def simulate(scenario: Scenario, with_spares: bool, seed: int) -> Day:
    failures = [{"location": ZONES[0], **scenario.failure}] if scenario.failure else []
    # `spares: false` does not even look, which is how every job ran before there were spares.
    wanted = spec(location=ZONES[0], retry_locations=ZONES[1:])
    wanted = wanted.model_copy(update={"spares": with_spares})
    ups: list[Process] = []

    def begin_job() -> None:
        ups.append(sim.up(wanted, run_id := f"job{len(ups)}", readiness=True))
        end_job_later(ups[-1], run_id)

    def end_job_later(up: Process, run_id: str) -> None:
        if up.ended_at is None:
            sim.clock.at(sim.now + 60, partial(end_job_later, up, run_id))
        else:
            sim.clock.at(up.ended_at + TESTS_TAKE, partial(sim.down, run_id, until="accepted"))

    with _Sim(seed, failures=failures) as sim:
        opens = sim.now + HEAD_START
        if with_spares and scenario.spares:
            for at in range(0, HEAD_START + DAY, int(scenario.fill_every or 2 * DAY)):
                keep = partial(fill, sim, wanted, scenario.spares, readiness=True)
                sim.clock.at(sim.now + at, keep)
        for arrival in _arrivals(scenario, seed):
            sim.clock.at(opens + arrival, begin_job)
        sim.pass_time(HEAD_START + DAY + 5)
        drain(sim).wait()
        sim.pass_time(2 * HOUR)
        sim.janitor().wait()
    if left := sim.cloud.clusters():
        raise RuntimeError(f"{scenario.name}, seed {seed}: {left} are left")
    return _measured(sim, ups)


def _measured(sim: Sim, ups: Sequence[Process]) -> Day:
    served = [up for up in ups if up.ready_at]
    taken_at = {record.name: up.started_at for up in served for record in up.result.clusters}
    made = {cluster.name: cluster for cluster in sim.cloud.history}
    idle = (
        taken_at.get(name, cluster.delete_accepted_at) - cluster.ready_at
        for name, cluster in made.items()
        if cluster.ready_at
    )
    found_ready = (
        all(made[record.name].ready_at <= up.started_at for record in wanted)
        for up in served
        if (wanted := [record for record in up.result.clusters if record.wanted])
    )
    return Day(
        waits=[up.ready_at - up.started_at for up in served],
        failed=len(ups) - len(served),
        found_ready=sum(found_ready),
        clusters=len(made),
        cluster_time=sum(cluster.gone_at - cluster.created_at for cluster in made.values()),
        idle_time=sum(max(seconds, 0) for seconds in idle),
    )


def summarize(days: Sequence[Day]) -> Summary:
    waits = [wait for day in days for wait in day.waits]
    _, *totals = zip(*days, strict=True)
    failed, found_ready, clusters, cluster_time, idle_time = map(sum, totals)
    jobs, times = len(waits) + failed, (median(waits), mean(waits), quantiles(waits, n=20)[-1])
    costs = cluster_time / jobs, idle_time / jobs
    return Summary(jobs, failed, *times, found_ready / jobs, clusters, *costs)


def targets(results: dict[str, tuple[Summary, Summary]]) -> Iterator[Target]:
    def target(scenario: Scenario, what: str, *rest: Any) -> Target:
        return Target(f"{scenario.name}: {what}", *rest)

    ours, plain = results[QUIET.name]
    yield target(QUIET, "median", ours.median, "at most", 10, "{:.1f} s")
    yield target(QUIET, "speed-up", plain.median / ours.median, "at least", 30, "{:.0f}")
    yield target(QUIET, "mean", ours.mean, "at most", 30, "{:.1f} s")
    yield target(QUIET, "find a ready spare", ours.found_ready, "at least", 0.85, "{:.1%}")
    ours, plain = results[BUSY.name]
    yield target(BUSY, "mean", ours.mean, "at most", 20, "{:.1f} s")
    added = ours.cluster_time / plain.cluster_time - 1
    yield target(BUSY, "added cluster time", added, "at most", 0.3, "{:.1%}")
    ours, plain = results[BURSTS.name]
    yield target(BURSTS, "ratio of means", ours.mean / plain.mean, "under", 1, "{:.3f}")
    yield target(BURSTS, "ratio of p95s", ours.p95 / plain.p95, "at most", 1.02, "{:.3f}")
    for empty in (SHOWN, SILENT):
        ours, plain = results[empty.name]
        yield target(empty, "failed jobs", ours.failed, "at most", 0, "{}")
        yield target(empty, "ratio of medians", ours.median / plain.median, "at most", 1, "{:.3f}")
        yield target(empty, "ratio of p95s", ours.p95 / plain.p95, "at most", 1, "{:.3f}")
    ours, plain = results[NO_STOCK.name]
    yield target(NO_STOCK, "ratio of means", ours.mean / plain.mean, "at most", 1.01, "{:.4f}")
    yield target(NO_STOCK, "extra clusters", ours.clusters - plain.clusters, "at most", 0, "{}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.spares", description=__doc__)
    parser.add_argument("--jobs", type=int, help="how many processes (default: one a core)")
    with ProcessPoolExecutor(parser.parse_args().jobs) as pool:
        days = {
            one.name: [
                pool.map(partial(simulate, one, on), range(one.seeds)) for on in (True, False)
            ]
            for one in SCENARIOS
        }
        results = {name: (summarize([*a]), summarize([*b])) for name, (a, b) in days.items()}
    rows = [
        (
            *(name * (side == "with"), side, str(got.jobs)),
            *(f"{seconds:.1f}" for seconds in (got.median, got.mean, got.p95)),
            f"{got.found_ready:.0%}",
            *(f"{seconds / 60:.1f}" for seconds in (got.cluster_time, got.idle_time)),
        )
        for name, pair in results.items()
        for side, got in zip(("with", "without"), pair, strict=True)
    ]
    waits = "Median, s", "Mean, s", "p95, s", "Found one ready"
    costs = "Cluster-minutes a job", "Of those, idle"
    print_table(("Scenario", "Spares", "Jobs", *waits, *costs), rows, labels=2)
    return judge(list(targets(results)))


if __name__ == "__main__":
    sys.exit(main())

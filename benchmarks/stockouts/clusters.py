"""Time until clusters are ready when a zone is empty, beside a model of kubetest2's policy."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import mean, median, quantiles
from typing import Any, NamedTuple

from benchmarks.jobs import ZONES, Job, Summary, kubetest2_model, provision
from benchmarks.report import Target, print_table
from provisioner.state.memory import MemoryStore
from tests.support.virtual import Sim

OURS, MODEL = "provision", "model"
FLEET_ARRIVES_WITHIN = 2 * 3600
LONGEST_DELETE = 4 * 60


@dataclass(frozen=True)
class Scenario:
    name: str
    # What happens to creates in the first zone, as an entry of the emulator's `failures`.
    failure: dict[str, Any] | None
    settings: dict[str, Any] = field(default_factory=dict)
    count: int = 1
    jobs: int = 1
    seeds: int = 101
    # Further keys of the emulator's scenario.
    cloud: dict[str, Any] = field(default_factory=dict)


class Sample(NamedTuple):
    """One job. Times are in seconds."""

    limit: float
    ready: float
    exit: float
    extra_clusters: int
    wasted: float
    tried_first_zone: bool
    error: str


Results = dict[str, dict[str, Summary]]

_SHOWN, _SILENT = {"kind": "slow_stockout"}, {"kind": "silent_stockout"}
# A private control plane is peered with the network, and its cluster's first VM comes late.
_PEERED = {"private_nodes": True, "master_range": "172.16.0.0/28"}
_UNREADABLE = {"compute_forbidden": True}
CALM = Scenario("No stockout", None, seeds=500)
PEERED = Scenario("No stockout, peered", None, _PEERED, seeds=500)
FAST = Scenario("Fast stockout on one of two clusters", {"kind": "stockout", "skip": 1}, count=2)
SHOWN = Scenario("Slow stockout that lists its error", _SHOWN)
SILENT = Scenario("Slow stockout that lists no error", _SILENT)
BLIND = Scenario("Compute cannot be read", _SHOWN, cloud=_UNREADABLE)
HEDGED = replace(BLIND, name="The same, `hedge_after: 10m`", settings={"hedge_after": "10m"})
RACED = replace(BLIND, name="The same, `hedge_after: 0`", settings={"hedge_after": 0})
FLEET = Scenario("200 jobs, a zone that lists its error", _SHOWN, jobs=200, seeds=3)
SILENT_FLEET = Scenario("200 jobs, a zone that lists no error", _SILENT, jobs=200, seeds=3)
SCENARIOS = (CALM, PEERED, FAST, SHOWN, SILENT, BLIND, HEDGED, RACED, FLEET, SILENT_FLEET)
# Only the first zone is broken, so a job that moved on would succeed, and hide the fault.
BROKEN = {
    "have registered": Scenario("No node registers", {"kind": "nodes_not_registered"}, seeds=25),
    "is unhealthy": Scenario(
        "Unhealthy, peered", {"kind": "apiserver_unhealthy"}, _PEERED, seeds=25
    ),
}


def simulate(scenario: Scenario, side: str, seed: int) -> list[Sample]:
    failures = [{"location": ZONES[0], **scenario.failure}] if scenario.failure else []
    sim, dice, processes = Sim(seed, failures=failures, **scenario.cloud), random.Random(seed), {}
    arrivals = [sim.now + dice.uniform(0, FLEET_ARRIVES_WITHIN) for _ in range(scenario.jobs)]
    with sim:
        # A lone job's writes take no time, like those to a directory. A fleet shares a bucket.
        store = MemoryStore() if scenario.jobs == 1 else None
        for number, arrival in enumerate(sorted(arrivals)):
            sim.pass_time(arrival - sim.now)
            job = Job(f"job{number}", scenario.count, scenario.settings)
            ours, model = partial(provision, sim, job, store), partial(kubetest2_model, job)
            processes[job.name] = sim.start(ours if side == OURS else model)
        outcomes = {name: process.wait() for name, process in processes.items()}
        sim.pass_time(LONGEST_DELETE)
    if left := sim.cloud.clusters():
        raise RuntimeError(f"{scenario.name}, seed {seed}: {side} left {left}")

    made = defaultdict(list)
    for cluster in sim.cloud.history:
        made[cluster.name.partition("-")[0]].append(cluster)
    return [
        Sample(
            limit=max(
                (c.ready_at - c.created_at for c in made[name] if c.name in winners), default=0
            ),
            ready=ready_after,
            exit=exit_after,
            extra_clusters=len(made[name]) - len(winners),
            wasted=sum(c.gone_at - c.created_at for c in made[name] if c.name not in winners),
            tried_first_zone=any(c.location == ZONES[0] for c in made[name]),
            error=error,
        )
        for name, (ready_after, exit_after, winners, error) in outcomes.items()
    ]


def summarize(samples: Sequence[Sample]) -> Summary:
    limit, ready, exit_, extra, wasted, tried, errors = zip(*samples, strict=True)
    times = median(limit), median(ready), quantiles(ready, n=20)[-1], median(exit_)
    # Means, since a bill is a sum.
    costs = mean(extra), mean(wasted), mean(map(float, tried))
    return Summary(*times, *costs, failed=sum(map(bool, errors)))


def measure() -> Results:
    with ProcessPoolExecutor() as pool:
        # The fleets go first: their few long runs would otherwise leave cores idle at the end.
        runs = {
            (scenario.name, side): pool.map(
                partial(simulate, scenario, side), range(scenario.seeds)
            )
            for scenario in reversed(SCENARIOS)
            for side in (OURS, MODEL)
        }
        return {
            scenario.name: {
                side: summarize([sample for run in runs[scenario.name, side] for sample in run])
                for side in (OURS, MODEL)
            }
            for scenario in SCENARIOS
        }


def broken_bring_ups() -> Target:
    own_error = [
        sample.error.startswith("bringup: ") and words in sample.error
        for words, scenario in BROKEN.items()
        for seed in range(scenario.seeds)
        for sample in simulate(scenario, OURS, seed)
    ]
    what = f"Of {len(own_error)} slow broken bring-ups, those that fail with their own error"
    return Target(what, sum(own_error), "at least", len(own_error), "{:.0f}")


def targets(results: Results) -> list[Target]:
    def near_limit(scenario: Scenario, bound: float) -> Target:
        ours = results[scenario.name][OURS]
        ratio = ours.ready / ours.limit
        return Target(f"{scenario.name}: time over the limit", ratio, "at most", bound, "{:.3f}")

    def faster(scenario: Scenario, bound: float) -> Target:
        ratio = results[scenario.name][MODEL].ready / results[scenario.name][OURS].ready
        return Target(f"{scenario.name}: speed-up", ratio, "at least", bound, "{:.3f}")

    calm_jobs = CALM.seeds + PEERED.seeds
    extra = sum(results[one.name][OURS].extra_clusters * one.seeds for one in (CALM, PEERED))
    slowest = results[SILENT_FLEET.name][OURS].ready_p95 / 60
    tried = results[FLEET.name][OURS].tried_first_zone
    failed = sum(sides[OURS].failed for sides in results.values())
    return [
        Target("Failed jobs, in all rows", failed, "at most", 0, "{:.0f}"),
        near_limit(CALM, 1.02),
        Target(f"No stockout: extra clusters in {calm_jobs:,} jobs", extra, "at most", 0, "{:.0f}"),
        faster(FAST, 1.6),
        faster(SHOWN, 4.5),
        faster(SILENT, 3.5),
        faster(BLIND, 1),
        faster(HEDGED, 2.6),
        near_limit(RACED, 1.05),
        near_limit(FLEET, 1.1),
        Target(f"{FLEET.name}: jobs that try it", tried, "at most", 0.15, "{:.1%}"),
        Target(f"{SILENT_FLEET.name}: p95", slowest, "at most", 15, "{:.1f} min"),
    ]


def run(chart: Path | None) -> list[Target]:
    results = measure()
    rows = []
    for scenario in SCENARIOS:
        for side, got in results[scenario.name].items():
            times = got.limit, got.ready, got.ready_p95, got.exit, got.wasted
            label = scenario.name if side == OURS else ""
            jobs = str(scenario.jobs * scenario.seeds), str(got.failed)
            rows.append((label, side, *jobs, *(f"{seconds / 60:.2f}" for seconds in times)))
    header = "Limit", "Ready, median", "Ready, p95", "`up` exits", "Cluster-minutes wasted"
    print_table(("Scenario (times in minutes)", "Side", "Jobs", "Failed", *header), rows, labels=2)
    if chart:
        from benchmarks.stockouts.chart import draw

        draw(chart, {name: (sides[OURS], sides[MODEL]) for name, sides in results.items()})
    return [*targets(results), broken_bring_ups()]

"""Time until a job's pools are ready, beside a loop that tries one choice after another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import mean, median
from typing import NamedTuple

from benchmarks.report import Target, print_table
from benchmarks.stockouts.pool_jobs import (
    WITH_CHOICES,
    WITHOUT_CHOICES,
    Sample,
    loop_model,
    new_cluster,
    on_an_existing_cluster,
    with_a_spare,
)


class Scenario(NamedTuple):
    name: str
    # It takes a seed.
    simulate: Callable[[int], list[Sample]]
    seeds: int = 40


STARVED = Scenario(
    "Three choices starve slowly", partial(new_cluster, WITH_CHOICES, "slow_stockout")
)
SILENT = Scenario("They list no error", partial(new_cluster, WITH_CHOICES, "silent_stockout"))
LOOP = Scenario("A loop, in either case", partial(loop_model, "slow_stockout"))
CALM = Scenario("No stockout", partial(new_cluster, WITH_CHOICES, None))
SINGLE = Scenario(
    "No stockout, no choices: one create", partial(new_cluster, WITHOUT_CHOICES, None)
)
SPARE = Scenario("No stockout, with a spare", with_a_spare)
EXISTING = Scenario("An existing cluster", partial(on_an_existing_cluster, 1))
CROWDED = Scenario("An existing cluster, 20 jobs at once", partial(on_an_existing_cluster, 20), 3)
SCENARIOS = (STARVED, SILENT, LOOP, CALM, SINGLE, SPARE, EXISTING, CROWDED)

Results = dict[Scenario, list[Sample]]


def measure(scenarios: Sequence[Scenario]) -> Results:
    with ProcessPoolExecutor() as pool:
        runs = [pool.map(one.simulate, range(one.seeds)) for one in scenarios]
        samples = ([sample for run in seeds for sample in run] for seeds in runs)
        return dict(zip(scenarios, samples, strict=True))


def _ready(samples: Sequence[Sample]) -> float:
    return median(sample.ready for sample in samples)


def _overhead(samples: Sequence[Sample]) -> float:
    return max(sample.ready - sample.limit for sample in samples)


def targets(results: Results) -> list[Target]:
    def most(scenario: Scenario, what: str, count: Callable[[Sample], int], bound: int) -> Target:
        found = max(map(count, results[scenario]))
        return Target(f"{scenario.name}: most {what}", found, "at most", bound, "{:.0f}")

    def near_limit(scenario: Scenario, bound: float) -> Target:
        what = f"Pools, {scenario.name.lower()}: longest time beyond the limit"
        return Target(what, _overhead(results[scenario]), "at most", bound, "{:.1f} s")

    def faster(scenario: Scenario, than: Scenario, bound: float) -> Target:
        ratio = _ready(results[than]) / _ready(results[scenario])
        return Target(f"{scenario.name}: speed-up", ratio, "at least", bound, "{:.2f}")

    crowding = _ready(results[CROWDED]) / _ready(results[EXISTING])
    return [
        faster(STARVED, LOOP, 5),
        most(STARVED, "clusters", lambda sample: sample.clusters, 1),
        most(STARVED, "creates of the reserved pool", lambda sample: sample.reserved_pools, 1),
        near_limit(CALM, 10),
        near_limit(SPARE, 15),
        most(SPARE, "idle pools with accelerators", lambda sample: sample.idle_pools, 0),
        near_limit(EXISTING, 10),
        faster(EXISTING, SINGLE, 2),
        Target(f"{CROWDED.name}: time over one job's", crowding, "at most", 1.2, "{:.2f}"),
    ]


def show(results: Results) -> None:
    header = "Jobs", "Limit, median", "Ready, median", "Ready, slowest", "GPU pools created"
    rows = (
        (
            scenario.name,
            str(len(samples)),
            f"{median(sample.limit for sample in samples) / 60:.2f}",
            f"{_ready(samples) / 60:.2f}",
            f"{max(sample.ready for sample in samples) / 60:.2f}",
            f"{mean(sample.gpu_pools for sample in samples):.2f}",
        )
        for scenario, samples in results.items()
    )
    print_table(("Scenario (times in minutes)", *header), rows)


def run() -> list[Target]:
    results = measure(SCENARIOS)
    show(results)
    return targets(results)

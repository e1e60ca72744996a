"""The part of `scale` that runs in virtual time: how often Up asks GKE, and how soon it knows."""

from __future__ import annotations

from bisect import bisect_left
from statistics import median
from typing import NamedTuple

from benchmarks.jobs import use_store
from benchmarks.report import Target, print_table
from provisioner.state.memory import MemoryStore
from tests.support.virtual import Sim, spec

SEEDS = 10
POLL = 5
# The poll that finds a create ended lists, reads the cluster and reads the operation, in turn.
# The harness makes each of those take 0.1 s.
REPLIES_TAKE = 0.5
_GKE_CALLS = ("clusters.", "operations.", "serverConfig.")


class Waiting(NamedTuple):
    # For each seed, the GKE requests of its busiest minute.
    requests: list[int]
    # For each cluster, from the end of its create until the ledger says so.
    lags: list[float]


def measure(clusters: int) -> Waiting:
    waiting = Waiting([], [])
    for seed in range(SEEDS):
        with Sim(seed) as sim:
            up = sim.up(spec(count=clusters, timing={"poll": f"{POLL}s"}))
            run = use_store(up, MemoryStore()).wait()
        sent = sim.calls("clusters.create")[-1].at
        times = [r.at for r in sim.cloud.requests if r.call.startswith(_GKE_CALLS) and r.at > sent]
        waiting.requests.append(max(bisect_left(times, at + 60) - n for n, at in enumerate(times)))
        ended = {cluster.name: cluster.ready_at for cluster in sim.cloud.history}
        waiting.lags.extend(record.ended_at - ended[record.name] for record in run.clusters)
    return waiting


def show(waiting: Waiting, clusters: int) -> None:
    requests, lags = waiting
    print_table(
        (f"Virtual time: {clusters} clusters, {SEEDS} seeds", "Median", "Worst"),
        [
            ("GKE requests in the busiest minute", f"{median(requests):.0f}", f"{max(requests)}"),
            ("From a create's end to the ledger", f"{median(lags):.2f} s", f"{max(lags):.2f} s"),
        ],
    )


def targets(waiting: Waiting, clusters: int) -> list[Target]:
    requests, lag = max(waiting.requests), max(waiting.lags)
    noticed = f"{clusters} clusters: noticed in one poll and its replies"
    return [
        Target(f"{clusters} clusters: GKE requests a minute", requests, "at most", 300, "{:.0f}"),
        Target(noticed, lag, "at most", POLL + REPLIES_TAKE, "{:.2f} s"),
    ]

"""What `provision list` costs on 1,000 clusters and `history` on 10,000 ledgers, and on a tenth."""

from __future__ import annotations

import json
import sys
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from benchmarks.processes import Cost, Sandbox, sandbox, typical
from benchmarks.report import Target, judge, print_table
from provisioner.emulator import Cloud
from provisioner.gke import labels
from provisioner.state.ledger_format import encode
from provisioner.state.records import RunRecord
from tests.support.virtual import Sim, spec

CLUSTERS, LEDGERS, RUNS = 1_000, 10_000, 3
FAILOVER_ONE_IN = 10
# As in a recording of GKE in Config Connector's tests.
BYTES_OF_A_REAL_CLUSTER = 12_200


def described_cluster() -> dict[str, Any]:
    """Return the emulator's description of a cluster, filled up to the size of real GKE's."""
    cloud = Cloud()
    cloud.add_cluster("p", "us-central1-a", "app")
    cluster = cloud.handle("GET", "/v1/projects/p/locations/us-central1-a/clusters/app").body
    while len(json.dumps(cluster, indent=2)) < BYTES_OF_A_REAL_CLUSTER:
        cluster = cluster | {f"feature{len(cluster)}Config": {"enabled": True, "mode": "DEFAULT"}}
    return cluster


def listing(clusters: int) -> bytes:
    """Return a listing of like clusters, indented as GKE sends it."""
    described, expires_at = described_cluster(), int(time.time()) + 3600
    copies = [
        described
        | {"name": f"app-{n}", "resourceLabels": labels.ownership(f"r{n}", "t", expires_at)}
        for n in range(clusters)
    ]
    return json.dumps({"clusters": copies}, indent=2).encode()


def measure_list(box: Sandbox, clusters: int) -> Cost:
    reply = listing(clusters)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *arguments: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = "list", "--project", "p", "--endpoint", f"http://127.0.0.1:{server.server_port}"
        cost = measure(box, command, f"{clusters:,} clusters in p.")
        server.shutdown()
    return cost


def model(*, stockout: bool) -> RunRecord:
    with Sim() as sim:
        if stockout:
            sim.cloud.stockout("us-central1-a")
        sim.up(spec()).wait()
        sim.down().wait()
        return sim.ledger()


def measure_history(box: Sandbox, ledgers: int) -> Cost:
    state, plain, saved = box.folder(), model(stockout=False), model(stockout=True)
    (state / "finished").mkdir()
    for number in range(ledgers):
        run = plain if number % FAILOVER_ONE_IN else saved
        run = replace(run, id=f"run-{number}", started_at=time.time() - number)
        (state / "finished" / f"{run.id}.json").write_bytes(encode(run))
    counts = f"Got their clusters    {ledgers:,}\n  Saved by a failover   "
    return measure(
        box, ("history", "--state", str(state)), f"{counts}{ledgers // FAILOVER_ONE_IN:,}\n"
    )


def measure(box: Sandbox, command: tuple[str, ...], expected: str) -> Cost:
    costs = []
    for _ in range(1 + RUNS):
        child = box.provision(*command)
        costs.append(child.cost())
        if expected not in child.output:
            sys.exit(f"`provision {command[0]}` did not say {expected!r}:\n{child.output[-2000:]}")
    return typical(costs[1:])


def main() -> int:
    with sandbox() as box:
        few, many = (measure_list(box, size) for size in (CLUSTERS // 10, CLUSTERS))
        short, long = (measure_history(box, size) for size in (LEDGERS // 10, LEDGERS))
    megabytes = len(listing(CLUSTERS)) / 1e6
    rows = {
        f"`list`, {CLUSTERS // 10:,} clusters": few,
        f"`list`, {CLUSTERS:,} clusters ({megabytes:.0f} MB of JSON)": many,
        f"`history`, {LEDGERS // 10:,} ledgers": short,
        f"`history`, {LEDGERS:,} ledgers": long,
    }
    print_table(
        (f"Median of {RUNS} runs", "Time", "CPU", "Peak memory"),
        (
            (what, f"{s:.2f} s", f"{cpu:.2f} s", f"{mb:.0f} MB")
            for what, (s, cpu, mb) in rows.items()
        ),
    )
    growth = "ten times the input: CPU ratio"
    return judge(
        [
            Target(f"`list`, {CLUSTERS:,} clusters: time", many.seconds, "under", 3, "{:.2f} s"),
            Target(f"`list`, {growth}", many.cpu / few.cpu, "at most", 10, "{:.1f}"),
            Target(f"`history`, {LEDGERS:,} ledgers: time", long.seconds, "under", 10, "{:.2f} s"),
            Target(
                f"`history`, {LEDGERS:,} ledgers: memory", long.megabytes, "under", 200, "{:.0f} MB"
            ),
            Target(f"`history`, {growth}", long.cpu / short.cpu, "at most", 10, "{:.1f}"),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())

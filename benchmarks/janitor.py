"""What `provision janitor` costs on 1,000 and on 10,000 local ledgers, a tenth of them expired."""

from __future__ import annotations

import sys
import time
import uuid
from dataclasses import replace
from pathlib import Path

from benchmarks.growth import judge_growth
from benchmarks.processes import Cost, Sandbox, sandbox
from provisioner.emulator import Emulator
from provisioner.emulator.kubernetes.hosting import loopback_tls
from provisioner.gke import labels
from provisioner.state.ledger_format import encode
from provisioner.state.records import RunRecord
from tests.support.virtual import Sim, spec

SMALL, LARGE = 1_000, 10_000
EXPIRED_ONE_IN = 10
RUNS_PER_PROJECT = 100


def add_run(emulator: Emulator, state: Path, model: RunRecord, number: int) -> str:
    """Copy a ready run into the store, and its cluster into the emulator. Return its name."""
    run_id, token = f"run-{number}", uuid.uuid4().hex
    project, (record,) = f"project-{number // RUNS_PER_PROJECT}", model.clusters
    expires_at = int(time.time()) + (3600 if number % EXPIRED_ONE_IN else -3600)
    owned = labels.ownership(run_id, token, expires_at)
    cluster = emulator.cloud.add_cluster(project, record.location, f"app-{number}", owned)
    record = replace(record, project=project, name=cluster.name, token=token, id=cluster.id)
    run = replace(
        model,
        id=run_id,
        endpoint=emulator.endpoint,
        expires_at=expires_at,
        profiles=tuple(replace(profile, project=project) for profile in model.profiles),
        resources=(record,),
    )
    (state / "runs" / f"{run_id}.json").write_bytes(encode(run))
    return cluster.name


def measure(box: Sandbox, model: RunRecord, ledgers: int) -> Cost:
    state, authority = box.folder(), box.folder() / "ca.pem"
    (state / "runs").mkdir()
    # One fixed endpoint, which refuses the read of volumes, spares a port for each cluster.
    authority.write_bytes(loopback_tls()[1])
    with Emulator({"kubernetes": {"endpoint": "127.0.0.1:9", "ca_file": authority}}) as emulator:
        names = [add_run(emulator, state, model, number) for number in range(ledgers)]
        options = "--state", str(state), "--endpoint", emulator.endpoint
        cost = box.provision("janitor", *options).cost()
        untouched = {c.name for c in emulator.cloud.history if c.delete_accepted_at is None}
        left = {cluster.name for cluster in emulator.clusters()}
    live = set(names) - set(names[::EXPIRED_ONE_IN])
    if not live == left == untouched:
        sys.exit(f"The janitor left {len(left)} clusters, where just {len(live)} were live.")
    # A ledger is retired only once its cluster is confirmed gone.
    if (unretired := len(list(state.glob("runs/*.json")))) != len(live):
        sys.exit(f"The janitor left {unretired} ledgers open, where {len(live)} were live.")
    return cost


def main() -> int:
    model = Sim().up(spec()).wait()
    with sandbox() as box:
        _, small, large = (measure(box, model, size) for size in (EXPIRED_ONE_IN, SMALL, LARGE))
    costs = {SMALL: small, LARGE: large}
    return judge_growth("ledgers", "Clusters deleted", costs, seconds=30, factor=12)


if __name__ == "__main__":
    sys.exit(main())

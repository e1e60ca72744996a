"""How soon `provision up` exits after SIGINT and SIGTERM, and what it has deleted by then."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.report import Target, judge, print_table
from provisioner.emulator import Emulator

RUNS = 3
RUNNING = 20
SPEC = {
    "project": "ci-project",
    "defaults": {"location": "us-central1-a"},
    "timing": {"poll": "0.5s"},
    "up": [{"name": "quick", "count": RUNNING}, {"name": "stuck"}],
}
# Each case has its state store, and the calls that hang from the moment of the signal.
CASES = {
    "Nothing hangs": ("state", None),
    "Nothing hangs, state in a bucket": ("gs://fleet", None),
    "Every delete hangs": ("state", "clusters.delete"),
    "Every call hangs, the bucket's too": ("gs://fleet", "*"),
}


def cancel(state: str, hanging: str | None) -> tuple[float, int]:
    """Return the seconds from the signals to the exit, and the count of accepted deletes."""
    stuck = {"kind": "nodes_not_registered", "name_prefix": "stuck", "after": "35m"}
    scenario = {"speed": 1, "durations": {"create": "0.2s"}, "failures": [stuck]}
    with Emulator(scenario) as emulator, tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.json").write_text(json.dumps(SPEC))
        env = dict.fromkeys(("PROVISION_ENDPOINT", "STORAGE_EMULATOR_HOST"), emulator.endpoint)
        command = [sys.executable, "-m", "provisioner", "up", "spec.json", "--no-readiness"]
        with subprocess.Popen(
            [*command, "--state", state],
            cwd=folder,
            env={**env, "NO_GCE_CHECK": "true"},
            stderr=subprocess.PIPE,
            text=True,
        ) as up:
            next(line for line in up.stderr if "quick: up in" in line)
            if hanging:
                emulator.cloud.fault(hanging, kind="hang")
            began = time.monotonic()
            up.send_signal(signal.SIGINT)
            up.send_signal(signal.SIGTERM)
            said = up.stderr.read()
        took = time.monotonic() - began
        if up.returncode != 128 + signal.SIGINT:
            sys.exit(f"up exited with {up.returncode}:\n{said}")
        return took, sum(one.delete_accepted_at is not None for one in emulator.cloud.history)


def main() -> int:
    rows, slowest, fewest = [], 0.0, RUNNING
    for name, (state, hanging) in CASES.items():
        seconds, deleted = zip(*(cancel(state, hanging) for _ in range(RUNS)), strict=True)
        rows.append((name, f"{max(seconds):.2f} s", f"{min(deleted)} of {RUNNING}"))
        slowest = max(slowest, *seconds)
        fewest = fewest if hanging else min(fewest, *deleted)
    print_table((f"Worst of {RUNS} runs", "Until exit", "Deletes accepted"), rows)
    return judge(
        [
            Target("Time until exit", slowest, "under", 4, "{:.2f} s"),
            Target("Deletes accepted where nothing hangs", fewest, "at least", RUNNING, "{:.0f}"),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())

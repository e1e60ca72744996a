"""How much later a job that leaves nothing ends for `leftovers: clean`, in virtual time."""

from __future__ import annotations

import sys
from dataclasses import replace
from statistics import median

from benchmarks.report import Target, judge, print_table
from provisioner.state.local import LocalStore
from tests.support.leftovers import run_job
from tests.support.virtual import Process, Sim, spec

SEEDS = 10
# The end of `run` under `report` makes no call for leftovers, so that is the yardstick.
CHOICES = ("report", "clean")


def end_took(seed: int, choice: str, command: str, state: str) -> float:
    """Return the seconds from the end of the tests to the end of the job."""
    wanted = spec().model_copy(update={"leftovers": choice})
    with Sim(seed) as sim:

        def in_ci(process: Process) -> Process:
            if state == "folder":
                store = LocalStore(sim.folders / "state")
                process.world = replace(process.world, store=store, state_ends_with_job=True)
            return process

        if command == "run":
            (job := in_ci(run_job(sim, wanted))).wait()
            return job.ended_at - job.tests_ended_at
        in_ci(sim.up(wanted)).wait()
        sim.pass_time(60)
        down = in_ci(sim.down())
        assert down.wait().ok
        return down.ended_at - down.started_at


def main() -> int:
    rows, targets = [], []
    for command in ("run", "down"):
        for state in ("bucket", "folder"):
            report, clean = (
                [end_took(seed, choice, command, state) for seed in range(SEEDS)]
                for choice in CHOICES
            )
            what = f"`{command}`, state in a {state}"
            rows.append((what, f"{median(report):.2f} s", f"{median(clean):.2f} s"))
            added = round(max(new - old for old, new in zip(report, clean, strict=True)), 2)
            targets.append(Target(f"Added to {what}", added, "at most", 0, "{:.2f} s"))
    print_table((f"Virtual time: median of {SEEDS} seeds", "`report`", "`clean`"), rows)
    return judge(targets)


if __name__ == "__main__":
    sys.exit(main())

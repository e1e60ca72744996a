"""Reads a store's ledgers, open and retired, and adds them up as they come."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from provisioner.engine.deadlines import side_by_side
from provisioner.engine.world import World
from provisioner.fleet.run_summary import RunSummary, summarise
from provisioner.fleet.tally import Tally
from provisioner.gke.endpoint import is_local
from provisioner.state.ledger import open_run_ids, read_run, retired_run_ids
from provisioner.state.ledger_format import UnusableLedger
from provisioner.state.local import LocalStore
from provisioner.state.records import RunRecord
from provisioner.state.store import StoreError, or_store_error

# The storage client keeps this many connections. A directory gains nothing from threads.
_BUCKET_THREADS = 10
# Each failed read of a bucket takes a while, so a store that has gone away is not read to its end.
_FAILED_READS_IN_A_ROW = 20


@dataclass(frozen=True)
class History:
    since: float
    until: float
    tally: Tally
    # Whether the figures are an emulator's, and how many runs of the other sort were left out.
    emulated: bool
    left_out: int
    # Why each ledger that was skipped is corrupt, or could not be read.
    corrupt: list[str]
    unreadable: list[str]


@dataclass(frozen=True)
class _Read:
    """What was found under one run id. Each summary says whether it is of an emulator."""

    runs: list[tuple[bool, RunSummary]]
    errors: list[StoreError]


def read_history(world: World, period: float, project: str | None = None) -> History:
    """Count the runs that began within `period` seconds, and in `project` if one is given."""
    store, now = world.store, world.runtime.now()
    # Listing the open runs first means that one which is retired meanwhile is in either list.
    still_open = set(open_run_ids(store))
    retired = set(retired_run_ids(store))

    def is_included(run: RunRecord) -> bool:
        here = project is None or any(profile.project == project for profile in run.profiles)
        return here and bool(run.attempts) and run.started_at >= now - period

    def read(run_id: str) -> _Read:
        found = []
        if run_id in still_open:
            found.append(or_store_error(partial(read_run, store, run_id, retired=False)))
        # An open run that is no longer there has been retired since the listing.
        if run_id in retired or found == [None]:
            found.append(or_store_error(partial(read_run, store, run_id, retired=True)))
        # While a bucket retires a run, it is in both places.
        runs = {
            run.started_at: run for run in found if isinstance(run, RunRecord) and is_included(run)
        }
        summaries = [
            (is_local(run.endpoint), summarise(run, now, project)) for run in runs.values()
        ]
        errors = [error for error in found if isinstance(error, StoreError)]
        if all(summary.plausible for _, summary in summaries):
            return _Read(summaries, errors)
        return _Read([], [*errors, UnusableLedger(f"Run {run_id} holds an impossible time.")])

    totals = _Totals()
    jobs = ((partial(read, run_id), totals.add) for run_id in sorted(still_open | retired))
    threads = 1 if isinstance(store, LocalStore) else _BUCKET_THREADS
    side_by_side(world.runtime, jobs, threads=threads)

    # A folder can hold trials on an emulator beside real runs, and the two must not be mixed.
    emulated = is_local(world.endpoint)
    if totals.by_emulated[not emulated].runs and not totals.by_emulated[emulated].runs:
        emulated = not emulated
    tally, left_out = totals.by_emulated[emulated], totals.by_emulated[not emulated].runs
    problems = sorted(totals.corrupt), sorted(totals.unreadable)
    return History(max(now - period, 0), now, tally, emulated, left_out, *problems)


class _Totals:
    """Takes each read as it comes. Only the thread that waits for the reads uses it."""

    def __init__(self) -> None:
        self.by_emulated: defaultdict[bool, Tally] = defaultdict(Tally)
        self.corrupt: list[str] = []
        self.unreadable: list[str] = []
        self._failed_in_a_row = 0

    def add(self, read: _Read) -> None:
        for emulated, summary in read.runs:
            self.by_emulated[emulated].add(summary)
        failed = [error for error in read.errors if not isinstance(error, UnusableLedger)]
        self.corrupt += [str(error) for error in read.errors if error not in failed]
        self.unreadable += map(str, failed)
        self._failed_in_a_row = self._failed_in_a_row + 1 if failed else 0
        if self._failed_in_a_row == _FAILED_READS_IN_A_ROW:
            raise failed[0]

"""The janitor: deletes what is pending or expired, from ledgers and, if asked, from labels.

It also rolls back a failed run whose `up` has died. Each delete starts as soon as its ledger has
been read. Finished ledgers are retired afterwards.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from provisioner.engine.deleter import SHORTEST_TIMEOUT, Deleter
from provisioner.engine.loop import Loop
from provisioner.engine.workers import Lane
from provisioner.engine.world import World
from provisioner.errors import UsageError
from provisioner.policy.deletes import CLEANUP_TIMEOUT, WaitUntil, is_doomed_or_expired, shared_poll
from provisioner.policy.leftovers import awaits_clearing
from provisioner.policy.outcomes import may_be_rolled_back
from provisioner.resources import new_loop
from provisioner.resources.by_label import SearchLimits, SearchResult, find_expired
from provisioner.resources.leftovers.schedule import Leftovers
from provisioner.resources.network.by_description import add_network_parts
from provisioner.resources.network.description import Ownership
from provisioner.results import Cleanup
from provisioner.state.ledger import Edit, Ledger, open_run_ids
from provisioner.state.store import StoreError, missing_store, or_store_error
from provisioner.workflows.abandoned import roll_back_abandoned
from provisioner.workflows.down import delete_and_wait, report
from provisioner.workflows.spares.review import Review, retire_empty_stocks, review
from provisioner.workflows.stocks import StoredStocks

T = TypeVar("T")

_SCANS, _ROLLBACKS = Lane("scan", 4), Lane("rollback", 16)
# A scan skips the clusters that ledgers cover, so it waits for those, but no longer than this.
_SCAN_WAITS = 15.0
_SPARES_WAIT = 10.0
_PROGRESS_EVERY = 10.0


def sweep(
    world: World,
    *,
    scan: Sequence[str] = (),
    dry_run: bool = False,
    until: WaitUntil = "gone",
    timeout: float = CLEANUP_TIMEOUT,
    poll: float | None = None,
) -> Cleanup:
    now = world.runtime.now()
    deadline = now + max(timeout, SHORTEST_TIMEOUT)
    limits = SearchLimits.of(poll, now, deadline, until)
    loop = new_loop(world, limits.poll, is_doomed_or_expired)
    finder = _Finder(loop, scan, limits, dry_run=dry_run, follow_ledgers_poll=poll is None)
    leftovers = Leftovers(loop, until, now + timeout, dry_run=dry_run, volumes_first=True)
    deleter = Deleter(loop, leftovers.before_delete, dry_run=dry_run)

    def more_may_come() -> bool:
        return finder.searching() or leftovers.waiting()

    try:
        delete_and_wait(
            loop, deleter, until, now + timeout, [finder.act, leftovers.act], more_may_come
        )
        cleanup = leftovers.added_to(replace(report(loop, until), problems=finder.problems()))
        if dry_run:
            clusters, pools, networks = (
                tuple(one for one in removals if one.state != "gone")
                for removals in (cleanup.clusters, cleanup.pools, cleanup.networks)
            )
            return replace(cleanup, clusters=clusters, pools=pools, networks=networks, remaining=())
        finder.retire_finished()
        return cleanup
    finally:
        loop.workers.drop_queued()


def _scan(
    world: World, project: str, limits: SearchLimits, recorded: Container[str]
) -> SearchResult:
    def expired(part: Ownership) -> bool:
        return part.token not in recorded and part.expires_at <= world.runtime.now()

    found = find_expired(world, project, limits, recorded)
    return add_network_parts(world, found, [project], limits, expired, all_must_go=False)


class _Finder:
    """A part of the janitor's loop. It reads ledgers and labels, and adds the runs that are due."""

    def __init__(
        self,
        loop: Loop,
        projects: Sequence[str],
        limits: SearchLimits,
        *,
        dry_run: bool,
        follow_ledgers_poll: bool,
    ) -> None:
        self._loop, self._world, self._limits = loop, loop.world, limits
        threads = loop.world.store.useful_threads
        self._reads, self._retirements = Lane("ledger", threads), Lane("retire", threads)
        self._dry_run, self._follow_ledgers_poll = dry_run, follow_ledgers_poll
        self._unscanned, self._scanning = list(dict.fromkeys(projects)), False
        self._scan_by = loop.now() + min(_SCAN_WAITS, (limits.deadline - loop.now()) / 2)
        self._progress_at = loop.now() + _PROGRESS_EVERY
        self._has_scans = bool(projects)
        self._problems: list[str] = []
        # The ids of the runs that may be failed and abandoned, until that is known.
        self._unchecked: set[str] = set()
        # The count of ledgers is None until the store has been listed.
        self._count: int | None = None
        self._read = self._retired = self._to_retire = 0
        self._recorded_tokens: set[str] = set()
        self._polls: set[float] = set()
        self._unretired: list[Ledger] = []
        self._stocks = StoredStocks(loop.now())
        # Spares come first, since a claim that was never recorded adds clusters to a ledger.
        until = min(limits.deadline, loop.now() + _SPARES_WAIT)
        job = partial(review, self._world, until, dry_run=dry_run)
        loop.workers.start(self._reads, "spares", job, self._reviewed)

    def act(self) -> None:
        loop, all_read = self._loop, self._read == self._count
        loop.wake_at(self._scan_by if self._unscanned else math.inf)
        if not self._scanning and (all_read or loop.now() >= self._scan_by):
            self._scanning, recorded = True, frozenset(self._recorded_tokens)
            for project in self._unscanned:
                job = partial(_scan, self._world, project, self._limits, recorded)
                loop.workers.start(_SCANS, project, job, partial(self._scanned, project))
        if all_read and not self._dry_run:
            self._start_retiring()
        self._show_progress()

    def searching(self) -> bool:
        unread = self._read != self._count
        return self._in_time() and (unread or bool(self._unscanned or self._unchecked))

    def problems(self) -> tuple[str, ...]:
        """Return why the sweep may have missed something."""
        ended = "was stopped" if self._world.cancellation.requested else "ran out of time"
        missed = [f"The sweep {ended} before it had scanned {name}." for name in self._unscanned]
        for run_id in sorted(self._unchecked):
            missed.append(f"The sweep {ended} while checking run {run_id}.")
        if self._count is None:
            missed.append(f"The sweep {ended} before {self._world.store.location} was listed.")
        elif self._read < self._count:
            missed.append(f"The sweep {ended} after reading {self._read} of {self._count} ledgers.")
        return *sorted(self._problems), *missed

    def retire_finished(self) -> None:
        """Use the time that is left to move finished ledgers out of the next sweep's way."""
        workers = self._loop.workers
        workers.drop_queued(self._reads)
        if self._in_time():
            self._start_retiring()
        while workers.any_running(self._retirements) and self._in_time():
            with self._world.cancellation.waking(workers.wake):
                workers.collect(min(self._limits.deadline, self._progress_at) - self._loop.now())
            self._show_progress()
        if self._in_time():
            retire_empty_stocks(self._world, self._stocks, self._limits.deadline)
        if left := self._to_retire - self._retired:
            self._world.say("notice", f"{left} finished ledgers are left for the next sweep.")

    def _in_time(self) -> bool:
        self._loop.wake_at(self._limits.deadline)
        return self._loop.now() < self._limits.deadline and not self._world.cancellation.requested

    def _start(
        self, lane: Lane, key: object, job: Callable[[], T], then: Callable[[T | StoreError], None]
    ) -> None:
        self._loop.workers.start(lane, key, partial(or_store_error, job), then)

    def _reviewed(self, found: Review) -> None:
        self._stocks = found.stocks
        self._problems += found.stocks.problems
        for ledger in found.spares:
            self._add(ledger)
        self._start(self._reads, None, self._list, self._listed)

    def _list(self) -> list[str]:
        run_ids = open_run_ids(self._world.store)
        if not run_ids and (missing := missing_store(self._world.store)):
            # A scan is what finds the clusters of a store that has been lost.
            if not self._has_scans:
                raise StoreError(f"{missing} If it has been lost, --scan PROJECT goes by labels.")
            self._world.say("warning", missing)
        return run_ids

    def _listed(self, run_ids: list[str] | StoreError) -> None:
        if isinstance(run_ids, StoreError):
            self._problems.append(str(run_ids))
            run_ids = []
        self._count = len(run_ids)
        store = self._world.store
        jobs = {one: partial(or_store_error, partial(Ledger.open, store, one)) for one in run_ids}
        self._loop.workers.start_each(self._reads, jobs, self._opened)

    def _opened(self, ledger: Ledger | StoreError | None) -> None:
        self._read += 1
        if isinstance(ledger, StoreError):
            self._problems.append(str(ledger))
        elif ledger:
            self._consider(ledger)

    def _consider(self, ledger: Ledger) -> None:
        """Add the run if something of it is due, and see whether to retire it or roll it back."""
        run, now = ledger.run, self._loop.now()
        live = [record for record in run.resources if not record.gone]
        due = awaits_clearing(run, now) or any(is_doomed_or_expired(run, one, now) for one in live)
        try:
            self._world.check_endpoint(run.id, run.endpoint)
        except UsageError as error:
            if due:
                self._problems.append(str(error))
            return
        if not self._world.runtime.clock.is_set and not run.finished(-math.inf):
            return  # The store had no open run when the sweep began, so Google's time is unknown.
        self._recorded_tokens.update(record.token for record in live)
        ledger = Ledger.for_a_dry_run(run) if self._dry_run else ledger
        if due:
            self._add(ledger)
        if due or not live:
            self._unretired.append(ledger)
        if live and may_be_rolled_back(run) and not run.expired(now):
            self._unchecked.add(run.id)
            job = partial(roll_back_abandoned, self._world, run, dry_run=self._dry_run)
            self._start(_ROLLBACKS, run.id, job, partial(self._rollback_checked, ledger))

    def _rollback_checked(self, ledger: Ledger, rollback: Edit | StoreError | None) -> None:
        run_id = ledger.run.id
        self._unchecked.discard(run_id)
        if isinstance(rollback, StoreError):
            self._problems.append(f"Run {run_id} has failed, and is not rolled back. {rollback}")
        elif rollback:
            self._world.say("notice", f"Run {run_id} has failed, and its `up` has died.", run_id)
            self._add(ledger, rollback)
            if ledger not in self._unretired:
                self._unretired.append(ledger)

    def _scanned(self, project: str, result: SearchResult) -> None:
        self._unscanned.remove(project)
        self._problems += result.problems
        for ledger in result.ledgers:
            self._add(ledger)

    def _add(self, ledger: Ledger, edit: Edit | None = None) -> None:
        # Where the store was slow, a scan and a ledger may both lead to one resource.
        tracked = (self._loop.tracked.get(record.key) for record in ledger.run.resources)
        if all(one is None or one.ledger is ledger for one in tracked):
            self._loop.add(ledger, edit)
            self._polls.add(ledger.run.timing.poll)
            if self._follow_ledgers_poll:
                self._loop.poll = shared_poll(self._polls)

    def _start_retiring(self) -> None:
        ledgers, self._unretired, now = self._unretired, [], self._loop.now()
        for ledger in ledgers:
            if ledger.stored.finished(now):
                self._to_retire += 1
                then = partial(self._retired_one, ledger.run.id)
                self._start(self._retirements, ledger, ledger.retire, then)
            else:
                self._unretired.append(ledger)

    def _retired_one(self, run_id: str, error: StoreError | None) -> None:
        self._retired += 1
        if error:
            self._world.say("warning", f"Run {run_id} is finished, but was not retired. {error}")

    def _show_progress(self) -> None:
        loop = self._loop
        if loop.now() >= self._progress_at:
            self._progress_at = loop.now() + _PROGRESS_EVERY
            if self._read != self._count:
                self._world.say("notice", f"read {self._read} of {self._count or 'the'} ledgers")
            elif self._retired < self._to_retire:
                self._world.say("notice", f"retired {self._retired} of {self._to_retire} ledgers")
        loop.wake_at(self._progress_at)

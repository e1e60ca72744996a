"""Creates the pools that an update adds, on the engine's loop, until each has an outcome."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from provisioner.durations import format_duration
from provisioner.engine.deadlines import call_by
from provisioner.engine.deleter import Deleter
from provisioner.engine.poller import Poller
from provisioner.engine.sender import Sender
from provisioner.errors import REPEATABLE, ProvisionError
from provisioner.policy.call_state import Reading
from provisioner.policy.failover.rounds import POLLS_PER_PAUSE
from provisioner.policy.routes.entries import entry_in
from provisioner.policy.update import additions
from provisioner.resources import new_loop
from provisioner.resources.cluster.diagnostics import Diagnostics
from provisioner.resources.readiness.pools import PoolChecks
from provisioner.resources.stockout_watch import StockoutWatch
from provisioner.state.records import Addition, Key
from provisioner.workflows.routes import PoolRouter
from provisioner.workflows.stockout_board import BoardWriter
from provisioner.workflows.update.context import Update


def add_pools(update: Update, clusters: Mapping[Key, Reading]) -> None:
    """Return once each cluster has all the spec's pools, whatever others it still has."""
    began = update.now()
    while True:
        wanted = call_by(update.world, update.deadline, "Compute", partial(_additions, update))
        update.store(partial(additions.begin, additions=wanted))
        if not (numbers := list(update.run.open_additions)):
            return
        _Creating(update, clusters).until_settled()
        ended = (update.run.additions[number - 1] for number in numbers)
        if not (failed := [one for one in ended if one.failure]):
            return
        pause = POLLS_PER_PAUSE * update.poll
        in_time = update.now() + pause < update.deadline
        if not (in_time and all(_may_go_round(update, one, began) for one in failed)):
            raise _error(update, failed)
        words = f"every choice is empty, so going round again in {format_duration(pause)}"
        update.world.say("notice", f"{words} (`retry_for`)", update.run.id)
        update.sleep(pause)


def _additions(update: Update) -> list[Addition]:
    run, router, found = update.run, PoolRouter(update.world, update.spec), []
    for plan in update.plan():
        cluster, profile = plan.cluster, update.profiles[plan.cluster.profile]
        entry = entry_in(run, run.attempt_of(cluster))
        for name, shape in plan.add.items():
            if not (addition := additions.resumable(run, cluster, name, shape)):
                route = router.route(profile, cluster.project, entry, name)
                addition = Addition(cluster.token, route, shape, update.now())
            found.append(addition)
    return found


def _may_go_round(update: Update, addition: Addition, began: float) -> bool:
    retry_for = update.profiles[update.run.by_token[addition.cluster].profile].retry_for
    empty = addition.failure is not None and addition.failure.error_class == "stockout"
    return empty and update.now() < began + (retry_for or 0)


def _error(update: Update, failed: Sequence[Addition]) -> ProvisionError:
    failures = [(update.run.by_token[one.cluster], one.failure) for one in failed if one.failure]
    # A failure that waiting will not mend outranks a stockout.
    gravest = min((f.error_class for _, f in failures), key=lambda name: name == "stockout")
    return ProvisionError("\n".join(f"{at.name}: {f.message}" for at, f in failures), gravest)


class _Creating:
    """Owns a loop for the open additions, and belongs to the update's thread."""

    def __init__(self, update: Update, clusters: Mapping[Key, Reading]) -> None:
        self._update, ledger, spec = update, update.ledger, update.spec
        self._rules = additions.rules_for(update.run, update.profiles)
        self._unchecked = frozenset(p for p in update.profiles if not update.is_checked(p))
        self._loop = loop = new_loop(update.world, update.poll, spec=spec)
        loop.add(ledger)
        for key, reading in clusters.items():
            # What a cluster reports now must not be stored, where it would outlast its cause.
            loop.take_reading(key, replace(reading, observations=()))
        loop.read_soon.update(one.key for one in update.run.pools if one.wanted and not one.won)
        self._sender, self._checks = Sender(loop), PoolChecks(loop, spec, self._unchecked)
        self._diagnostics = Diagnostics(loop, update.options.artifacts, self._unchecked)
        self._board = BoardWriter(loop, ledger, spec.stockout_memory)
        self._others = (
            self._diagnostics,
            Deleter(loop, self._diagnostics.delete_must_wait),
            Poller(loop),
            StockoutWatch(loop),
            self._board,
        )

    def until_settled(self) -> None:
        loop = self._loop
        try:
            loop.run(self._turn, self._is_settled)
        finally:
            loop.workers.drop_queued()
            self._checks.close()
            loop.finish_writing(self._update.deadline + loop.poll)

    def _is_settled(self) -> bool:
        creating = self._update.run.open_additions
        return not (creating or self._diagnostics.saving_any() or self._board.writing())

    def _turn(self) -> None:
        loop, update = self._loop, self._update
        self._stop_if_needed()
        loop.write(partial(additions.decide, snapshot=self._snapshot()))
        update.stop_if_needed()
        for part in (self._sender, self._checks, *self._others):
            part.act()
        # Even with nothing to poll, the ledger is read again in case `down` has marked it.
        loop.wake_at(min(loop.now() + loop.poll, update.deadline))

    def _snapshot(self) -> additions.Snapshot:
        loop = self._loop
        return additions.Snapshot(
            now=loop.now(),
            rules=self._rules,
            seed=loop.world.runtime.random.getrandbits(128),
            keep_on_failure=self._update.options.keep_on_failure,
            unchecked=self._unchecked,
            undeletable=frozenset(one.key for one in loop.live() if one.undeletable),
            sends=self._sender.snapshot(),
        )

    def _stop_if_needed(self) -> None:
        update, run = self._update, self._update.run
        update.stop_if_needed()
        outage = self._loop.writer.outages.get(update.ledger)
        if outage and outage.error and outage.error.error_class not in REPEATABLE:
            raise outage.error
        if update.now() >= update.deadline and run.open_additions:
            lines = [
                f"\n  pool {pool.pool} of {pool.cluster}, {pool.choice.in_words(pool.location)}: "
                + (self._checks.waiting_for.get(pool.key) or pool.evidence or pool.state)
                for pool in run.pools
                if pool.wanted and pool.addition in run.open_additions
            ]
            raise update.out_of_time(f"the new pools:{''.join(lines)}")

"""Brings one slot's spare up with the ordinary Up, and replaces a spare that has failed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from provisioner.engine.world import World
from provisioner.errors import REPEATABLE, Failure, ProvisionError
from provisioner.gke import labels
from provisioner.policy.spares import slots
from provisioner.policy.spares.match import known_places, spec_for_spare
from provisioner.policy.spares.offers import has_unsent
from provisioner.results import Event, up_error
from provisioner.runtime import Cancellation
from provisioner.spec import Spec
from provisioner.state.ledger import Edit, Ledger
from provisioner.state.records import ProfileRecord, RunRecord
from provisioner.state.spare_ledger import SpareStore
from provisioner.state.spares import (
    SlotId,
    SpareRecord,
    StockRecord,
    read_slot,
    read_stock,
    update_slot,
)
from provisioner.state.store import HeldError, Hold
from provisioner.workflows.down import down
from provisioner.workflows.routes import plan_routes
from provisioner.workflows.spares.check import SpareCheck
from provisioner.workflows.start import Started, UpOptions, hold_run
from provisioner.workflows.up.giving_up import UpControl
from provisioner.workflows.up.steps import up

# These failures of a check say more about the process that made it than about the spare.
_NOT_THE_SPARES_FAULT = {"network", "permission", "timeout", "interrupted", *REPEATABLE}


@dataclass(frozen=True)
class Orderer:
    """Orders a stock's spares with the settings of a spec that suits it. Any thread may use it."""

    world: World
    stock: StockRecord
    spec: Spec
    options: UpOptions
    # Once this is requested, every spare is left as it is for the next process.
    stop: Cancellation
    # Gets the warning that a spare has failed and is being replaced.
    warn: Callable[[str], None]
    # A job stops once GKE has accepted the creates, and `fill` only when the spare is ready.
    only_order: bool = False

    def new_spare(self) -> SpareRecord:
        runtime = self.world.runtime
        spare_id = labels.spare_id(runtime.random.getrandbits(64))
        return slots.new_spare(self.stock, spare_id, self.spec.timing, runtime.now())

    def fill_slot(self, at: SlotId, spare: SpareRecord | None) -> None:
        """Bring the slot's spare up, and order a new one if there is none or it has failed."""
        if spare:
            try:
                self.bring_up(at, spare)
                return
            except ProvisionError as error:
                if (latest := read_slot(self.world.store, at).find(spare.id)) and latest.in_stock:
                    raise
                self.warn(f"{spare.id} has failed, and is deleted and replaced: {error}")
        if not self.stop.requested and (new := self._reserve(at)):
            self.bring_up(at, new)

    def bring_up(self, at: SlotId, spare: SpareRecord) -> None:
        """Bring the spare up, and raise if it fails, whether in this process or in another."""
        if not (hold := self._wait_for_hold(spare.id)):
            return
        try:
            slot = read_slot(self.world.store, at)
            if (latest := slot.find(spare.id)) and latest.in_stock:
                if not self.stop.requested:
                    _Order(self, at, latest, hold).run()
                return
        finally:
            hold.release()
        # The spare left the stock while this process was not watching it.
        if self.only_order or (latest and latest.claim):
            return
        if slot.stocked:
            self.bring_up(at, slot.stocked)
        elif not slots.is_surplus(read_stock(self.world.store, at.stock), at):
            if latest and latest.run.failure:
                raise up_error(latest.run)
            raise ProvisionError(f"{spare.id} has failed in another process, whose log says why.")

    def _wait_for_hold(self, spare_id: str) -> Hold | None:
        """A job leaves a spare to the process that holds it. `fill` has to see how it ends."""
        world, said = self.world, False
        until = world.runtime.now() + self.spec.timeout
        while not self.stop.requested:
            with contextlib.suppress(HeldError):
                return hold_run(world, spare_id, self.spec)
            if self.only_order:
                break
            if world.runtime.now() >= until:
                message = f"Another process still holds {spare_id} after the spec's `timeout`."
                raise ProvisionError(message, "timeout")
            if not said:
                world.say("notice", f"Another process is bringing {spare_id} up.", spare_id)
            said = True
            world.runtime.sleep(self.spec.timing.poll)
        return None

    def _reserve(self, at: SlotId) -> SpareRecord | None:
        store, new = self.world.store, self.new_spare()
        stocked = update_slot(store, at, lambda slot: slots.reserve(slot, new)).stocked
        # A `drain` that found the slot empty has set the count first, so this read shows it.
        if slots.is_surplus(read_stock(store, at.stock), at):
            update_slot(store, at, lambda slot: slots.discard(slot, new.id, new.run.started_at))
            return None
        return stocked


class _Order:
    """One process's work on one spare, while it has the hold."""

    def __init__(self, orderer: Orderer, at: SlotId, spare: SpareRecord, hold: Hold) -> None:
        self._orderer, self._at, self._spare, self._hold = orderer, at, spare, hold
        names = [profile.name for profile in spare.run.profiles]
        self._spec = spec_for_spare(orderer.stock, orderer.spec, names)
        self._world = replace(orderer.world, emit=self._emit, owner=None)
        self._control = UpControl()
        self._had_unsent = has_unsent(spare.run)

    def run(self) -> None:
        orderer, world, spare, run = self._orderer, self._world, self._spare, self._spare.run
        if self._known_routes(run.profiles) != run.profiles:
            return  # Only a process whose spec has those locations' settings can order it.
        checks = orderer.options.readiness and all(one.readiness for one in self._spec.up)
        now = world.runtime.now
        ledger = SpareStore(
            world.store, self._at, spare, now, checks_readiness=checks, on_update=self._updated
        ).ledger()
        started = Started(ledger, self._hold, False, now(), claimable=True)
        was_ready, was_ordered = run.state == "ready", bool(run.attempts)
        with orderer.stop.waking(self._control.stop):
            if not was_ordered:
                ledger.remember(self._plan_routes())
            if not was_ready:
                run = up(
                    world, self._spec, started, orderer.options, self._control, lambda *_: None
                )
            if self._control.stopped or run.state == "down":
                return
            if run.state != "ready":
                raise up_error(run)
            # A spare that nobody has watched may have broken, or GKE may have upgraded it.
            failure = was_ordered and self._check(run, survey=was_ready)
        if failure and not self._control.stopped:
            self._fail(failure, discard=failure.error_class not in _NOT_THE_SPARES_FAULT)

    def _check(self, run: RunRecord, *, survey: bool) -> Failure | None:
        world, options = self._world, self._orderer.options
        check = SpareCheck(replace(world, emit=lambda event: None), self._spec, run)
        reads = check.read()
        until, survey = world.runtime.now() + self._spec.timeout, survey and options.readiness
        result = (
            reads
            if isinstance(reads, Failure)
            else check.survey(reads, self._control, until, readiness=survey)
        )
        if options.artifacts:
            check.save_diagnostics(world, options.artifacts)
        return result if isinstance(result, Failure) else None

    def _known_routes(self, profiles: Sequence[ProfileRecord]) -> tuple[ProfileRecord, ...]:
        """Cut the routes down to the stock's locations whose settings this process's spec has.

        Pools that are created on their own are left to the job, so that no accelerator waits idle.
        """
        places = known_places(self._orderer.stock, self._orderer.spec)
        return tuple(
            replace(
                profile,
                route=tuple(replace(e, pools=()) for e in profile.route if e.spec_index in known),
            )
            for profile, known in zip(profiles, places, strict=True)
        )

    def _plan_routes(self) -> Edit:
        projects = {profile.name: profile.project for profile in self._spare.run.profiles}
        try:
            planned = plan_routes(self._world, self._spec, projects)
        except ProvisionError as error:
            self._fail(Failure(error.error_class, str(error)), discard=True)
            raise
        profiles = self._known_routes(planned)

        def plan(run: RunRecord) -> RunRecord:
            unplanned = run.state == "creating" and not run.attempts
            return replace(run, profiles=profiles) if unplanned else run

        return plan

    def _fail(self, failure: Failure, *, discard: bool) -> None:
        if discard:
            world, spare_id, now = self._world, self._spare.id, self._world.runtime.now()
            slot = update_slot(world.store, self._at, lambda s: slots.discard(s, spare_id, now))
            if (spare := slot.find(spare_id)) is None or spare.claim:
                return
            down(world, [ledger_of(world, self._at, spare)], until="now")
        raise ProvisionError(failure.message, failure.error_class)

    def _updated(self, spare: SpareRecord | None) -> None:
        """Stop Up once the spare has left the stock or, for a job, once its creates are sent."""
        if spare is None:
            self._world.say("notice", f"{self._spare.id} has left the stock.", self._spare.id)
            self._control.stop()
        elif has_unsent(spare.run):
            self._had_unsent = True
        elif self._orderer.only_order and self._had_unsent and spare.in_stock:
            self._control.stop()

    def _emit(self, event: Event) -> None:
        # Once a job has claimed the spare, Up's last writes are refused, which is no fault.
        if self._control.stopped or event.kind == "heartbeat":
            return
        # The spares of a stock share their profiles' names.
        if event.kind.startswith("attempt"):
            event = replace(event, message=f"{self._spare.id}: {event.message}")
        self._orderer.world.emit(event)


def ledger_of(world: World, at: SlotId, spare: SpareRecord) -> Ledger:
    return SpareStore(world.store, at, spare, world.runtime.now).ledger()

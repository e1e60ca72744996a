"""What a job does to keep the stock full, on threads that its Up does not wait for."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from provisioner.engine.deadlines import wait_for
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.policy.spares import slots
from provisioner.policy.spares.offers import Offer, Shown, condition, needs_attention
from provisioner.policy.spares.versions import wrong_version_in
from provisioner.runtime import Cancellation
from provisioner.spec import Spec
from provisioner.state.ledger import Ledger
from provisioner.state.records import RunRecord
from provisioner.state.spares import SlotId, SpareRecord, StockRecord
from provisioner.workflows.spares.move_to_run import move_own_claims
from provisioner.workflows.spares.order import Orderer
from provisioner.workflows.start import UpOptions
from provisioner.workflows.stocks import Stocked

# A job's process stays for this work until so many seconds after its Up has ended.
_LONGEST_STAY = 4.5
# How often a repair looks whether the job's own creates have been accepted, in seconds.
_LEDGER_CHECK = 0.25
_MOST_REPAIRS = 3


@dataclass(frozen=True)
class Taken:
    """A spare whose claim by this job is written in its slot."""

    at: SlotId
    # Its spare is as the slot had it at the moment of the claim.
    offer: Offer
    replacement: SpareRecord | None


class Restock:
    """Replaces and repairs spares. The next `fill`, job, `down` or janitor does what is left."""

    def __init__(self, world: World, spec: Spec) -> None:
        self._world, self.spec = world, spec
        self._stop = Cancellation(world.runtime)
        self._awaited: list[Future[None]] = []
        self._stay_until: float | None = None
        self._has_spare = False

    def new_replacement(self, stocked: Stocked) -> SpareRecord | None:
        surplus = slots.is_surplus(stocked.stock, stocked.at)
        return None if surplus else self._orderer(stocked.stock).new_spare()

    def order_replacement(self, taken: Taken) -> None:
        self._has_spare = True
        if taken.replacement:
            order = partial(self._orderer(taken.offer.stock).bring_up, taken.at, taken.replacement)
            self._awaited.append(self._start("The spare's replacement was not ordered", order))

    def repair(self, job: Ledger, found: Sequence[Stocked], shown: Shown) -> None:
        """Bring up or replace a few of the spares that are stuck, broken or upgraded."""
        runtime, now = self._world.runtime, self._world.runtime.now()
        needy = [
            one
            for one in found
            if not slots.why_unwanted(one.stock, one.at, one.spare, now)
            and (
                needs_attention(one.spare, shown, now)
                or wrong_version_in(self.spec, one.stock, one.spare.run, shown)
            )
        ]
        for one in runtime.random.sample(needy, min(len(needy), _MOST_REPAIRS)):
            future = self._start(
                f"{one.spare.id} was not repaired", partial(self._repair, job, one)
            )
            run = one.spare.run
            # A create that is merely slow may need nothing, so the job does not stay for it.
            if {condition(run, c, shown) for c in run.clusters if c.wanted} != {"creating"}:
                self._awaited.append(future)

    def delete_if_claimed_late(self, job: RunRecord, claim: Future[Any]) -> None:
        """Have Up delete the spare if a claim takes effect that the job has stopped waiting for."""
        world = self._world

        def work() -> None:
            if wait_for(world, claim) and isinstance(taken := claim.result(), Taken):
                self.order_replacement(taken)
                move_own_claims(world, job, math.inf, [], given_up=True)

        self._start("A late claim is left to `provision down`", work)

    def up_ended(self, run: RunRecord) -> None:
        """Begin what needs the run's outcome. Only the first call does anything."""
        world = self._world
        if self._stay_until is not None:
            return
        self._stay_until = world.runtime.now() + _LONGEST_STAY
        if world.cancellation.requested:
            return
        if run.stocks:
            finish = partial(move_own_claims, world, run, math.inf, [])
            self._awaited.append(self._start("The claim stays noted in the stock", finish))

    def leave(self) -> None:
        """Stay a few seconds for what is nearly done, and stop the rest."""
        for future in tuple(self._awaited):
            wait_for(self._world, future, self._stay_until or 0, after_signal=0)
        self._stop.request()

    def _repair(self, job: Ledger, stocked: Stocked) -> None:
        # A new spare could take the quota that the job needs, so the job's creates go first.
        while not (self._has_spare or _creates_accepted(job.run)):
            if self._stay_until is not None or self._stop.requested:
                return
            self._world.runtime.sleep(_LEDGER_CHECK)
        self._orderer(stocked.stock).fill_slot(stocked.at, stocked.spare)

    def _orderer(self, stock: StockRecord) -> Orderer:
        # The job's log is about the job's clusters, and a signal to the job rolls back no spare.
        world = self._world
        quiet = replace(world, emit=lambda event: None, cancellation=Cancellation(world.runtime))
        options, warn = UpOptions(readiness=False), partial(world.say, "warning")
        return Orderer(quiet, stock, self.spec, options, self._stop, warn, only_order=True)

    def _start(self, consequence: str, work: Callable[[], object]) -> Future[None]:
        def run() -> None:
            try:
                work()
            except Exception as error:
                why = error if isinstance(error, ProvisionError) else repr(error)
                self._world.say("warning", f"{consequence}: {why}")

        return self._world.runtime.in_background(run)


def _creates_accepted(run: RunRecord) -> bool:
    wanted = [record for record in run.clusters if record.wanted]
    return bool(wanted) and all(record.operation or record.seen for record in wanted)

"""Goes through the stocks for the janitor, `fill` and `drain`, and finds what is to be deleted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from provisioner.engine.deadlines import call_all
from provisioner.engine.world import World
from provisioner.policy.deletes import is_doomed_or_expired
from provisioner.policy.spares import slots
from provisioner.state.ledger import Ledger
from provisioner.state.spares import (
    Slot,
    SlotId,
    SpareRecord,
    read_stock,
    retire_slot,
    retire_stock,
    update_slot,
)
from provisioner.workflows.spares.move_to_run import claimants_ledger, move_to_run
from provisioner.workflows.spares.order import ledger_of
from provisioner.workflows.stocks import StoredStocks, read_stocks


@dataclass
class Review:
    """The stocks after the review, and the ledgers that have something doomed or expired."""

    stocks: StoredStocks
    spares: list[Ledger] = field(default_factory=list)
    # The ledgers of jobs that died between claiming a spare and recording it. Each now has that
    # spare's clusters, marked for deletion.
    jobs: list[Ledger] = field(default_factory=list)


def review(
    world: World,
    until: float,
    only: Callable[[str], bool] = lambda stock_id: True,
    *,
    dry_run: bool = False,
) -> Review:
    """Take unwanted spares out of stock, and move claimed ones to their runs. It calls no GKE."""
    found = Review(stocks := read_stocks(world, until, only))
    reviews = {at: partial(_review_slot, world, found, at, dry_run) for at in stocks.slots}
    stocks.slots |= call_all(world, until, reviews, stocks.problems)
    return found


def retire_empty_stocks(world: World, stocks: StoredStocks, until: float) -> None:
    """Every job reads each stock's settings, so those that are over must not pile up."""

    def retire(stock_id: str) -> None:
        for at in (at for at in stocks.slots if at.stock == stock_id):
            retire_slot(world.store, at)
        if stock := stocks.settings[stock_id]:
            retire_stock(world.store, stock)

    used = {at.stock for at, slot in stocks.slots.items() if slot.spares}
    used |= {at.stock for at in stocks.unread_slots}
    over = {
        name: partial(retire, name)
        for name, stock in stocks.settings.items()
        if name not in used and (stock is None or slots.is_over(stock, stocks.read_at))
    }
    call_all(world, until, over, [])


def _review_slot(world: World, found: Review, at: SlotId, dry_run: bool) -> Slot:
    slot, now = found.stocks.slots[at], world.runtime.now()
    # A job may claim the spare before it is discarded, which puts a replacement in the slot.
    while (spare := slot.stocked) and (why := _why_unwanted(world, found.stocks, at, spare)):
        discard = partial(slots.discard, spare_id=spare.id, now=now)
        slot = discard(slot) if dry_run else update_slot(world.store, at, discard)
        if (after := slot.find(spare.id)) and not after.claim:
            world.say("notice", f"{spare.id} is {why}.", spare.id)
    for spare in slot.spares:
        run = spare.run
        if spare.claim and (job := claimants_ledger(world, spare.claim)):
            if not dry_run and move_to_run(world, at, spare, job):
                found.jobs.append(job)
        elif any(is_doomed_or_expired(run, one, now) for one in run.clusters if not one.gone):
            world.check_endpoint(run.id, run.endpoint)
            found.spares.append(
                Ledger.for_a_dry_run(run) if dry_run else ledger_of(world, at, spare)
            )
        elif not spare.in_stock and run.finished(now) and not dry_run:
            slot = update_slot(world.store, at, partial(Slot.without, spare_id=spare.id))
    return slot


def _why_unwanted(world: World, stocks: StoredStocks, at: SlotId, spare: SpareRecord) -> str | None:
    now = world.runtime.now()
    if at.stock not in stocks.settings:
        # Settings that could not be read say nothing against it.
        return "past its expiry" if spare.run.expired(now) else None
    why = slots.why_unwanted(stocks.settings[at.stock], at, spare, now)
    if why and spare.run.started_at > stocks.read_at:
        # A `fill` may have changed the settings since they were read, and ordered this spare.
        return slots.why_unwanted(read_stock(world.store, at.stock), at, spare, now)
    return why

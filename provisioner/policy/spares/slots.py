"""The changes to a slot. Each runs inside the store's atomic update, and may be repeated."""

from __future__ import annotations

from dataclasses import replace

from provisioner.policy.outcomes import as_time, expiry_after, take_down
from provisioner.policy.spares.offers import too_old
from provisioner.spec import Timing
from provisioner.state.records import ProfileRecord, RunRecord, TimingRecord
from provisioner.state.spares import Claim, Slot, SlotId, SpareRecord, StockRecord


def new_spare(stock: StockRecord, spare_id: str, timing: Timing, now: float) -> SpareRecord:
    """Return a spare with no route yet: whoever orders it plans that from the stockout board."""
    run = RunRecord(
        id=spare_id,
        endpoint=stock.endpoint,
        spec_digest=spare_id,
        started_at=now,
        # Even a janitor that sees only labels then leaves a claimed cluster its job's whole TTL.
        expires_at=expiry_after(stock.ttl, now + stock.max_age),
        timing=TimingRecord(timing.poll, timing.settle, timing.cleanup_grace),
        state="creating",
        profiles=tuple(ProfileRecord(one.name, one.project, ()) for one in stock.profiles),
        attempts=(),
        resources=(),
    )
    return SpareRecord(run)


def is_surplus(stock: StockRecord | None, at: SlotId) -> bool:
    """Whether the slot is to be empty. A slot's number decides, so no two processes disagree."""
    return stock is None or at.number >= stock.count


def why_unwanted(
    stock: StockRecord | None, at: SlotId, spare: SpareRecord, now: float
) -> str | None:
    """Return why the spare is to be deleted, in words that follow "it is"."""
    if stock is None or is_surplus(stock, at):
        return "beyond the stock's count" if stock and stock.count else "being drained"
    if too_old(stock, spare, now):
        return "past max-age"
    short = as_time(spare.run.expires_at) < as_time(expiry_after(stock.ttl, now))
    return "due to expire before the stock's ttl" if short else None


def is_over(stock: StockRecord, now: float) -> bool:
    """Whether a stock that has no spare left can be forgotten. No `fill` can still be at work."""
    return stock.count == 0 or now >= stock.filled_at + stock.max_age


def reserve(slot: Slot, spare: SpareRecord | None) -> Slot:
    return slot.holding(spare) if spare and not (slot.stocked or slot.find(spare.id)) else slot


def take(slot: Slot, spare_id: str, claim: Claim, replacement: SpareRecord | None) -> Slot:
    """Claim the spare if it is still in stock, and reserve its replacement with the same change."""
    spare = slot.find(spare_id)
    if spare is None or not spare.in_stock:
        return slot
    return reserve(slot.holding(replace(spare, claim=claim)), replacement)


def discard(slot: Slot, spare_id: str, now: float) -> Slot:
    """Take the spare out of stock and doom its clusters, unless a job has claimed it."""
    spare = slot.find(spare_id)
    if spare is None or not spare.in_stock:
        return slot
    return slot.holding(replace(spare, run=take_down(spare.run, now)))

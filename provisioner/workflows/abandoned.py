"""Rolls back a run whose `up` has died, if one of its clusters or visiting pools has failed."""

from __future__ import annotations

from functools import partial

from provisioner.engine.reader import Reader
from provisioner.engine.world import World
from provisioner.policy.observations import absorb
from provisioner.policy.outcomes import may_be_rolled_back, roll_back_if_failed
from provisioner.resources import kinds
from provisioner.state.ledger import Edit, Ledger
from provisioner.state.records import RunRecord
from provisioner.state.store import LONGEST_TERM, HeldError


def roll_back_abandoned(world: World, run: RunRecord, *, dry_run: bool) -> Edit | None:
    """Return the rollback once it is stored, or None if the run is to stay as it is."""
    calls, now, observed = kinds(world, run.timing.poll), world.runtime.now, {}
    clock, settle = world.runtime.clock, run.timing.settle
    for record in run.expiring:
        if record.wanted and record.may_exist:
            kind = calls[record.kind]
            reading = Reader(kind, clock, record, settle, False, wait_for_operation=True).read()
            observed[record.key] = reading.observations
            if reading.error:
                unknown = f"Cannot tell whether {record.name} has failed: {reading.error.message}"
                world.say("warning", unknown, run.id)

    def roll_back(at: float, latest: RunRecord) -> RunRecord:
        if not may_be_rolled_back(latest):
            return latest
        return roll_back_if_failed(absorb(latest, observed, at), at)

    edit = partial(roll_back, now())
    if edit(run).state != "failed":
        return None
    if dry_run:
        return edit  # Only a write would show whether the run has a holder.
    # The hold comes last, since it turns away an `up` that comes to resume the run.
    try:
        hold = world.store.hold(run.id, LONGEST_TERM)
    except HeldError:
        return None
    try:
        ledger = Ledger.open(world.store, run.id)
        if not ledger or ledger.run.started_at != run.started_at:
            return None
        stored = ledger.update(edit)
    finally:
        hold.release()
    return edit if stored.state == "failed" and not stored.keep_on_failure else None

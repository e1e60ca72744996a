"""Moves the record of a claimed spare from its slot to the ledger of the run that claimed it.

The slot keeps the record until that ledger has it, so a kill in between loses nothing. Any process
may finish the move. If the claimant has not recorded the clusters by then, they are to be deleted.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial

from provisioner.engine.deadlines import call_all
from provisioner.engine.deleter import SHORTEST_TIMEOUT
from provisioner.engine.world import World
from provisioner.policy.spares.adoption import claim_of, has_recorded, is_own, take_for_deletion
from provisioner.results import Cleanup
from provisioner.state.ledger import Ledger
from provisioner.state.records import RunRecord
from provisioner.state.spares import Claim, SlotId, SpareRecord, update_slot
from provisioner.workflows.stocks import read_stocks

_LONGEST_LOOK = 30.0


def claimants_ledger(world: World, claim: Claim) -> Ledger | None:
    """Return None if that ledger is lost. The job may still be using the clusters then."""
    ledger = Ledger.open(world.store, claim.run_id)
    return ledger if ledger and is_own(ledger.run, claim) else None


def move_to_run(
    world: World, at: SlotId, spare: SpareRecord, job: Ledger, *, given_up: bool = False
) -> bool:
    """Remove a claimed spare from its slot. Return whether the job has gained clusters to delete.

    A run that is still creating may yet use the spare, so it is left unless the run has `given_up`.
    """
    if gained := not has_recorded(job.stored, spare):
        run = job.stored
        creating = run.state == "creating" and not run.expired(world.runtime.now())
        if creating and spare.claim == claim_of(run) and not given_up:
            return False
        job.update(partial(take_for_deletion, spare=spare))
    update_slot(world.store, at, lambda slot: slot.without(spare.id))
    return gained


def move_own_claims(
    world: World, run: RunRecord, until: float, problems: list[str], *, given_up: bool = False
) -> bool:
    """Move each spare that the run has claimed. Return whether it has gained any to delete."""
    if not run.stocks:
        return False
    stocks = read_stocks(world, until, run.stocks.__contains__)
    problems += stocks.problems

    def finish() -> bool:
        own = [(at, spare) for at, spare in stocks.claimed() if is_own(run, spare.claim)]
        job = Ledger.open(world.store, run.id) if own else None
        # If the id has been begun afresh, the caller has no say over that run's ledger.
        if job is None or claim_of(job.run) != claim_of(run):
            return False
        gained = [move_to_run(world, *pair, job, given_up=given_up) for pair in own]
        return any(gained)

    return any(call_all(world, until, {run.id: finish}, problems).values())


def down_with_claims(
    world: World, ledgers: Sequence[Ledger], down: Callable[..., Cleanup], deadline: float
) -> Cleanup:
    """Take the runs down, and then any spare that one of them claimed and never recorded."""
    now, problems, gained = world.runtime.now, list[str](), list[Ledger]()
    first = down(ledgers, timeout=deadline - now())
    until = now() + min(max(deadline - now(), SHORTEST_TIMEOUT), _LONGEST_LOOK)
    for ledger in ledgers:
        store, run, unread = ledger.store, ledger.stored, list[str]()
        if move_own_claims(replace(world, store=store), run, until, unread):
            gained += filter(None, [Ledger.open(store, run.id)])
        # A run that got its clusters was not killed in mid-claim. Every job shares the stock's
        # records, so one that is damaged must not fail them all. The janitor reports it.
        if any(attempt.outcome == "won" for attempt in run.attempts):
            for problem in unread:
                world.say("warning", f"The stock of spares was not checked: {problem}", run.id)
        else:
            problems += unread
    second = down(gained, timeout=deadline - now())
    second = replace(second, problems=(*second.problems, *problems))
    names = (field.name for field in fields(Cleanup))
    return Cleanup(**{name: getattr(first, name) + getattr(second, name) for name in names})

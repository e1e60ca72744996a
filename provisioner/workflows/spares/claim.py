"""A job's use of spares, from the look at the stocks to a checked spare in the job's ledger."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from provisioner.durations import format_duration
from provisioner.engine.deadlines import wait_for
from provisioner.engine.world import World
from provisioner.errors import REPEATABLE, Failure
from provisioner.policy.failover.groups import groups_of
from provisioner.policy.outcomes import INTERRUPTED
from provisioner.policy.spares import adoption, match, slots
from provisioner.policy.spares.offers import Offer, Shown, offer_for, why_none
from provisioner.policy.spares.versions import wrong_version_in
from provisioner.resources.cluster.claim_labels import put_on_own_labels
from provisioner.spec import Spec
from provisioner.state.ledger import Ledger
from provisioner.state.records import RunRecord
from provisioner.state.spares import Slot, SpareRecord, update_slot
from provisioner.state.store import StoreError
from provisioner.workflows.spares.check import SpareCheck
from provisioner.workflows.spares.move_to_run import move_own_claims
from provisioner.workflows.spares.restock import Restock, Taken
from provisioner.workflows.start import Started, UpOptions
from provisioner.workflows.stocks import (
    Stocked,
    list_clusters,
    read_stocks,
    silent_locations,
)
from provisioner.workflows.up.giving_up import UpControl

# In seconds: how long a job waits for the store in all, and for GKE to show the spares.
_STORE_BUDGET, _GKE_TIMEOUT = 2.0, 5.0
_MOST_CLAIMS = _MOST_REASONS = 3


class Claimant:
    """A session's steps for spares, in the order that it takes them. None of them fails the job."""

    def __init__(self, world: World, on_claim: Callable[[RunRecord], None]) -> None:
        """`on_claim` gets the run with a spare's clusters in it, before they get its labels."""
        self._world, self._on_claim = world, on_claim
        self._found: list[Stocked] = []
        self._claimed: list[SpareRecord] = []
        self._store_budget = _STORE_BUDGET
        self._restock: Restock | None = None

    def look(
        self, spec: Spec, projects: Mapping[str, str], resumed: Ledger | None
    ) -> tuple[str, ...]:
        """Return the stocks that the run may claim from, which its ledger must name first."""
        world = self._world
        if match.why_never(spec) or (resumed and not resumed.run.stocks):
            return ()
        self._restock, until = Restock(world, spec), world.runtime.now() + _STORE_BUDGET
        if resumed:
            # An earlier process may have claimed a spare and died before it recorded that.
            move_own_claims(world, resumed.run, until, [], given_up=True)
            if not adoption.can_use_a_spare(resumed.run):
                return ()
        why_not = partial(match.difference, spec=spec, projects=projects, endpoint=world.endpoint)
        stocks = read_stocks(world, until, worth_reading=lambda one: bool(one and not why_not(one)))
        self._found, self._store_budget = list(stocks.in_stock()), until - world.runtime.now()
        self._claimed = [spare for _, spare in stocks.claimed()]
        for problem in stocks.problems:
            world.say("warning", f"The look for a spare has passed this over: {problem}")
        if not self._found and (settings := list(filter(None, stocks.settings.values()))):
            settings.sort(key=lambda one: (bool(why_not(one)), -one.filled_at))
            reasons = [f"stock {one.id} {why_not(one) or 'is empty'}" for one in settings]
            world.say("notice", f"no spare: {'; '.join(reasons[:_MOST_REASONS])}")
        return tuple(sorted({one.stock.id for one in self._found}))

    def claim(self, started: Started, options: UpOptions, control: UpControl) -> Started:
        """Put a spare into the run's ledger, if one is to be had. Up's first write stores that."""
        for spare in self._claimed:
            # An earlier run of this id was stopped in mid-claim, and its spare holds quota.
            if adoption.is_own(started.ledger.run, spare.claim):
                started.ledger.remember(partial(adoption.take_for_deletion, spare=spare))
        found = [one for one in self._found if one.stock.id in started.ledger.run.stocks]
        if not (self._restock and found):
            return started
        world, job = self._world, started.ledger.run
        spares, until = [one.spare for one in found], world.runtime.now() + _GKE_TIMEOUT
        probe = world.runtime.in_background(partial(silent_locations, world, spares, until))
        shown = list_clusters(world, spares, until, [])
        if not wait_for(world, probe, after_signal=0):
            return started
        self._restock.repair(started.ledger, found, shown)
        silent, budget = probe.result(), self._store_budget
        claim = _Claim(world, self._restock, job, shown, silent, options, control, budget)
        return claim.run(started, found, self._on_claim)

    def up_ended(self, run: RunRecord) -> None:
        if self._restock:
            self._restock.up_ended(run)

    def leave(self) -> None:
        if self._restock:
            self._restock.leave()


@dataclass
class _Claim:
    """One job's tries at a spare. It belongs to the thread that is beginning the job's Up."""

    world: World
    restock: Restock
    # The job's run as it was before any claim.
    job: RunRecord
    shown: Shown
    # The projects and locations in which GKE does not answer.
    silent: set[tuple[str, str]]
    options: UpOptions
    control: UpControl
    # What is left of the seconds that the job may spend waiting for the store.
    store_budget: float
    why_none: str = "other jobs took them first"

    def run(
        self, started: Started, found: Sequence[Stocked], on_claim: Callable[[RunRecord], None]
    ) -> Started:
        world, ledger = self.world, started.ledger
        offers = self._choose(found)
        for _ in range(_MOST_CLAIMS):
            if self.control.take_down or not (taken := self._take_one(offers)):
                break
            self.restock.order_replacement(taken)
            offer = taken.offer
            on_claim(adoption.adopt(ledger.run, offer, world.runtime.now(), None))
            check = self._check_and_relabel(offer, started.began)
            ledger.remember(
                partial(adoption.adopt, offer=offer, now=world.runtime.now(), check=check)
            )
            if not isinstance(check, Failure):
                return replace(started, checked=frozenset(one.key for one in check or ()))
            world.say("warning", f"{offer.spare.id} is unhealthy: {check.message}", ledger.run.id)
            self.why_none = "those that were tried are unhealthy"
            # The next spare would be just as far out of this machine's reach.
            if check.error_class in ("network", "permission", *REPEATABLE):
                break
        world.say("notice", f"no spare: {self.why_none}", ledger.run.id)
        return started

    def _choose(self, found: Sequence[Stocked]) -> list[tuple[Stocked, Offer]]:
        """Return the spares that suit the job, the best first."""
        verdicts = [(one, self._judge(one, one.spare)) for one in found]
        offers = [(one, verdict) for one, verdict in verdicts if isinstance(verdict, Offer)]
        if not offers:
            self.why_none = why_none([str(verdict) for _, verdict in verdicts])
        return sorted(offers, key=lambda pair: pair[1].rank)

    def _judge(self, stocked: Stocked, spare: SpareRecord) -> Offer | str:
        """Return how the job would use the spare or, in words that follow "it is", why not."""
        spec, stock, now = self.restock.spec, stocked.stock, self.world.runtime.now()
        offer = offer_for(self.job, groups_of(spec, self.job), stock, spare, self.shown, now)
        if isinstance(offer, str):
            return offer
        for one in offer.clusters:
            if (one.project, one.location) in self.silent:
                return f"in {one.location}, where GKE does not answer"
        return wrong_version_in(spec, stock, spare.run, self.shown) or offer

    def _take_one(self, offers: list[tuple[Stocked, Offer]]) -> Taken | None:
        """Try the offers in turn, within the job's time for the store, and remove those tried."""
        world, runtime = self.world, self.world.runtime
        until = runtime.now() + self.store_budget
        while offers and not world.cancellation.requested:
            stocked, offer = offers.pop(0)
            write = runtime.in_background(partial(self._write_claim, stocked, until))
            if runtime.now() >= until or not wait_for(world, write, until, after_signal=0.5):
                self.restock.delete_if_claimed_late(self.job, write)
                self.why_none = f"{world.store.location} did not take a claim in time"
                return None
            self.store_budget = until - runtime.now()
            try:
                outcome = write.result()
            except StoreError as error:
                self.why_none, outcome = str(error).rstrip("."), "lost"
            if isinstance(outcome, Taken):
                return outcome
            # The jobs of a burst all choose alike, so those that lose spread out.
            runtime.random.shuffle(offers)
            offers.sort(key=lambda pair: not pair[1].running)
            if outcome == "try again":
                offers.append((stocked, offer))
        return None

    def _write_claim(self, stocked: Stocked, until: float) -> Taken | Literal["lost", "try again"]:
        """Write the slot at most once, on a thread that the job can stop waiting for."""
        at, spare_id, claim = stocked.at, stocked.spare.id, adoption.claim_of(self.job)
        replacement, written = self.restock.new_replacement(stocked), False

        def offer_in(slot: Slot) -> Offer | None:
            # The spare may have changed since it was chosen, so it is judged again.
            verdict = (spare := slot.find(spare_id)) and self._judge(stocked, spare)
            return verdict if isinstance(verdict, Offer) else None

        def edit(slot: Slot) -> Slot:
            # The store calls this again after a write that was refused or lost its reply. The
            # slot that it has read by then shows which of the two happened.
            nonlocal written
            if written or self.world.runtime.now() >= until or not offer_in(slot):
                return slot
            written = True
            return slots.take(slot, spare_id, claim, replacement)

        slot = update_slot(self.world.store, at, edit)
        if (offer := offer_in(slot)) and offer.spare.claim == claim:
            return Taken(at, offer, replacement and slot.find(replacement.id))
        return "try again" if offer and offer.spare.in_stock else "lost"

    def _check_and_relabel(self, offer: Offer, began: float) -> adoption.CheckResult:
        """Do both side by side, if the spare has run for a while. Otherwise Up does them later."""
        world, spec, now = self.world, self.restock.spec, self.world.runtime.now()
        age = format_duration(now - offer.spare.run.started_at)
        state = "running" if offer.running else "still being created"
        world.say("notice", f"claimed {offer.spare.id}, ordered {age} ago and {state}", self.job.id)
        if not offer.running:
            return None
        run = adoption.adopt(replace(self.job, attempts=(), resources=()), offer, now, None)
        check = SpareCheck(world, spec, run)
        if isinstance(reads := check.read(), Failure):
            return None if reads == INTERRUPTED else reads
        old_enough = offer.spare.passed_readiness or all(one.has_started for one in reads)
        if not (old_enough and all(one.can_be_surveyed for one in reads)):
            return None
        relabel = partial(put_on_own_labels, world, spec, run)
        relabels = [world.runtime.in_background(partial(relabel, one.record)) for one in reads]
        until, readiness = began + spec.timeout, self.options.readiness
        result = check.survey(reads, self.control, until, readiness=readiness)
        if isinstance(result, Failure):
            return None if result == INTERRUPTED else result
        for one in relabels:
            wait_for(world, one, after_signal=0)
        return result

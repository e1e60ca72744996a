"""A job's use of spares: look at the stocks, claim a spare, and check it before Up goes on."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from provisioner.durations import format_duration
from provisioner.engine.world import World
from provisioner.errors import Failure
from provisioner.policy.failover import groups_of
from provisioner.policy.outcomes import INTERRUPTED
from provisioner.policy.spares import adoption, match, slots
from provisioner.policy.spares.choice import Offer, Shown, needs_attention, offer_for
from provisioner.spec import Spec
from provisioner.state.ledger import Ledger
from provisioner.state.records import RunRecord
from provisioner.state.spares import SlotId, SpareRecord, StockRecord
from provisioner.workflows.giving_up import UpControl
from provisioner.workflows.spares.after_claim import AfterClaim
from provisioner.workflows.spares.check import read_clusters, survey_clusters
from provisioner.workflows.spares.hand_off import claim_of, finish_own_hand_offs
from provisioner.workflows.spares.reading import Stocked, list_clusters, read_stocks
from provisioner.workflows.spares.taking import Taker
from provisioner.workflows.start import Started
from provisioner.workflows.up import UpOptions

# In seconds: how long a job waits for the store in all, and for GKE's listing.
_STORE_BUDGET, _LISTING_TIMEOUT = 2.0, 5.0
_MOST_CLAIMS = _MOST_REPAIRS = _MOST_REASONS = 3


class Claimant:
    """A session's steps for spares, in the order that it takes them. None of them fails the job."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._claim: _Claim | None = None
        self._after: AfterClaim | None = None

    def look(
        self, spec: Spec, projects: Mapping[str, str], resumed: Ledger | None
    ) -> tuple[str, ...]:
        """Return the stocks that the run may claim from, which its ledger must name first."""
        world = self._world
        if match.why_never(spec) or (resumed and not resumed.run.stocks):
            return ()
        self._after = after = AfterClaim(world, spec)
        until = world.runtime.now() + _STORE_BUDGET
        if resumed:
            # An earlier process may have claimed a spare and died before it recorded that.
            finish_own_hand_offs(world, resumed.run, until, [], given_up=True)
            if not adoption.can_use_a_spare(resumed.run):
                return ()
        found = _suitable_spares(world, spec, projects, until)
        self._claim = _Claim(world, spec, found, until - world.runtime.now(), after)
        return tuple(sorted({one.stock.id for one in found}))

    def claim(self, started: Started, options: UpOptions, control: UpControl) -> Started:
        """Put a spare into the run's ledger, if one is to be had. Up's first write stores that."""
        return self._claim.make(started, options, control) if self._claim else started

    def up_ended(self, run: RunRecord) -> None:
        if self._after:
            self._after.up_ended(run)

    def leave(self) -> None:
        if self._after:
            self._after.leave()


def _suitable_spares(
    world: World, spec: Spec, projects: Mapping[str, str], until: float
) -> list[Stocked]:
    """Return the spares of the stocks that suit the spec, or say why there are none."""
    difference = partial(match.difference, spec=spec, projects=projects, endpoint=world.endpoint)
    stocks = read_stocks(world, until, worth_reading=lambda one: bool(one and not difference(one)))
    for problem in stocks.problems:
        world.say("warning", f"The look for a spare has passed this over: {problem}")
    found, settings = list(stocks.in_stock()), list(filter(None, stocks.settings.values()))
    if settings and not found:
        settings.sort(key=lambda one: (bool(difference(one)), -one.filled_at))
        reasons = [f"stock {one.id} {difference(one) or 'is empty'}" for one in settings]
        world.say("notice", f"no spare: {'; '.join(reasons[:_MOST_REASONS])}")
    return found


@dataclass(frozen=True)
class _Claim:
    world: World
    spec: Spec
    found: Sequence[Stocked]
    # What the look has left of the time for the store.
    budget: float
    after: AfterClaim

    def make(self, started: Started, options: UpOptions, control: UpControl) -> Started:
        world, job = self.world, started.ledger.run
        if not (found := [one for one in self.found if one.stock.id in job.stocks]):
            return started
        until = world.runtime.now() + _LISTING_TIMEOUT
        shown = list_clusters(world, (one.spare for one in found), until, [])
        taker = self._taker(job, found, shown)
        self.after.may_have_claimed = bool(taker.offers)
        self._repair(started.ledger, found, shown)
        for _ in range(_MOST_CLAIMS):
            if control.take_down or not (taken := taker.take()):
                break
            self.after.order_replacement(taken)
            offer = taken.offer
            check = self._check(offer, started, options, control)
            adopt = partial(adoption.adopt, offer=offer, now=world.runtime.now(), check=check)
            started.ledger.remember(adopt)
            if not isinstance(check, Failure):
                return replace(started, checked=frozenset(record.key for record in check or ()))
            world.say("warning", f"{offer.spare.id} is unhealthy: {check.message}", job.id)
            taker.why_none = "those that were tried are unhealthy"
            # The next spare would be just as far out of this machine's reach.
            if check.error_class in ("network", "permission"):
                break
        if taker.unanswered:
            self.after.give_back(job, taker.unanswered)
        world.say("notice", f"no spare: {taker.why_none}", job.id)
        return started

    def _taker(self, job: RunRecord, found: Sequence[Stocked], shown: Shown) -> Taker:
        groups, now = groups_of(self.spec, job), self.world.runtime.now()
        stocks: dict[SlotId, StockRecord] = {one.at: one.stock for one in found}

        def judge(at: SlotId, spare: SpareRecord) -> Offer | str:
            return offer_for(job, groups, stocks[at], spare, shown, now)

        def new_replacement(at: SlotId) -> SpareRecord | None:
            surplus = slots.is_surplus(stocks[at], at)
            return None if surplus else self.after.orderer(stocks[at]).new_spare()

        verdicts = [(one.at, judge(one.at, one.spare)) for one in found]
        offers = [(at, verdict) for at, verdict in verdicts if isinstance(verdict, Offer)]
        in_order = deque(sorted(offers, key=lambda pair: pair[1].rank))
        taker = Taker(self.world, claim_of(job), in_order, judge, new_replacement, self.budget)
        if not offers:
            counts = Counter(verdict for _, verdict in verdicts).most_common(_MOST_REASONS)
            reasons = (f"{count} {'is' if count == 1 else 'are'} {why}" for why, count in counts)
            taker.why_none = f"of those in stock, {' and '.join(reasons)}"
        return taker

    def _repair(self, job: Ledger, found: Sequence[Stocked], shown: Shown) -> None:
        runtime, now = self.world.runtime, self.world.runtime.now()
        needy = [
            one
            for one in found
            if needs_attention(one.spare, shown, now)
            and not slots.why_unwanted(one.stock, one.at, one.spare, now)
        ]
        for one in runtime.random.sample(needy, min(len(needy), _MOST_REPAIRS)):
            self.after.repair(job, one, shown)

    def _check(
        self, offer: Offer, started: Started, options: UpOptions, control: UpControl
    ) -> adoption.CheckResult:
        world, job, now = self.world, started.ledger.run, self.world.runtime.now()
        age = format_duration(now - offer.spare.run.started_at)
        state = "running" if offer.running else "still being created"
        world.say("notice", f"claimed {offer.spare.id}, ordered {age} ago and {state}", job.id)
        if not offer.running:
            return None
        run = adoption.adopt(replace(job, attempts=(), clusters=()), offer, now, None)
        if isinstance(reads := read_clusters(world, self.spec, run), Failure):
            return None if reads == INTERRUPTED else reads
        old_enough = offer.spare.passed_readiness or all(one.has_started for one in reads)
        if not (old_enough and all(one.can_be_surveyed for one in reads)):
            return None
        until = started.began + self.spec.timeout
        result = survey_clusters(
            world, self.spec, run, reads, control, until, readiness=options.readiness
        )
        return None if result == INTERRUPTED else result

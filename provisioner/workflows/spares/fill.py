"""`fill` and `drain`: set a stock's count, and make its slots agree with that."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from provisioner.durations import format_duration
from provisioner.engine.deadlines import call_all, wait_for
from provisioner.engine.deleter import SHORTEST_TIMEOUT, Deleter
from provisioner.engine.google_time import set_clock
from provisioner.engine.world import World
from provisioner.errors import ProvisionError, UsageError
from provisioner.policy.deletes import CLEANUP_TIMEOUT, WaitUntil, is_doomed_or_expired, shared_poll
from provisioner.policy.pools import requested_pools
from provisioner.policy.spares import match
from provisioner.resources import new_loop
from provisioner.results import Cleanup, CleanupError, UpError
from provisioner.spec import Spec, Timing, in_zone, region_of
from provisioner.spec.profile import MAX_CLUSTERS
from provisioner.state.ledger import Ledger
from provisioner.state.spares import SlotId, StockRecord, update_stock
from provisioner.text import counted
from provisioner.workflows.down import STILL_CREATING, delete_and_wait, report
from provisioner.workflows.spares.listing import other_stocks
from provisioner.workflows.spares.order import Orderer
from provisioner.workflows.spares.review import review
from provisioner.workflows.start import UpOptions
from provisioner.workflows.stocks import read_stocks

# Each spare is polled by itself, and this many stay within GKE's limit of requests a minute.
MAX_COUNT = 50
_HEARTBEAT = 60.0
_LONGEST_EXCLUSION = 30 * 86400


def check_request(spec: Spec, count: int, max_age: float) -> None:
    if key := match.why_never(spec):
        raise UsageError(f"A spec with `{key}` never uses spares, so it can have no stock.")
    if isinstance(count, bool) or not isinstance(count, int) or not 0 <= count <= MAX_COUNT:
        raise UsageError(f"The count is {count!r}. Give a whole number from 0 to {MAX_COUNT}.")
    if (clusters := count * sum(profile.count for profile in spec.up)) > MAX_CLUSTERS:
        raise UsageError(f"{count} spares are {clusters:,} clusters. The most is {MAX_CLUSTERS}.")
    if not 0 < max_age < math.inf:
        raise UsageError("max-age must be more than 0, such as 4h.")
    # A spare's maintenance exclusion ends at its expiry, and must cover the job that claims it.
    frozen = any(place.settings.no_upgrades for profile in spec.up for place in profile.places)
    if frozen and count and max_age + (spec.ttl or math.inf) > _LONGEST_EXCLUSION:
        raise UsageError(
            "`no_upgrades` holds upgrades off for at most 30 days. Lower max-age or `ttl`, "
            "so that they add up to no more."
        )


def fill(
    world: World,
    spec: Spec,
    projects: Mapping[str, str],
    count: int,
    max_age: float,
    options: UpOptions,
) -> tuple[str, list[ProvisionError]]:
    """Return the stock's id once its spares are ready, and what kept any from being so."""
    runtime, stock_id = world.runtime, match.stock_id(spec, projects, world.endpoint)
    profiles, now = match.stock_profiles(spec, projects, stock_id), runtime.now()
    stock = StockRecord(stock_id, world.endpoint, count, max_age, spec.ttl, now, profiles)
    world.say("started", f"stock {stock_id}, in {world.store.location}: {_cost(spec, stock)}")
    replaced: list[StockRecord | None] = []

    def replace_settings(old: StockRecord | None) -> StockRecord:
        replaced.append(old)
        return stock

    update_stock(world.store, stock_id, replace_settings)
    if (old := replaced[0]) and old.count and _filled_for(old) != _filled_for(stock):
        shared = "Specs that ask for the same clusters share a stock, and the last `fill` counts."
        world.say("warning", f"The stock was {_filled_for(old)}. {shared}")

    found = review(world, now + spec.timeout, stock_id.__eq__)
    deleting = runtime.in_background(
        partial(_delete, world, found.spares + found.jobs, "accepted", now + CLEANUP_TIMEOUT)
    )
    warn = partial(world.say, "warning")
    orderer = Orderer(world, stock, spec, options, world.cancellation, warn)
    slots = {SlotId(stock_id, number) for number in range(count)} - found.stocks.unread_slots
    stocked = {at: spare for at, _, spare in found.stocks.in_stock()}
    jobs = (partial(orderer.fill_slot, at, stocked.get(at)) for at in sorted(slots))
    orders = [runtime.in_background(job) for job in jobs]
    errors = [ProvisionError(problem) for problem in found.stocks.problems]
    errors += _failures_of(world, orders)
    if any(map(_met_a_quota, errors)):
        for line in other_stocks(world, spec, projects, "may hold the quota"):
            warn(line)
    if wait_for(world, deleting):
        errors += _undeleted(world, deleting.result())
    return stock_id, errors


def drain(world: World, stock_id: str | None, until: WaitUntil, timeout: float) -> Cleanup:
    """Set the count of one stock, or of all at this endpoint, to 0, and delete the unclaimed."""
    deadline = world.runtime.now() + timeout
    store_deadline = deadline + SHORTEST_TIMEOUT

    def empty(stock: StockRecord | None) -> StockRecord | None:
        return stock and replace(stock, count=0)

    before = read_stocks(
        world, store_deadline, lambda name: stock_id in (None, name), lambda _: False
    )
    problems, updates = before.problems, {}
    for name, stock in before.settings.items():
        if stock is None or stock.endpoint == world.endpoint:
            updates[name] = partial(update_stock, world.store, name, empty)
        elif stock.count:
            problems.append(f"Stock {name} is at {stock.endpoint}. Pass that as --endpoint.")
    if not before.settings and not problems:
        which = "no stock" if stock_id is None else "no stock of this spec"
        world.say("notice", f"{world.store.location} has {which}.")
    emptied = call_all(world, store_deadline, updates, problems)
    try:
        # Whether a claim still stands depends on its job's expiry.
        retry_until = deadline if until == "gone" else 0
        step = set_clock(world, Timing().poll, store_deadline, retry_until) if emptied else 0
    except ProvisionError as error:
        return Cleanup(problems=(*problems, f"No spare was deleted. {error}"))
    found = review(world, store_deadline + step, emptied.__contains__)
    cleanup = _delete(world, found.spares + found.jobs, until, deadline + step)
    return replace(cleanup, problems=tuple(dict.fromkeys((*problems, *found.stocks.problems))))


def _met_a_quota(error: ProvisionError) -> bool:
    attempts = error.attempts if isinstance(error, UpError) else ()
    return any(one.error_class in ("quota_location", "quota_project") for one in attempts)


def _undeleted(world: World, cleanup: Cleanup) -> Iterator[ProvisionError]:
    """A delete that has to wait for a stuck create does not fail `fill`."""
    failed = tuple(one for one in cleanup.remaining if one.error != STILL_CREATING)
    for one in (one for one in cleanup.remaining if one not in failed):
        world.say("warning", f"{one.name} is left to the janitor: {one.error}")
    if failed:
        yield CleanupError(replace(cleanup, remaining=failed))


def _failures_of(world: World, orders: Sequence[Future[None]]) -> Iterator[ProvisionError]:
    now, began = world.runtime.now, world.runtime.now()
    for order in orders:
        while not wait_for(world, order, now() + _HEARTBEAT):
            if world.cancellation.requested:
                return
            left = counted(sum(not one.done() for one in orders), "spare")
            world.say("heartbeat", f"still at work after {format_duration(now() - began)}: {left}")
        try:
            order.result()
        except ProvisionError as error:
            yield error


def _delete(world: World, ledgers: Sequence[Ledger], until: WaitUntil, deadline: float) -> Cleanup:
    """Unlike `down`, this dooms nothing: a spare that is in stock loses only its failed tries."""
    if not ledgers:
        return Cleanup()
    poll = shared_poll([ledger.run.timing.poll for ledger in ledgers])
    loop = new_loop(world, poll, is_doomed_or_expired)
    for ledger in ledgers:
        loop.add(ledger)
    delete_and_wait(loop, Deleter(loop), until, deadline)
    return report(loop, until)


def _filled_for(stock: StockRecord) -> str:
    ttl = "never" if stock.ttl is None else format_duration(stock.ttl)
    return f"filled for {', '.join(one.name for one in stock.profiles)}, with ttl {ttl}"


def _cost(spec: Spec, stock: StockRecord) -> str:
    if not stock.count:
        return "keeping no spares"
    machines = Counter[str]()
    for profile in spec.up:
        # With `any`, the nodes are in one zone, and which one does not change their number.
        location = profile.location
        settings = in_zone(profile.places[0].settings, location, f"{region_of(location)}-a")
        for pool in requested_pools(settings, location):
            machines[pool.choice.machine] += pool.nodes * profile.count * stock.count
    clusters = stock.count * sum(profile.count for profile in spec.up)
    nodes = ", ".join(f"{count} {name}" for name, count in sorted(machines.items()))
    return (
        f"keeping {counted(stock.count, 'spare')} running, each for up to "
        f"{format_duration(stock.max_age)}. {counted(clusters, 'cluster')}"
        f"{f' with {nodes} nodes' if nodes else ''} will be billed while waiting for jobs."
    )

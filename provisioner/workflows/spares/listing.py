"""Shows each stock and its spares as they are now, which takes a look at GKE as well."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping

from provisioner.engine.world import World
from provisioner.policy.spares import match
from provisioner.policy.spares.offers import Shown, condition, too_old
from provisioner.results import Spare, SpareState, Stock, Stocks
from provisioner.spec import Spec
from provisioner.state.spares import SpareRecord, StockRecord
from provisioner.text import counted
from provisioner.workflows.stocks import list_clusters, read_stocks

_TIMEOUT, _STORE_TIMEOUT = 60.0, 10.0
# From best to worst.
_STATES: dict[str, SpareState] = {
    "running": "ready",
    "busy": "busy",
    "creating": "creating",
    "short of machines": "stockout",
    "unordered": "reserved",
    "broken": "failed",
}


def list_stocks(world: World, only: Callable[[str], bool] = lambda stock_id: True) -> Stocks:
    until = world.runtime.now() + _TIMEOUT
    found = read_stocks(world, until, only)
    here = [spare for _, stock, spare in found.in_stock() if stock.endpoint == world.endpoint]
    shown = list_clusters(world, here, until, found.problems)
    stocks, now = [], world.runtime.clock.google_now()
    for name, stock in found.settings.items():
        spares = [
            one for at, slot in found.slots.items() if at.stock == name for one in slot.spares
        ]
        spares.sort(key=lambda spare: spare.run.started_at)
        if stock and (stock.count or spares):
            profiles = tuple(profile.name for profile in stock.profiles)
            described = tuple(_described(stock, spare, shown, now) for spare in spares)
            stocks.append(Stock(name, profiles, stock.count, stock.max_age, stock.ttl, described))
        elif waiting := [spare.id for spare in spares if spare.in_stock]:
            found.problems.append(
                f"Stock {name} has lost its settings, so no job can claim {', '.join(waiting)}. "
                "Run `provision spares fill` or `provision spares drain`."
            )
    return Stocks(tuple(stocks), tuple(found.problems))


def other_stocks(world: World, spec: Spec, projects: Mapping[str, str], which: str) -> list[str]:
    """Describe the other specs' stocks in these projects. An edit of a spec leaves one behind."""
    own = match.stock_id(spec, projects, world.endpoint)
    found = read_stocks(world, world.runtime.now() + _STORE_TIMEOUT, own.__ne__)
    counts = Counter(
        (stock.id, record.project)
        for _, stock, spare in found.in_stock()
        for record in spare.run.clusters
        if record.wanted and record.project in projects.values()
    )
    lines = []
    for (name, project), count in counts.items():
        if (stock := found.settings[name]) and stock.endpoint == world.endpoint:
            why = match.difference(stock, spec, projects, world.endpoint) or "has other locations"
            lines.append(
                f"Stock {name}, filled for {', '.join(one.name for one in stock.profiles)}, has "
                f"{counted(count, 'cluster')} in {project}, which {which}. It {why}. To delete its "
                "spares, run `provision spares drain` with the spec that filled it, or with no "
                "spec for every stock."
            )
    return lines


def _described(stock: StockRecord, spare: SpareRecord, shown: Shown, now: float) -> Spare:
    run, order = spare.run, list(_STATES)
    records = [one for one in run.clusters if (one.wanted if spare.in_stock else not one.gone)]
    # Where attempts race, a context is as far along as its best cluster.
    records.sort(key=lambda record: order.index(condition(run, record, shown)), reverse=True)
    names = [profile.name for profile in run.profiles]
    best = list({one.context: one for one in records}.values())
    best.sort(key=lambda one: (names.index(one.profile), len(one.context), one.context))
    conditions = [condition(run, record, shown) for record in best]
    state = _STATES[max(conditions, key=order.index, default="unordered")]
    state = "too_old" if too_old(stock, spare, now) else state
    return Spare(
        spare.id,
        state if spare.in_stock else "claimed" if spare.claim else "deleting",
        tuple(record.name for record in best),
        tuple(dict.fromkeys(record.location for record in best)),
        run.started_at,
        run.started_at + stock.max_age,
        spare.claim.run_id if spare.claim else None,
    )

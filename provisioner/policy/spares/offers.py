"""Which spares a job may take and in what order, and which ones need somebody's attention."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from provisioner.policy.failover.groups import Group
from provisioner.policy.outcomes import as_time
from provisioner.policy.ownership import Found, owner_of
from provisioner.policy.sends import needs_send
from provisioner.policy.spares.match import digests
from provisioner.state.records import ClusterRecord, Key, RouteEntry, RunRecord
from provisioner.state.spares import SpareRecord, StockPlace, StockRecord

# A create that has run for longer than this is probably in a stockout that nothing shows.
UNFINISHED_LIMIT = 600.0
# Whoever reserves a spare has this long to order it before others step in.
_TIME_TO_ORDER = 30.0
_MOST_REASONS = 3

Condition = Literal["running", "creating", "unordered", "short of machines", "busy", "broken"]
# What GKE's listing shows under each record's name, or None if a complete listing lacks it. Where
# the listing has failed, the key is missing, and the stored record is all that is known.
Shown = Mapping[Key, Found | None]


@dataclass(frozen=True)
class Pick:
    """A spare's clusters for one of the job's groups, in the order of the group's contexts."""

    group: Group
    # This indexes the job's route, and not the spare's.
    route_index: int
    clusters: tuple[ClusterRecord, ...]
    running: bool


@dataclass(frozen=True)
class Offer:
    """A spare that suits the job."""

    stock: StockRecord
    spare: SpareRecord
    picks: tuple[Pick, ...]

    @property
    def running(self) -> bool:
        return all(pick.running for pick in self.picks)

    @property
    def clusters(self) -> list[ClusterRecord]:
        return [record for pick in self.picks for record in pick.clusters]

    @property
    def rank(self) -> tuple[bool, float]:
        """Running spares come first, and then the oldest."""
        return not self.running, self.spare.run.started_at


def condition(run: RunRecord, record: ClusterRecord, shown: Shown) -> Condition:
    """Nobody watches a spare, so the listing may know much more than its record."""
    found, status = shown.get(record.key), record.status
    if found and owner_of(record, found, run.timing.settle) != "ours":
        return "broken"
    if found:
        status = found.status
    elif record.key in shown and record.seen:
        return "broken"
    if record.failure or (found and found.failure) or status in ("ERROR", "STOPPING"):
        return "broken"
    if status is None and record.operation is None:
        return "unordered"
    if status in (None, "PROVISIONING"):
        return "short of machines" if record.evidence or (found and found.evidence) else "creating"
    return "running" if status == "RUNNING" else "busy"


def too_old(stock: StockRecord, spare: SpareRecord, now: float) -> bool:
    return now >= spare.run.started_at + stock.max_age


def offer_for(
    job: RunRecord,
    groups: Sequence[Group],
    stock: StockRecord,
    spare: SpareRecord,
    shown: Shown,
    now: float,
) -> Offer | str:
    """Return how the job would use the spare or, in words that follow "it is", why it cannot."""
    if too_old(stock, spare, now):
        return "past max-age"
    if as_time(spare.run.expires_at) < as_time(job.expires_at):
        return "due to expire before this run's ttl"
    picks = []
    for group in groups:
        pick = _pick(job, group, stock, spare.run, shown)
        if isinstance(pick, str):
            return pick
        if not pick.running and now >= spare.run.started_at + UNFINISHED_LIMIT:
            return "unfinished after 10m"
        if not pick.running and pick.route_index != 0:
            return "unfinished, and not where this run tries first"
        picks.append(pick)
    return Offer(stock, spare, tuple(picks))


def why_none(reasons: Sequence[str]) -> str:
    """Sum up what `offer_for` has said against each spare."""
    counts = Counter(reasons).most_common(_MOST_REASONS)
    parts = (f"{count} {'is' if count == 1 else 'are'} {why}" for why, count in counts)
    return f"of those in stock, {' and '.join(parts)}"


def needs_attention(spare: SpareRecord, shown: Shown, now: float) -> bool:
    """Whether a spare will not become usable unless some process carries it on."""
    run, age = spare.run, now - spare.run.started_at
    conditions = {condition(run, record, shown) for record in run.clusters if record.wanted}
    if not conditions or "unordered" in conditions:
        return age >= _TIME_TO_ORDER
    stuck = "short of machines" in conditions or age >= UNFINISHED_LIMIT
    return "broken" in conditions or (stuck and not conditions & {"running", "busy"})


def has_unsent(run: RunRecord) -> bool:
    return run.state == "creating" and (not run.attempts or any(map(needs_send, run.clusters)))


def _pick(
    job: RunRecord, group: Group, stock: StockRecord, run: RunRecord, shown: Shown
) -> Pick | str:
    index = [profile.name for profile in job.profiles].index(group.profile.name)
    theirs, places = run.profiles[index], stock.profiles[index].places
    # The spare's clusters may have other names, so they are paired with the job's by number.
    wanted = [theirs.name + context.removeprefix(group.profile.name) for context in group.contexts]
    by_location: defaultdict[int, dict[str, ClusterRecord]] = defaultdict(dict)
    for record in run.clusters:
        if record.wanted and record.profile == theirs.name and record.context in wanted:
            by_location[run.attempts[record.attempt - 1].route_index][record.context] = record
    picks, why = [], "in several locations" if by_location else "unordered"
    for their_index, records in by_location.items():
        if len(records) < len(wanted):
            continue
        entry = theirs.route[their_index]
        route_index = _route_index_of(job, group, entry, places[entry.spec_index], stock.id)
        conditions = {condition(run, record, shown) for record in records.values()}
        if route_index is None:
            where = entry.zone or entry.location
            why = f"in {where}, which this spec does not ask for with those settings"
        elif pool := _pool_likely_to_starve(job.profile(group.profile.name).route, route_index):
            why = f"in {entry.location}, where the stockout board shows no room for pool {pool}"
        elif unusable := conditions - {"running", "creating"}:
            why = min(unusable)
        else:
            clusters = tuple(records[context] for context in wanted)
            picks.append(Pick(group, route_index, clusters, conditions == {"running"}))
    return min(picks, key=lambda pick: (not pick.running, pick.route_index)) if picks else why


def _route_index_of(
    job: RunRecord, group: Group, theirs: RouteEntry, place: StockPlace, stock: str
) -> int | None:
    """Find the job's entry with the spare's location, default pool and zone of `any`."""
    for route_index, entry in enumerate(job.profile(group.profile.name).route):
        own = group.profile.places[entry.spec_index].settings
        same_zones = (entry.location, entry.zone) == (theirs.location, theirs.zone)
        if same_zones and digests(own, stock) == place.settings:
            return route_index
    return None


def _pool_likely_to_starve(route: Sequence[RouteEntry], index: int) -> str | None:
    """A spare holds none of a further pool's machines, so it must not draw the job from them."""
    if any(pool.lately_empty for pool in route[0].pools):
        return None
    return next((pool.pool for pool in route[index].pools if pool.lately_empty), None)

"""Failover: when a group starts its next attempt, and when it has run out of locations.

The engine acts on the result: it creates the clusters that were added, and deletes those doomed.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import partial

from provisioner.durations import format_duration
from provisioner.errors import Failure
from provisioner.policy.failover.attempts import is_suspected, may_repeat, settle_attempts
from provisioner.policy.failover.groups import Group, is_failed_spare
from provisioner.policy.failover.next_location import untried
from provisioner.policy.failover.next_pool_try import doom_redundant_tries, start_next_try
from provisioner.policy.failover.obstacles import (
    Obstacles,
    other_runs_in_the_way,
    own_clusters_in_the_way,
)
from provisioner.policy.failover.pool_tries import PoolTries, pools_in
from provisioner.policy.failover.rounds import in_current_round, is_pausing, may_go_round, pause
from provisioner.policy.names import token_for, unique_name
from provisioner.policy.networks import add_parts, doom_redundant_parts
from provisioner.policy.outcomes import doom, fail
from provisioner.policy.pools import choices_of
from provisioner.policy.routes.entries import settings_at
from provisioner.spec import Profile
from provisioner.state.choice import request_in_words
from provisioner.state.records import (
    AttemptRecord,
    Cause,
    ClusterRecord,
    ExistingClusterRecord,
    Key,
    NetworkRecord,
    RunRecord,
)


def fail_over(
    run: RunRecord,
    groups: Sequence[Group],
    now: float,
    seed: int,
    undeletable: Container[Key],
    obstacles: Mapping[int, Obstacles],
    *,
    keep: bool,
) -> RunRecord:
    """Settle the attempts that have won or failed, then start those that are due."""
    profiles = list({group.profile.name: group.profile for group in groups}.values())
    groups = [in_current_round(run, g, now) for g in groups if not run.profile(g.profile.name).down]
    for group in groups:
        for pool in _live_pools(run, group):
            run = doom_redundant_tries(run, pool)
        run, fatal = settle_attempts(run, group, now, obstacles)
        if fatal:
            return fail(run, fatal, now, keep=keep)
    for group in groups:
        for pool in _live_pools(run, group):
            run = start_next_try(run, pool, now, seed, undeletable)
        while step := _next_attempt(run, group, now, undeletable, obstacles):
            run = _start(run, group, *step, now, seed)
            new_token = partial(token_for, run, seed, len(run.attempts))
            run = add_parts(run, run.attempts[-1], profiles, new_token)
        if _waits_for_another_round(run, group, now):
            run = run if is_pausing(run, group, now) else pause(run, group, now)
        elif _out_of_locations(run, group):
            return fail(run, _out_of_locations_failure(run, group), now, keep=keep, exhausted=True)
    lost = {attempt.number for attempt in run.attempts if attempt.outcome not in (None, "won")}
    run = doom(run, "redundant", lambda r: r.attempt in lost and not isinstance(r, NetworkRecord))
    return doom_redundant_parts(run, _open_locations(run, groups)) if run.networks else run


def _live_pools(run: RunRecord, group: Group) -> list[PoolTries]:
    live = (attempt for attempt in group.attempts(run) if attempt.number in run.open_attempts)
    return [pool for attempt in live for pool in pools_in(run, group, attempt)]


def _waits_for_another_round(run: RunRecord, group: Group, now: float) -> bool:
    """Whether every choice has shown a stockout, and `retry_for` lets some be tried again."""
    if not group.profile.retry_for:
        return False
    latest = {attempt.route_index: attempt for attempt in group.attempts(run)}.values()
    if not all(
        a.outcome == "failed" or (not a.outcome and is_suspected(run, group, a)) for a in latest
    ):
        return False
    failures = [attempt.failure for attempt in latest]
    for pool in (pool for pool in _live_pools(run, group) if pool.starving):
        failures += map(pool.failure, pool.latest.values())
    return any(may_go_round(run, group, failure, now) for failure in failures)


def _open_locations(run: RunRecord, groups: Sequence[Group]) -> list[tuple[str, str]]:
    """Return each project and location that a group with no winner may still try."""
    found = []
    for group in groups:
        profile = run.profile(group.profile.name)
        outcomes = {attempt.route_index: attempt.outcome for attempt in group.attempts(run)}
        if "won" not in outcomes.values():
            failed = {index for index, outcome in outcomes.items() if outcome == "failed"}
            failed = set() if group.profile.retry_for else failed
            entries = (entry for index, entry in enumerate(profile.route) if index not in failed)
            found += [(profile.project, entry.location) for entry in entries]
    return found


def _next_attempt(
    run: RunRecord,
    group: Group,
    now: float,
    undeletable: Container[Key],
    obstacles: Mapping[int, Obstacles],
) -> tuple[int, Cause] | None:
    """Return the route index to try now and the reason, or None if no attempt is due."""
    attempts = group.attempts(run)
    if any(attempt.outcome == "won" for attempt in attempts):
        return None
    latest = {attempt.route_index: attempt for attempt in attempts}
    for index, attempt in latest.items():
        if attempt.outcome == "failed" and may_repeat(run, group, attempt):
            return index, "repeat"

    candidates = [attempt for attempt in attempts if attempt.outcome is None]
    avoids_stockouts = "stockout" in group.profile.retry_on
    unsuspected = [attempt for attempt in candidates if not is_suspected(run, group, attempt)]
    if not group.may_start_beside([attempt.started_at for attempt in unsuspected], now):
        return None
    # A pool that has choices left hedges among those, and keeps its cluster.
    pools = (pool for attempt in unsuspected for pool in pools_in(run, group, attempt))
    if any(pool.all and not pool.winner and pool.untried for pool in pools):
        return None

    for index, attempt in latest.items():
        if attempt.outcome == "deferred" and attempt.failure:
            own = own_clusters_in_the_way(run, attempt, attempt.failure)
            holders = *own, *run.clusters_of(attempt)
            going = [c for c in holders if c.may_exist and c.key not in undeletable]
            theirs = other_runs_in_the_way(run, attempt, attempt.failure, obstacles)
            others = theirs in (None, "going")
            if not (going or others):
                return index, "freed"
            # Where the error allows a move, only the run's own deletes are worth waiting for.
            # A cluster that is still being created may not be deletable for 35 minutes.
            move_on = group.retries(attempt.failure) and (others or any(c.creating for c in going))
            if not candidates and not move_on:
                return None
    # A location where a spare has just run out of machines is tried last.
    failed = (a for a in run.attempts if a.group == group.contexts and is_failed_spare(a))
    empty = {
        a.route_index
        for a in failed
        if avoids_stockouts and a.failure and a.failure.error_class == "stockout"
    }
    for index in sorted(untried(run, group, attempts), key=empty.__contains__):
        if not candidates:
            return index, "failover" if attempts or empty else "first"
        return index, "hedge" if unsuspected else "evidence"
    return None


def _start(
    run: RunRecord, group: Group, index: int, cause: Cause, now: float, seed: int
) -> RunRecord:
    profile = run.profile(group.profile.name)
    location, number = profile.route[index].location, len(run.attempts) + 1
    existing = settings_at(group.profile, profile.route[index]).existing_cluster
    choices = None if existing else choices_of(group.pools[index])
    attempt = AttemptRecord(
        number, profile.name, group.contexts, index, location, cause, now, choices=choices
    )
    return with_attempt(run, group.profile, attempt, partial(token_for, run, seed, number))


def with_attempt(
    run: RunRecord, profile: Profile, attempt: AttemptRecord, token_of: Callable[[str], str]
) -> RunRecord:
    """Add the attempt, and a record for each of its clusters. `token_of` takes a context."""
    existing, clusters = settings_at(profile, run.entry_of(attempt)).existing_cluster, []
    for context in attempt.group:
        token = token_of(context)
        name = context if profile.exact_name else unique_name(context, token)
        clusters.append(
            (ExistingClusterRecord if existing else ClusterRecord)(
                profile=profile.name,
                context=context,
                project=run.profile(profile.name).project,
                location=attempt.location,
                name=existing or name,
                token=token,
                attempt=attempt.number,
            )
        )
    return replace(run, attempts=(*run.attempts, attempt)).adding(clusters)


def _out_of_locations(run: RunRecord, group: Group) -> bool:
    latest = {attempt.route_index: attempt for attempt in group.attempts(run)}
    return all(attempt.outcome == "failed" for attempt in latest.values())


def _out_of_locations_failure(run: RunRecord, group: Group) -> Failure:
    attempts, profile = group.attempts(run), group.profile
    lines = [f"{profile.name} is out of locations:"]
    went_round = any(one.group == group.contexts for one in run.pauses)
    if profile.retry_for and went_round:
        waited = f"{format_duration(profile.retry_for)} (`retry_for`)"
        lines = [f"{profile.name} is still out of locations after {waited}. The last tries:"]
    route = run.profile(profile.name).route
    pool_failed = any(attempt.failed_pool for attempt in attempts)
    skipped = "a quota or a pool's choices" if pool_failed else "a quota"
    for index, entry in enumerate(route):
        choices, usual = choices_of(group.pools[index]), choices_of(group.pools[0])
        where = request_in_words(entry.location, choices, usual)
        if existing := settings_at(profile, entry).existing_cluster:
            where = f"{existing} in {where}"
        tries = [
            f"  {where}: {a.failure.error_class} after "
            f"{format_duration((a.ended_at or 0) - a.started_at)}: {a.failure.message}"
            for a in attempts
            if a.route_index == index and a.failure
        ] or [f"  {where}: skipped, since it shares {skipped} that ran out"]
        lines += tries[-1:] if went_round else tries
    last = max(attempts, key=lambda attempt: attempt.ended_at or 0).failure
    return Failure(last.error_class if last else "unknown", "\n".join(lines))

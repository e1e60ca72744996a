"""Failover: which attempts have won or failed, and which location is tried next.

The engine acts on the result: it creates the clusters that were added, and deletes those doomed.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from provisioner.durations import format_duration
from provisioner.errors import REPEATABLE, Failure
from provisioner.gke.classification import matches_any, without_names
from provisioner.policy.names import token_for, unique_name
from provisioner.policy.networks import add_parts, doom_redundant_parts
from provisioner.policy.next_location import tried_early, untried
from provisioner.policy.obstacles import Obstacles, is_near, refusals
from provisioner.policy.outcomes import doom, fail
from provisioner.policy.pools import Pool, choices_of, requested_pools
from provisioner.spec import Profile, Spec
from provisioner.state.records import (
    AttemptRecord,
    Cause,
    ClusterRecord,
    Key,
    ResourceRecord,
    RunRecord,
)

_MAX_REPEATS = 2
_LOCATION_ERRORS = ("quota_location", "unsupported_location", "network")


@dataclass(frozen=True)
class Group:
    """Clusters that move together, and the rules that they move by."""

    profile: Profile
    contexts: tuple[str, ...]
    # The pools that each entry of the profile's route asks for.
    pools: tuple[Sequence[Pool], ...]

    def attempts(self, run: RunRecord) -> list[AttemptRecord]:
        """A spare that has failed does not count, so the run still has all its own tries."""
        return [a for a in run.attempts if a.group == self.contexts and not _failed_spare(a)]

    def retries(self, failure: Failure) -> bool:
        if failure.final:
            return False
        listed = failure.error_class in (*self.profile.retry_on, "custom")
        # A stockout keeps its class even where a pattern matches it.
        words = without_names(failure.message, self.contexts)
        return listed or (
            failure.error_class == "stockout" and matches_any(self.profile.retry_patterns, words)
        )


def _failed_spare(attempt: AttemptRecord) -> bool:
    return attempt.cause == "spare" and attempt.outcome not in (None, "won")


def groups_of(spec: Spec, run: RunRecord) -> tuple[Group, ...]:
    groups = []
    for profile in spec.up:
        route = run.profile(profile.name).route
        pools = tuple(
            requested_pools(profile.places[one.place].settings, one.location) for one in route
        )
        for contexts in [profile.contexts] if profile.colocate else zip(profile.contexts):
            groups.append(Group(profile, contexts, pools))
    return tuple(groups)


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
    groups = [group for group in groups if not run.profile(group.profile.name).down]
    for group in groups:
        run, fatal = _settle_attempts(run, group, now, obstacles)
        if fatal:
            return fail(run, fatal, now, keep=keep)
    for group in groups:
        while step := _next_attempt(run, group, now, undeletable, obstacles):
            run = _start(run, group, *step, now, seed)
            new_token = partial(token_for, run, seed, len(run.attempts))
            run = add_parts(run, run.attempts[-1], profiles, new_token)
        if _out_of_locations(run, group):
            return fail(run, _exhaustion(run, group), now, keep=keep, exhausted=True)
    given_up = {attempt.number for attempt in run.attempts if attempt.outcome not in (None, "won")}
    run = doom(run, "redundant", lambda r: isinstance(r, ClusterRecord) and r.attempt in given_up)
    return doom_redundant_parts(run, _open_locations(run, groups)) if run.networks else run


def winners(run: RunRecord, groups: Sequence[Group]) -> list[ClusterRecord]:
    """Return the clusters to hand over, in the spec's order, once every group has its own."""
    won = {attempt.group: attempt for attempt in run.attempts if attempt.outcome == "won"}
    clusters: list[ClusterRecord] = []
    for group in groups:
        if not run.profile(group.profile.name).down:
            if group.contexts not in won:
                return []
            clusters += run.clusters_of(won[group.contexts])
    return clusters


def _open_locations(run: RunRecord, groups: Sequence[Group]) -> list[tuple[str, str]]:
    """Return each project and location that a group with no winner may still try."""
    found = []
    for group in groups:
        profile = run.profile(group.profile.name)
        outcomes = {attempt.stop: attempt.outcome for attempt in group.attempts(run)}
        if "won" not in outcomes.values():
            entries = (e for stop, e in enumerate(profile.route) if outcomes.get(stop) != "failed")
            found += [(profile.project, entry.location) for entry in entries]
    return found


def _settle_attempts(
    run: RunRecord, group: Group, now: float, obstacles: Mapping[int, Obstacles]
) -> tuple[RunRecord, Failure | None]:
    """Record which attempts have won or failed. Also return a failure that ends the run."""
    live = [attempt for attempt in group.attempts(run) if attempt.outcome in (None, "won")]
    failures = {attempt: _failure(run, group, attempt) for attempt in live}
    for attempt in live:
        if attempt.outcome is None and not failures[attempt] and _ready(run, attempt):
            for other in live:
                ended = replace(other, ended_at=now, failure=failures[other])
                run = run.with_attempt(
                    replace(ended, outcome="won" if other == attempt else "abandoned")
                )
            return run, None
    earlier_candidate = False
    for attempt, failure in failures.items():
        if failure is None:
            earlier_candidate = True
            continue
        attempt, racing = replace(attempt, failure=failure, ended_at=now), attempt.outcome is None
        others = _other_runs(run, attempt, failure, obstacles) if racing else "none"
        if others is None:
            continue
        if others != "none" or (racing and _blocked_by_own_clusters(run, attempt, failure)):
            run = run.with_attempt(replace(attempt, outcome="deferred"))
            continue
        run = run.with_attempt(replace(attempt, outcome="failed"))
        # Without racing or reordering this location might never have been tried, so an error of
        # its own must not fail the run.
        optional = earlier_candidate or tried_early(run, group.profile, attempt, group.pools)
        dropped = attempt.cause == "spare" or (optional and _is_the_locations_own(failure))
        if not (racing and (dropped or group.retries(failure) or _repeats(run, group, attempt))):
            message = f"{attempt.profile} failed in {attempt.location}: {failure.message}"
            return run, replace(failure, message=message)
    return run, None


def _is_the_locations_own(failure: Failure) -> bool:
    # An organization may allow some locations and forbid others, which is a `permission` error.
    forbidden = "constraints/gcp.resourceLocations" in failure.message
    return (failure.error_class in _LOCATION_ERRORS or forbidden) and not failure.final


def _ready(run: RunRecord, attempt: AttemptRecord) -> bool:
    return all(cluster.ready_at is not None for cluster in run.clusters_of(attempt))


def _suspected(run: RunRecord, attempt: AttemptRecord) -> str | None:
    """Return evidence of a stockout. It lapses once GKE has found the machines after all."""
    unmet = (
        c for c in run.clusters_of(attempt) if not c.running or (c.failure and c.failure.symptom)
    )
    return next((cluster.evidence for cluster in unmet if cluster.evidence), None)


def _failure(run: RunRecord, group: Group, attempt: AttemptRecord) -> Failure | None:
    """Return the attempt's gravest failure: one that is not retried outranks one that is."""
    clusters = run.clusters_of(attempt)
    failures = [failure for c in clusters if (failure := _resource_failure(c))]
    for part in run.with_tokens(tuple(token for c in clusters for token in c.dependencies)):
        if failure := _resource_failure(part):
            named = failure.message.startswith(part.name)
            failures.append(
                failure if named else replace(failure, message=f"{part.name}: {failure.message}")
            )
    stockout = next((f.message for f in failures if f.error_class == "stockout"), None)
    if failures and (evidence := stockout or _suspected(run, attempt)):
        failures = [
            Failure("stockout", f"{evidence} Then: {f.message}") if f.symptom else f
            for f in failures
        ]

    def mildness(failure: Failure) -> tuple[bool, bool]:
        repeatable = failure.error_class in REPEATABLE
        return repeatable or group.retries(failure), repeatable

    return min(failures, key=mildness, default=None)


def _resource_failure(record: ResourceRecord) -> Failure | None:
    if record.failure:
        return record.failure
    if record.gone or record.deleting:
        return Failure("not_found", f"{record.name} was deleted from outside this run.")
    if record.disowned and (record.seen or record.ended_at is not None):
        return Failure("unknown", f"{record.name} has lost its provision-token label.")
    return None


def _other_runs(
    run: RunRecord, attempt: AttemptRecord, failure: Failure, obstacles: Mapping[int, Obstacles]
) -> Obstacles | None:
    """Say whether other runs may be in the attempt's way, or return None until that is known."""
    classes = {refusal.error_class for _, refusal in refusals(run, attempt)}
    matters = failure.error_class in classes and attempt.cause not in ("freed", "spare")
    return obstacles.get(attempt.number) if matters else "none"


def _blocked_by_own_clusters(run: RunRecord, attempt: AttemptRecord, failure: Failure) -> bool:
    if not failure.contended or attempt.cause == "freed":
        return False
    # One that has gone since the attempt began may still have been in the way.
    since = attempt.started_at
    return any((c.gone_at or since) >= since for c in _holders(run, attempt, failure))


def _holders(run: RunRecord, attempt: AttemptRecord, failure: Failure) -> Iterator[ClusterRecord]:
    """Yield other attempts' clusters that may hold the quota or range, and that will go."""
    staying = set()
    for other in run.attempts:
        rivals = sum(a.group == other.group and a.outcome is None for a in run.attempts)
        unopposed = other.outcome is None and other.group != attempt.group and rivals == 1
        if other.outcome == "won" or unopposed or other.number == attempt.number:
            staying.add(other.number)
    project = run.profile(attempt.profile).project
    for cluster in run.clusters:
        near = is_near(cluster.location, attempt.location, failure)
        existed = cluster.seen or cluster.operation or cluster.may_exist
        if cluster.attempt not in staying and cluster.project == project and near and existed:
            yield cluster


def _repeats(run: RunRecord, group: Group, attempt: AttemptRecord) -> bool:
    """Whether a passing fault ended the attempt, and it may be made again in the same place."""
    failure = attempt.failure
    if failure is None or failure.error_class not in REPEATABLE or failure.final:
        return False
    made = sum(a.stop == attempt.stop and a.cause == "repeat" for a in group.attempts(run))
    return made < _MAX_REPEATS


def _next_attempt(
    run: RunRecord,
    group: Group,
    now: float,
    undeletable: Container[Key],
    obstacles: Mapping[int, Obstacles],
) -> tuple[int, Cause] | None:
    attempts = group.attempts(run)
    if any(attempt.outcome == "won" for attempt in attempts):
        return None
    latest = {attempt.stop: attempt for attempt in attempts}
    for stop, attempt in latest.items():
        if attempt.outcome == "failed" and _repeats(run, group, attempt):
            return stop, "repeat"

    candidates = [attempt for attempt in attempts if attempt.outcome is None]
    watching = "stockout" in group.profile.retry_on
    unsuspected = [attempt for attempt in candidates if not (watching and _suspected(run, attempt))]
    hedge_after = group.profile.hedge_after
    if unsuspected and (
        hedge_after is None
        or len(unsuspected) >= group.profile.max_parallel
        or any(now < attempt.started_at + hedge_after for attempt in unsuspected)
    ):
        return None

    for stop, attempt in latest.items():
        if attempt.outcome == "deferred" and attempt.failure:
            holders = *_holders(run, attempt, attempt.failure), *run.clusters_of(attempt)
            going = [c for c in holders if c.may_exist and c.key not in undeletable]
            others = _other_runs(run, attempt, attempt.failure, obstacles) in (None, "going")
            if not (going or others):
                return stop, "freed"
            # Where the error allows a move, only the run's own deletes are worth waiting for.
            # A create can take 35 minutes to go.
            move_on = group.retries(attempt.failure) and (others or any(c.creating for c in going))
            if not candidates and not move_on:
                return None
    # A location where a spare has just run out of machines is tried last.
    failed = (a for a in run.attempts if a.group == group.contexts and _failed_spare(a))
    empty = {
        a.stop for a in failed if watching and a.failure and a.failure.error_class == "stockout"
    }
    for stop in sorted(untried(run, group.profile, attempts, group.pools), key=empty.__contains__):
        if not candidates:
            return stop, "failover" if attempts or empty else "first"
        return stop, "hedge" if unsuspected else "evidence"
    return None


def _start(
    run: RunRecord, group: Group, stop: int, cause: Cause, now: float, seed: int
) -> RunRecord:
    profile = run.profile(group.profile.name)
    location, number = profile.route[stop].location, len(run.attempts) + 1
    choices = choices_of(group.pools[stop])
    attempt = AttemptRecord(
        number, profile.name, group.contexts, stop, location, cause, now, choices=choices
    )
    clusters = []
    for context in group.contexts:
        token = token_for(run, seed, number, context)
        name = context if group.profile.exact_name else unique_name(context, token)
        clusters.append(
            ClusterRecord(
                profile=profile.name,
                context=context,
                project=profile.project,
                location=location,
                name=name,
                token=token,
                attempt=number,
            )
        )
    return replace(run, attempts=(*run.attempts, attempt), clusters=(*run.clusters, *clusters))


def _out_of_locations(run: RunRecord, group: Group) -> bool:
    latest = {attempt.stop: attempt for attempt in group.attempts(run)}
    return all(attempt.outcome == "failed" for attempt in latest.values())


def _exhaustion(run: RunRecord, group: Group) -> Failure:
    attempts = group.attempts(run)
    lines = [f"{group.profile.name} is out of locations:"]
    for index, entry in enumerate(run.profile(group.profile.name).route):
        lines += [
            f"  {entry.location}: {a.failure.error_class} after "
            f"{format_duration((a.ended_at or 0) - a.started_at)}: {a.failure.message}"
            for a in attempts
            if a.stop == index and a.failure
        ] or [f"  {entry.location}: skipped, since it shares a quota that ran out"]
    last = max(attempts, key=lambda attempt: attempt.ended_at or 0).failure
    return Failure(last.error_class if last else "unknown", "\n".join(lines))

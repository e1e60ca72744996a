"""The groups of a run: the clusters that move from one location to the next together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from provisioner.errors import Failure
from provisioner.gke.classification import matches_any, without_names
from provisioner.policy.pools import Pool
from provisioner.policy.routes.entries import pools_at, separate_choices
from provisioner.spec import Profile, Spec
from provisioner.state.records import AttemptRecord, BaseClusterRecord, RunRecord


@dataclass(frozen=True)
class Group:
    """Clusters that move together, and the rules that they move by."""

    profile: Profile
    contexts: tuple[str, ...]
    # The pools that each entry of the profile's route asks for.
    pools: tuple[Sequence[Pool], ...]
    # For each entry, the choices of each pool that is created on its own.
    separate: tuple[Sequence[Sequence[Pool]], ...]
    # With `retry_for`, a choice that was tried before this time and was empty is due again.
    round_began: float = -math.inf

    def attempts(self, run: RunRecord) -> list[AttemptRecord]:
        """Return the group's attempts, without failed spares: those use up no location."""
        return [a for a in run.attempts if a.group == self.contexts and not is_failed_spare(a)]

    def retries(self, failure: Failure) -> bool:
        """Whether the profile moves to its next location after this failure."""
        if failure.final:
            return False
        listed = failure.error_class in (*self.profile.retry_on, "custom")
        # A stockout keeps its class even where a pattern matches it.
        message = without_names(failure.message, self.contexts)
        return listed or (
            failure.error_class == "stockout" and matches_any(self.profile.retry_patterns, message)
        )

    def suspects(self, evidence: str | None) -> bool:
        """Whether this evidence of a stockout is a reason to start the next choice."""
        return bool(evidence) and "stockout" in self.profile.retry_on

    def may_start_beside(self, started: Sequence[float], now: float) -> bool:
        """Whether another choice may start, given when each one that looks healthy did."""
        if not started:
            return True
        after, has_room = self.profile.hedge_after, len(started) < self.profile.max_parallel
        return after is not None and has_room and now >= max(started) + after

    def is_from_an_earlier_round(self, failure: Failure | None, started_at: float) -> bool:
        empty = failure is not None and failure.error_class == "stockout"
        return empty and started_at < self.round_began


def is_failed_spare(attempt: AttemptRecord) -> bool:
    """A further pool would have failed on a new cluster too, so that is not the spare's fault."""
    lost = attempt.outcome not in (None, "won")
    return attempt.cause == "spare" and lost and not attempt.failed_pool


def groups_of(spec: Spec, run: RunRecord) -> tuple[Group, ...]:
    groups = []
    for profile in spec.up:
        route = run.profile(profile.name).route
        pools = tuple(pools_at(profile, entry) for entry in route)
        separate = tuple(separate_choices(profile, entry) for entry in route)
        for contexts in [profile.contexts] if profile.colocate else zip(profile.contexts):
            groups.append(Group(profile, contexts, pools, separate))
    return tuple(groups)


def winners(run: RunRecord, groups: Sequence[Group]) -> list[BaseClusterRecord]:
    """Return the clusters to hand over, in the spec's order, once every group has its own."""
    won = {attempt.group: attempt for attempt in run.attempts if attempt.outcome == "won"}
    clusters: list[BaseClusterRecord] = []
    for group in groups:
        if not run.profile(group.profile.name).down:
            if group.contexts not in won:
                return []
            clusters += run.clusters_of(won[group.contexts])
    return clusters

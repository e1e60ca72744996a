"""Which locations of its route a group may still try, and in which order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from provisioner.gke.classification import is_cluster_limit, zones_with_capacity
from provisioner.policy.failover.groups import Group
from provisioner.policy.failover.pool_tries import pools_in
from provisioner.policy.failover.quota import needs_no_less
from provisioner.policy.pools import Pool
from provisioner.spec import region_of
from provisioner.state.records import AttemptRecord, RunRecord
from provisioner.state.records.causes import evidence_of


def untried(run: RunRecord, group: Group, attempts: Sequence[AttemptRecord]) -> list[int]:
    """Return the route's indexes that are left, with the one to try next at the front."""
    route = run.profile(group.profile.name).route
    latest = {attempt.route_index: attempt for attempt in attempts}
    latest = {index: one for index, one in latest.items() if not _is_due_again(run, group, one)}
    # Another existing cluster may have other zones and addresses, and costs no create to try.
    refused = {} if group.profile.existing_cluster else _refused_pools(run, group, latest.values())
    left = [
        index
        for index, entry in enumerate(route)
        if index not in latest
        and not any(_rules_out(group, one, index, entry.location) for one in latest.values())
        and not _has_hopeless_pool(group, index, refused.get(region_of(entry.location), ()))
    ]
    overrides = [group.profile.places[route[index].spec_index].overrides for index in left]
    offered = _zones_with_capacity(run, attempts)
    # A zone that Compute says has machines goes first, but on-demand never moves ahead of Spot.
    for index, own in zip(left, overrides, strict=True):
        if (route[index].zone or route[index].location) in offered and own == overrides[0]:
            return [index, *(other for other in left if other != index)]
    return left


def tried_early(run: RunRecord, group: Group, attempt: AttemptRecord) -> bool:
    """Whether the attempt was moved ahead of a location that is still untried."""
    before_board = [
        index if entry.index_before_board is None else entry.index_before_board
        for index, entry in enumerate(run.profile(group.profile.name).route)
    ]
    left = untried(run, group, [other for other in run.attempts if other.group == attempt.group])
    return any(before_board[index] < before_board[attempt.route_index] for index in left)


def _is_due_again(run: RunRecord, group: Group, attempt: AttemptRecord) -> bool:
    """A later round waits for the attempt's clusters to go, so that they do not pile up."""
    if not group.is_from_an_earlier_round(attempt.failure, attempt.started_at):
        return False
    return not any(cluster.may_exist for cluster in run.clusters_of(attempt))


def _refused_pools(
    run: RunRecord, group: Group, attempts: Iterable[AttemptRecord]
) -> dict[str, list[Pool]]:
    """Return, by region, what pools of these attempts have been unable to get in this round."""
    refused: dict[str, list[Pool]] = {}
    for attempt in attempts:
        for pool in pools_in(run, group, attempt):
            if attempt.failed_pool == pool.route.pool or (pool.starving and not attempt.outcome):
                left = {one.route_index for one in pool.candidates if not evidence_of(one)}
                tried = (c for i, c in enumerate(pool.choices) if i not in {*left, *pool.untried})
                refused.setdefault(region_of(attempt.location), []).extend(tried)
    return refused


def _has_hopeless_pool(group: Group, route_index: int, refused: Sequence[Pool]) -> bool:
    """Whether a new cluster here would only ask again for what a pool has just been refused."""

    def was_refused(pool: Pool) -> bool:
        return any(pool.choice == one.choice and pool.nodes >= one.nodes for one in refused)

    return any(all(map(was_refused, choices)) for choices in group.separate[route_index])


def _rules_out(group: Group, attempt: AttemptRecord, route_index: int, location: str) -> bool:
    """Whether the quota that the attempt ran into would stop this entry of the route too."""
    failure = attempt.failure
    over_quota = failure and failure.error_class in ("quota_location", "quota_project")
    if not (failure and over_quota) or attempt.failed_pool:
        return False
    if is_cluster_limit(failure):
        return location == attempt.location
    same_region = region_of(location) == region_of(attempt.location)
    shared = same_region or failure.error_class == "quota_project"
    return shared and needs_no_less(group.pools[route_index], group.pools[attempt.route_index])


def _zones_with_capacity(run: RunRecord, attempts: Sequence[AttemptRecord]) -> set[str]:
    messages = [cluster.evidence for attempt in attempts for cluster in run.clusters_of(attempt)]
    messages += [a.failure.message for a in attempts if a.failure and not a.failed_pool]
    return {zone for text in messages if text for zone in zones_with_capacity(text)}

"""Which locations of its route a group may still try, and in which order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from provisioner.gke.classification import is_cluster_limit, zones_with_capacity
from provisioner.policy.groups import Group
from provisioner.policy.pools import Pool, choices_of
from provisioner.spec import region_of
from provisioner.state.choice import ANY_RESERVATION, supplies
from provisioner.state.records import AttemptRecord, RunRecord


def untried(run: RunRecord, group: Group, attempts: Sequence[AttemptRecord]) -> list[int]:
    """Return the route's indexes that are left, with the one to try next at the front."""
    route = run.profile(group.profile.name).route
    latest = {attempt.route_index: attempt for attempt in attempts}
    left = [
        index
        for index, entry in enumerate(route)
        if index not in latest
        and not any(_rules_out(group, one, index, entry.location) for one in latest.values())
    ]
    overrides = [group.profile.places[route[index].spec_index].overrides for index in left]
    offered = _zones_with_capacity(run, attempts)
    # A zone that Compute says has machines goes first, but on-demand never moves ahead of Spot.
    for index, own in zip(left, overrides, strict=True):
        if route[index].location in offered and own == overrides[0]:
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


def _rules_out(group: Group, attempt: AttemptRecord, route_index: int, location: str) -> bool:
    """Whether the quota that the attempt ran into would stop this entry of the route too."""
    failure = attempt.failure
    if failure is None or failure.error_class not in ("quota_location", "quota_project"):
        return False
    if is_cluster_limit(failure):
        return location == attempt.location
    same_region = region_of(location) == region_of(attempt.location)
    shared = same_region or failure.error_class == "quota_project"
    return shared and _needs_no_less(group.pools[route_index], group.pools[attempt.route_index])


def _needs_no_less(pools: Sequence[Pool], refused: Sequence[Pool]) -> bool:
    """Whether a quota that was too small for the `refused` pools must be too small for these."""
    choices, tried = choices_of(pools), choices_of(refused)
    # Another zone may have a reservation, whose machines take no further quota.
    if any(choice.reservation == ANY_RESERVATION and choice not in tried for choice in choices):
        return False
    return supplies(choices) == supplies(tried) and _amounts(pools) >= _amounts(refused)


def _amounts(pools: Sequence[Pool]) -> Counter[str]:
    """Add up each thing that has a quota, such as nodes of a type or gigabytes of a disk."""
    total = Counter[str]()
    for pool in pools:
        supply = pool.choice.supply
        per_node = {supply: 1, pool.disk_type: pool.disk_gb, "addresses": int(not pool.private)}
        per_node |= {f"{card} of {supply}": count for card, count in pool.cards.items()}
        total.update({what: amount * pool.nodes for what, amount in per_node.items()})
    return total


def _zones_with_capacity(run: RunRecord, attempts: Sequence[AttemptRecord]) -> set[str]:
    messages = [cluster.evidence for attempt in attempts for cluster in run.clusters_of(attempt)]
    messages += [a.failure.message for a in attempts if a.failure]
    return {zone for text in messages if text for zone in zones_with_capacity(text)}

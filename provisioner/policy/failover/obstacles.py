"""Which other resources may hold the quota, range or name that an attempt was refused."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal

from provisioner.errors import Failure
from provisioner.gke.classification import is_cluster_limit
from provisioner.policy.dependencies import dependencies_of
from provisioner.spec import region_of
from provisioner.state.records import AttemptRecord, ClusterRecord, ResourceRecord, RunRecord

# What the store showed of other runs' resources that may have been in an attempt's way: that none
# is on its way out, that some still are, or that there is nothing more to wait for.
Obstacles = Literal["none", "going", "gone"]


def refusals(run: RunRecord, attempt: AttemptRecord) -> list[tuple[ResourceRecord, Failure]]:
    """Return the attempt's creates that failed on something that another resource can hold."""
    clusters = run.clusters_of(attempt)
    return [
        (one, one.failure)
        for one in (*clusters, *dependencies_of(run, clusters))
        if one.failure and can_be_freed(one.failure)
    ]


def can_be_freed(failure: Failure) -> bool:
    return failure.contended or failure.error_class == "already_exists"


def may_hold(other: ResourceRecord, refused: ResourceRecord, failure: Failure) -> bool:
    if failure.error_class == "already_exists":
        return other.address == refused.address
    # A cluster's create never fails on what a network holds. A rule's may, on a cluster's rules.
    possible = isinstance(other, ClusterRecord) or not isinstance(refused, ClusterRecord)
    near = _shares_the_limit(other.location, refused.location, failure)
    return possible and other.project == refused.project and near


def _shares_the_limit(location: str, refused_in: str, failure: Failure) -> bool:
    """Whether the limit that was reached in `refused_in` also covers `location`."""
    if is_cluster_limit(failure):
        return location == refused_in
    regional = failure.error_class == "quota_location"
    return not regional or region_of(location) == region_of(refused_in)


def other_runs_in_the_way(
    run: RunRecord, attempt: AttemptRecord, failure: Failure, obstacles: Mapping[int, Obstacles]
) -> Obstacles | None:
    """Say whether other runs may be in the attempt's way, or return None until that is known."""
    classes = {refusal.error_class for _, refusal in refusals(run, attempt)}
    matters = failure.error_class in classes and attempt.cause not in ("freed", "spare")
    return obstacles.get(attempt.number) if matters else "none"


def blocked_by_own_clusters(run: RunRecord, attempt: AttemptRecord, failure: Failure) -> bool:
    """Whether the run's own redundant clusters may hold what the attempt was refused."""
    if not failure.contended or attempt.cause == "freed":
        return False
    # A cluster that has gone since the attempt began may still have been in the way.
    since = attempt.started_at
    return any(
        (c.gone_at or since) >= since for c in own_clusters_in_the_way(run, attempt, failure)
    )


def own_clusters_in_the_way(
    run: RunRecord, attempt: AttemptRecord, failure: Failure
) -> Iterator[ClusterRecord]:
    """Yield other attempts' clusters that may hold the quota or range, and will be deleted."""
    staying = set()
    for other in run.attempts:
        rivals = sum(a.group == other.group and a.outcome is None for a in run.attempts)
        unopposed = other.outcome is None and other.group != attempt.group and rivals == 1
        if other.outcome == "won" or unopposed or other.number == attempt.number:
            staying.add(other.number)
    project = run.profile(attempt.profile).project
    for cluster in run.clusters:
        near = _shares_the_limit(cluster.location, attempt.location, failure)
        existed = cluster.seen or cluster.operation or cluster.may_exist
        if cluster.attempt not in staying and cluster.project == project and near and existed:
            yield cluster

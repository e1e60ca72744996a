"""Which other resources may hold the quota, range or name that an attempt was refused."""

from __future__ import annotations

from typing import Literal

from provisioner.errors import Failure
from provisioner.gke.classification import is_cluster_limit
from provisioner.spec import region_of
from provisioner.state.records import AttemptRecord, ClusterRecord, ResourceRecord, RunRecord

# What the store showed of other runs' resources that may have been in an attempt's way: that none
# is on its way out, that some still are, or that there is nothing more to wait for.
Obstacles = Literal["none", "going", "gone"]


def refusals(run: RunRecord, attempt: AttemptRecord) -> list[tuple[ResourceRecord, Failure]]:
    """Return the attempt's creates that failed on something that another resource can hold."""
    clusters = run.clusters_of(attempt)
    parts = run.with_tokens(tuple(token for one in clusters for token in one.dependencies))
    return [
        (one, one.failure)
        for one in (*clusters, *parts)
        if one.failure and can_be_freed(one.failure)
    ]


def can_be_freed(failure: Failure) -> bool:
    return failure.contended or failure.error_class == "already_exists"


def may_hold(other: ResourceRecord, refused: ResourceRecord, failure: Failure) -> bool:
    if failure.error_class == "already_exists":
        return other.address == refused.address
    # A cluster's create never fails on what a network holds. A rule's may, on a cluster's rules.
    possible = isinstance(other, ClusterRecord) or not isinstance(refused, ClusterRecord)
    near = is_near(other.location, refused.location, failure)
    return possible and other.project == refused.project and near


def is_near(location: str, refused_in: str, failure: Failure) -> bool:
    """Whether the limit that was met in one location also covers another."""
    if is_cluster_limit(failure):
        return location == refused_in
    regional = failure.error_class == "quota_location"
    return not regional or region_of(location) == region_of(refused_in)

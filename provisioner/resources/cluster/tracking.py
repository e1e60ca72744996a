"""Picks the clusters out of the resources that the loop tracks."""

from __future__ import annotations

from collections.abc import Iterator

from provisioner.engine.loop import Loop, Tracked
from provisioner.gke.resources import GkeCluster
from provisioner.state.records import BaseClusterRecord, PoolRecord, RunRecord


def tracked_clusters(loop: Loop) -> Iterator[tuple[Tracked, BaseClusterRecord]]:
    """Yield the run's own clusters and the existing ones."""
    return ((one, one.record) for one in loop.live() if isinstance(one.record, BaseClusterRecord))


def cluster_of(one: Tracked) -> GkeCluster | None:
    """Return the cluster as it was last read, with our token on it if it is ours."""
    return one.found.details if one.found else None


def cluster_around(loop: Loop, run: RunRecord, pool: PoolRecord) -> GkeCluster | None:
    """Return the pool's cluster as the loop last read it."""
    record = run.by_token.get(pool.prerequisites[0]) if pool.prerequisites else None
    return cluster_of(loop.tracked[record.key]) if record else None

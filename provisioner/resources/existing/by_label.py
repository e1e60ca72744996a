"""Finds visiting pools among a listing's clusters, and rebuilds their records from their labels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from provisioner.gke import labels
from provisioner.gke.resources import Address, GkeCluster, GkePool
from provisioner.policy.names import unique_pool_name
from provisioner.policy.pools import Pool, pools_of
from provisioner.resources.cluster.kind import placement_of
from provisioner.resources.existing.kind import status_of
from provisioner.spec.request.body import POOL_LABEL
from provisioner.state.records import ExistingClusterRecord, PoolRecord, ResourceRecord


@dataclass(frozen=True)
class VisitingPool:
    """A pool that some run has added to a cluster that is not that run's."""

    cluster: GkeCluster
    pool: GkePool

    @property
    def address(self) -> Address:
        """Its cluster's project and location, and its own name."""
        return self.cluster.address._replace(name=self.pool.name)

    @property
    def asked(self) -> Pool:
        """The machines that it has asked for."""
        alone = {**self.cluster.json, "nodePools": [self.pool.json]}
        return pools_of(alone, self.address.location)[0]

    @property
    def labels(self) -> Mapping[str, str]:
        """Its Google Cloud labels, but with the expiry of its node labels."""
        return {**self.pool.labels, labels.EXPIRES: self.pool.node_labels.get(labels.EXPIRES, "")}


def visiting_pools(clusters: Iterable[GkeCluster]) -> Iterator[VisitingPool]:
    """Labels get copied from one pool to another, so the name must fit the token too."""
    for cluster in clusters:
        for pool in cluster.pools:
            token = pool.labels.get(labels.TOKEN)
            # A run's further pools in its own cluster have a token and no expiry.
            visits = labels.EXPIRES in pool.node_labels or labels.TOKEN not in cluster.labels
            in_spec = pool.node_labels.get(POOL_LABEL, "")
            if token and visits and pool.name == unique_pool_name(in_spec, token):
                yield VisitingPool(cluster, pool)


def records_of(found: Sequence[VisitingPool], now: float) -> Iterator[ResourceRecord]:
    """Yield a record for each of one run's pools, and one for each cluster that they are in."""
    clusters: dict[Address, ExistingClusterRecord] = {}
    for one in found:
        if (at := one.cluster.address) not in clusters:
            clusters[at] = _cluster_record(one, now)
            yield clusters[at]
        yield _pool_record(one, clusters[at], now)


def _cluster_record(first: VisitingPool, now: float) -> ExistingClusterRecord:
    cluster = first.cluster
    project, location, name = cluster.address
    return ExistingClusterRecord(
        # No label has the profile's name.
        profile=name,
        context=name,
        project=project,
        location=location,
        name=name,
        token=f"cluster-of-{first.labels[labels.TOKEN]}",
        ended_at=now,
        ready_at=now,
        id=cluster.id,
        status=status_of(cluster),
        version=cluster.version,
        placement=placement_of(cluster),
    )


def _pool_record(found: VisitingPool, cluster: ExistingClusterRecord, now: float) -> PoolRecord:
    pool, token = found.pool, found.labels[labels.TOKEN]
    created_at = labels.created_at(pool.labels)
    record = PoolRecord(
        profile=cluster.profile,
        project=cluster.project,
        location=cluster.location,
        name=pool.name,
        token=token,
        needs=(cluster.token,),
        pool=pool.node_labels[POOL_LABEL],
        cluster=cluster.name,
        choice=found.asked.choice,
        zones=found.asked.choice.zones,
        started_at=created_at or now,
        sent_at=created_at,
        ended_at=None if pool.status == "PROVISIONING" else now,
        status=pool.status,
        deleting=pool.status == "STOPPING",
    )
    return replace(record, ready_at=now) if record.running else record

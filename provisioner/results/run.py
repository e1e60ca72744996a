"""A frozen view of a run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from provisioner.errors import REPEATABLE
from provisioner.results.attempts import Attempt, attempts_of
from provisioner.results.cluster import Cluster, tester_env
from provisioner.state.records import (
    ClusterState,
    Lease,
    NetworkPart,
    RunRecord,
    RunState,
)


@dataclass(frozen=True)
class NetworkResource:
    """A network, subnet, router or firewall rule that a run has created."""

    kind: NetworkPart
    name: str
    project: str
    # A region, or "global".
    location: str
    state: ClusterState


@dataclass(frozen=True)
class UnwantedPool:
    """A pool that is to be deleted on its own, and is not confirmed gone."""

    name: str
    cluster: str
    project: str
    location: str
    state: ClusterState


@dataclass(frozen=True)
class Run:
    """A run at the moment when this was returned. `clusters` are those that are wanted."""

    id: str
    state: RunState
    clusters: tuple[Cluster, ...]
    attempts: tuple[Attempt, ...]
    # Clusters that are not wanted, and whose delete GKE has not accepted yet.
    pending_cleanup: tuple[Cluster, ...]
    # Accepted, but not yet confirmed gone.
    deleting: tuple[Cluster, ...]
    kubeconfig: Path | None
    started_at: float
    expires_at: int | None
    lease: Lease | None = field(default=None, kw_only=True)
    # All that may exist, wanted or not.
    networks: tuple[NetworkResource, ...] = ()
    # The id of the spare that its clusters came from, if they did.
    spare: str | None = None
    # Why some deletes will fail again, whoever sends them, until somebody removes the cause.
    blocked_deletes: tuple[str, ...] = field(default=(), kw_only=True)
    unwanted_pools: tuple[UnwantedPool, ...] = field(default=(), kw_only=True)

    @classmethod
    def of(cls, run: RunRecord, kubeconfig: Path | None = None) -> Run:
        order = {profile.name: index for index, profile in enumerate(run.profiles)}
        live = [record for record in run.all_clusters if record.may_exist]
        # Length before text puts NAME-10 after NAME-9.
        live.sort(key=lambda c: (order.get(c.profile, 0), c.profile, len(c.context), c.context))
        unwanted = [record for record in live if record.doom or record.deleting]
        return cls(
            run.id,
            run.state,
            tuple(Cluster.of(run, record, kubeconfig) for record in live if record not in unwanted),
            attempts_of(run),
            tuple(Cluster.of(run, record) for record in unwanted if not record.deleting),
            tuple(Cluster.of(run, record) for record in unwanted if record.deleting),
            kubeconfig,
            run.started_at,
            run.expires_at,
            tuple(
                NetworkResource(one.part, one.name, one.project, one.location, one.state)
                for one in run.networks
                if one.may_exist
            ),
            lease=run.lease,
            spare=run.spare.id if run.spare and run.served_by_spare else None,
            blocked_deletes=tuple(_blocked_deletes(run)),
            unwanted_pools=tuple(_unwanted_pools(run)),
        )

    @property
    def env(self) -> dict[str, str]:
        """The variables that lead kubectl, and testers written for kubetest2, to the clusters."""
        return {**tester_env(self.clusters), "GKE_RUN_ID": self.id}


def _unwanted_pools(run: RunRecord) -> Iterator[UnwantedPool]:
    """Leave out the pools that go with their cluster."""
    for pool in (one for one in run.pools if one.may_exist and (one.doom or one.deleting)):
        if (parent := run.parent_of(pool)) is None or parent.wanted:
            yield UnwantedPool(pool.name, pool.cluster, pool.project, pool.location, pool.state)


def _blocked_deletes(run: RunRecord) -> Iterator[str]:
    for record in (one for one in run.resources if one.doom and one.may_exist):
        failure = record.delete_failure
        if record.disowned:
            yield f"{record.name}: It has lost its token, so only you can delete it."
        elif failure and failure.error_class not in REPEATABLE:
            yield f"{record.name}: {failure.message}"

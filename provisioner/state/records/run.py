"""The record of a run, which is a whole ledger, and of its parts other than its resources."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, Protocol, cast

from pydantic import Field

from provisioner.errors import Failure
from provisioner.state.choice import Choice
from provisioner.state.records.kinds import (
    AnyRecord,
    BaseClusterRecord,
    ClusterRecord,
    ExistingClusterRecord,
    LeftoverChoice,
    NetworkRecord,
    PoolRecord,
)
from provisioner.state.records.pools import Addition, Layout, PoolRoute, PoolRouteEntry, PoolShape
from provisioner.state.records.resource import Cause, Record, ResourceRecord, Segment

RUN_ID = r"^[a-z0-9][a-z0-9_-]{0,62}$"
# "ready" is the stored fact that the run was handed to its user. It never turns back to "creating".
RunState = Literal["creating", "ready", "failed", "interrupted", "down"]
# A "deferred" attempt is made again once the clusters that may have been in its way have gone.
Outcome = Literal["won", "failed", "deferred", "abandoned"]
# "held" only says that no end is known: the lease of a killed process lapses without a record.
LeaseState = Literal["held", "released", "lost"]


@dataclass(frozen=True)
class Lease:
    """A project that Boskos has leased to one run."""

    # A path is added to this, so a ledger may not smuggle in a query or a user.
    url: Annotated[str, Field(pattern=r"^https?://[^\s?#@\\]+$")]
    type: str
    project: str
    # Boskos compares nothing but this text, so no two runs share it.
    owner: str
    state: LeaseState = "held"
    # The resources that were not confirmed gone at the release. They are Boskos's to clean.
    left_to_boskos: tuple[str, ...] = ()


class RecordChange(Protocol):
    """A change that suits a record of any kind."""

    def __call__(self, record: Record, /) -> Record: ...


@dataclass(frozen=True)
class RouteEntry:
    """A location in the order that a profile tries them."""

    # The index in `Profile.places` of the entry that it came from. Each alias is the stored key.
    spec_index: Annotated[int, Field(alias="place")]
    location: str
    # Its index in the route before the stockout board changed the order, if that happened.
    index_before_board: Annotated[int | None, Field(alias="rank")] = None
    # The default pool's zone, where that has `node_locations: any`.
    zone: Segment | None = None
    # The pools that each cluster here gets once it runs.
    pools: tuple[PoolRoute, ...] = ()
    # 0 for the default pool's own machine, and 1 for its first fallback.
    variant: int = 0


@dataclass(frozen=True)
class ProfileRecord:
    name: str
    project: Segment
    route: tuple[RouteEntry, ...]
    down: bool = False


@dataclass(frozen=True)
class AttemptRecord:
    """One try of a group of clusters in one location."""

    number: int
    profile: str
    # The clusters that move together: all of the profile's, or one with `colocate: false`.
    group: tuple[str, ...]
    route_index: Annotated[int, Field(alias="stop")]
    location: str
    cause: Cause
    started_at: float
    # None while it is a candidate.
    outcome: Outcome | None = None
    failure: Failure | None = None
    ended_at: float | None = None
    # What each pool asked for. Older ledgers have only `machines`, such as "e2-medium+spot", or
    # neither.
    choices: tuple[Choice, ...] | None = None
    machines: str | None = None
    # Set if `failure` is that of a pool created on its own, and so says nothing about `choices`.
    failed_pool: str | None = None
    # Set at the hand-over. Formats 1 and 2 lack it.
    layout: Layout | None = None


@dataclass(frozen=True)
class Pause:
    """A group has found every choice empty, and goes round again at `until`."""

    group: tuple[str, ...]
    until: float


@dataclass(frozen=True)
class TimingRecord:
    poll: Annotated[float, Field(gt=0)]
    settle: Annotated[float, Field(ge=0)]
    cleanup_grace: Annotated[float, Field(ge=0)]


@dataclass(frozen=True)
class SpareUse:
    """The last spare that a run has claimed."""

    id: str
    # The expiry on its clusters, which is later than the run's. Only a label that is later still
    # shows an `extend` that the ledger has yet to hear of.
    label_expiry: int | None
    # The keys of the stock's labels, which are replaced by the run's.
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunRecord:
    """A whole ledger. An id may be used again, so `id` and `started_at` together name a run."""

    id: Annotated[str, Field(pattern=RUN_ID)]
    endpoint: str
    spec_digest: str
    started_at: float
    # When the janitor may delete its resources, or None for never.
    expires_at: int | None
    timing: TimingRecord
    state: RunState
    profiles: tuple[ProfileRecord, ...]
    attempts: tuple[AttemptRecord, ...]
    resources: tuple[AnyRecord, ...]
    failure: Failure | None = None
    # It failed for want of locations or of time, so running it again later may work.
    exhausted: bool = False
    # A spec's default is `clean`. This one is for ledgers that were stored before the key existed.
    leftovers: LeftoverChoice = "report"
    # The stocks that may hold a claim of this run's. They are named before any claim is sent.
    stocks: tuple[str, ...] = ()
    # This ledger answers for the spares that runs of its id have claimed since this time.
    first_started_at: float | None = None
    spare: SpareUse | None = None
    lease: Lease | None = None
    # A salted digest of each key that a resume must match. Without it, `spec_digest` decides.
    spec_keys: Mapping[str, str] | None = None
    # Whether its latest `up` would leave the clusters of a failure. Older ledgers do not say.
    keep_on_failure: bool = True
    # The latest pause of each group that has had one.
    pauses: tuple[Pause, ...] = ()
    # An update has begun. Since then every pool has a record, and the routes may not fit the spec.
    updated: bool = False
    additions: tuple[Addition, ...] = ()

    @cached_property
    def clusters(self) -> tuple[ClusterRecord, ...]:
        """The clusters that the run creates, which are the only ones that it may change."""
        return tuple(one for one in self.resources if isinstance(one, ClusterRecord))

    @cached_property
    def existing_clusters(self) -> tuple[ExistingClusterRecord, ...]:
        return tuple(one for one in self.resources if isinstance(one, ExistingClusterRecord))

    @cached_property
    def all_clusters(self) -> tuple[BaseClusterRecord, ...]:
        return tuple(one for one in self.resources if isinstance(one, BaseClusterRecord))

    @cached_property
    def expiring(self) -> tuple[ClusterRecord | PoolRecord, ...]:
        """The clusters and the visiting pools, whose labels carry the run's expiry."""
        return *self.clusters, *(pool for pool in self.pools if pool.visiting)

    @cached_property
    def networks(self) -> tuple[NetworkRecord, ...]:
        return tuple(one for one in self.resources if isinstance(one, NetworkRecord))

    @cached_property
    def pools(self) -> tuple[PoolRecord, ...]:
        return tuple(one for one in self.resources if isinstance(one, PoolRecord))

    @cached_property
    def by_token(self) -> Mapping[str, ResourceRecord]:
        return {one.token: one for one in self.resources}

    @cached_property
    def open_attempts(self) -> frozenset[int]:
        """The numbers of the attempts that are still being worked on.

        A winner is among them until the run is handed over. A run that has ended has none.
        """
        outcomes = {"creating": (None, "won"), "ready": (None,)}.get(self.state, ())
        return frozenset(one.number for one in self.attempts if one.outcome in outcomes)

    @cached_property
    def open_additions(self) -> Mapping[int, Addition]:
        """Those that are still being worked on, by their number, which is counted from 1."""
        numbered = enumerate(self.additions if self.state == "ready" else (), 1)
        return {number: one for number, one in numbered if not one.outcome}

    @property
    def clusters_in_use(self) -> list[BaseClusterRecord]:
        own = (one for one in self.all_clusters if one.attempt and not one.doom)
        return [one for one in own if self.attempt_of(one).outcome == "won"]

    @property
    def served_by_spare(self) -> bool:
        return any(one.cause == "spare" and one.outcome == "won" for one in self.attempts)

    def is_leased(self, record: ResourceRecord, state: LeaseState) -> bool:
        """Whether the record is in the leased project. One that an earlier run left may not be."""
        lease = self.lease
        return lease is not None and (lease.project, lease.state) == (record.project, state)

    def leftovers_of(self, cluster: ClusterRecord) -> LeftoverChoice:
        if self.is_leased(cluster, "released"):
            return "ignore"
        return cluster.leftovers or self.leftovers

    def needs_clearing(self, cluster: ClusterRecord) -> bool:
        """Whether the cluster has existed, and its leftovers have yet to be deleted."""
        deletes = self.leftovers_of(cluster) in ("clean", "delete")
        return deletes and bool(cluster.id) and not cluster.swept

    @property
    def needs_only_clearing(self) -> bool:
        all_gone = all(one.gone for one in self.resources)
        return all_gone and any(map(self.needs_clearing, self.clusters))

    def expired(self, now: float) -> bool:
        return self.expires_at is not None and now >= self.expires_at

    def finished(self, now: float) -> bool:
        """Nothing is left, and nothing more can be created."""
        closed = self.state != "creating" or self.expired(now)
        all_gone = all(record.gone for record in self.resources)
        return closed and all_gone and not any(map(self.needs_clearing, self.clusters))

    def profile(self, name: str) -> ProfileRecord:
        return next(profile for profile in self.profiles if profile.name == name)

    def clusters_of(self, attempt: AttemptRecord) -> list[BaseClusterRecord]:
        return [cluster for cluster in self.all_clusters if cluster.attempt == attempt.number]

    def attempt_of(self, record: ResourceRecord) -> AttemptRecord:
        return self.attempts[record.attempt - 1]

    def entry_of(self, attempt: AttemptRecord) -> RouteEntry:
        return self.profile(attempt.profile).route[attempt.route_index]

    def pools_of(self, cluster: ResourceRecord) -> list[PoolRecord]:
        """Return every try of each pool that is created on its own in the cluster."""
        return [pool for pool in self.pools if cluster.token in pool.prerequisites]

    def route_of(self, pool: PoolRecord) -> PoolRoute:
        """Return the choices that this try is one of."""
        if pool.addition:
            return self.additions[pool.addition - 1].route
        attempt = self.attempt_of(pool)
        if pool.inline and attempt.layout:
            return PoolRoute(pool.pool, (attempt.layout.inline[pool.pool].entry,))
        return next(route for route in self.entry_of(attempt).pools if route.pool == pool.pool)

    def choice_of(self, pool: PoolRecord) -> PoolRouteEntry:
        return self.route_of(pool).entries[pool.route_index]

    def shape_of(self, pool: PoolRecord) -> PoolShape:
        """Return what the spec said of the pool when it was created. The run must have layouts."""
        if pool.addition:
            return self.additions[pool.addition - 1].shape
        return cast(Layout, self.attempt_of(pool).layout).pools[pool.pool]

    def size_of(self, pool: PoolRecord) -> int:
        """Return the nodes in each zone that the pool was last given."""
        created_with = self.shape_of(pool).sizes[self.choice_of(pool).variant]
        return created_with if pool.size is None else pool.size

    def unused_pool_names(self, cluster: ResourceRecord) -> frozenset[str]:
        """Return GKE's names of the cluster's tries that are unfinished, failed or redundant."""
        tries = self.pools_of(cluster)
        return frozenset(one.name for one in tries) - {one.name for one in tries if one.in_use}

    def has_all_pools(self, cluster: ResourceRecord) -> bool:
        """Whether each pool that is created on its own in the cluster has a ready try."""
        if not (routes := self.entry_of(self.attempt_of(cluster)).pools):
            return True
        won = {pool.pool for pool in self.pools_of(cluster) if pool.won}
        return all(route.pool in won for route in routes)

    def parent_of(self, record: ResourceRecord) -> ResourceRecord | None:
        return self.by_token.get(record.parent) if record.parent else None

    def creating_in(self, parent: ResourceRecord) -> list[ResourceRecord]:
        """Return the resources whose running creates make Google refuse their parent's delete."""
        if parent.deleting:
            return []
        return [one for one in self.resources if one.parent == parent.token and one.creating]

    def networks_among(self, tokens: tuple[str, ...]) -> list[NetworkRecord]:
        return [one for one in self.networks if one.token in tokens]

    def adding(self, records: Iterable[ResourceRecord]) -> RunRecord:
        return replace(self, resources=(*self.resources, *records))

    def with_attempt(self, new: AttemptRecord) -> RunRecord:
        attempts = tuple(new if old.number == new.number else old for old in self.attempts)
        return replace(self, attempts=attempts)

    def with_resources(self, change: RecordChange) -> RunRecord:
        resources = tuple(map(change, self.resources))
        return self if resources == self.resources else replace(self, resources=resources)

    def with_clusters(self, change: Callable[[ClusterRecord], ClusterRecord]) -> RunRecord:
        resources = tuple(change(r) if isinstance(r, ClusterRecord) else r for r in self.resources)
        return self if resources == self.resources else replace(self, resources=resources)

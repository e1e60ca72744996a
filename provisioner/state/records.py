"""What a ledger holds. The records state facts; a resource's state is derived from them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal, Protocol, TypeVar

from pydantic import Field

from provisioner.errors import Failure
from provisioner.state.choice import Choice
from provisioner.state.identity import ClusterIdentity
from provisioner.state.lease import Lease, LeaseState

RUN_ID = r"^[a-z0-9][a-z0-9_-]{0,62}$"
# These become parts of URLs, so a ledger may not smuggle a path or a query into them.
Segment = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:-]*$")]

RunState = Literal["creating", "ready", "failed", "interrupted", "down"]
Outcome = Literal["won", "failed", "deferred", "abandoned"]
Cause = Literal["first", "failover", "evidence", "hedge", "repeat", "freed", "spare"]
Doom = Literal["redundant", "rollback", "interrupted", "down"]
LeftoverChoice = Literal["clean", "report", "delete", "ignore"]
ClusterState = Literal[
    "planned",
    "creating",
    "running",
    "ready",
    "failed",
    "delete_pending",
    "deleting",
    "disowned",
    "gone",
]
Key = tuple[str, str, str, str]
NetworkPart = Literal["network", "subnet", "router", "firewall"]
# The location of a network or a firewall rule, and the profile of what any profile may use.
GLOBAL, SHARED = "global", ""

_USABLE = ("RUNNING", "RECONCILING", "DEGRADED")


@dataclass(frozen=True, kw_only=True)
class ResourceRecord:
    """The facts that the engine keeps about one thing that a run creates, whatever its kind."""

    kind: ClassVar[str]
    # It is polled this many times in each `timing.poll`.
    reads_per_poll: ClassVar[int] = 1
    # Its create can fail before it shows, and it then still appears, in ERROR.
    may_show_after_failing: ClassVar[bool] = False

    profile: str
    project: Segment
    location: Segment
    name: Segment
    # The random proof of ownership, which the create request puts on the resource.
    token: Annotated[str, Field(min_length=1)]
    # 0 for one that was found by label, or left by a spare or an earlier run of the same id.
    attempt: int = 0
    # The tokens of what must be running before this is created, and before it is ready.
    # Neither is deleted until this has gone.
    needs: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()

    sends: int = 0
    # Both are the latest send's, since that may be the one that made the resource.
    sent_at: float | None = None
    send_by: float | None = None
    # Sends are listed by number, so that recording an answer twice changes nothing.
    unanswered: tuple[int, ...] = ()
    conflicts: tuple[int, ...] = ()
    operation: Segment | None = None
    ended_at: float | None = None

    # As last read with our token on the resource. `status` is None until then.
    id: str | None = None
    status: str | None = None
    version: str | None = None
    disowned: bool = False

    # The words that show a stockout while the create is still running.
    evidence: str | None = None
    failure: Failure | None = None
    ready_at: float | None = None

    # Why it is to be deleted, once that has been decided.
    doom: Doom | None = None
    deleting: bool = False
    delete_operation: Segment | None = None
    delete_failure: Failure | None = None
    # The last accepted delete failed, which may leave the cluster STOPPING for ever.
    delete_failed: bool = False
    gone_at: float | None = None

    @property
    def key(self) -> Key:
        return self.project, self.location, self.name, self.token

    @property
    def address(self) -> tuple[str, str, str]:
        return self.project, self.location, self.name

    @property
    def dependencies(self) -> tuple[str, ...]:
        return self.needs + self.uses

    @property
    def delete_is_checked_late(self) -> bool:
        """Whether Google accepts its delete even while it is in use, and fails that later."""
        return False

    @property
    def random_name(self) -> bool:
        """Whether nobody else could have chosen the name."""
        return True

    @property
    def seen(self) -> bool:
        return self.status is not None

    @property
    def gone(self) -> bool:
        return self.gone_at is not None

    @property
    def wanted(self) -> bool:
        return self.doom is None and self.gone_at is None

    @property
    def may_exist(self) -> bool:
        sent = self.seen or self.operation or self.unanswered or self.conflicts
        return bool(sent) and not self.gone

    @property
    def another_send_may_land(self) -> bool:
        return self.sends > 1 and bool(self.unanswered)

    @property
    def creating(self) -> bool:
        return self.may_exist and self.ended_at is None and self.status in (None, "PROVISIONING")

    @property
    def running(self) -> bool:
        return self.ended_at is not None and self.status in _USABLE and not self.gone

    @property
    def state(self) -> ClusterState:
        if self.gone:
            return "gone"
        if self.disowned:
            return "disowned"
        if self.deleting:
            return "deleting"
        if self.doom:
            return "delete_pending"
        if self.failure:
            return "failed"
        if self.ready_at is not None:
            return "ready"
        if self.running:
            return "running"
        return "creating" if self.sends else "planned"


Record = TypeVar("Record", bound=ResourceRecord)


class RecordChange(Protocol):
    """A change that suits a record of any kind."""

    def __call__(self, record: Record, /) -> Record: ...


@dataclass(frozen=True)
class PlannedRanges:
    """The ranges that were picked for a cluster in the run's own network."""

    pods: str | None
    services: str | None
    nodes: str | None


@dataclass(frozen=True)
class Placement:
    """Where GKE says that a cluster is: its network's and subnet's names, and its pods' range."""

    network: str | None = None
    subnetwork: str | None = None
    pod_range: str | None = None


@dataclass(frozen=True, kw_only=True)
class NetworkRecord(ResourceRecord):
    """The run's own network, a subnet or a router in it, or a firewall rule in any network."""

    kind: ClassVar[str] = "network"
    # These take seconds, and clusters wait for two of them in a row.
    reads_per_poll: ClassVar[int] = 2

    part: NetworkPart
    # A subnet's range.
    cidr: str | None = None
    # The index of a cluster's own rule in the spec's `firewall`.
    rule: int | None = None

    @property
    def delete_is_checked_late(self) -> bool:
        return self.part == "network"


@dataclass(frozen=True, kw_only=True)
class ClusterRecord(ResourceRecord):
    kind: ClassVar[str] = "cluster"
    may_show_after_failing: ClassVar[bool] = True

    # The cluster's name in the kubeconfig, which is the same in every attempt.
    context: str
    set_up: bool = False
    ranges: PlannedRanges | None = None
    placement: Placement = Placement()
    # Its own choice, in place of the run's, if it was found by label or left by an earlier run.
    leftovers: LeftoverChoice | None = None
    identity: ClusterIdentity | None = None
    # A complete look after it had gone has left no proven leftover that could be deleted.
    swept: bool = False

    @property
    def random_name(self) -> bool:
        return self.name != self.context


@dataclass(frozen=True)
class RouteEntry:
    """A location in the order that a profile tries them."""

    # The index in `Profile.places` of the entry that it came from. Each alias is the stored key.
    spec_index: Annotated[int, Field(alias="place")]
    location: str
    # Its index in the route before the stockout board changed the order, if that happened.
    index_before_board: Annotated[int | None, Field(alias="rank")] = None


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
    # The keys of the stock's labels, which make way for the run's.
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunRecord:
    """A whole ledger. The state `ready` is the stored fact that the run was handed to its user."""

    id: Annotated[str, Field(pattern=RUN_ID)]
    endpoint: str
    spec_digest: str
    started_at: float
    expires_at: int | None
    timing: TimingRecord
    state: RunState
    profiles: tuple[ProfileRecord, ...]
    attempts: tuple[AttemptRecord, ...]
    clusters: tuple[ClusterRecord, ...]
    failure: Failure | None = None
    # It failed for want of locations or of time, so running it again later may work.
    exhausted: bool = False
    networks: tuple[NetworkRecord, ...] = ()
    # A spec's default is `clean`. This one is for ledgers that were stored before the key existed.
    leftovers: LeftoverChoice = "report"
    # The stocks that may hold a claim of this run's. They are named before any claim is sent.
    stocks: tuple[str, ...] = ()
    # The start of the first run of this id whose claims on spares this ledger has taken over.
    first_started_at: float | None = None
    spare: SpareUse | None = None
    lease: Lease | None = None
    # A salted digest of each key that a resume must match. Without it, `spec_digest` decides.
    spec_keys: Mapping[str, str] | None = None
    # Whether its latest `up` would leave the clusters of a failure. Older ledgers do not say.
    keep_on_failure: bool = True

    @property
    def resources(self) -> tuple[ResourceRecord, ...]:
        """The records of every kind."""
        return *self.clusters, *self.networks

    @property
    def served_by_spare(self) -> bool:
        return any(one.cause == "spare" and one.outcome == "won" for one in self.attempts)

    def is_leased(self, record: ResourceRecord, state: LeaseState) -> bool:
        """What an earlier run of this id left behind may be in another project."""
        lease = self.lease
        return lease is not None and (lease.project, lease.state) == (record.project, state)

    def leftovers_of(self, cluster: ClusterRecord) -> LeftoverChoice:
        if self.is_leased(cluster, "released"):
            return "ignore"
        return cluster.leftovers or self.leftovers

    def needs_sweep(self, cluster: ClusterRecord) -> bool:
        """Whether the cluster has existed, and its leftovers have yet to be deleted."""
        sweeps = self.leftovers_of(cluster) in ("clean", "delete")
        return sweeps and bool(cluster.id) and not cluster.swept

    @property
    def needs_only_sweep(self) -> bool:
        return all(one.gone for one in self.resources) and any(map(self.needs_sweep, self.clusters))

    def expired(self, now: float) -> bool:
        return self.expires_at is not None and now >= self.expires_at

    def finished(self, now: float) -> bool:
        """Nothing is left, and nothing more can be created."""
        closed = self.state != "creating" or self.expired(now)
        all_gone = all(record.gone for record in self.resources)
        return closed and all_gone and not any(map(self.needs_sweep, self.clusters))

    def profile(self, name: str) -> ProfileRecord:
        return next(profile for profile in self.profiles if profile.name == name)

    def clusters_of(self, attempt: AttemptRecord) -> list[ClusterRecord]:
        return [cluster for cluster in self.clusters if cluster.attempt == attempt.number]

    def with_tokens(self, tokens: tuple[str, ...]) -> list[NetworkRecord]:
        """Return the records that `needs` or `uses` names."""
        named = set(tokens)
        return [one for one in self.networks if one.token in named] if named else []

    def with_attempt(self, new: AttemptRecord) -> RunRecord:
        attempts = tuple(new if old.number == new.number else old for old in self.attempts)
        return replace(self, attempts=attempts)

    def with_resources(self, change: RecordChange) -> RunRecord:
        run, networks = self.with_clusters(change), tuple(map(change, self.networks))
        return run if networks == self.networks else replace(run, networks=networks)

    def with_clusters(self, change: Callable[[ClusterRecord], ClusterRecord]) -> RunRecord:
        clusters = tuple(map(change, self.clusters))
        return self if clusters == self.clusters else replace(self, clusters=clusters)

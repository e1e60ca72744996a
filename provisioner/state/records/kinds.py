"""The record of each kind of resource. A new kind is a class here, and an entry in RECORD_KINDS."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import PlainValidator, TypeAdapter

from provisioner.state.choice import Choice
from provisioner.state.identity import ClusterIdentity
from provisioner.state.records.resource import Cause, ResourceRecord, Segment

LeftoverChoice = Literal["clean", "report", "delete", "ignore"]
NetworkPart = Literal["network", "subnet", "router", "firewall"]
# The `location` of a network or a firewall rule.
GLOBAL = "global"
# The `profile` of a network part that any profile may use.
SHARED = ""


@dataclass(frozen=True)
class PlannedRanges:
    """The ranges that were picked for a cluster in the run's own network."""

    pods: str | None
    services: str | None
    nodes: str | None


@dataclass(frozen=True)
class Placement:
    """Where GKE says that a cluster is: its network and subnet, its pods' range and its nodes."""

    network: str | None = None
    subnetwork: str | None = None
    pod_range: str | None = None
    # What each pool has that came with the cluster's own create, by its name.
    pools: Mapping[str, Choice] = field(default_factory=dict, hash=False)
    # Where a pool that names no zones has its nodes.
    zones: tuple[str, ...] = ()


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
class BaseClusterRecord(ResourceRecord):
    """A cluster that the run checks and hands to its user, whoever has created it."""

    # The cluster's name in the kubeconfig, which is the same in every attempt.
    context: str
    # Its `setup` commands have succeeded.
    set_up: bool = False
    placement: Placement = Placement()


@dataclass(frozen=True, kw_only=True)
class ExistingClusterRecord(BaseClusterRecord):
    """A run's use of somebody else's cluster. It is `gone` once that use has ended.

    Its token is on nothing in Google Cloud, and only lets the run's pools refer to it.
    """

    kind: ClassVar[str] = "existing_cluster"
    ours: ClassVar[bool] = False

    @property
    def creating(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class ClusterRecord(BaseClusterRecord):
    """A cluster that the run creates and deletes."""

    kind: ClassVar[str] = "cluster"
    may_show_after_failing: ClassVar[bool] = True

    ranges: PlannedRanges | None = None
    # This replaces the run's `leftovers` if it was found by label or left by an earlier run.
    leftovers: LeftoverChoice | None = None
    identity: ClusterIdentity | None = None
    # Its leftovers were all looked at after it had gone, and none remains to be deleted.
    swept: bool = False

    @property
    def random_name(self) -> bool:
        return self.name != self.context


@dataclass(frozen=True, kw_only=True)
class PoolRecord(ResourceRecord):
    """One try of a node pool that is created on its own. Its location is its cluster's.

    A run that has been updated also has one for each pool that came with its cluster.
    """

    kind: ClassVar[str] = "pool"
    # The wait for a pool comes on top of the wait for its cluster.
    reads_per_poll: ClassVar[int] = 2
    may_show_after_failing: ClassVar[bool] = True
    create_can_be_cancelled: ClassVar[bool] = True
    waits_while_busy: ClassVar[bool] = True

    # Its name in the spec, and its cluster's name in GKE.
    pool: str
    cluster: Segment
    choice: Choice
    # Where GKE says that its nodes are. A choice that names no zones gets its cluster's.
    zones: tuple[str, ...] = ()
    # The key, value and effect of each taint that the spec gives its nodes.
    taints: tuple[tuple[str, str, str], ...] = ()
    # Its index in the pool's route.
    route_index: int = 0
    cause: Cause = "first"
    started_at: float = 0.0
    # The number of the last send that GKE refused because of another operation.
    last_busy_send: int = 0

    # It came with its cluster, so the proof of ownership is the token on that.
    inline: bool = False
    # The number of the addition that it is a try of, or 0 if Up made it.
    addition: int = 0
    # The nodes in each zone after its last resize, and whether another may have been sent since.
    size: int | None = None
    resizing: bool = False
    # Its nodes may be cordoned, and the autoscaling that it had may be turned off.
    draining: bool = False
    autoscaling: Mapping[str, Any] | None = field(default=None, hash=False)

    @property
    def address(self) -> tuple[str, str, str]:
        return self.project, self.location, f"{self.cluster}/nodePools/{self.name}"

    @property
    def random_name(self) -> bool:
        return self.name != self.pool

    @property
    def visiting(self) -> bool:
        """Whether it is in somebody else's cluster, and so has its own expiry and delete."""
        return self.parent is None

    @property
    def won(self) -> bool:
        """Whether this is the try that its cluster got. The others are doomed as redundant."""
        return self.ready_at is not None and self.doom != "redundant"

    @property
    def in_use(self) -> bool:
        """Whether it has won, and is meant to stay for as long as its cluster does."""
        return self.won and self.wanted

    @property
    def may_hold_workloads(self) -> bool:
        """Whether an update has given it up, in a cluster whose Pods may have landed on it."""
        return self.doom == "redundant" and bool(self.addition or self.draining)


# By the `kind` that a ledger stores with each record.
RECORD_KINDS: dict[str, type[ResourceRecord]] = {
    ClusterRecord.kind: ClusterRecord,
    ExistingClusterRecord.kind: ExistingClusterRecord,
    NetworkRecord.kind: NetworkRecord,
    PoolRecord.kind: PoolRecord,
}


@cache
def _adapter(kind: str) -> TypeAdapter[ResourceRecord]:
    return TypeAdapter(RECORD_KINDS[kind])


def dump_record(record: ResourceRecord) -> dict[str, Any]:
    """Return the record as it is stored. `state` is for people and jq, and is never read back."""
    return {"kind": record.kind, **_adapter(record.kind).dump_python(record), "state": record.state}


def _parse_record(fields: Any) -> ResourceRecord:
    if isinstance(fields, ResourceRecord):
        return fields
    if not isinstance(fields, dict) or fields.get("kind") not in RECORD_KINDS:
        raise ValueError(f"its kind is not one of {', '.join(RECORD_KINDS)}")
    return _adapter(fields["kind"]).validate_python(fields)


AnyRecord = Annotated[ResourceRecord, PlainValidator(_parse_record)]

"""What calls find out about a resource, and how each finding changes its record.

Other processes write the same ledger, and a write may be repeated. So an observation can meet a
newer record than the one it started from, or be absorbed twice, and must be harmless then.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from provisioner.errors import Failure
from provisioner.state.identity import ClusterIdentity
from provisioner.state.records import (
    BaseClusterRecord,
    ClusterRecord,
    Key,
    Placement,
    PoolRecord,
    Record,
    ResourceRecord,
    RunRecord,
)


@dataclass(frozen=True)
class Accepted:
    """The create operation is known: from the reply to a send, or else from a listing."""

    operation: str
    send: int | None = None


@dataclass(frozen=True)
class Refused:
    """A send created nothing, or it met a 409, which only a read can explain."""

    send: int
    conflict: bool = False
    busy: bool = False


@dataclass(frozen=True)
class Ended:
    """The create operation has finished."""

    failure: Failure | None


@dataclass(frozen=True)
class Seen:
    """The resource carries our token. `failure` is the error that it reports itself."""

    id: str | None
    status: str
    version: str | None
    failure: Failure | None
    should_delete: bool
    placement: Placement | None = None
    zones: tuple[str, ...] = ()


@dataclass(frozen=True)
class Suspected:
    """The create is still running, and shows a stockout."""

    evidence: str
    inferred: bool = False


@dataclass(frozen=True)
class Refuted:
    """The suspected create has got its machines, or lacks them for another reason."""


@dataclass(frozen=True)
class Failed:
    failure: Failure


@dataclass(frozen=True)
class Ready:
    """It has passed readiness."""


@dataclass(frozen=True)
class SetUp:
    """Its `setup` commands have succeeded."""


@dataclass(frozen=True)
class Identified:
    """The living cluster has shown what will prove its leftovers."""

    identity: ClusterIdentity


@dataclass(frozen=True)
class LeftoversCleared:
    """The cluster is gone, and its proven leftovers have been deleted."""


@dataclass(frozen=True)
class Disowned:
    """The resource lacks our token. `still` is False once that resource is no longer there."""

    still: bool = True


@dataclass(frozen=True)
class CancelSent:
    """Google has been asked to stop the create."""

    accepted: bool


@dataclass(frozen=True)
class Deleting:
    operation: str


@dataclass(frozen=True)
class NotDeleted:
    """A delete was refused or, if `operation` is given, has ended with the resource still there."""

    failure: Failure | None
    operation: str | None = None


@dataclass(frozen=True)
class Gone:
    """A read proved the resource gone, given what `basis` said before the read began."""

    basis: ResourceRecord


Observation = (
    Accepted
    | Refused
    | Ended
    | Seen
    | Suspected
    | Refuted
    | Failed
    | Ready
    | SetUp
    | Identified
    | LeftoversCleared
    | Disowned
    | CancelSent
    | Deleting
    | NotDeleted
    | Gone
)


def absorb(run: RunRecord, observed: Mapping[Key, Sequence[Observation]], now: float) -> RunRecord:
    def absorb_own(record: Record) -> Record:
        return absorb_into(record, observed.get(record.key, ()), now)

    return run.with_resources(absorb_own) if observed else run


def absorb_into(record: Record, observations: Sequence[Observation], now: float) -> Record:
    for observation in observations:
        record = _absorb(record, observation, now)
    return record


def _absorb(record: Record, observation: Observation, now: float) -> Record:
    if isinstance(record, ClusterRecord) and isinstance(observation, Identified):
        return replace(record, identity=observation.identity.merged(record.identity))
    if isinstance(record, ClusterRecord) and isinstance(observation, LeftoversCleared):
        return replace(record, swept=record.gone)
    if record.gone:
        # A create that lands even later than `settle` allows reopens its record.
        if record.seen or not isinstance(observation, Accepted | Seen):
            return record
        record = replace(record, gone_at=None)
    match observation:
        case Accepted(operation, send):
            return replace(_answered(record, send), operation=record.operation or operation)
        case Refused(send, busy=True) if isinstance(record, PoolRecord):
            return replace(_answered(record, send), last_busy_send=max(record.last_busy_send, send))
        case Refused(send, conflict):
            conflicts = tuple(sorted({*record.conflicts, send})) if conflict else record.conflicts
            return replace(_answered(record, send), conflicts=conflicts)
        case Ended(failure) if record.ended_at is None:
            return replace(record, ended_at=now, failure=record.failure or failure)
        case Seen():
            return _seen(record, observation)
        case Suspected(evidence, inferred) if _adds_evidence(observation, record):
            return replace(record, evidence=evidence, evidence_is_inferred=inferred)
        case Refuted():
            return replace(record, evidence=None, evidence_is_inferred=False, evidence_refuted=True)
        case Failed(failure) if record.failure is None:
            return replace(record, failure=failure)
        case Ready() if record.ready_at is None:
            return replace(record, ready_at=now)
        case SetUp() if isinstance(record, BaseClusterRecord):
            return replace(record, set_up=True)
        case Disowned(still):
            return replace(record, disowned=still)
        case CancelSent(accepted) if record.cancelled_at is None:
            return replace(record, cancel_sent=True, cancelled_at=now if accepted else None)
        case Deleting(operation):
            record = replace(record, delete_failure=None, delete_failed=False)
            return replace(record, deleting=True, delete_operation=operation)
        case NotDeleted(failure, None) if record.delete_operation is None:
            return replace(record, delete_failure=failure)
        case NotDeleted(failure, str(operation)) if operation == record.delete_operation:
            record = replace(record, delete_failure=failure, delete_failed=failure is not None)
            return replace(record, deleting=False, delete_operation=None)
        case Gone(basis) if _proof_is_current(basis, record):
            return replace(record, gone_at=now, deleting=False, disowned=False)
    return record


def _adds_evidence(new: Suspected, record: ResourceRecord) -> bool:
    """An error says more than missing machines do, and may name zones that have them."""
    stronger = record.evidence_is_inferred and not new.inferred
    return stronger or not (record.evidence or record.evidence_refuted)


def _answered(record: Record, send: int | None) -> Record:
    return replace(record, unanswered=tuple(n for n in record.unanswered if n != send))


def _seen(record: Record, seen: Seen) -> Record:
    if seen.status == "PROVISIONING" and record.status not in (None, "PROVISIONING"):
        return record  # A slow reply, overtaken by a later one.
    # A failed delete also leaves an ERROR, which says nothing about the create.
    deleted_before = record.deleting or record.delete_failure
    # The operation's error is preferred, unless the resource may be deleted before that is read.
    from_create = (record.ended_at is not None or seen.should_delete) and not deleted_before
    stopping = seen.status == "STOPPING" and not record.delete_failed
    fields: dict[str, Any] = {
        "id": record.id or seen.id,
        "status": seen.status,
        "version": seen.version or record.version,
        "disowned": False,
        "failure": record.failure or (seen.failure if from_create else None),
        "deleting": stopping or record.delete_operation is not None,
        "delete_failure": None if stopping else record.delete_failure,
    }
    if seen.placement and isinstance(record, BaseClusterRecord):
        fields["placement"] = seen.placement
    if seen.zones and isinstance(record, PoolRecord):
        fields["zones"] = seen.zones
    # Most polls show nothing new, and comparing fields is cheaper than copying the record.
    changed = any(getattr(record, name) != value for name, value in fields.items())
    return replace(record, **fields) if changed else record


def _proof_is_current(basis: ResourceRecord, record: ResourceRecord) -> bool:
    no_news = basis.seen or (not record.seen and record.operation == basis.operation)
    return record.sends == basis.sends and no_news

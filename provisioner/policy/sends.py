"""When a create is sent, or sent again. Each send is in the ledger before it is made."""

from __future__ import annotations

import math
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

from provisioner.errors import REPEATABLE, Failure
from provisioner.policy.dependencies import needs_are_running, serves_an_open_attempt
from provisioner.policy.existing import awaits_first_look
from provisioner.policy.outcomes import as_time
from provisioner.policy.ownership import settled
from provisioner.spec import region_of
from provisioner.state.records import AttemptRecord, Key, Record, ResourceRecord, RunRecord

# A synced write and a new connection take their time, however small `poll` is.
_SHORTEST_WINDOW = 2.0
# Creates that collided are resent 6 polls apart, or closer if all would not fit in 120 polls.
_POLLS_APART, _POLLS_FOR_ALL = 6, 120
# A network takes one change of its peerings or routes at a time, and so does each of its subnets.
_ON_THE_NETWORK = re.compile("(peering|route) operation")


@dataclass(frozen=True)
class SendState:
    """What this process knows of a resource's sends, beyond what the ledger holds."""

    # The number of the last send that it has started, or that an earlier process recorded.
    started: int = 0
    in_flight: bool = False
    answered_at: float = 0.0
    failures: int = 0
    not_before: float = 0.0
    # When the last read that did not find the resource began.
    missed_at: float | None = None


def record_sends(
    run: RunRecord,
    sends: Mapping[Key, SendState],
    undeletable: Container[Key],
    now: float,
    busy: frozenset[str] = frozenset(),
) -> RunRecord:
    """Count one more send, with the time that it must go by, for each create that is due.

    A create waits for as long as the token of something that it needs is in `busy`.
    """

    def change(record: Record) -> Record:
        if not needs_send(record) or not serves_an_open_attempt(run, record):
            return record
        if any(token not in run.by_token for token in record.prerequisites + record.uses):
            message = f"{record.name} depends on a resource that the run's ledger lacks."
            return replace(record, failure=Failure("unknown", message, final=True))
        if not needs_are_running(run, record) or busy.intersection(record.prerequisites):
            return record
        for other in _earlier_namesakes(run, record):
            return _fail_for_taken_name(record, other) if other.key in undeletable else record
        sending = sends.get(record.key, SendState())
        if not _may_send(run, record, sending) or now < send_at(run, record, sending):
            return record
        send = record.sends + 1
        window = max(2 * run.timing.poll, _SHORTEST_WINDOW * send)
        return replace(
            record,
            sends=send,
            unanswered=(*record.unanswered, send),
            sent_at=now,
            send_by=min(now + window, as_time(run.expires_at)),
        )

    return run if awaits_first_look(run) else run.with_resources(change)


def needs_send(record: ResourceRecord) -> bool:
    """Whether the resource is wanted, and no send is known to have worked."""
    return record.ours and record.wanted and not (record.failure or record.operation or record.seen)


def send_at(run: RunRecord, record: ResourceRecord, sending: SendState) -> float:
    """Return the earliest time for the next send."""
    repeats = _repeats_after_collisions(run)
    if record.attempt not in repeats:
        return sending.not_before
    # Other groups and profiles may be on the same subnet, so all repeated creates in the region
    # take turns. After a collision on the network itself, all those in the project do.
    everywhere = any(a.failure and _ON_THE_NETWORK.search(a.failure.message) for a in run.attempts)
    rivals = [
        other
        for other in run.resources
        if other.attempt in repeats
        and other.wanted
        and other.project == record.project
        and (everywhere or region_of(other.location) == region_of(record.location))
    ]
    gap, turn = stagger(run.timing.poll, len(rivals) or 1), -math.inf
    for other in rivals:
        turn = max(turn + gap, repeats[other.attempt].started_at)
        if other.key == record.key:
            break
        turn = other.sent_at or turn
    return max(sending.not_before, turn)


def _repeats_after_collisions(run: RunRecord) -> dict[int, AttemptRecord]:
    collisions = {
        (a.group, a.route_index) for a in run.attempts if a.failure and collided(a.failure)
    }
    return {
        a.number: a
        for a in run.attempts
        if a.cause == "repeat" and (a.group, a.route_index) in collisions
    }


def collided(failure: Failure) -> bool:
    """Whether a create failed because another create was changing its subnet or network."""
    met = "not ready" in failure.message or _ON_THE_NETWORK.search(failure.message)
    return failure.error_class in REPEATABLE and bool(met)


def stagger(poll: float, count: int) -> float:
    """Return the time between creates that cannot all change one subnet or network at once."""
    return poll * min(_POLLS_APART, _POLLS_FOR_ALL / count)


def _may_send(run: RunRecord, record: ResourceRecord, sending: SendState) -> bool:
    if sending.in_flight or record.sends != sending.started:
        return False
    if not record.may_exist:
        return True
    # An earlier send may have worked, so a read since its answer must have missed the resource.
    if sending.missed_at is None or sending.missed_at < sending.answered_at:
        return False
    conflicted = record.sends in record.conflicts
    return not conflicted or settled(record, sending.missed_at, run.timing.settle)


def _earlier_namesakes(run: RunRecord, record: ResourceRecord) -> list[ResourceRecord]:
    """Return this run's earlier resources that have the name, and so have to go first."""
    others = () if record.random_name else run.resources
    earlier = (other for other in others if other.attempt < record.attempt and not other.gone)
    return [other for other in earlier if other.address == record.address]


def _fail_for_taken_name(record: Record, other: ResourceRecord) -> Record:
    why = other.delete_failure.message if other.delete_failure else "It lost its token."
    message = f"{other.name} is left from an earlier try and cannot be deleted. {why}"
    return replace(record, failure=Failure("already_exists", message))

"""Reads one resource: whose it is, how its create or delete ended, and whether a 404 means gone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, cast

from provisioner.clock import Clock
from provisioner.engine.kind import Kind, Progress, ReadableKind
from provisioner.errors import Failure
from provisioner.gke.client import CallError
from provisioner.policy.call_state import Reading
from provisioner.policy.existing import shown_of_existing
from provisioner.policy.observations import (
    Accepted,
    Disowned,
    Ended,
    Failed,
    Gone,
    NotDeleted,
    Observation,
    Seen,
    Suspected,
)
from provisioner.policy.ownership import Found, owner_of, proves_gone, settled
from provisioner.state.records import ResourceRecord


@dataclass(frozen=True)
class Reader:
    """Holds a record as it stood before the read, so that a worker thread can use it."""

    kind: ReadableKind[Any]
    clock: Clock
    record: ResourceRecord
    settle: float
    should_delete: bool
    # Whether to wait out an unreadable operation, rather than go by the resource's own status.
    wait_for_operation: bool

    def now(self) -> float:
        return self.clock.now()

    def read(self, *, operations: bool = True) -> Reading:
        record, began, named = self.record, self.now(), None
        if not record.ours:
            return self._read_strangers()
        try:
            named = self.kind.get(record)
        except CallError as error:
            reading = with_error(Reading(began), error)
            operations = operations and error.error_class != "rate_limit"
        else:
            owner = owner_of(record, named, self.settle)
            reading = Reading(began, owner, named if owner == "ours" else None)
        if operations and record.delete_operation and reading.found:
            reading = self._follow_delete(reading, record.delete_operation)
        elif operations and record.ended_at is None and not record.deleting:
            reading = self._follow_create(reading)
        shown = self.shown_by(reading.found) if reading.found else self._not_found(reading, named)
        return with_observations(reading, *shown)

    def shown_by(self, ours: Found) -> list[Observation]:
        state = ours.id, ours.status, ours.version, ours.failure
        seen = Seen(*state, self.should_delete, ours.placement, ours.zones)
        return [seen, Suspected(ours.evidence)] if ours.evidence else [seen]

    def _read_strangers(self) -> Reading:
        """Read what the run only uses. No token is looked for, and it has no operations."""
        record, reading = self.record, Reading(self.now())
        try:
            found = self.kind.get(record)
        except CallError as error:
            failure = replace(error.failure, message=f"{record.name} cannot be read: {error}")
            reading = with_error(reading, error)
            may_pass = error.repeatable or record.seen
            return reading if may_pass else with_observations(reading, Failed(failure))
        shown = shown_of_existing(record, found)
        usable = None if isinstance(shown[0], Failed) else found
        return Reading(
            reading.began, "stranger's" if found else "nobody's", usable, observations=shown
        )

    def _operation(self, name: str | None, found: Found | None) -> Progress | None:
        return cast(Kind[Any], self.kind).operation(self.record, name, found)

    def _began(self, reading: Reading) -> float:
        """Return Google's time at the start of the read, which its own reply may have corrected."""
        return reading.began - self.clock.ahead()

    def _not_found(self, reading: Reading, named: Found | None) -> list[Observation]:
        record = self.record
        if reading.owner in ("unknown", "disowned"):
            return [Disowned()] if reading.owner == "disowned" else []
        shown: list[Observation] = [Disowned(still=False)] if record.disowned else []
        taken = reading.owner == "stranger's" and not (record.seen or record.operation)
        if taken and not self.should_delete:
            message = f"{record.name} already exists in {record.location}, and is not this run's."
            if named and named.status == "STOPPING":
                message += " It is being deleted, so the name will be free in a few minutes."
            shown.append(Failed(Failure("already_exists", message)))
        # While it is wanted, its create may be sent again, or may still say how it ended.
        closed = self.should_delete or taken or record.ended_at is not None
        if closed and proves_gone(record, reading.owner, self._began(reading), self.settle):
            shown.append(Gone(record))
        return shown

    def _follow_create(self, reading: Reading) -> Reading:
        record, found = self.record, reading.found
        over = found is not None and found.status != "PROVISIONING"
        operation, worth_asking_again = None, False
        try:
            if record.operation or (found and (over or not record.seen)):
                operation = self._operation(record.operation, found)
        except CallError as error:
            worth_asking_again = error.repeatable
            if not (self.should_delete or error.not_found or reading.error):
                reading = with_error(reading, error)
        if operation and not record.operation:
            if operation.done and not over:
                return reading  # It may belong to an earlier resource of this name.
            reading = with_observations(reading, Accepted(operation.name))
        if operation:
            reading = replace(reading, operation=operation.details)
            if operation.done:
                return with_observations(reading, Ended(operation.failure))
            evidence = operation.evidence
            return with_observations(reading, Suspected(evidence)) if evidence else reading
        # With no operation to go by, the resource itself may show that its create has ended.
        missing = reading.owner in ("nobody's", "stranger's")
        if over or (missing and record.seen):
            ended = not (worth_asking_again and self.wait_for_operation)
        else:
            overdue = record.operation is not None and settled(
                record, self._began(reading), self.settle
            )
            ended = missing and overdue and not worth_asking_again
        return with_observations(reading, Ended(None)) if ended else reading

    def _follow_delete(self, reading: Reading, name: str) -> Reading:
        stopping = reading.found is not None and reading.found.status == "STOPPING"
        try:
            operation = self._operation(name, None)
        except CallError as error:
            over, failure = not error.repeatable, None
        else:
            over, failure = (operation.done, operation.failure) if operation else (False, None)
        failed = over and (failure or not stopping)
        return with_observations(reading, NotDeleted(failure, name)) if failed else reading


def with_error(reading: Reading, error: CallError) -> Reading:
    return replace(reading, error=error.failure, retry_after=error.retry_after)


def with_observations(reading: Reading, *observations: Observation) -> Reading:
    return replace(reading, observations=(*reading.observations, *observations))

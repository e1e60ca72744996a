"""What a record's error and its evidence of a stockout say together."""

from __future__ import annotations

from provisioner.errors import Failure
from provisioner.state.records.kinds import PoolRecord
from provisioner.state.records.resource import ResourceRecord


def evidence_of(record: ResourceRecord) -> str | None:
    """Return evidence of a stockout. It lapses once GKE has found the machines after all."""
    unmet = not record.running or (record.failure and record.failure.symptom)
    return record.evidence if unmet else None


def explained(failure: Failure, *records: ResourceRecord) -> Failure:
    """A failure that only says that nodes are missing is the stockout that the records show."""
    for record in records if failure.symptom else ():
        failed = record.failure and record.failure.error_class == "stockout"
        shown = record.failure.message if record.failure and failed else evidence_of(record)
        # Nodes that do not register may have got their machines unseen, and be broken. Only an
        # error of Compute's outweighs that.
        doubtful = record.evidence_is_inferred and not failed and failure.error_class == "bringup"
        if shown and not doubtful:
            return Failure("stockout", f"{shown} Then: {failure.message}")
    return failure


def why_try_failed(pool: PoolRecord) -> Failure | None:
    """Return what kept a pool's try from its machines, even if its create has not ended."""
    # A create that we cancelled ends in an error that says nothing about the machines.
    error = pool.failure if pool.cancelled_at is None else None
    if pool.ready_at is not None:
        return error
    if error and error.error_class != "interrupted":
        return explained(error, pool)
    return Failure("stockout", pool.evidence) if pool.evidence else error

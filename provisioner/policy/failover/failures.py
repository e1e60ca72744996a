"""What a resource's record says of its failure, for clusters and pools alike."""

from __future__ import annotations

from dataclasses import replace

from provisioner.errors import REPEATABLE, Failure
from provisioner.state.records import ResourceRecord

# How often one choice is tried again after passing faults.
_MAX_REPEATS = 2
_LOCATION_ERRORS = ("quota_location", "unsupported_location", "network")


def failure_of(record: ResourceRecord) -> Failure | None:
    """Return what has gone wrong with a resource that the run was counting on."""
    if record.failure:
        return record.failure
    if record.gone or record.deleting:
        return Failure("not_found", f"{record.name} was deleted from outside this run.")
    if record.disowned and (record.seen or record.ended_at is not None):
        return Failure("unknown", f"{record.name} has lost its provision-token label.")
    return None


def named(record: ResourceRecord, failure: Failure) -> Failure:
    if failure.message.startswith(record.name):
        return failure
    return replace(failure, message=f"{record.name}: {failure.message}")


def is_specific_to_the_location(failure: Failure) -> bool:
    # An organization may allow some locations and forbid others, which is a `permission` error.
    forbidden = "constraints/gcp.resourceLocations" in failure.message
    return (failure.error_class in _LOCATION_ERRORS or forbidden) and not failure.final


def is_worth_repeating(failure: Failure | None, repeats: int) -> bool:
    """Whether the same choice is tried again, when that has been done so many times."""
    passing = failure is not None and failure.error_class in REPEATABLE and not failure.final
    return passing and repeats < _MAX_REPEATS

"""What a run makes of a cluster that somebody else keeps."""

from __future__ import annotations

from provisioner.errors import Failure
from provisioner.policy.observations import Ended, Failed, Observation, Seen
from provisioner.policy.ownership import Found
from provisioner.state.records import ResourceRecord, RunRecord

CHECK_THE_NAME = "Check `existing_cluster`, and that `location` is its own zone or region."


def no_such_cluster(project: str, location: str, name: str) -> str:
    return f"There is no cluster {name} in {location} of project {project}."


def shown_of_existing(record: ResourceRecord, found: Found | None) -> tuple[Observation, ...]:
    """Return what one read shows: that the cluster is of no use, or else its state."""
    if record.seen and (found is None or (record.id and found.id != record.id)):
        return (Failed(Failure("not_found", f"{record.name} was deleted from outside this run.")),)
    if found is None:
        message = f"{no_such_cluster(*record.address)} {CHECK_THE_NAME}"
        return (Failed(Failure("not_found", message)),)
    if found.failure:
        return (Failed(found.failure),)
    seen = Seen(found.id, found.status, found.version, None, False, found.placement)
    return (seen,) if found.status == "PROVISIONING" else (seen, Ended(None))


def awaits_first_look(run: RunRecord) -> bool:
    """Whether creates must wait, so that a misnamed cluster fails the run before any is sent."""
    return any(
        one.wanted and not one.seen and run.attempt_of(one).cause == "first"
        for one in run.existing_clusters
    )

"""Whose a resource is, and when a read that does not find ours proves that it is gone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from provisioner.errors import Failure
from provisioner.state.records import Placement, ResourceRecord

Owner = Literal["ours", "disowned", "stranger's", "nobody's", "unknown"]


@dataclass(frozen=True)
class Found:
    """What a read found under a record's name, in terms that suit every kind of resource."""

    id: str | None
    # One of GKE's words, such as PROVISIONING, RUNNING, STOPPING or ERROR.
    status: str
    token: str | None
    # Infinity means never, and None that it is missing or malformed.
    expires_at: float | None
    created_at: float | None
    # Its user could reach it. A cluster can be running and have no endpoint yet.
    reachable: bool = True
    version: str | None = None
    placement: Placement | None = None
    zones: tuple[str, ...] = ()
    # The error that it reports itself, and any stockout that is holding up its create.
    failure: Failure | None = None
    evidence: str | None = None
    # The kind's own view of it, which the engine only passes on.
    details: Any = None


def owner_of(record: ResourceRecord, found: Found | None, settle: float) -> Owner:
    """Return "disowned" for what may be ours but lacks our token. Only "ours" may be deleted."""
    if found is None:
        return "nobody's"
    in_time = (found.created_at or 0) <= (record.send_by or 0) + settle
    another = bool(record.id and found.id and record.id != found.id)
    # Labels can be copied, so only a second send of our own can make another id ours.
    if another and not (record.another_send_may_land and in_time):
        return "stranger's"
    if found.token == record.token:
        return "ours"
    if record.id and record.id == found.id:
        return "disowned"
    # With no id to go by, a resource with no token may be ours: by its random name, or by its age.
    likely = not another and (record.seen or (record.operation and in_time))
    return "disowned" if found.token is None and (record.random_name or likely) else "stranger's"


def settled(record: ResourceRecord, at: float, settle: float) -> bool:
    """Whether enough time has passed for the resource of any send to be visible."""
    return at >= (record.send_by or 0) + settle


def proves_gone(record: ResourceRecord, owner: Owner, at: float, settle: float) -> bool:
    """Whether a read that began `at`, and did not find our resource, shows that none will come."""
    if record.seen and not record.another_send_may_land:
        return True
    if record.operation is not None and not record.seen:
        # A failed create leaves nothing, but a cluster can still appear later, in ERROR.
        may_show = record.may_show_after_failing or record.another_send_may_land
        none_can_come = (record.failure is not None and not may_show) or settled(record, at, settle)
        return record.ended_at is not None and none_can_come
    explained = owner == "stranger's" and not record.unanswered
    return explained or settled(record, at, settle)

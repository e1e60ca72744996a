"""Puts what a clearing has found into words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from provisioner.errors import Failure
from provisioner.gke.classification import with_advice
from provisioner.resources.leftovers.items import COLLECTIONS, KNOWN
from provisioner.results import EventKind, Leftover
from provisioner.state.records import ClusterRecord, LeftoverChoice


def describe(
    leftovers: Sequence[Leftover], choice: LeftoverChoice, *, dry_run: bool
) -> Iterator[tuple[EventKind, str]]:
    """Yield the events for one cluster. Each list of commands can be pasted in its order."""
    for one in leftovers:
        if one.state == "deleted":
            yield "notice", f"{one.left_by}: deleted its leftover {_named(one)}"
        elif one.state == "delete_pending" and dry_run:
            yield "notice", f"{one.left_by}: would delete its leftover {_named(one)}"
    reported = [one for one in leftovers if one.state == "reported"]
    if proven := [one for one in reported if one.proven]:
        head = "left these behind. `leftovers: delete` in the spec removes such things, as does:"
        if choice == "clean":
            head = "left these behind, and they stay until you delete them:"
        lines = (
            _command(one, explained=choice == "clean" and one.kind == "disks") for one in proven
        )
        yield "warning", "\n".join([f"{proven[0].left_by} {head}", *lines])
    if unproven := [_command(one, explained=True) for one in reported if not one.proven]:
        head = "may have left these behind. They are never deleted for you, so check each first:"
        yield "warning", "\n".join([f"{reported[0].left_by} {head}", *unproven])


def describe_plumbing(
    leftovers: Sequence[Leftover], *, dry_run: bool
) -> Iterator[tuple[EventKind, str]]:
    """Yield the events for one network of the run's own."""
    for one in leftovers:
        if one.state == "deleted" or (one.state == "delete_pending" and dry_run):
            verb = "would delete" if dry_run else "deleted"
            yield "notice", f"{one.left_by}: {verb} the {_named(one)}, which served only it"
    if left := [_command(one, explained=True) for one in leftovers if one.state == "reported"]:
        head = "has not taken these with it. Check each before you delete it:"
        yield "warning", "\n".join([f"{leftovers[0].left_by} {head}", *left])


def not_deleted(leftovers: Sequence[Leftover]) -> Iterator[str]:
    """Yield one line for each cause, since a missing role fails many deletes alike."""
    by_cause: dict[str, list[Leftover]] = {}
    for one in leftovers:
        if one.error:
            by_cause.setdefault(one.error.replace(one.name, ""), []).append(one)
    for first, *others in by_cause.values():
        more = f" and {len(others)} more" if others else ""
        yield f"Cannot delete {first.left_by}'s leftover {_named(first)}{more}: {first.error}"


def not_looked(project: str, gaps: Mapping[str, Failure]) -> str:
    """Name the first cause alone: the others are nearly always the same."""
    what = "" if len(gaps) == len(COLLECTIONS) else f" among {', '.join(gaps)}"
    return f"Cannot look for leftovers{what} in {project}: {with_advice(next(iter(gaps.values())))}"


def unlisted_load_balancers(cluster: ClusterRecord, keys: Sequence[str]) -> str:
    """Give the command that finds load balancers whose parts could not be listed."""
    listing = f"--project {cluster.project} --filter \"name ~ '{'|'.join(keys)}'\""
    kinds = ("forwardingRules", "backendServices", "networkEndpointGroups", "firewalls")
    lines = (f"  gcloud compute {COLLECTIONS[kind].gcloud} list {listing}" for kind in kinds)
    return "\n".join([f"{cluster.name} had load balancers. These show what stays of them:", *lines])


def _command(one: Leftover, *, explained: bool) -> str:
    return f"  {one.command}  # {one.reason}" if explained else f"  {one.command}"


def _named(one: Leftover) -> str:
    where = "" if one.location == "global" else f" in {one.location}"
    return f"{KNOWN[one.kind].noun} {one.name}{where}"

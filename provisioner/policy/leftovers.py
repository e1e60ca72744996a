"""When a cluster's leftovers may be touched."""

from __future__ import annotations

from dataclasses import replace

from provisioner.state.records import (
    ClusterRecord,
    LeftoverChoice,
    ResourceRecord,
    RunRecord,
)


def is_given_up(run: RunRecord, record: ResourceRecord, now: float) -> bool:
    """Whether its user has finished with it. Until then, another cluster may want its disks."""
    profile_down = any(one.down and one.name == record.profile for one in run.profiles)
    # Under `clean`, what an earlier run of this id left does not wait for this run's end.
    if isinstance(record, ClusterRecord) and record.leftovers == "clean" and not record.wanted:
        return True
    return profile_down or run.state not in ("creating", "ready") or run.expired(now)


def awaits_clearing(run: RunRecord, now: float) -> bool:
    return any(run.needs_clearing(one) and is_given_up(run, one, now) for one in run.clusters)


def lesser_choice(one: LeftoverChoice, limit: LeftoverChoice) -> LeftoverChoice:
    """Return the first choice, cut down so that it deletes no more than the second would."""
    if one not in ("clean", "delete") or limit == "delete":
        return one
    return "clean" if limit == "clean" else "report"


def limit_choice(run: RunRecord, limit: LeftoverChoice) -> RunRecord:
    """Cut down the run's choice, and that of any cluster that has its own."""

    def change(record: ClusterRecord) -> ClusterRecord:
        return replace(
            record, leftovers=record.leftovers and lesser_choice(record.leftovers, limit)
        )

    return replace(run.with_clusters(change), leftovers=lesser_choice(run.leftovers, limit))

"""A sweep's result in Prometheus' text format, for alerts on cleanup that has stopped working."""

from __future__ import annotations

from provisioner.results import Cleanup


def janitor_metrics(cleanup: Cleanup, now: float) -> str:
    remaining = sum(removal.kind == "cluster" for removal in cleanup.remaining)
    deleted = len(cleanup.clusters) - remaining
    pools = sum(removal.kind == "pool" for removal in cleanup.remaining)
    oldest = max((removal.age for removal in cleanup.remaining), default=0)
    gauges = (
        ("last_run_timestamp_seconds", "When the last sweep ended.", now),
        ("success", "1 if the last sweep left nothing and could read everything.", cleanup.ok),
        ("clusters_deleted", "Clusters that the last sweep deleted.", deleted),
        ("clusters_remaining", "Clusters that it could not delete.", remaining),
        ("pools_deleted", "Node pools that it deleted singly.", len(cleanup.pools) - pools),
        ("pools_remaining", "Node pools that it could not delete.", pools),
        ("oldest_remaining_seconds", "The age of the oldest thing that is left.", oldest),
        ("problems", "Ledgers and projects that it could not read.", len(cleanup.problems)),
    )
    return "".join(
        f"# HELP provision_janitor_{name} {meaning}\n"
        f"# TYPE provision_janitor_{name} gauge\n"
        f"provision_janitor_{name} {int(value)}\n"
        for name, meaning, value in gauges
    )

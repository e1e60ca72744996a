"""Asks Compute once why a create has ended with instances that do not run, and no cause."""

from __future__ import annotations

from collections.abc import Iterable

from provisioner.errors import Failure
from provisioner.gke.client import Gke
from provisioner.gke.instance_groups import read_group
from provisioner.gke.resources import GkePool
from provisioner.policy.evidence import still_missing
from provisioner.state.records import ResourceRecord


def with_missing_machines(
    gke: Gke, record: ResourceRecord, failure: Failure, pools: Iterable[GkePool]
) -> Failure:
    """An Up that was resumed late, or polls seldom, has not watched long enough for evidence."""
    unexplained = failure.symptom and failure.error_class == "unknown"
    if not unexplained or record.evidence or record.evidence_refuted or not record.wanted:
        return failure
    groups = (group for pool in pools for group in pool.instance_groups)
    missing = still_missing({group: read_group(gke, group) for group in groups})
    return Failure("stockout", f"{missing} GKE says: {failure.message}") if missing else failure

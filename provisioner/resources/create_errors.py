"""Says why the create of a cluster or a pool has failed, or that it is short of machines."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from provisioner.engine.kind import Progress
from provisioner.errors import Failure
from provisioner.gke.classification import classify, has_causes
from provisioner.gke.client import Gke
from provisioner.gke.instance_groups import read_group
from provisioner.gke.resources import GkePool, Operation
from provisioner.gke.transport import Json
from provisioner.policy.evidence import still_missing
from provisioner.state.records import ResourceRecord


@dataclass(frozen=True)
class CreateErrors:
    """Classifies what GKE says of one resource."""

    record: ResourceRecord
    # The names to leave out of account, since a user may have put any word into them.
    names: Sequence[str]
    # The profile's `retry_patterns`.
    patterns: Iterable[str]

    def failure(self, reply: Json) -> Failure:
        return classify(reply, names=self.names, patterns=self.patterns)

    def new_evidence(self, reply: Json) -> str | None:
        """Return what shows a stockout while the create is still running."""
        if self.record.evidence or not has_causes(reply):
            return None
        failure = self.failure(reply)
        return failure.message if failure.error_class == "stockout" else None

    def progress(
        self, gke: Gke, operation: Operation, conditions: Json, pools: Iterable[GkePool]
    ) -> Progress:
        """`conditions` and `pools` are those of the resource, as it was just read."""
        failure = evidence = None
        if not operation.done:
            evidence = self.new_evidence(operation.json)
        elif has_causes(operation.json):
            failure = self.failure({**operation.json, **conditions})
            failure = self._with_missing_machines(gke, failure, pools)
        return Progress(operation.name, operation.done, failure, evidence, operation)

    def _with_missing_machines(
        self, gke: Gke, failure: Failure, pools: Iterable[GkePool]
    ) -> Failure:
        """Ask Compute once about a create that has ended with missing instances and no cause.

        An Up that was resumed late, or polls seldom, has not watched long enough for evidence.
        """
        record, unexplained = self.record, failure.symptom and failure.error_class == "unknown"
        if not unexplained or record.evidence or record.evidence_refuted or not record.wanted:
            return failure
        groups = (group for pool in pools for group in pool.instance_groups)
        missing = still_missing({group: read_group(gke, group) for group in groups})
        return Failure("stockout", f"{missing} GKE says: {failure.message}") if missing else failure

"""Checks a running spare within seconds: reads its clusters from GKE, then surveys each once.

Nothing here changes a cluster or a ledger.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from provisioner.engine.deadlines import call_all
from provisioner.engine.world import World
from provisioner.errors import Failure
from provisioner.gke.resources import GkeCluster
from provisioner.policy.observations import absorb_into
from provisioner.policy.outcomes import INTERRUPTED
from provisioner.policy.spares.versions import wrong_version
from provisioner.resources.cluster.commands import ClusterTask
from provisioner.resources.cluster.diagnostics import save_diagnostics
from provisioner.resources.cluster.identity import note_meanwhile
from provisioner.resources.cluster.kind import ClusterKind, read_own
from provisioner.resources.cluster.request import settings_of
from provisioner.spec import Spec
from provisioner.state.records import ClusterRecord, RunRecord
from provisioner.workflows.check import all_or_first_failure, read_afresh, survey
from provisioner.workflows.stocks import QUICK_POLL, QUICK_TRIES
from provisioner.workflows.up.giving_up import UpControl

# A cluster's own workloads may still be starting for this many seconds after its create has ended.
_STARTING = 60.0
# An unhealthy spare gets only this many polls to recover, since the next spare may be healthy.
_POLLS_TO_RECOVER = 6
_READ_TIMEOUT = 5.0


@dataclass(frozen=True)
class FreshRead:
    """One of a spare's clusters as GKE has just shown it, with its record brought up to date."""

    record: ClusterRecord
    cluster: GkeCluster
    # Its create ended so long ago that one healthy survey is enough.
    has_started: bool

    @property
    def can_be_surveyed(self) -> bool:
        return self.record.running and self.cluster.api_server is not None


class SpareCheck:
    """The two steps of one spare's check. Each handles all its clusters side by side."""

    def __init__(self, world: World, spec: Spec, run: RunRecord) -> None:
        self._world, self._run = world, run
        self._kind = ClusterKind(world, QUICK_POLL, spec)
        self._profiles = {profile.name: profile for profile in spec.up}
        # The clusters that have failed either step, and why.
        self._failed: dict[ClusterRecord, Failure] = {}

    def read(self) -> list[FreshRead] | Failure:
        """Read each of the run's wanted clusters. One that is lost or upgraded is a failure."""
        reads = [partial(self._read, one) for one in self._run.clusters if one.wanted]
        return all_or_first_failure(self._world, reads, math.inf, "The spare")

    def survey(
        self, reads: Sequence[FreshRead], control: UpControl, until: float, *, readiness: bool
    ) -> list[ClusterRecord] | Failure:
        """Return the clusters' records once each has passed one readiness survey."""
        tasks = [ClusterTask(self._world.runtime) for _ in reads]

        def cancel() -> None:
            for task in tasks:
                task.cancel()

        surveys = [
            partial(self._survey, read, task, readiness)
            for read, task in zip(reads, tasks, strict=True)
        ]
        try:
            with control.waking(cancel):
                return all_or_first_failure(self._world, surveys, until, "The spare")
        finally:
            cancel()

    def save_diagnostics(self, world: World, artifacts: Path) -> None:
        """Save a bundle for each failed cluster that GKE still shows. `world` is told where."""
        run, failed = self._run, dict(self._failed)
        reads = {record: partial(read_own, world, run, record) for record in failed}
        until = world.runtime.now() + _READ_TIMEOUT
        for record, cluster in call_all(world, until, reads, []).items():
            if cluster:
                save_diagnostics(world, run, record, cluster, failed[record], artifacts)

    def _read(self, record: ClusterRecord) -> FreshRead | Failure:
        world, run = self._world, self._run
        read = read_afresh(world, self._kind, run, record, poll=QUICK_POLL, tries=QUICK_TRIES)
        if isinstance(read, Failure):
            return self._fail(record, read)
        record, reading = read
        settings = settings_of(self._profiles[record.profile], run, record)
        if wrong := wrong_version(settings, reading.details):
            return Failure("invalid", f"{record.name} is {wrong}.")
        ended_at = (reading.operation and reading.operation.ended_at) or record.ended_at or math.inf
        return FreshRead(record, reading.details, ended_at < world.runtime.now() - _STARTING)

    def _survey(
        self, read: FreshRead, task: ClusterTask, readiness: bool
    ) -> ClusterRecord | Failure:
        world, run, record, cluster = self._world, self._run, read.record, read.cluster
        profile = self._profiles[record.profile]
        if not (readiness and profile.readiness):
            return record
        identity, timeout = note_meanwhile(world, cluster), _POLLS_TO_RECOVER * run.timing.poll
        if failure := survey(world, run, record, cluster, profile, task, timeout=timeout, passes=1):
            return self._fail(record, failure)
        return absorb_into(record, identity(), world.runtime.now())

    def _fail(self, record: ClusterRecord, failure: Failure) -> Failure:
        if failure != INTERRUPTED:
            self._failed[record] = failure
        return failure

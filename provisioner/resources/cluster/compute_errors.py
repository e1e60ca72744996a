"""Asks Compute whether a create is short of machines, long before GKE reports it.

This only saves time. It has its own threads, nothing waits for it, and no error fails a run.
"""

from __future__ import annotations

from functools import partial

from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.workers import Lane
from provisioner.gke.classification import classify
from provisioner.gke.client import CallError
from provisioner.policy.observations import Suspected
from provisioner.resources.cluster.tracking import cluster_of, tracked_clusters
from provisioner.state.records import ClusterRecord, Key

_ASKS = Lane("compute errors", 4)
_POLLS_BETWEEN_ASKS = 3
_POLLS_WITHOUT_GROUPS = 12


class ComputeErrors:
    """A part of Up's loop. It reports a stockout in a cluster's instance groups as `Suspected`."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._next_at = 0.0
        self._asked_at: dict[Key, float] = {}
        self._forbidden_projects: set[str] = set()
        self._mentioned = False

    def act(self) -> None:
        loop, now = self._loop, self._loop.now()
        if now < self._next_at:
            return
        due = [(record, self._groups_to_ask(one, record)) for one, record in tracked_clusters(loop)]
        due = sorted(
            (pair for pair in due if pair[1]), key=lambda pair: self._asked_at[pair[0].key]
        )
        # An attempt's clusters want the same machines in the same place, so they take turns.
        turns: dict[int, tuple[ClusterRecord, tuple[str, ...]]] = {}
        for record, groups in due:
            turns.setdefault(record.attempt, (record, groups))
        for record, groups in list(turns.values())[: _ASKS.threads]:
            self._asked_at[record.key], self._next_at = now, now + loop.poll * 0.9
            ask = partial(self._ask, groups, record.name)
            loop.workers.start(_ASKS, record.key, ask, partial(self._answered, record))

    def _groups_to_ask(self, one: Tracked, record: ClusterRecord) -> tuple[str, ...]:
        """Return the cluster's instance groups if it is time to ask about them."""
        loop, cluster = self._loop, cluster_of(one)
        skipped = record.evidence or record.project in self._forbidden_projects
        if skipped or not record.creating or not cluster:
            return ()
        waited = loop.now() - self._asked_at.setdefault(record.key, record.sent_at or loop.now())
        if waited < _POLLS_BETWEEN_ASKS * loop.poll or loop.workers.running(_ASKS, record.key):
            return ()
        if not cluster.instance_groups and waited > _POLLS_WITHOUT_GROUPS * loop.poll:
            self._mention_once("GKE names no instance groups while it creates")
        return cluster.instance_groups

    def _ask(self, groups: tuple[str, ...], name: str) -> Suspected | CallError | None:
        errors, problem = [], None
        for group in groups:
            try:
                errors += self._loop.world.gke(self._loop.poll).instance_errors(group)
            except CallError as error:
                # GKE may name a group a moment before Compute has it.
                problem = problem if error.status == 404 else error
        failure = classify({"items": errors}, names=(name,)) if errors else None
        if failure and failure.error_class == "stockout":
            return Suspected(failure.message)
        return problem

    def _answered(self, record: ClusterRecord, answer: Suspected | CallError | None) -> None:
        if isinstance(answer, Suspected):
            self._loop.observe(record.key, [answer])
        elif answer is not None:
            if answer.error_class == "permission":
                self._forbidden_projects.add(record.project)
            self._mention_once(f"Compute did not answer: {str(answer).rstrip('.')}")

    def _mention_once(self, why: str) -> None:
        if not self._mentioned:
            self._mentioned = True
            self._loop.world.say("notice", f"A stockout may go unseen until GKE reports it. {why}.")

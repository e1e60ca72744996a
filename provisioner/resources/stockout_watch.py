"""Asks Compute whether a create is short of machines, long before GKE reports it.

This only saves time. It has its own threads, nothing waits for it, and no error fails a run.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.workers import Lane
from provisioner.gke.endpoint import is_local
from provisioner.gke.instance_groups import GroupReading, read_group
from provisioner.gke.resources import GkeCluster, GkePool
from provisioner.policy.evidence import Deliveries, patience
from provisioner.state.records import ClusterRecord, Key, PoolRecord, ResourceRecord

_ASKS = Lane("instance groups", 4)
_POLLS_BETWEEN_ASKS = 3
# A create that already shows a stockout is only watched for its machines to come after all.
_POLLS_BETWEEN_ASKS_OF_A_SUSPECT = 12
_POLLS_WITHOUT_GROUPS = 12


@dataclass
class _Watched:
    deliveries: Deliveries
    asked_at: float
    # The groups whose machines all ran at the last reading.
    running: frozenset[str] = frozenset()


class StockoutWatch:
    """A part of Up's loop. It reads the instance groups of the clusters and pools being created."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._patience = patience(loop.poll, local_endpoint=is_local(loop.world.endpoint))
        self._next_at = self._next_recheck_at = 0.0
        self._watched: dict[Key, _Watched] = {}
        self._forbidden_projects: set[str] = set()
        self._mentioned = False

    def act(self) -> None:
        loop, now = self._loop, self._loop.now()
        if now < self._next_at:
            return
        due = list(filter(self._is_due, loop.live()))
        # A create that has its machines seldom loses one, so all such creates share one schedule.
        if now < self._next_recheck_at:
            due = [one for one in due if not self._has_its_machines(one)]
        # The creates that want the same machines in the same place take turns.
        turns: dict[Hashable, Tracked] = {}
        for one in sorted(due, key=self._place_in_line):
            choice = one.record.choice if isinstance(one.record, PoolRecord) else None
            turns.setdefault((one.record.attempt, choice), one)
        for one in list(turns.values())[: _ASKS.threads]:
            self._watched[one.key].asked_at, self._next_at = now, now + loop.poll * 0.9
            if self._has_its_machines(one):
                # A little early, so that a poll that comes just before that time is not missed.
                self._next_recheck_at = now + loop.poll * (_POLLS_BETWEEN_ASKS - 0.1)
            pools = _pools_of(one)
            answered = partial(self._answered, one.key, pools)
            loop.workers.start(_ASKS, one.key, partial(self._ask, pools), answered)

    def _is_due(self, one: Tracked) -> bool:
        loop, record = self._loop, one.record
        if not (isinstance(record, ClusterRecord | PoolRecord) and record.creating and one.found):
            return False
        if record.project in self._forbidden_projects:
            return False
        if record.evidence_refuted or (record.evidence and not record.wanted):
            return False
        if one.key not in self._watched:
            began = record.sent_at or loop.now()
            self._watched[one.key] = _Watched(Deliveries(self._patience), began)
        polls = (loop.now() - self._watched[one.key].asked_at) / loop.poll
        due = _POLLS_BETWEEN_ASKS_OF_A_SUSPECT if record.evidence else _POLLS_BETWEEN_ASKS
        if polls < due or loop.workers.running(_ASKS, one.key):
            return False
        named = any(pool.instance_groups for pool in _pools_of(one))
        if not named and polls > _POLLS_WITHOUT_GROUPS:
            self._mention_once("GKE names no instance groups while it creates")
        return named

    def _has_its_machines(self, one: Tracked) -> bool:
        groups = {group for pool in _pools_of(one) for group in pool.instance_groups}
        return not one.record.evidence and groups <= self._watched[one.key].running

    def _place_in_line(self, one: Tracked) -> tuple[bool, float]:
        """Among many creates a turn comes seldom, so one whose wait has just run out goes first."""
        watched = self._watched[one.key]
        overdue = watched.deliveries.overdue_between(watched.asked_at, self._loop.now())
        return not overdue, watched.asked_at

    def _ask(self, pools: Sequence[GkePool]) -> dict[str, GroupReading]:
        gke = self._loop.world.gke(self._loop.poll)
        return {group: read_group(gke, group) for pool in pools for group in pool.instance_groups}

    def _answered(
        self, key: Key, pools: Sequence[GkePool], readings: Mapping[str, GroupReading]
    ) -> None:
        loop, record, watched = self._loop, self._loop.tracked[key].record, self._watched[key]
        watched.running = frozenset(
            group for group, one in readings.items() if one.machines and one.machines.all_run
        )
        verdict = watched.deliveries.judge(record, pools, readings, loop.now())
        if verdict and record.creating:
            loop.observe(key, [verdict])
        for reading in readings.values():
            self._note_problem(record, reading)

    def _note_problem(self, record: ResourceRecord, reading: GroupReading) -> None:
        # GKE may name a group a moment before Compute has it.
        if (problem := reading.problem) and problem.status != 404:
            if problem.error_class == "permission" and reading.errors is None:
                self._forbidden_projects.add(record.project)
            self._mention_once(f"Compute did not answer: {str(problem).rstrip('.')}")

    def _mention_once(self, why: str) -> None:
        if not self._mentioned:
            self._mentioned = True
            self._loop.world.say("notice", f"A stockout may go unseen until GKE reports it. {why}.")


def _pools_of(one: Tracked) -> list[GkePool]:
    """Return the pools whose machines the resource's create waits for."""
    details = one.found.details if one.found else None
    if isinstance(details, GkeCluster):
        return details.unmarked_pools
    return [details] if isinstance(details, GkePool) else []

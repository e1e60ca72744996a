"""Polls the resources that are being created or deleted, within a fixed budget of requests."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from provisioner.engine.deleter import DELETES
from provisioner.engine.kind import Listed
from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.workers import Lane
from provisioner.errors import Failure
from provisioner.gke.client import CallError
from provisioner.policy.call_state import Reading
from provisioner.policy.dependencies import serves_an_open_attempt
from provisioner.policy.ownership import owner_of
from provisioner.state.records import Key, ResourceRecord

READS = Lane("read", 12)
# Each poll reads at most this many of a project's resources, those that have waited longest.
READS_PER_POLL = 8
# With more resources than this, one listing shows which have changed. Operations are not listed:
# that call has no paging or filter, and a busy project holds tens of thousands.
_LIST_ABOVE = 2
_POLLS_PER_SPOT_CHECK = 3


class _Collection(NamedTuple):
    kind: str
    project: str


@dataclass
class _Schedule:
    poll_at: float
    spot_check_at: float = 0.0
    # Google has asked for a pause until this time, so many times in a row.
    paused_until: float = 0.0
    pauses: int = 0
    # The resources that the last poll's listing showed as still under way.
    unchanged: set[Key] = field(default_factory=set)


class Poller:
    """Keeps one schedule for each project and kind, since Google's rate limits are per project."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._schedules: dict[_Collection, _Schedule] = {}
        self._read_at: dict[Key, float] = {}

    def read_at(self, key: Key) -> float:
        return self._read_at.setdefault(key, self._loop.now())

    def read(self, one: Tracked) -> None:
        self._loop.read_soon.discard(one.key)
        self._read_at[one.key] = self._loop.now()
        job = self._loop.reader(one).read
        self._loop.workers.start(READS, one.key, job, partial(self._was_read, one.record))

    def act(self) -> None:
        loop, collections = self._loop, defaultdict(list)
        for one in filter(_under_way, loop.live()):
            collections[_Collection(one.record.kind, one.record.project)].append(one)
        for collection, members in collections.items():
            schedule = self._schedule(collection)
            if loop.now() >= schedule.paused_until:
                self._poll(collection, schedule, members)
                loop.wake_at(schedule.poll_at)
            loop.wake_at(schedule.paused_until)

    def _schedule(self, collection: _Collection) -> _Schedule:
        return self._schedules.setdefault(collection, _Schedule(self._loop.now() + self._loop.poll))

    def _poll(self, collection: _Collection, schedule: _Schedule, members: list[Tracked]) -> None:
        loop, running = self._loop, self._loop.workers.running
        idle = [
            one for one in members if not (running(READS, one.key) or running(DELETES, one.key))
        ]
        # Somebody else's resource has no create to wait for.
        unread = (one for one in idle if not one.record.ours and one.key not in self._read_at)
        loop.read_soon.update(one.key for one in unread)
        chosen = [one for one in idle if one.key in self._loop.read_soon]
        if loop.now() >= schedule.poll_at:
            schedule.poll_at = loop.now() + loop.poll / members[0].record.reads_per_poll
            unchanged, schedule.unchanged = schedule.unchanged, set()
            if len(members) <= _LIST_ABOVE or not members[0].record.ours:
                unchanged = set()
            elif not running(READS, collection):
                self._start_listing(collection, members)
            others = [one for one in idle if one.key not in self._loop.read_soon]
            others.sort(key=lambda one: self.read_at(one.key))
            chosen += [one for one in others if one.key not in unchanged][:READS_PER_POLL]
            # An operation may know more than a listing shows, so now and then one is read anyway.
            skipped = [one for one in others if one.key in unchanged]
            if skipped and loop.now() >= schedule.spot_check_at:
                schedule.spot_check_at = loop.now() + _POLLS_PER_SPOT_CHECK * loop.poll
                chosen.append(skipped[0])
        for one in chosen:
            self.read(one)

    def _was_read(self, record: ResourceRecord, reading: Reading) -> None:
        self._loop.take_reading(record.key, reading)
        collection = _Collection(record.kind, record.project)
        self._pause_if_asked(collection, reading.error, reading.retry_after)
        # The resource was read before its operation, so it may have changed with that.
        if reading.create_ended and (not reading.found or reading.found.status == "PROVISIONING"):
            self._loop.read_soon.add(record.key)

    def _start_listing(self, collection: _Collection, members: list[Tracked]) -> None:
        loop, keys = self._loop, [one.key for one in members]
        alike = [
            one.record for one in loop.live() if (one.record.kind, one.record.project) == collection
        ]
        created = [record.key for record in alike if record.seen and not record.creating]

        def job() -> Listed | CallError:
            try:
                return loop.own_kind(alike[0]).list(collection.project, alike)
            except CallError as error:
                return error

        loop.workers.start(READS, collection, job, partial(self._listed, collection, keys, created))

    def _listed(
        self,
        collection: _Collection,
        keys: list[Key],
        created: list[Key],
        listed: Listed | CallError,
    ) -> None:
        """A listing only says which resources to read. It proves nothing about those it lacks."""
        if isinstance(listed, CallError):
            self._pause_if_asked(collection, listed.failure, listed.retry_after)
            return
        # The listing is stale if it shows PROVISIONING for a resource that we know has finished.
        # Then each one is read directly.
        shown = (listed.found[key].status for key in created if key in listed.found)
        stale = "PROVISIONING" in shown
        for one in map(self._loop.tracked.__getitem__, keys):
            record, found = one.record, listed.found.get(one.key)
            if record.gone or record.disowned:
                continue
            if found and owner_of(record, found, one.ledger.run.timing.settle) == "ours":
                self._loop.take_listed(one.key, found)
                expected = "STOPPING" if record.deleting else "PROVISIONING"
                if found.status not in (expected, record.status):
                    self._loop.read_soon.add(one.key)
                if found.status == expected and not stale:
                    self._schedule(collection).unchanged.add(one.key)
            elif found or (record.seen and listed.complete):
                self._loop.read_soon.add(one.key)

    def _pause_if_asked(
        self, collection: _Collection, error: Failure | None, retry_after: float | None
    ) -> None:
        schedule, now = self._schedule(collection), self._loop.now()
        if error is None:
            schedule.pauses = 0
        elif (retry_after or error.error_class == "rate_limit") and now >= schedule.paused_until:
            schedule.pauses += 1
            schedule.paused_until = now + self._loop.delay(schedule.pauses, retry_after)


def _under_way(one: Tracked) -> bool:
    record, calls = one.record, one.calls
    if one.should_delete:
        left_alone = one.undeletable or calls.not_expired
        return calls.delete_tried and not left_alone and (record.creating or record.deleting)
    usable = record.running and one.found and one.found.reachable
    unsent = record.ours and not record.may_exist
    if usable or record.failure or unsent or not record.wanted:
        return False
    return serves_an_open_attempt(one.ledger.run, record)

"""Notes each cluster's identity and contents just before its delete, as a part of a loop."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from provisioner.engine.deadlines import wait_for
from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.reader import Reader
from provisioner.engine.workers import Lane
from provisioner.gke.resources import GkeCluster
from provisioner.policy.call_state import Reading
from provisioner.policy.observations import Identified
from provisioner.policy.ownership import Found
from provisioner.resources.cluster.identity import NOTE_TIMEOUT, identity_in, read_identity
from provisioner.resources.leftovers.findings import Subject
from provisioner.state.identity import ClusterIdentity
from provisioner.state.records import ClusterRecord, Key, ResourceRecord

_NOTES = Lane("note", 32)
# After a signal, a cluster can be read for this many more seconds.
_AFTER_A_SIGNAL = 1.5

# What GKE and what Kubernetes showed of the cluster.
_Result = tuple[Reading | None, ClusterIdentity | None]


class _Read(NamedTuple):
    cluster: Key
    # False for a read beside `teardown` or diagnostics. Another follows once those have ended.
    is_last: bool


class Notes:
    """Owns the reads of clusters that are about to go. It belongs to the loop's thread."""

    def __init__(
        self, loop: Loop, deadline: float, known: Mapping[Key, GkeCluster], *, volumes_first: bool
    ) -> None:
        self._loop, self._deadline, self._known = loop, deadline, known
        self._read_identity = partial(read_identity, loop.world, volumes_first=volumes_first)
        # When each read ends at the latest.
        self._read_by: dict[_Read, float] = {}
        self._identified: set[Key] = set()

    def read_before_delete(self, subject: Subject, *, is_last: bool) -> bool:
        """Start reading the cluster, and say whether its delete must still wait for that."""
        loop, record = self._loop, subject.record
        used = record.doom != "redundant" and (record.running or record.ready_at is not None)
        if not used or record.deleting:
            return False
        read = _Read(record.key, is_last)
        self._start(subject, read, min(loop.now() + NOTE_TIMEOUT, self._deadline - NOTE_TIMEOUT))
        loop.wake_at(self._read_by[read])
        return loop.now() < self._read_by[read] and loop.workers.running(_NOTES, read)

    def update(self, one: Tracked, subject: Subject) -> None:
        """Note what can be had of a cluster whose delete did not wait for a read."""
        record, cancellation = one.record, self._loop.world.cancellation
        if not isinstance(record, ClusterRecord):
            return
        # Any read by GKE shows the cluster's network and age.
        found = _if_first(record, one.found)
        if record.identity is None and found and one.key not in self._identified:
            self._observe(subject, identity_in(found.details))
        # After a signal the delete goes first. The cluster still answers for a while after that.
        just_deleted = cancellation.requested and record.deleting and not record.gone
        if just_deleted and record.doom in ("down", None) and subject.choice == "clean":
            until = cancellation.requested_at + _AFTER_A_SIGNAL
            self._start(subject, _Read(one.key, is_last=True), until)

    def reading_after_a_signal(self) -> bool:
        loop = self._loop
        loop.wake_at(end := loop.world.cancellation.requested_at + _AFTER_A_SIGNAL)
        signalled = loop.world.cancellation.requested
        return signalled and loop.now() < end and loop.workers.any_running(_NOTES)

    def _start(self, subject: Subject, read: _Read, until: float) -> None:
        loop = self._loop
        if read not in self._read_by:
            self._read_by[read] = until
            job = partial(self._read, loop.reader(loop.tracked[read.cluster]), until)
            loop.workers.start(_NOTES, read, job, partial(self._was_read, subject, read))

    def _read(self, reader: Reader, until: float) -> _Result:
        """Read from GKE and from Kubernetes, side by side if the server's address is known."""
        if reader.now() >= until:
            return None, None
        world, known = self._loop.world, self._known.get(reader.record.key)
        # Ending a little early lets a partial result be written before the delete is sent.
        read_inside = partial(self._read_identity, until=until - 0.1)
        begun = world.runtime.in_background(partial(read_inside, known)) if known else None
        reading = reader.read(operations=False)
        found = _if_first(reader.record, reading.found)
        if found and (known is None or known.api_server != found.details.api_server):
            return reading, read_inside(found.details)
        identity = begun.result() if begun and wait_for(world, begun, until) else None
        return reading if found else None, identity

    def _was_read(self, subject: Subject, read: _Read, result: _Result) -> None:
        loop, (reading, identity) = self._loop, result
        if identity:
            # `teardown` may be about to save a disk, and the last read may never be made.
            self._observe(subject, identity if read.is_last else identity.without_policies())
        # After a timeout or a signal the delete made its own read, which is newer than this one.
        awaited = loop.now() < self._read_by[read] and not loop.world.cancellation.requested
        if reading and read.is_last and awaited:
            loop.take_last_look(read.cluster, reading)

    def _observe(self, subject: Subject, identity: ClusterIdentity) -> None:
        """What a delete will rest on is written at once. The rest shares the next write."""
        self._identified.add(key := subject.record.key)
        urgent = subject.expects_deletes or identity.leaves_something
        (self._loop.observe if urgent else self._loop.observe_later)(key, [Identified(identity)])


def _if_first(record: ResourceRecord, found: Found | None) -> Found | None:
    """A create can land twice. The second cluster's identity would hide what the first left."""
    return found if found and found.id == record.id else None

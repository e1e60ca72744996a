"""Notes each cluster's identity and contents just before its delete, as a part of a loop."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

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


class Notes:
    """Owns the reads of clusters that are about to go. It belongs to the loop's thread."""

    def __init__(self, loop: Loop, deadline: float, known: Mapping[Key, GkeCluster]) -> None:
        self._loop, self._deadline, self._known = loop, deadline, known
        # When the read of each cluster ends at the latest.
        self._read_by: dict[Key, float] = {}
        self._identified: set[Key] = set()

    def read_before_delete(self, subject: Subject) -> bool:
        """Start reading the cluster, and say whether its delete must still wait for that."""
        loop, record = self._loop, subject.record
        used = record.doom != "redundant" and (record.running or record.ready_at is not None)
        if not used or record.deleting:
            return False
        self._start(subject, min(loop.now() + NOTE_TIMEOUT, self._deadline - NOTE_TIMEOUT))
        loop.wake_at(self._read_by[record.key])
        return loop.now() < self._read_by[record.key] and loop.workers.running(_NOTES, record.key)

    def update(self, one: Tracked, subject: Subject) -> None:
        """Note what can be had of a cluster whose delete did not wait for a read."""
        record, cancellation = one.record, self._loop.world.cancellation
        if not isinstance(record, ClusterRecord):
            return
        # Any read by GKE shows the cluster's network and age.
        found = _if_first(record, one.found)
        if record.identity is None and found and one.key not in self._identified:
            self._identified.add(one.key)
            self._observe(subject, identity_in(found.details))
        # After a signal the delete goes first. The cluster still answers for a while after that.
        just_deleted = cancellation.requested and record.deleting and not record.gone
        if just_deleted and record.doom in ("down", None) and subject.choice == "clean":
            self._start(subject, cancellation.requested_at + _AFTER_A_SIGNAL)

    def reading_after_a_signal(self) -> bool:
        loop = self._loop
        loop.wake_at(end := loop.world.cancellation.requested_at + _AFTER_A_SIGNAL)
        signalled = loop.world.cancellation.requested
        return signalled and loop.now() < end and loop.workers.any_running(_NOTES)

    def _start(self, subject: Subject, until: float) -> None:
        loop, key = self._loop, subject.record.key
        if key not in self._read_by:
            self._read_by[key] = until
            job = partial(self._read, loop.reader(loop.tracked[key]), until)
            loop.workers.start(_NOTES, key, job, partial(self._was_read, subject))

    def _read(self, reader: Reader, until: float) -> tuple[Reading, ClusterIdentity] | None:
        """Read from GKE and from Kubernetes, side by side if the server's address is known."""
        if reader.now() >= until:
            return None
        world, known = self._loop.world, self._known.get(reader.record.key)
        # Ending a little early lets a partial result be written before the delete is sent.
        read_inside = partial(read_identity, world, until=until - 0.1)
        begun = world.runtime.in_background(partial(read_inside, known)) if known else None
        reading = reader.read(operations=False)
        if (found := _if_first(reader.record, reading.found)) is None:
            return None
        if begun and known and known.api_server == found.details.api_server:
            return (reading, begun.result()) if wait_for(world, begun, until) else None
        return reading, read_inside(found.details, try_one_first=True)

    def _was_read(self, subject: Subject, read: tuple[Reading, ClusterIdentity] | None) -> None:
        if read:
            self._observe(subject, read[1])
            self._loop.take_last_look(subject.record.key, read[0])

    def _observe(self, subject: Subject, identity: ClusterIdentity) -> None:
        """What a delete will rest on is written at once. The rest shares the next write."""
        self._identified.add(key := subject.record.key)
        urgent = subject.expects_deletes or identity.leaves_something
        (self._loop.observe if urgent else self._loop.observe_later)(key, [Identified(identity)])


def _if_first(record: ResourceRecord, found: Found | None) -> Found | None:
    """A create can land twice. The second cluster's identity would hide what the first left."""
    return found if found and found.id == record.id else None

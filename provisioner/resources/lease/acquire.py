"""Waits for a free project.

An acquire whose reply is lost may have leased a project, and no call of Boskos tells us which.
Such a project gets no heartbeat, so Boskos's reaper takes it back. We count them, and give up
before a bad connection can empty the pool.
"""

from __future__ import annotations

import uuid
from concurrent.futures import Future

from provisioner.durations import format_duration
from provisioner.engine.deadlines import wait_for
from provisioner.engine.world import World
from provisioner.errors import ProvisionError, UsageError
from provisioner.resources.lease.client import BoskosClient, Reply, counts_nothing
from provisioner.spec import Boskos
from provisioner.state.records import Lease

# A request keeps its place in the queue for 30 s after each poll.
_POLL = 3.0
# However little time is left, a call gets the first of these.
SHORTEST_CALL, _LONGEST_CALL = 2.0, 20.0
_MOST_STRANDED = 2
_MOST_FOREIGN_REPLIES = 3
_PROGRESS_EVERY = 60.0


class Acquisition:
    """One run's request for a project. It belongs to the thread that calls `wait`."""

    def __init__(self, world: World, settings: Boskos, run_id: str, poll: float) -> None:
        self._world, self._settings, self._poll = world, settings, min(poll, _POLL)
        self._client, random = BoskosClient(world, settings.url), world.runtime.random
        self._owner = f"provision-{run_id}-{random.getrandbits(64):016x}"
        self._request_id = str(uuid.UUID(int=random.getrandbits(128), version=4))
        self._server = f"Boskos at {settings.url}"
        # Whether the last acquire may have leased a project without our learning its name.
        self._in_doubt = False
        self._stranded = self._foreign_replies = 0
        self.last_reply = Reply(None, "it was not asked", sent=False)

    def wait(self, until: float, stop: Future[None]) -> Lease | None:
        """Return a lease, or None once the time is up, a signal has come or `stop` is done."""
        world, now = self._world, self._world.runtime.now
        began = progress_at = now()
        while not stop.done() and not world.cancellation.requested:
            timeout = min(max(until - now(), SHORTEST_CALL), _LONGEST_CALL)
            if self._in_doubt:
                self._count_stranded(timeout)
            elif lease := self._ask(timeout):
                return lease
            if now() >= until:
                break
            if now() >= progress_at:
                progress_at, waited = now() + _PROGRESS_EVERY, format_duration(now() - began)
                message = f"waiting for a {self._settings.type} from {self._server} ({waited})"
                world.say("notice", f"{message}: {self.last_reply}")
            wait_for(world, stop, min(now() + self._poll, until), after_signal=0)
        if self._in_doubt:
            self._warn("may have leased a project")
        return None

    def _ask(self, timeout: float) -> Lease | None:
        url, kind = self._settings.url, self._settings.type
        reply = self.last_reply = self._client.acquire(kind, self._owner, self._request_id, timeout)
        name = reply.field("name")
        if isinstance(name, str) and reply.field("owner") == self._owner:
            return Lease(url, kind, name, self._owner)
        if reply.status == 404 and "does not exist" in reply.text:
            raise UsageError(f"{self._server} has no type {kind} ({reply}). Check boskos.type.")
        if reply.status not in (200, 404) and not reply.passing:
            raise ProvisionError(f"{self._server} refused a lease ({reply}).", "lease")
        self._in_doubt = reply.sent and reply.status != 404
        return None

    def _count_stranded(self, timeout: float) -> None:
        reply = self._client.metric(self._settings.type, timeout)
        if isinstance(owners := reply.field("owner"), dict):
            count = owners.get(self._owner, 0)
            self._in_doubt, self._foreign_replies = False, 0
            if isinstance(count, int) and count > self._stranded:
                self._stranded = count
                self._warn("has leased a project")
        elif counts_nothing(reply):
            self._in_doubt = False
        elif not reply.passing:
            self._foreign_replies += 1
        if self._foreign_replies >= _MOST_FOREIGN_REPLIES:
            message = f"{self._settings.url} does not answer as Boskos does ({self.last_reply})."
            raise ProvisionError(f"{message} Check boskos.url, which takes no route.", "lease")
        if self._stranded >= _MOST_STRANDED:
            message = f"The replies of {self._server} keep getting lost ({self.last_reply})."
            raise ProvisionError(f"{message} Asking again could empty its pool.", "lease")

    def _warn(self, what: str) -> None:
        message = f"{self._server} {what} to {self._owner}, but the reply that named it was lost."
        self._world.say("warning", f"{message} Boskos's reaper takes back a silent lease.")

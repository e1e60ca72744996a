"""Keeps a lease alive, and notices when it is lost."""

from __future__ import annotations

from collections.abc import Callable

from provisioner.durations import format_duration
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.resources.lease.client import BoskosClient
from provisioner.state.records import Lease

# By default Boskos's reaper takes a project back after 30 silent minutes.
_LONGEST_SILENCE = 25 * 60.0
_LONGEST_INTERVAL = 30.0


class Heartbeats:
    """Sends them from a thread of its own, which calls `on_loss` at most once, with the reason."""

    def __init__(
        self, world: World, lease: Lease, poll: float, on_loss: Callable[[str], None]
    ) -> None:
        self._world, self._lease, self._on_loss = world, lease, on_loss
        self._accepted_at = world.runtime.now()
        self._stopped = self._failing = False
        end = world.runtime.repeat(self._send, min(6 * poll, _LONGEST_INTERVAL))
        if end is None:
            raise ProvisionError("No thread could be started for the lease's heartbeats.", "lease")
        self._end = end

    def stop(self) -> None:
        self._stopped = True
        self._end()

    def _send(self) -> None:
        world, lease, sent_at = self._world, self._lease, self._world.runtime.now()
        reply = BoskosClient(world, lease.url).heartbeat(lease)
        # Our own release makes Boskos refuse a heartbeat that was on its way.
        if self._stopped:
            return
        silence = world.runtime.now() - self._accepted_at
        if reply.accepted:
            self._accepted_at, self._failing = sent_at, False
        elif reply.not_ours:
            self._lose(f"Boskos refused a heartbeat ({reply})")
        elif silence >= _LONGEST_SILENCE:
            self._lose(f"no heartbeat was accepted for {format_duration(silence)} ({reply})")
        elif not self._failing:
            self._failing, left = True, format_duration(_LONGEST_SILENCE - silence)
            message = f"A heartbeat for {lease.project} failed ({reply})."
            world.say("warning", f"{message} The lease is lost unless one works within {left}.")

    def _lose(self, reason: str) -> None:
        self.stop()
        self._on_loss(reason)

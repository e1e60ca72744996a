"""A session's lease: acquire a project, keep it for as long as the run lives, and release it."""

from __future__ import annotations

import contextlib
import re
from concurrent.futures import Future, InvalidStateError
from functools import partial

from provisioner.durations import format_duration
from provisioner.engine.deadlines import call_by, wait_for
from provisioner.engine.world import World
from provisioner.errors import ProvisionError, UsageError
from provisioner.policy.outcomes import INTERRUPTED
from provisioner.resources.lease.acquire import SHORTEST_CALL, Acquisition
from provisioner.resources.lease.heartbeat import Heartbeats
from provisioner.results import ExhaustedError, Run
from provisioner.spec import Spec
from provisioner.state.ledger import Ledger
from provisioner.state.records import Lease, LeaseState
from provisioner.workflows.release import record_end, release

# The name becomes part of the URLs that carry Google's token.
_PROJECT_ID = r"[a-z0-9][a-z0-9.:-]{0,262}"
_STORE_TIMEOUT = 2.0


def refuse_keeping(spec: Spec, keep: str) -> None:
    if spec.boskos and keep != "never":
        raise UsageError(
            "A project from Boskos is leased only while this process lives, so its clusters cannot "
            "be kept. Use `provision run`, `clusters()` or pytest, with no option to keep them."
        )


class LeaseHolder:
    """Holds at most one lease, and does nothing without one. `end` may come from any thread."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.lease: Lease | None = None
        # It gets the error that fails the run, if the lease is ever lost.
        self.lost: Future[ProvisionError] = Future()
        self._ending: Future[None] = Future()
        self._acquiring: Future[None] | None = None
        self._heartbeats: Heartbeats | None = None
        self._run_id, self._poll = "", 0.0

    def acquire(self, spec: Spec, run_id: str, up_began: float) -> Lease | None:
        """If the spec asks for a project, wait for one until `wait` or Up's `timeout` is over."""
        if (settings := spec.boskos) is None:
            return None
        world, began, poll = self._world, self._world.runtime.now(), spec.timing.poll
        self._run_id, self._poll, self._acquiring = run_id, poll, Future()
        request = Acquisition(world, settings, run_id, poll)
        until = min(began + settings.wait, up_began + spec.timeout - SHORTEST_CALL)
        try:
            if lease := request.wait(until, self._ending):
                self.lease = lease
                self._heartbeats = Heartbeats(world, lease, poll, self._heartbeat_failed)
        finally:
            self._acquiring.set_result(None)
        if self._ending.done() or world.cancellation.requested:
            raise ProvisionError(INTERRUPTED.message, INTERRUPTED.error_class)
        if lease is None:
            limit = "boskos.wait" if until == began + settings.wait else "timeout"
            waited = format_duration(world.runtime.now() - began)
            message = f"Boskos at {settings.url} gave no {settings.type} in {waited} (`{limit}`)"
            nothing = Run(run_id, "failed", (), (), (), (), None, began, None)
            raise ExhaustedError(f"{message}: {request.last_reply}.", "timeout", nothing)
        if not re.fullmatch(_PROJECT_ID, lease.project):
            message = f"Boskos leased {lease.project[:80]!r}, which is not a project id."
            raise ProvisionError(f"{message} Check boskos.type.", "lease")
        world.say("notice", f"leased {lease.project} from {lease.url} as {lease.owner}", run_id)
        return lease

    def stop_waiting(self) -> None:
        """Give up any wait for a project."""
        with contextlib.suppress(InvalidStateError):
            self._ending.set_result(None)

    def end(self, ledger: Ledger | None) -> None:
        """Release the project, once the run's deletes have been sent. A repeat does nothing."""
        world = self._world
        self.stop_waiting()
        # An acquire that is on its way may yet bring a project.
        if self._acquiring is None or not wait_for(world, self._acquiring):
            return
        lease, self.lease = self.lease, None
        if self._heartbeats:
            self._heartbeats.stop()
        if lease is None or _state(ledger) == "released":
            return
        state = release(world, lease, self._poll)
        if ledger and (state != "held" or self.lost.done()):
            record_end(world, ledger, "lost" if state == "held" else state)
        # The ledger now shows whether it was a `down` that released the project.
        if state == "lost" and _state(ledger) != "released":
            self._lose(lease, "Boskos refused its release")

    def _heartbeat_failed(self, reason: str) -> None:
        if (lease := self.lease) and not self._is_down(lease):
            self._lose(lease, reason)

    def _is_down(self, lease: Lease) -> bool:
        """A `down` marks the run before it releases the project, and that is no failure."""
        world = self._world
        read = partial(Ledger.open, world.store, self._run_id)
        try:
            ledger = call_by(world, world.runtime.now() + _STORE_TIMEOUT, "The store", read)
        except ProvisionError:
            return False
        stored = ledger.run.lease if ledger and ledger.run.state == "down" else None
        return stored is not None and stored.owner == lease.owner

    def _lose(self, lease: Lease, reason: str) -> None:
        message = f"The lease of {lease.project} is lost: {reason}. It may be another job's by now."
        if not self.lost.done():
            self._world.say("warning", message, self._run_id)
        with contextlib.suppress(InvalidStateError):
            self.lost.set_result(ProvisionError(message, "lease"))


def _state(ledger: Ledger | None) -> LeaseState | None:
    return ledger.run.lease.state if ledger and ledger.run.lease else None

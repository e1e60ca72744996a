"""What the steps of an update share: the ledger, the clock, and the reasons to stop."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from provisioner.durations import format_duration
from provisioner.engine.deadlines import NoAnswerError, call_by, wait_for
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.gke.client import CallError
from provisioner.policy.outcomes import INTERRUPTED
from provisioner.policy.update.plan import ClusterPlan, plan
from provisioner.policy.update.progress import is_whole
from provisioner.results import EventKind
from provisioner.spec import Spec
from provisioner.state.ledger import Edit
from provisioner.state.records import BaseClusterRecord, RunRecord
from provisioner.state.store import StoreError
from provisioner.workflows.start import Started, UpOptions

T = TypeVar("T")


class NotYet(Exception):
    """A call must be repeated. The message says what it waits for."""


class Update:
    """Owns the ledger while the update lasts. One thread uses it.

    Every wait raises `ProvisionError` after a signal, a `down`, or the loss of the run's hold.
    """

    def __init__(self, world: World, spec: Spec, started: Started, options: UpOptions) -> None:
        self.world, self.spec, self.options = world, spec, options
        self.ledger, self._hold, self._began = started.ledger, started.hold, started.began
        self.profiles = {profile.name: profile for profile in spec.up}
        self.now, self.poll = world.runtime.now, started.ledger.run.timing.poll
        self.deadline = started.deadline(spec)
        self._stored_at = self.now()

    @property
    def run(self) -> RunRecord:
        return self.ledger.run

    @property
    def holds_run(self) -> bool:
        return not self._hold.lost and self.now() < self._hold.certain_until

    @property
    def taken_over(self) -> bool:
        return self._hold.lost

    def plan(self) -> list[ClusterPlan]:
        """Return what is left to do, as the ledger stands now."""
        return plan(self.run, self.spec)

    def is_checked(self, profile: str) -> bool:
        return self.options.readiness and self.profiles[profile].readiness is not None

    def say(self, kind: EventKind, cluster: BaseClusterRecord, line: str) -> None:
        self.world.say_of(kind, self.run, cluster, line)

    def stop_if_needed(self) -> None:
        if self.world.cancellation.requested:
            raise ProvisionError(INTERRUPTED.message, "interrupted")
        if not is_whole(self.run):
            raise ProvisionError(f"Run {self.run.id} was taken down meanwhile.", "interrupted")
        if not self.holds_run:
            where = self.world.store.location
            raise ProvisionError(f"The run's hold in {where} was not renewed.", "transient")

    def out_of_time(self, waiting_for: str) -> ProvisionError:
        limit = "ttl" if self.run.expired(self.now()) else "timeout"
        took = format_duration(self.now() - self._began)
        return ProvisionError(
            f"After {took} (`{limit}`), still waiting for {waiting_for}", "timeout"
        )

    def store(self, edit: Edit) -> None:
        """Write an edit before what it announces is done, and stop if `down` came first."""
        self.stop_if_needed()
        self.write(edit, min(self.deadline, self._hold.certain_until) + self.poll)
        self.stop_if_needed()

    def write(self, edit: Edit, until: float) -> None:
        where = self.world.store.location
        self.ledger.accept(call_by(self.world, until, where, self.ledger.prepare_write(edit)))
        self._stored_at = self.now()

    def sleep(self, seconds: float) -> None:
        """Wait, and read the ledger once in each poll, which is how a `down` is noticed."""
        until = self.now() + seconds
        while True:
            self.stop_if_needed()
            if self.now() >= self._stored_at + self.poll:
                # A store that fails for long lets the hold lapse, and that stops the update.
                with contextlib.suppress(StoreError, NoAnswerError):
                    self.write(lambda run: run, self.now() + self.poll)
                self._stored_at = self.now()
                self.stop_if_needed()
            if self.now() >= until:
                return
            wait_for(self.world, Future(), min(until, self.now() + self.poll), after_signal=0)

    def repeat(self, cluster: BaseClusterRecord, call: Callable[[], T]) -> T:
        """Make a call to Google until it raises neither `NotYet` nor an error that may pass."""
        shown, pause = set[str](), 0.0
        while True:
            self.sleep(min(pause, self.deadline - self.now()))
            try:
                return call_by(self.world, self.deadline + self.poll, "GKE", call)
            except NotYet as waiting:
                reason, pause = str(waiting), self.poll
            except CallError as error:
                if not error.repeatable:
                    raise
                reason, pause = f"GKE, which says: {error}", max(self.poll, error.retry_after or 0)
            if self.now() >= self.deadline:
                raise self.out_of_time(reason)
            if reason not in shown:
                shown.add(reason)
                self.say("progress", cluster, f"waiting for {reason}")

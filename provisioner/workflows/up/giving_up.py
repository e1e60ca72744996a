"""When Up stops short of ready, and whether it may then roll back.

The rule is never to delete a cluster that may be in use: one whose run is stored as `ready`, or
that another process may have resumed because this one has lost its hold.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator

from provisioner.durations import format_duration
from provisioner.engine.loop import Loop
from provisioner.errors import REPEATABLE, Failure
from provisioner.policy.outcomes import INTERRUPTED, Ending, end_without_deleting, roll_back
from provisioner.policy.up import HandedOver
from provisioner.resources.cluster.tracking import tracked_clusters
from provisioner.resources.readiness.clusters import ReadinessChecks
from provisioner.state.records import RunRecord
from provisioner.workflows.start import Started
from provisioner.workflows.up.hand_over import HAND_OVER_GRACE, HandOver

# Up gives up on a store whose writes have failed for this many polls. One that does not answer
# at all gets at least the seconds too.
_POLLS_WITHOUT_STORE, _SECONDS_WITHOUT_ANSWER = 12, 60.0


class UpControl:
    """Lets another thread tell a running Up what the caller wants now."""

    def __init__(self) -> None:
        # The caller no longer needs the run: roll back if it is not ready yet.
        self.take_down = False
        # The caller is about to delete everything itself: return at once if the run is ready.
        self.end_cleanup = False
        # The caller is waiting for Up's cleanup, which should stay only for the usual time.
        self.caller_has_finished = False
        # Why Up must fail, if it is not ready yet.
        self.failure: Failure | None = None
        # Up is to create and decide nothing more, and to leave the run for another process.
        self.stopped = False
        self._wake: Callable[[], None] = lambda: None

    def fail(self, failure: Failure) -> None:
        self.failure = failure
        self._wake()

    def stop(self) -> None:
        """End Up without rolling back. It still sends the deletes that it has decided on."""
        self.stopped = True
        self.request(end_cleanup=True)

    def request(self, *, take_down: bool = False, end_cleanup: bool = False) -> None:
        self.take_down |= take_down
        self.end_cleanup |= take_down or end_cleanup
        self.caller_has_finished = True
        self._wake()

    @contextlib.contextmanager
    def waking(self, wake: Callable[[], None]) -> Iterator[None]:
        self._wake = wake
        try:
            yield
        finally:
            self._wake = lambda: None


class GivingUp:
    """Owns `ending`, which is set once and stays. It belongs to the loop's thread."""

    def __init__(
        self,
        loop: Loop,
        started: Started,
        control: UpControl,
        checks: ReadinessChecks,
        hand_over: HandOver,
        deadline: float,
        keep_on_failure: bool,
        ending: Ending | None,
    ) -> None:
        self._loop, self._started, self._control = loop, started, control
        self._ledger, self._checks, self._hand_over = started.ledger, checks, hand_over
        self._deadline, self._keep = deadline, keep_on_failure
        self.ending = ending
        self._unsure_since = math.inf
        self._ready = self._may_be_stored_as_ready = False

    def holds_run(self) -> bool:
        """Whether it is certain that no other process has resumed the run."""
        hold = self._started.hold
        return not hold.lost and self._loop.now() < hold.certain_until

    def may_decide(self) -> bool:
        """Whether this process may still send creates, and decide on deletes."""
        return self.holds_run() and not self._control.stopped

    def has_outcome(self) -> bool:
        state = self._ledger.run.state
        # Without the hold, `ready` may be another process's doing, and the clusters its user's.
        self._ready = state == "ready" and self.holds_run()
        return self._ready or self._control.stopped or state not in ("creating", "ready")

    def fail(self, failure: Failure) -> None:
        if not self._ready:
            self.ending = self.ending or Ending("failed", failure, keep=self._keep)

    def check(self) -> None:
        """Set `ending` if the time has come, before a turn's decision."""
        loop, state = self._loop, self._ledger.stored.state
        open_ended = state == "creating" or (state == "ready" and not self.holds_run())
        if self.ending or self._ready or self._control.stopped or not open_ended:
            return
        self.ending = self._asked_to_end() or self._without_store() or self._failed()
        if not self.ending and isinstance(self._hand_over.result, HandedOver):
            self._may_be_stored_as_ready = True
        loop.wake_at(self._deadline)
        # Even with nothing to poll, the ledger is read again in case `down` has marked it.
        loop.wake_at(loop.now() + loop.poll)

    def as_ended(self, run: RunRecord) -> RunRecord:
        """Return the run as this process treats it while the store does not show the ending."""
        if self.ending is None:
            return run
        may_be_in_use = self._may_be_stored_as_ready or self._started.claimable
        if run.state == "creating" and self.may_decide() and not may_be_in_use:
            return roll_back(run, self.ending, self._loop.now())
        return end_without_deleting(run, self.ending)

    def warn_if_not_rolled_back(self) -> None:
        run, stored = self._ledger.run, self._ledger.stored
        left = any(record.wanted and record.may_exist for record in run.resources)
        if self.ending and left and stored.state in ("creating", "ready"):
            why = (
                "was handed over" if stored.state == "ready" else "may have been resumed elsewhere"
            )
            message = f"Run {run.id} {why}, so its clusters may be in use and are not deleted."
            self._loop.world.say("warning", message, run.id)

    def _asked_to_end(self) -> Ending | None:
        loop, signalled_at = self._loop, self._loop.world.cancellation.requested_at
        if self._may_be_stored_as_ready and loop.writer.writing(self._ledger):
            loop.wake_at(signalled_at + HAND_OVER_GRACE)
            if loop.now() < signalled_at + HAND_OVER_GRACE:
                return None
        if loop.world.cancellation.requested:
            return Ending("interrupted", INTERRUPTED)
        if self._control.failure:
            return Ending("failed", self._control.failure)
        return Ending("down") if self._control.take_down else None

    def _without_store(self) -> Ending | None:
        """Nothing is created without the store. Nor is anything kept, since no record would be."""
        now, run_id = self._loop.now(), self._ledger.run.id
        polls = _POLLS_WITHOUT_STORE * self._loop.poll
        outage = self._loop.writer.outages.get(self._ledger)
        self._unsure_since = math.inf if self.holds_run() else min(self._unsure_since, now)
        if self._started.hold.lost:
            return Ending(
                "failed", Failure("unknown", f"Another process has taken run {run_id} over.")
            )
        if outage and outage.error:
            refused = outage.error.error_class not in REPEATABLE
            if refused or now >= outage.since + polls:
                self._may_be_stored_as_ready &= not refused
                return Ending("failed", Failure(outage.error.error_class, str(outage.error)))
        since = min(outage.since if outage else math.inf, self._unsure_since)
        if now >= since + max(polls, _SECONDS_WITHOUT_ANSWER):
            message = f"{self._loop.world.store.location} has not taken a write for"
            return Ending(
                "failed", Failure("transient", f"{message} {format_duration(now - since)}.")
            )
        return None

    def _failed(self) -> Ending | None:
        if isinstance(failure := self._hand_over.result, Failure):
            ttl_passed = failure.error_class == "timeout"
            return Ending("failed", failure, keep=self._keep, exhausted=ttl_passed)
        deadline = self._deadline + HAND_OVER_GRACE * self._hand_over.started
        if self._loop.now() < deadline:
            self._loop.wake_at(deadline)
            return None
        return Ending("failed", self._timeout(), keep=self._keep, exhausted=True)

    def _timeout(self) -> Failure:
        run, now = self._ledger.run, self._loop.now()
        limit = "ttl" if run.expired(now) else "timeout"
        lines = [f"Not ready after {format_duration(now - self._started.began)} (`{limit}`):"]
        lines += [
            f"  {a.profile} in {a.location}: {a.failure.message}" for a in run.attempts if a.failure
        ]
        for one, record in tracked_clusters(self._loop):
            if record.wanted and not self._checks.finished(record):
                why = self._checks.waiting_for.get(record.key) or record.evidence
                if not why and one.calls.error:
                    why = f"its last poll failed: {one.calls.error.message}"
                lines.append(f"  {record.name} in {record.location}: {why or record.state}")
        for pool in (one for one in run.pools if one.wanted and not one.won):
            error = self._loop.tracked[pool.key].calls.error
            why = self._checks.pools.waiting_for.get(pool.key) or pool.evidence
            why = why or (f"its last poll failed: {error.message}" if error else None)
            if not (why or pool.may_exist) and pool.sends:
                why = "GKE refuses its create for now"
            choice = pool.choice.in_words(pool.location)
            lines.append(f"  pool {pool.pool} of {pool.cluster}, {choice}: {why or pool.state}")
        if self._ledger in self._loop.writer.outages:
            lines.append(f"  {self._loop.world.store.location} is not taking writes.")
        return Failure("timeout", "\n".join(lines))

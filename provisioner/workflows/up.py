"""Up: create until the run is ready or has failed, then delete what it does not need."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from provisioner.engine.deleter import Deleter
from provisioner.engine.loop import Loop, Part, Tracked
from provisioner.engine.poller import Poller
from provisioner.engine.sender import Sender
from provisioner.engine.world import World
from provisioner.errors import Failure
from provisioner.policy import up as policy
from provisioner.policy.deletes import CLEANUP_TIMEOUT, WaitUntil
from provisioner.policy.groups import groups_of, winners
from provisioner.policy.outcomes import Ending, as_time, expiry_after, move_expiry
from provisioner.resources import kinds
from provisioner.resources.cluster.claim_labels import ClaimLabels
from provisioner.resources.cluster.compute_errors import ComputeErrors
from provisioner.resources.cluster.diagnostics import Diagnostics
from provisioner.resources.cluster.readiness import ReadinessChecks
from provisioner.resources.cluster.teardown import Teardown
from provisioner.resources.leftovers.part import Leftovers
from provisioner.results import Cleanup
from provisioner.spec import Spec
from provisioner.state.ledger import Edit, Ledger
from provisioner.state.records import ClusterRecord, RunRecord
from provisioner.workflows.giving_up import GivingUp, UpControl
from provisioner.workflows.hand_over import HandOver
from provisioner.workflows.obstacles import ObstacleWatch
from provisioner.workflows.start import Started
from provisioner.workflows.stockout_board import BoardWriter

OnReady = Callable[[RunRecord], None]


@dataclass(frozen=True)
class UpOptions:
    keep_on_failure: bool = False
    wait_cleanup: bool = False
    readiness: bool = True
    # The caller goes on once the run is ready, and redundant clusters are deleted meanwhile.
    clean_up_in_background: bool = False
    kubeconfig: Path | None = None
    artifacts: Path | None = None
    # A resumed run gets a whole TTL again, unless more than this share of one is left.
    renew_below: float = 1.0


def up(
    world: World,
    spec: Spec,
    started: Started,
    options: UpOptions,
    control: UpControl,
    on_ready: OnReady,
) -> RunRecord:
    """Return the run as Up leaves it. Any state but `ready` means that Up failed."""
    ending = None
    if started.ledger.run.state == "ready":
        ending = _check_again(world, spec, started, options, control)
    return _Up(world, spec, started, options, control, ending).run(on_ready)


def _check_again(
    world: World, spec: Spec, started: Started, options: UpOptions, control: UpControl
) -> Ending | None:
    """Check a run that was handed over before, and return why it is not ready if it is not.

    Somebody may be using its clusters. So the check works on a copy in memory, and has no deleter.
    """
    run = started.ledger.run
    won = {attempt.number for attempt in run.attempts if attempt.outcome == "won"}
    clusters = tuple(record for record in run.clusters if record.attempt in won)
    copy = Ledger(None, replace(run, state="creating", clusters=clusters))
    options = replace(options, keep_on_failure=True)
    handed_over = _Up(world, spec, replace(started, ledger=copy), options, control).check_only()
    if handed_over is None:
        return policy.not_ready_again(copy.run)
    if handed_over.new_expiry:
        started.ledger.remember(partial(move_expiry, new=handed_over.new_expiry))
    return None


class _Up:
    """Puts the loop and its parts together for one run. It belongs to the loop's thread."""

    def __init__(
        self,
        world: World,
        spec: Spec,
        started: Started,
        options: UpOptions,
        control: UpControl,
        ending: Ending | None = None,
    ) -> None:
        self._options, self._control, self._ledger = options, control, started.ledger
        run, artifacts = started.ledger.run, options.artifacts
        self._groups = groups_of(spec, run)
        self._loop = loop = Loop(world, kinds(world, run.timing.poll, spec), run.timing.poll)
        loop.add(started.ledger)
        deadline = min(started.began + spec.timeout, as_time(run.expires_at))
        left = as_time(run.expires_at) - started.began
        renew = started.resumed and left <= options.renew_below * (spec.ttl or math.inf)
        expires_at = expiry_after(spec.ttl, started.began) if renew else run.expires_at

        self._poller = poller = Poller(loop)
        labels = ClaimLabels(loop, spec, started.checked)
        self._checks = checks = ReadinessChecks(
            loop, spec, options.readiness, artifacts, started.checked, held_back=labels.changing
        )
        self._hand_over = hand_over = HandOver(
            loop, poller, self._finished_winners, options.kubeconfig, expires_at, deadline
        )
        self._giving_up = GivingUp(
            loop, started, control, checks, hand_over, deadline, options.keep_on_failure, ending
        )
        self._sender = Sender(loop, self._giving_up.may_create, poller.read_soon)
        self._diagnostics = Diagnostics(loop, artifacts, checks.unchecked)
        self._teardown = Teardown(loop, spec, artifacts)
        self._leftovers = Leftovers(loop, "accepted")
        self._deleter = Deleter(loop, self._delete_must_wait)
        self._board = BoardWriter(loop, started.ledger, spec.stockout_memory)
        self._obstacles = ObstacleWatch(loop, started.ledger)
        self._parts: list[Part] = [
            *(self._sender, labels, checks, self._diagnostics, self._leftovers, self._deleter),
            *(self._board, self._obstacles, hand_over, poller, ComputeErrors(loop)),
        ]
        for record in run.resources:
            if record.wanted and (record.seen or record.operation):
                poller.read_soon(record.key)
        self._deciding, self._cleanup_deadline = True, math.inf

    def run(self, on_ready: OnReady) -> RunRecord:
        try:
            self._create()
            if self._ledger.run.state == "ready":
                on_ready(self._ledger.run)
            self._clean_up()
        except Exception as bug:
            # Even our own fault must not leak clusters.
            self._giving_up.fail(Failure("unknown", f"gke-provisioner itself failed: {bug!r}"))
            self._clean_up()
            raise
        finally:
            self._close()
        self._giving_up.warn_if_not_rolled_back()
        return self._ledger.run

    def check_only(self) -> policy.HandedOver | None:
        """Go as far as the hand-over, without creating or deleting anything."""
        self._parts = [self._checks, self._diagnostics, self._hand_over, self._poller]
        try:
            self._create()
            self._turn_until(lambda: not self._diagnostics.saving_any())
        finally:
            self._close()
        return self._handed_over() if self._ledger.run.state == "ready" else None

    def _create(self) -> None:
        self._turn_until(self._giving_up.has_outcome)
        self._deciding = False

    def _clean_up(self) -> None:
        self._cleanup_deadline = self._loop.now() + CLEANUP_TIMEOUT
        self._turn_until(self._cleaned_up)
        if not self._control.end_cleanup or self._ledger.run.state != "ready":
            self._loop.finish_writing(math.inf, self._decision(), self._giving_up.as_ended)
        for problem in self._leftovers.added_to(Cleanup()).problems:
            self._loop.warn_once(problem)

    def _close(self) -> None:
        self._loop.workers.drop_queued()
        self._checks.close()
        self._teardown.close()

    def _turn_until(self, done: Callable[[], bool]) -> None:
        def write() -> None:
            self._giving_up.check()
            self._loop.write(self._decision(), self._giving_up.as_ended)

        with self._control.waking(self._loop.workers.wake):
            self._loop.run(write, self._parts, done)

    def _decision(self) -> Edit | None:
        loop, giving_up = self._loop, self._giving_up
        undecided = self._deciding or self._ledger.stored.state == "creating"
        if not undecided or not giving_up.may_decide():
            return None
        snapshot = policy.Snapshot(
            now=loop.now(),
            groups=self._groups,
            seed=loop.world.runtime.random.getrandbits(128),
            keep_on_failure=self._options.keep_on_failure,
            unchecked=self._checks.unchecked,
            undeletable=frozenset(one.key for one in loop.live() if one.undeletable),
            obstacles=self._obstacles.snapshot(),
            sends=self._sender.snapshot(),
            ending=giving_up.ending,
            handed_over=self._handed_over(),
        )
        return partial(policy.decide, snapshot=snapshot)

    def _handed_over(self) -> policy.HandedOver | None:
        result = self._hand_over.result
        return result if isinstance(result, policy.HandedOver) else None

    def _finished_winners(self) -> list[ClusterRecord]:
        """Return the winners once nothing is left to do for any of them, and until then none."""
        run = self._ledger.run
        found = winners(run, self._groups) if run.state == "creating" else []
        return found if all(map(self._checks.finished, found)) else []

    def _delete_must_wait(self, one: Tracked) -> bool:
        noting = self._leftovers.before_delete(one)
        return self._diagnostics.saving(one.key) or self._teardown.run_before_delete(one) or noting

    def _cleaned_up(self) -> bool:
        run, options, control = self._ledger.run, self._options, self._control
        deadline, stay = self._cleanup_deadline, options.wait_cleanup
        if run.state == "ready":
            if control.end_cleanup:
                return True
            deadline = min(deadline, as_time(run.expires_at))
            stay = stay or (options.clean_up_in_background and not control.caller_has_finished)
        until: WaitUntil = "gone" if stay else "accepted"
        busy = self._deleter.waiting(until, deadline) or self._diagnostics.saving_any()
        sweeping = self._loop.now() < deadline and self._leftovers.waiting()
        return not (busy or sweeping or self._board.writing())

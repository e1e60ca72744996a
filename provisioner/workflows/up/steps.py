"""Up: create until the run is ready or has failed, then delete what it does not need."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial

from provisioner.engine.deleter import Deleter
from provisioner.engine.loop import Tracked
from provisioner.engine.poller import Poller
from provisioner.engine.sender import Sender
from provisioner.engine.world import World
from provisioner.errors import Failure
from provisioner.gke.resources import GkeCluster
from provisioner.policy import up as policy
from provisioner.policy.deletes import CLEANUP_TIMEOUT, WaitUntil, goes_with_its_project
from provisioner.policy.failover.groups import groups_of, winners
from provisioner.policy.outcomes import Ending, as_time
from provisioner.resources import new_loop
from provisioner.resources.cluster.claim_labels import ClaimLabels
from provisioner.resources.cluster.diagnostics import Diagnostics
from provisioner.resources.cluster.teardown import Teardown
from provisioner.resources.cluster.tracking import cluster_of
from provisioner.resources.leftovers.schedule import Leftovers
from provisioner.resources.readiness.clusters import ReadinessChecks
from provisioner.resources.stockout_watch import StockoutWatch
from provisioner.results import Cleanup
from provisioner.spec import Spec
from provisioner.state.ledger import Edit
from provisioner.state.records import BaseClusterRecord, Key, ResourceRecord, RunRecord
from provisioner.workflows.start import Started, UpOptions
from provisioner.workflows.stockout_board import BoardWriter
from provisioner.workflows.up.check_again import check_again
from provisioner.workflows.up.giving_up import GivingUp, UpControl
from provisioner.workflows.up.hand_over import HandOver
from provisioner.workflows.up.obstacles import ObstacleWatch
from provisioner.workflows.update.steps import update_pools


def up(
    world: World,
    spec: Spec,
    started: Started,
    options: UpOptions,
    control: UpControl,
    on_ready: Callable[[RunRecord, Mapping[Key, GkeCluster]], None],
) -> RunRecord:
    """Return the run as Up leaves it. Any state but `ready` means that Up failed.

    An update that fails leaves the run `ready`, and so raises UpError.
    """
    ledger = started.ledger
    if options.update:
        update_pools(world, spec, started, options)
    ending = check_again(world, spec, started, options) if ledger.run.state == "ready" else None
    work = _Up(world, spec, started, options, control, ending)
    try:
        work.create_until_ready()
        if ledger.run.state == "ready":
            on_ready(ledger.run, work.clusters_as_read())
        work.delete_what_is_unwanted()
    except Exception as bug:
        # Even our own fault must not leak clusters.
        work.giving_up.fail(Failure("unknown", f"gke-provisioner itself failed: {bug!r}"))
        work.delete_what_is_unwanted()
        raise
    finally:
        work.close()
    work.giving_up.warn_if_not_rolled_back()
    return ledger.run


class _Up:
    """Owns one run's loop, and belongs to its thread. `_turn` is all that the loop does."""

    def __init__(
        self,
        world: World,
        spec: Spec,
        started: Started,
        options: UpOptions,
        control: UpControl,
        ending: Ending | None,
    ) -> None:
        ledger, artifacts, deadline = started.ledger, options.artifacts, started.deadline(spec)
        self._options, self._control, self._ledger = options, control, ledger
        # An updated run has nothing left to choose, and its routes may not fit the spec.
        self._groups = () if ledger.run.updated else groups_of(spec, ledger.run)
        self._deciding, self._cleanup_deadline = True, math.inf
        self._loop = loop = new_loop(world, ledger.run.timing.poll, spec=spec)
        loop.add(ledger)
        # A resumed run's resources may have changed since they were recorded.
        resumed = (one for one in ledger.run.resources if one.seen or one.operation)
        loop.read_soon.update(one.key for one in resumed if one.wanted)

        self._sender, self._poller = Sender(loop), Poller(loop)
        self._stockouts, self._obstacles = StockoutWatch(loop), ObstacleWatch(loop, ledger)
        self._board = BoardWriter(loop, ledger, spec.stockout_memory)

        self._claim_labels = ClaimLabels(loop, spec, started.checked)
        self._checks = ReadinessChecks(loop, spec, options.readiness, artifacts, started.checked)
        expires_at = started.expiry(spec, options)
        self._hand_over = HandOver(loop, self._poller, options.kubeconfig, expires_at, deadline)

        keep = options.keep_on_failure
        self.giving_up = GivingUp(
            loop, started, control, self._checks, self._hand_over, deadline, keep, ending
        )
        self._diagnostics = Diagnostics(loop, artifacts, self._checks.unchecked)
        self._teardown = Teardown(loop, spec, artifacts)
        self._leftovers = Leftovers(loop, "accepted")
        self._deleter = Deleter(loop, self._delete_must_wait, left_for_later=_left_for_down)

    def create_until_ready(self) -> None:
        """Return once the run is stored as `ready`, or has failed or been stopped."""
        self._turn_until(self.giving_up.has_outcome)
        self._deciding = False

    def clusters_as_read(self) -> dict[Key, GkeCluster]:
        return {one.key: cluster for one in self._loop.live() if (cluster := cluster_of(one))}

    def delete_what_is_unwanted(self) -> None:
        """Stay for the deletes of the redundant clusters or, after a failure, of all."""
        self._cleanup_deadline = self._loop.now() + CLEANUP_TIMEOUT
        self._turn_until(self._cleaned_up)
        if not self._control.end_cleanup or self._ledger.run.state != "ready":
            self._loop.finish_writing(math.inf, self._decision(), self.giving_up.as_ended)
        for problem in self._leftovers.added_to(Cleanup()).problems:
            self._loop.warn_once(problem)

    def close(self) -> None:
        self._loop.workers.drop_queued()
        self._checks.close()
        self._teardown.close()

    def _turn_until(self, done: Callable[[], bool]) -> None:
        with self._control.waking(self._loop.workers.wake):
            self._loop.run(self._turn, done)

    def _turn(self) -> None:
        """Each step looks at the records, and starts the calls that they need on other threads."""
        self._decide_and_store()
        self._send_creates()
        self._check_running_clusters()
        self._send_deletes()
        self._hand_over.act(self._finished_winners())
        self._poller.act()
        self._watch_for_stockouts()

    def _decide_and_store(self) -> None:
        self.giving_up.check()
        self._loop.write(self._decision(), self.giving_up.as_ended)

    def _send_creates(self) -> None:
        if self.giving_up.may_decide():
            self._sender.act()
        self._obstacles.act()

    def _check_running_clusters(self) -> None:
        self._claim_labels.act()
        if self._ledger.run.state == "creating":
            self._checks.pools.act()
        else:
            self._checks.pools.close()
        self._checks.act(not_to_set_up=self._claim_labels.changing())

    def _send_deletes(self) -> None:
        self._diagnostics.act()
        self._leftovers.act()
        self._deleter.act()

    def _watch_for_stockouts(self) -> None:
        self._stockouts.act()
        self._board.act()

    def _decision(self) -> Edit | None:
        loop, giving_up = self._loop, self.giving_up
        undecided = self._deciding or self._ledger.stored.state == "creating"
        if not undecided or not giving_up.may_decide():
            return None
        result = self._hand_over.result
        snapshot = policy.Snapshot(
            now=loop.now(),
            groups=self._groups,
            seed=loop.world.runtime.random.getrandbits(128),
            keep_on_failure=self._options.keep_on_failure,
            unchecked=self._checks.unchecked,
            undeletable=frozenset(one.key for one in loop.live() if one.undeletable),
            obstacles=self._obstacles.snapshot(),
            sends=self._sender.snapshot(),
            relabelling=self._claim_labels.unfinished(self._ledger.run),
            ending=giving_up.ending,
            handed_over=result if isinstance(result, policy.HandedOver) else None,
        )
        return partial(policy.decide, snapshot=snapshot)

    def _finished_winners(self) -> list[BaseClusterRecord]:
        """Return the winners once nothing is left to do for any of them, and until then none."""
        run = self._ledger.run
        found = winners(run, self._groups) if run.state == "creating" else []
        relabelling = self._claim_labels.changing()
        finished = (self._checks.finished(one) and one.key not in relabelling for one in found)
        return found if all(finished) else []

    def _delete_must_wait(self, one: Tracked) -> bool:
        busy = self._diagnostics.delete_must_wait(one) or self._teardown.run_before_delete(one)
        return self._leftovers.before_delete(one, is_last=not busy) or busy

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
        clearing = self._loop.now() < deadline and self._leftovers.waiting()
        return not (busy or clearing or self._board.writing())


def _left_for_down(run: RunRecord, record: ResourceRecord) -> bool:
    """The user is waiting for a run that is ready, and its `down` deletes what Up has not."""
    return run.state == "ready" or goes_with_its_project(run, record)

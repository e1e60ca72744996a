"""One run in this process, from choosing its id to letting go of it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from provisioner.durations import format_duration
from provisioner.engine.deadlines import WRITES_END, NoAnswerError, call_by, wait_for
from provisioner.engine.deleter import SHORTEST_TIMEOUT
from provisioner.engine.google_time import set_clock
from provisioner.errors import Failure, ProvisionError
from provisioner.gke.client import CallError
from provisioner.gke.kubeconfig import read_kubeconfig
from provisioner.gke.resources import GkeCluster
from provisioner.resources.cluster.lost_nodes import report_lost_nodes
from provisioner.results import Cleanup, CleanupError, ExhaustedError, Run, UpError, up_error
from provisioner.runs import pointers
from provisioner.runs.kubeconfigs import forget_clusters, run_in
from provisioner.runs.sign_in import keep_token_fresh, sign_in
from provisioner.runs.waiting import await_result, interrupted
from provisioner.runs.which_run import file_of, run_id_for_up, run_id_for_update
from provisioner.runs.workspace import StrPath, Workspace, named_run
from provisioner.spec import Spec, load_spec
from provisioner.state.ledger import Ledger
from provisioner.state.records import Key, RunRecord
from provisioner.state.store import Hold, Release
from provisioner.workflows.background_sweep import start_sweep
from provisioner.workflows.down import down
from provisioner.workflows.lease import LeaseHolder, refuse_keeping
from provisioner.workflows.release import without_released
from provisioner.workflows.spares.claim import Claimant
from provisioner.workflows.start import (
    Started,
    UpOptions,
    begin_run,
    find_resumable,
    find_updatable,
    hold_run,
)
from provisioner.workflows.up.giving_up import UpControl
from provisioner.workflows.up.steps import up

__all__ = ["Keep", "Session", "SpecSource", "UpOptions", "refuse_keeping"]

SpecSource = StrPath | Mapping[str, Any] | Spec
Keep = Literal["never", "on-failure", "always", "reuse"]

# A hold that cannot be released in this time lapses by itself. One that has lapsed already gets
# the shorter time, since the store has not been answering.
_RELEASE_TIMEOUT, _RELEASE_TIMEOUT_IF_LAPSED = 2.0, 0.5


class Session:
    """Brings one run up, and is the one way to close it. Any thread may call it.

    The work runs on background threads. `up` and `close` start it once, and wait for it.
    """

    def __init__(
        self,
        workspace: Workspace,
        source: SpecSource,
        options: UpOptions,
        *,
        run_id: str | None = None,
        # None is for `up`: the clusters outlive the session, which may resume an earlier run.
        keep: Keep | None = None,
        # The file that the source was loaded from, if the caller has loaded it.
        spec_file: StrPath | None = None,
        # With False, `close` stays to delete the run's network in a leased project too.
        leave_to_boskos: bool = True,
    ) -> None:
        self.workspace, self._world = workspace, workspace.world
        self.spec: Spec | None = None
        self.keep: Keep = "always" if keep is None or keep == "reuse" else keep
        self._source, self._run_id = source, named_run(run_id)
        self.spec_file, self._reuse = file_of(spec_file or source), keep == "reuse"
        # The clusters outlive it, as those of `up` do.
        self.is_of_up = keep is None
        self._may_resume = keep is None or self._reuse
        self._options = replace(options, artifacts=workspace.artifacts)
        if self._reuse:
            # A failed run cannot be reused, so keeping each would only add to the bill.
            self._options = replace(self._options, clean_up_in_background=True, renew_below=0.5)
        elif keep:
            self._options = replace(
                self._options, keep_on_failure=keep != "never", clean_up_in_background=True
            )
        self._control = control = UpControl()
        self._lease, self._leave_to_boskos = LeaseHolder(self._world), leave_to_boskos
        # It gets an error if the run's lease is lost. The caller should then stop its tests.
        self.lost = self._lease.lost
        self.lost.add_done_callback(lambda lost: control.fail(Failure("lease", str(lost.result()))))
        self._spares = Claimant(self._world, partial(pointers.cover_tokens, workspace))
        self._ledger: Ledger | None = None
        self._hold: Hold | None = None
        self._was_ready = self._released = False
        self._ready_at = 0.0
        self._clusters: Mapping[Key, GkeCluster] = {}
        self._resumed_at: float | None = None
        self._releases: list[Release] = []
        self._handed_over: Future[Run] = Future()
        self._up_ended: Future[None] | None = None
        self._closed: Future[Cleanup] | None = None
        # Whether `close` left the clusters up.
        self.kept = False
        # A failed `close` puts a sentence here for each cluster that lost nodes while in use.
        self.lost_nodes: list[str] = []
        self._lock = threading.Lock()

    @property
    def record(self) -> RunRecord | None:
        return self._ledger.run if self._ledger else None

    @property
    def run(self) -> Run | None:
        """The run as it stands now, once it has a ledger."""
        kubeconfig = self._options.kubeconfig if self._was_ready else None
        return run_in(kubeconfig, record) if (record := self.record) else None

    @property
    def was_handed_over(self) -> bool:
        return self._handed_over.done()

    def up(self) -> Run:
        """Return once the clusters are ready, and after cleanup unless it is in the background."""
        with self._lock:
            if self._closed and not self._up_ended:
                raise interrupted()
            self._up_ended = self._up_ended or self._world.runtime.in_background(self._run_up)
        return await_result(self.workspace, self._handed_over)

    def close(self, *, failed: bool = False) -> None:
        """Take the run down unless it is to be kept, or raise CleanupError. Also during Up.

        A lost lease is raised too. The first call decides about keeping. A cancelled job has not
        `failed`.
        """
        failed = failed and not self._world.cancellation.requested
        with self._lock:
            if self._closed is None:
                self.kept = self.keep == "always" or (self.keep == "on-failure" and failed)
                self._closed = self._world.runtime.in_background(partial(self._close, failed))
        cleanup = await_result(self.workspace, self._closed)
        if self._was_ready and self.lost.done():
            raise self.lost.result()
        if not cleanup.ok:
            raise CleanupError(cleanup)

    def end_cleanup(self) -> None:
        """Stop deleting redundant clusters, because the caller is about to delete them all."""
        self._control.request(end_cleanup=True)

    def _run_up(self) -> None:
        outcome: Run | BaseException | None
        try:
            spec, started = self._start_in_time()
            self._releases.append(start_sweep(self._world, spec, started.ledger))
            started = self._spares.claim(started, self._options, self._control)
            record = up(self._world, spec, started, self._options, self._control, self._on_ready)
            self._spares.up_ended(record)
            outcome = self.run if record.state == "ready" else up_error(record)
        except BaseException as error:
            outcome = error
        if self._handed_over.done():
            if not isinstance(outcome, ProvisionError | Run):
                self._world.say("warning", f"Cleanup stopped early: {outcome!r}")
            return
        self._lease.end(self._ledger)
        if isinstance(outcome, UpError) and (run := self.run) and run.lease:
            outcome.run = run
        self._release()
        if isinstance(outcome, Run):
            self._handed_over.set_result(outcome)
        else:
            self._handed_over.set_exception(outcome)

    def _on_ready(self, record: RunRecord, clusters: Mapping[Key, GkeCluster]) -> None:
        self._ready_at, self._was_ready, self._clusters = self._world.runtime.now(), True, clusters
        self._spares.up_ended(record)
        run = run_in(self._options.kubeconfig, record)
        where = ", ".join(f"{cluster.context} in {cluster.location}" for cluster in run.clusters)
        took = format_duration(self._world.runtime.now() - (self._resumed_at or run.started_at))
        self._world.say("ready", f"ready after {took}: {where}", run.id)
        if self._options.clean_up_in_background:
            self._handed_over.set_result(run)

    def _close(self, failed: bool) -> Cleanup:
        if self._up_ended is None:
            return Cleanup()
        try:
            if failed and self._was_ready and self.record:
                self.lost_nodes = report_lost_nodes(
                    self._world, self.record, self._ready_at, self._options.artifacts
                )
            self._control.request(take_down=not self.kept)
            self._lease.stop_waiting()
            ended = wait_for(self._world, self._up_ended)
            # An Up that did not get to ready has rolled back by itself.
            if self.kept or not (ended and self._was_ready and self._ledger):
                return Cleanup()
            artifacts, ledger = self._options.artifacts, self._ledger
            cleanup = down(
                self._world,
                [ledger],
                spec=self.spec,
                artifacts=artifacts,
                until="accepted",
                leave_to_boskos=self._leave_to_boskos,
                known=self._clusters,
            )
            self._lease.end(ledger)
            forget_clusters(self.workspace, ledger.run, cleanup, self._options.kubeconfig)
            return without_released(cleanup, ledger.run)
        finally:
            if self._up_ended.done():
                self._lease.end(self._ledger)
            self._release()

    def _release(self) -> None:
        def release_all() -> None:
            with contextlib.suppress(IndexError):
                while True:
                    self._releases.pop()()

        self._released, runtime = True, self._world.runtime
        self._spares.leave()
        lapsed = self._hold is not None and runtime.now() >= self._hold.certain_until
        until = runtime.now() + (_RELEASE_TIMEOUT_IF_LAPSED if lapsed else _RELEASE_TIMEOUT)
        wait_for(self._world, runtime.in_background(release_all), until, WRITES_END)

    def _start_in_time(self) -> tuple[Spec, Started]:
        """The spec's `timeout` also bounds getting a token and reaching the store."""
        world, began = self._world, self._world.runtime.now()
        self.spec = spec = load_spec(self._source)
        refuse_keeping(spec, self.keep)

        def start() -> Started:
            try:
                return self._start(spec, began)
            finally:
                if self._released:
                    self._release()

        try:
            deadline = began + max(spec.timeout, SHORTEST_TIMEOUT)
            started = call_by(world, deadline, "The credentials, the state store or Compute", start)
        except NoAnswerError as error:
            if world.cancellation.requested:
                raise interrupted() from None
            raise self._never_began(error) from None
        self._ledger, run_id = started.ledger, started.ledger.run.id
        self._resumed_at = started.began if started.resumed else None
        again = "updating run" if self._options.update else "resuming run"
        verb = again if started.resumed else "run"
        world.say("started", f"{verb} {run_id}, in {world.store.location}", run_id)
        pointers.prune_later(self.workspace, spec.timing.poll, but=run_id)
        return spec, started

    def _never_began(self, error: ProvisionError) -> ExhaustedError:
        now = self._world.runtime.now()
        nothing = Run(self._run_id or "", "failed", (), (), (), (), None, now, None)
        message = f"{str(error).rstrip('.')}. Nothing was created."
        return ExhaustedError(message, error.error_class, nothing)

    def _start(self, spec: Spec, began: float) -> Started:
        """Take every step that comes before the first create. The last writes the ledger."""
        world = self._world
        if self._options.kubeconfig:
            # A file that is no kubeconfig is refused now, and not once the clusters are ready.
            read_kubeconfig(self._options.kubeconfig)
        projects = sign_in(self.workspace, spec)
        began = self._set_clock(spec, began)
        run_id = self._run_id or self._choose_id(spec, projects)
        hold = self._hold_run(spec, run_id)
        find = partial(find_resumable, may_resume=self._may_resume)
        resumed = (find_updatable if self._options.update else find)(world, run_id, spec, projects)
        lease = self._lease.acquire(spec, run_id, began)
        projects = dict.fromkeys(projects, lease.project) if lease else projects
        stocks = self._spares.look(spec, projects, resumed)
        if world.cancellation.requested or self._released:
            raise interrupted()
        if resumed:
            self._write_pointer(resumed.run)
            return Started(resumed, hold, resumed=True, began=began)
        ledger = begin_run(world, run_id, spec, projects, self._write_pointer, lease, stocks)
        return Started(ledger, hold, resumed=False, began=began)

    def _set_clock(self, spec: Spec, began: float) -> float:
        """Move the clock to Google's time, and return `began` as that clock would have shown it."""
        deadline = began + max(spec.timeout, SHORTEST_TIMEOUT)
        try:
            return began + set_clock(self._world, spec.timing.poll, deadline)
        except CallError as error:
            raise self._never_began(error) from None

    def _hold_run(self, spec: Spec, run_id: str) -> Hold:
        self._hold = hold = hold_run(self._world, run_id, spec)
        self._releases.append(hold.release)
        if stop_renewing := keep_token_fresh(self._world):
            self._releases.append(stop_renewing)
        return hold

    def _choose_id(self, spec: Spec, projects: Mapping[str, str]) -> str:
        workspace, spec_file = self.workspace, self.spec_file
        if self._options.update:
            return run_id_for_update(workspace, spec_file)
        if self._reuse:
            self._releases.append(pointers.reserve_for_reuse(workspace, spec, spec_file))
        return run_id_for_up(
            workspace, spec, spec_file, projects, resume=self._may_resume, reuse=self._reuse
        )

    def _write_pointer(self, run: RunRecord) -> None:
        options = self._options
        keep_hidden = self._releases.append if options.clean_up_in_background else None
        write = partial(pointers.write_pointer, self.workspace, run, self.spec_file)
        self._options = replace(options, kubeconfig=write(options.kubeconfig, keep_hidden))

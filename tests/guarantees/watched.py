"""A virtual-time world in which everything that a process does passes before the oracle."""

import contextlib
import shutil
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from provisioner.engine.deadlines import wait_for
from provisioner.results import CleanupError, UpError
from provisioner.runs.session import Session, UpOptions
from provisioner.spec import load_spec
from provisioner.state.bucket import BucketStore
from tests.guarantees.oracle import Oracle, token_of
from tests.guarantees.taps import Calls, StoreTap, Tap, WatchedObjects
from tests.support.virtual import Process, Sim

# The seconds from a signal to the process's end, and from a session's end to its deletes.
AFTER_A_SIGNAL, AFTER_A_SESSION = 4, 10


class Violation(AssertionError):
    pass


class WatchedProcess(Process):
    """A process, with what the oracle knows of its command and of what it has been told."""

    def __init__(self, sim, seed):
        super().__init__(sim, seed)
        store = BucketStore("gs://state", StoreTap(self), self.runtime)
        self.world = replace(self.world, store=store, transport=lambda: Tap(self))
        self.role, self.run_id, self.folder, self.profile = "other", None, None, None
        self.session = None
        self.pruned = False
        # Whether it is a session that hides its run from a bare `down`, or is taking it down.
        self.using = self.closing = False
        # Whether `Watched.job` started it. Unlike `using`, this stays true when its session closes.
        self.is_job = False
        self.reads, self.last_call = {}, {}
        self.google_calls, self.store_calls = Calls(sim.clock), Calls(sim.clock)
        # When the bucket confirmed each write of its lease, and until when that lease ran.
        self.leases = []
        self.check = lambda result: None

    @property
    def killed(self):
        return self.runtime.dead and self.ended_at is None

    def reach(self, what):
        super().reach(what)
        if what == "before pointer.write":
            self.sim.oracle.in_use.pointers[self.folder, self.run_id] = self.sim.now
        self.sim.oracle.counts["pointer writes"] += what == "after pointer.write"
        self.pruned |= what == "before pointer.remove"

    def signal(self):
        def check_ended():
            self.sim.oracle.require(self.runtime.dead, "signal", f"{self.role} has not ended")

        if self.session and self.session.record and self.session.record.state == "creating":
            self.expect_deletes(AFTER_A_SIGNAL, self._must_not_roll_back)
        self.sim.clock.at(self.sim.now + AFTER_A_SIGNAL, check_ended)
        super().signal()

    def expect_deletes(self, within, excused=lambda since: False):
        """Only Google may keep what is deletable now from being deleted within that time."""
        oracle, began, record = self.sim.oracle, self.sim.now, self.session.record
        run, wanted = (record.id, record.started_at), {c.token for c in record.clusters if c.wanted}
        due = [cluster for cluster in oracle.deletable(run) if token_of(cluster) in wanted]

        def check():
            if self.killed or self.google_calls.troubled_since(began) or excused(began):
                return
            oracle.counts["deletes that had to be prompt"] += len(due)
            for cluster in oracle.deletable(run):
                late = cluster in due and (cluster.delete_accepted_at or 0) < began
                oracle.require(not late, "prompt", f"{cluster.name} has no delete after {within} s")

        self.sim.clock.at(began + within, check)

    def _must_not_roll_back(self, since):
        oracle, record = self.sim.oracle, self.session.record
        run = record.id, record.started_at
        running = {oracle.creates[token_of(c)].context for c in oracle.made_by(run) if c.ready_at}
        needed = {c for p in self.spec.up if not record.profile(p.name).down for c in p.contexts}
        # Its write of `ready` may be on its way to a store that has not answered.
        handing_over = running >= needed and self.store_calls.troubled_since(since - 60)
        kept = record.state == "failed" and self.keeps_failures
        return handing_over or kept or oracle.in_use.excuses_roll_back(self, run, since)


class Watched(Sim):
    """Leaving its `with` block raises Violation if a promise was broken."""

    def __init__(self, seed=0, **scenario):
        super().__init__(seed, **scenario)
        self.oracle = Oracle(self.cloud, self.clock)
        self.objects = WatchedObjects(self.oracle)
        self.processes = []
        # It may replace the reply to a call that is not about one cluster.
        self.tamper = lambda call, reply: reply

    @property
    def counts(self):
        return self.oracle.counts

    def __exit__(self, kind, *exception):
        self.oracle.audit()
        super().__exit__()
        if self.oracle.violations and kind is not KeyboardInterrupt:
            raise Violation("\n".join(self.oracle.violations[:5]))

    def new_process(self):
        self.processes.append(process := WatchedProcess(self, next(self._seeds)))
        return process

    def start(self, work):
        def checked(world):
            result = work(world)
            if not world.cancellation.requested:
                process.check(result)
            return result

        process = super().start(checked)
        return process

    def up(self, spec, run_id="run", **options):
        process = super().up(spec, run_id, **options)
        keeps_failures = options.get("keep_on_failure")
        return self._as_up(process, spec, run_id, options.get("folder"), keeps_failures)

    def job(self, spec, run_id="run", *, folder=None, keep="never", readiness=False, **tests):
        """Start what `run` and pytest do: bring a run up, use it, and close its session.

        The tests take `lasting` seconds and may have `failed`. With `gives_up_after`, another
        thread closes the session at that time, whether or not the run is ready.
        """

        def close():
            session, failed = process.session, tests.get("failed", False)
            failed = failed and not process.world.cancellation.requested
            if process.using and (keep == "never" or (keep == "on-failure" and not failed)):
                process.closing = True
                if process.ready_at:
                    process.expect_deletes(AFTER_A_SESSION)
            process.using = False
            # The oracle judges whatever is left.
            with contextlib.suppress(CleanupError):
                session.close(failed=failed)

        def work(world):
            workspace = process.workspace(process.folder)
            workspace.artifacts = workspace.artifacts if readiness else None
            how = UpOptions(readiness=readiness)
            process.session = session = Session(workspace, spec, how, run_id=run_id, keep=keep)
            if "gives_up_after" in tests:
                later = partial(world.runtime.spawn, close)
                self.clock.at(self.now + tests["gives_up_after"], later)
            try:
                session.up()
                wait_for(world, Future(), self.now + tests.get("lasting", 60), after_signal=0)
            except UpError:
                if session.record is None:
                    raise
                process.using = False
            finally:
                close()
            return session.record

        process = self._as_up(self.start(work), spec, run_id, folder, keep != "never")
        process.is_job = process.using = True
        return process

    def down(self, run_id="run", **options):
        def meant():
            runs = ((one["id"], one["started_at"]) for one in self.oracle.ledgers.values())
            return {run for run in runs if self.oracle.in_use.means(process, run)}

        def check(cleanup):
            if cleanup.ok and not options.keys() - {"folder"}:
                # Without an id, it leaves out what a session uses or another job has begun again.
                for run in at_first if run_id else at_first & meant():
                    if run_id or run[0] not in {one.run_id for one in sessions}:
                        self.oracle.down_succeeded(run)

        process = super().down(run_id, **options)
        process.role, process.run_id, process.check = "down", run_id, check
        process.folder, process.profile = options.get("folder") or run_id, options.get("profile")
        living = [one for one in self.processes if one.role == "up" and not one.runtime.dead]
        at_first, sessions = meant(), [one for one in living if one.is_job]
        return process

    def janitor(self, **options):
        process = super().janitor(**options)
        process.role = "janitor"
        return process

    def lose_the_state(self, *, folders=True):
        """The store dies, and with it whoever was using it."""
        for process in self.processes:
            process.kill()
        self.objects.clear()
        self.oracle.ledgers.clear()
        if folders:
            shutil.rmtree(self.folders, ignore_errors=True)
            self.oracle.in_use.pointers.clear()

    def finish_processes(self):
        for process in self.processes:
            self.clock.run(lambda p=process: p.runtime.dead, limit=self.now + 86400)
            assert process.runtime.dead, f"{process.role} never ended"

    def _as_up(self, process, spec, run_id, folder, keeps_failures):
        process.role, process.run_id, process.folder = "up", run_id, folder or run_id
        process.spec, process.keeps_failures = load_spec(spec), keeps_failures
        process.check = lambda run: self.oracle.up_ended(process, run, keeps_failures)
        return process

"""The commands' own code on the emulator, in virtual time. Only clock and wire are replaced."""

import contextlib
import functools
import itertools
import json

import greenlet

from provisioner.emulator import Cloud
from provisioner.emulator.wire import date_header
from provisioner.engine.world import World
from provisioner.errors import ProvisionError, UsageError
from provisioner.gke.credentials import Identity
from provisioner.gke.transport import ErrorReply, NoReply
from provisioner.policy.deletes import CLEANUP_TIMEOUT
from provisioner.results import Cleanup, UpError
from provisioner.runs import operations
from provisioner.runs.session import Session, UpOptions
from provisioner.runs.workspace import Workspace
from provisioner.runtime import Cancellation
from provisioner.spec import load_spec
from provisioner.state.bucket import BucketStore, Contended
from provisioner.state.ledger import Ledger
from provisioner.state.ledger_format import decode
from provisioner.workflows.down import down
from tests.support.routes import ROUTES
from tests.support.virtual_folder import VirtualPointers, scratch_folder
from tests.support.virtual_kube import virtual_kube
from tests.support.virtual_time import Clock, VirtualRuntime

ENDPOINT = "http://127.0.0.1:1"
PROJECT = "ci-project"
LATENCY = 0.1


def spec(*profiles, **keys):
    """Return a spec of these profiles, or of one that the keys describe."""
    top = {k: keys.pop(k) for k in ("ttl", "timeout", "timing", "stockout_memory") if k in keys}
    usual = {"name": "app", "location": "us-central1-a"}
    usual["retry_locations"] = ["us-central1-b", "us-east1-c"]
    profiles = [{**usual, **profile} for profile in profiles or [keys]]
    return load_spec({"project": PROJECT, **top, "up": profiles})


class Process:
    """One command. `step(what)` is called around each of its calls, and may kill it or raise."""

    def __init__(self, sim, seed):
        self.sim = sim
        self.runtime = VirtualRuntime(sim.clock, seed)
        self.events = []
        self.step = lambda what: None
        self.result = self.error = self.ended_at = None
        self.started_at = sim.now
        store = BucketStore("gs://state", Objects(self), self.runtime)
        self.world = World(
            self.runtime,
            Identity(ENDPOINT),
            store,
            lambda: Wire(self),
            lambda server, authority: virtual_kube(
                sim.cloud, self.runtime, server, reach=self.reach
            ),
            self.events.append,
            Cancellation(self.runtime),
            self.plain_http,
        )

    def plain_http(self, method, url, timeout):
        """Reach the emulator's Boskos. Nothing listens at any other address."""
        if not url.startswith(f"{ENDPOINT}/"):
            raise NoReply("connection refused", sent=False)
        call = "boskos." + url.partition("?")[0].rpartition("/")[2]
        self.reach(f"before {call}")
        reply = self.sim.cloud.handle(method, url.removeprefix(ENDPOINT))
        self.runtime.sleep(min(reply.delay + LATENCY, timeout))
        self.reach(f"after {call}")
        if reply.delay + LATENCY > timeout or reply.dropped:
            raise NoReply("timed out")
        body = reply.body
        return reply.status, body.decode() if isinstance(body, bytes) else json.dumps(body)

    def workspace(self, folder):
        """Return the workspace of a command that is run in the simulated folder of this name."""
        workspace = Workspace(home=self.sim.folders / folder, endpoint=ENDPOINT)
        workspace.world, workspace.runtime = self.world, self.runtime
        workspace.cancellation = self.world.cancellation
        workspace.pointers = VirtualPointers(self, workspace.home)
        return workspace

    @property
    def ready_at(self):
        return next((event.time for event in self.events if event.kind == "ready"), None)

    def start(self, work):
        def main():
            try:
                self.result = work(self.world)
            except ProvisionError as error:
                self.error = error
            self.ended_at = self.sim.now
            self.runtime.kill()

        self.runtime.spawn(main)
        return self

    def wait(self):
        """Run the simulation until this process has ended, and return its result."""
        self.sim.clock.run(lambda: self.runtime.dead, limit=self.sim.now + 86400)
        assert self.runtime.dead, "the process never ended"
        if self.error:
            raise self.error
        return self.result

    def kill(self):
        self.runtime.kill()

    def with_clock_off_by(self, seconds):
        """Call it before time passes."""
        self.runtime.start_with_clock_off_by(seconds)
        return self

    def signal(self):
        self.world.cancellation.request()

    def reach(self, what):
        if not self.runtime.dead:
            self.step(what)
        if self.runtime.dead:
            # Either it was just killed, or Python is unwinding a thread that was.
            self.runtime.sleep(0)
            raise greenlet.GreenletExit

    def said(self, *kinds):
        return [event.message for event in self.events if not kinds or event.kind in kinds]


class Wire:
    def __init__(self, process):
        self._process = process

    def authenticate(self):
        pass

    def ask_time(self, timeout):
        process, clock = self._process, self._process.runtime.clock
        process.reach("before time.get")
        asked_at, reply = clock.ticks(), process.sim.cloud.handle("GET", "/")
        process.runtime.sleep(LATENCY)
        clock.note_reply(reply.date, asked_at)

    def send(self, call, resource, body, timeout):
        self._process.reach(f"before {call}")
        return self.deliver(call, resource, body, timeout)

    def deliver(self, call, resource, body, timeout):
        process, (method, path) = self._process, ROUTES[call]
        asked_at = process.runtime.clock.ticks()
        reply = process.sim.cloud.handle(method, path.format(resource), body)
        process.runtime.sleep(min(reply.delay + LATENCY, timeout))
        process.reach(f"after {call}")
        if reply.delay + LATENCY > timeout or reply.dropped:
            raise NoReply("timed out")
        process.runtime.clock.note_reply(reply.date, asked_at, is_error=reply.status >= 400)
        if reply.status >= 400:
            retry_after = reply.headers.get("Retry-After")
            raise ErrorReply(reply.status, reply.body, retry_after and float(retry_after))
        if not isinstance(reply.body, dict):
            raise NoReply("not the API's JSON")
        return process.sim.rewrites.get(call, lambda body: body)(reply.body)


class Objects:
    """A bucket with Cloud Storage's preconditions and its limit of one write a second."""

    def __init__(self, process):
        self._process, self._sim = process, process.sim

    def get(self, name):
        self._process.reach(f"before read {name}")
        found = self._sim.objects.get(name, (None, 0))
        clock, date = self._process.runtime.clock, date_header(int(self._sim.now))
        asked_at = clock.ticks()
        self._process.runtime.sleep(LATENCY / 4)
        clock.note_reply(date, asked_at)
        return found

    def put(self, name, data, generation):
        with self._writing(name, generation):
            self._sim.objects[name] = data, next(self._sim.generations)

    def delete(self, name, generation):
        with self._writing(name, generation):
            self._sim.objects.pop(name, None)

    def names(self, prefix, limit):
        self._process.reach(f"before list {prefix}")
        return [name for name in self._sim.objects if name.startswith(prefix)][:limit]

    def held(self, permissions):
        return list(permissions)

    @contextlib.contextmanager
    def _writing(self, name, generation):
        sim = self._sim
        self._process.reach(f"before write {name}")
        too_soon = sim.now < sim.written_at.get(name, 0) + 1
        if too_soon or generation != sim.objects.get(name, (None, 0))[1]:
            raise Contended(name, "busy")
        yield
        sim.written_at[name] = sim.now
        self._process.runtime.sleep(LATENCY / 2)
        self._process.reach(f"after write {name}")


class Sim:
    def __init__(self, seed=0, **scenario):
        self.clock = Clock()
        self.cloud = Cloud({"seed": seed, **scenario}, lambda: self.clock.now)
        self.objects, self.written_at = {}, {}
        self.rewrites = {}
        # The process that hides each pointer's run from a bare `down`, by the pointer's path.
        self.pointer_owners = {}
        self._remove_folders = lambda: None
        self.generations = itertools.count(1)
        self._seeds = (f"{seed}/{n}" for n in itertools.count())

    @property
    def now(self):
        return self.clock.now

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.clock.close()
        self._remove_folders()

    def rewrite_replies(self, call, rewrite):
        """Play a GKE that the emulator, which follows the evidence, has no scenario for."""
        self.rewrites[call] = rewrite

    def pass_time(self, seconds):
        self.clock.run(limit=self.now + seconds)

    def start(self, work):
        """Start `work(world)` as a process. Nothing happens until time is made to pass."""
        return self.new_process().start(work)

    def new_process(self):
        return Process(self, next(self._seeds))

    @functools.cached_property
    def folders(self):
        """Holds each job's working directory. A command's is named after its run unless given."""
        folder, self._remove_folders = scratch_folder(self)
        return folder

    def up(self, spec, run_id="run", *, folder=None, readiness=False, **options):
        """Start `provision up`. Its result is the run's record, also where Up has failed."""

        def work(world):
            workspace = process.workspace(folder or run_id)
            workspace.artifacts = workspace.artifacts if readiness else None
            how = UpOptions(readiness=readiness, **options)
            process.session = Session(workspace, spec, how, run_id=run_id)
            try:
                process.session.up()
            except UpError:
                if process.session.record is None:
                    raise
            return process.session.record

        process = self.start(work)
        return process

    def down(self, run_id="run", *, folder=None, until="gone", timeout=CLEANUP_TIMEOUT, **options):
        """Start `provision down`. With no id, it follows the folder's pointers."""

        def work(world):
            if until == "accepted":  # No command asks for this, but the end of a session does.
                return down(world, [Ledger.open(world.store, run_id)], until=until)
            workspace, wait = process.workspace(folder or run_id), until == "gone"
            try:
                found = operations.down_runs(
                    workspace, run_id, wait=wait, timeout=timeout, **options
                )
            except UsageError as error:
                if f"has no run {run_id}" not in str(error):
                    raise
                found = None
            return found or Cleanup()

        process = self.start(work)
        return process

    def janitor(self, *, until="gone", timeout=CLEANUP_TIMEOUT, **options):
        def work(world):
            workspace, wait = process.workspace("janitor"), until == "gone"
            return operations.sweep(workspace, wait=wait, timeout=timeout, **options)

        process = self.start(work)
        return process

    def extend(self, by, run_id="run"):
        def work(world):
            (run,) = operations.extend_runs(process.workspace(run_id), run_id, by)
            return run

        process = self.start(work)
        return process

    def ledger(self, run_id="run"):
        for folder in ("runs", "finished"):
            if found := self.objects.get(f"{folder}/{run_id}.json"):
                return decode(found[0], run_id)
        return None

    def where(self):
        """Return the location of each cluster that exists and is not being deleted."""
        return sorted(one.location for one in self.cloud.clusters() if one.status != "STOPPING")

    def calls(self, name):
        return [request for request in self.cloud.requests if request.call == name]

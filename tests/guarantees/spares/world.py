"""A virtual-time world in which each store write, delete and hand-over passes before the oracle."""

from dataclasses import replace

from provisioner.state.local import LocalStore
from tests.guarantees.spares.oracle import Oracle, token_of
from tests.guarantees.watched import Violation
from tests.support import spares
from tests.support.virtual import PROJECT, Sim, Wire


class _Objects(dict):
    def __init__(self, oracle):
        self._oracle = oracle

    def __setitem__(self, name, stored):
        super().__setitem__(name, stored)
        self._oracle.stored(name, stored[0])

    def pop(self, name, default=None):
        super().pop(name, default)
        self._oracle.stored(name, None)


class _Tap(Wire):
    def deliver(self, call, resource, body, timeout):
        sim = self._process.sim
        if call == "clusters.delete":
            for cluster in sim.cloud.clusters():
                if resource.endswith(f"/{cluster.name}"):
                    sim.oracle.deleting(self._process, cluster)
        try:
            return super().deliver(call, resource, body, timeout)
        finally:
            if call == "clusters.create":
                sim.oracle.audit()


class SpareWorld(Sim):
    """Leaving its `with` block raises Violation if a promise was broken."""

    def __init__(self, seed=0, **scenario):
        super().__init__(seed, **scenario)
        self.oracle = Oracle(self.cloud, self.clock)
        self.objects = _Objects(self.oracle)
        self.processes, self.counts = [], self.oracle.counts

    def __exit__(self, kind, *exception):
        self.oracle.audit()
        super().__exit__()
        if self.oracle.violations and kind is not KeyboardInterrupt:
            raise Violation("\n".join(self.oracle.violations[:5]))

    def new_process(self):
        self.processes.append(process := super().new_process())
        process.role, process.run_id = "other", None
        process.world = replace(process.world, transport=lambda: _Tap(process))
        return process

    def up(self, spec, run_id="run", **options):
        def emit(event):
            process.events.append(event)
            if event.kind == "ready":
                run = process.session.record
                tokens = [record.token for record in run.clusters if record.wanted]
                first_time = not self.oracle.users.keys() & tokens
                self.oracle.handed_over((run.id, run.started_at), tokens, run.expires_at)
                if first_time:
                    self.oracle.labelled(run.id, tokens, process.said("warning"))

        process = _as("up", super().up(spec, run_id, **options), run_id)
        process.world = replace(process.world, emit=emit)
        return process

    def down(self, run_id="run", **options):
        self.oracle.taken_down.add(run_id)
        return _as("down", super().down(run_id, **options), run_id)

    def janitor(self, **options):
        return _as("janitor", super().janitor(**options))

    def janitor_without_the_store(self):
        process = self.janitor(scan=[PROJECT], poll=30)
        process.world = replace(process.world, store=LocalStore(self.folders / "another"))
        return process

    def fill(self, *arguments, **options):
        return _as("fill", spares.fill(self, *arguments, **options))

    def drain(self, *arguments, **options):
        return _as("drain", spares.drain(self, *arguments, **options))

    def lose_ledger(self, run_id):
        """Only labels are left to answer for what the ledger alone had."""
        own = {token for token, owner in self.oracle.owners.items() if owner[0] == run_id}
        self.oracle.unaccountable |= own
        self.objects.pop(f"runs/{run_id}.json")

    def lose_store(self):
        self.oracle.unaccountable |= {token_of(cluster) for cluster in self.cloud.clusters()}
        for name in list(self.objects):
            self.objects.pop(name)

    def delete_from_outside(self, cluster):
        self.oracle.unaccountable.add(token_of(cluster))
        path = f"/v1/projects/{PROJECT}/locations/{cluster.location}/clusters/{cluster.name}"
        self.cloud.handle("DELETE", path, None)

    def finish_processes(self):
        while living := [process for process in self.processes if not process.runtime.dead]:
            self.clock.run(lambda: living[0].runtime.dead, limit=self.now + 86400)
            assert living[0].runtime.dead, f"{living[0].role} never ended"

    def require_nothing_left(self, after):
        left = [cluster.name for cluster in self.cloud.clusters()]
        self.oracle.require(not left, "leak", f"{left} exist after {after}")


def _as(role, process, run_id=None):
    process.role, process.run_id = role, run_id
    return process

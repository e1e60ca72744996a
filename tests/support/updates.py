"""A ready run with a Deployment on it, whose pools a test then changes."""

import contextlib

from provisioner.results import UpError
from provisioner.runs.session import Session, UpOptions
from tests.support.pools import A, pool_sim
from tests.support.virtual import spec
from tests.support.virtual_kube import Kubectl
from tests.support.workloads import budget, deployment

REPLICAS, LEAST_READY = 6, 5
WEB = deployment(replicas=REPLICAS), budget(minAvailable=LEAST_READY)


def pools(*further, **keys):
    usual = {"retry_locations": [], "num_nodes": 2, "machine_type": "e2-standard-4"}
    return spec(**{"location": A, **usual, **keys}, node_pools=list(further))


def start_update(sim, source, run_id="run", **options):
    """Start `provision up --update`. Its result is the `Run`, and its error an `UpError`."""

    def work(world):
        how = UpOptions(**{"update": True, **options})
        return Session(process.workspace(run_id), source, how, run_id=run_id).up()

    process = sim.start(work)
    return process


class Running:
    def __init__(self, sim, source, *manifests):
        self.sim = sim
        assert sim.up(source, readiness=True).wait().state == "ready"
        name = sim.ledger().clusters_in_use[0].name
        self.cluster = next(one for one in sim.cloud.clusters() if one.name == name)
        self.kubectl = Kubectl(sim.cloud, self.cluster)
        self.kubectl.create(*manifests)
        sim.pass_time(60)
        self.fewest_ready = REPLICAS
        self._watching = WEB[0] in manifests

    def start(self, source, **options):
        self.process = start_update(self.sim, source, **options)
        self.process.step = self.look
        return self.process

    def look(self, what=None):
        if self._watching and self.cluster.status != "STOPPING" and not self.cluster.gone_at:
            self.fewest_ready = min(self.fewest_ready, self.kubectl.ready())

    def update(self, source, **options):
        return self.start(source, **options).wait()

    def failure(self, source, **options):
        """Return the error of an update that fails, which must leave the run in working order."""
        try:
            self.update(source, **options)
        except UpError as error:
            assert (self.sim.ledger().state, self.cluster.delete_accepted_at) == ("ready", None)
            return error
        raise AssertionError("the update succeeded")

    def when(self, condition, act):
        """Act once, at the update's first step at which the condition holds."""

        def step(what):
            self.look()
            if condition(what):
                self.process.step = self.look
                act()

        self.process.step = step

    def pools(self):
        """Return the size of each pool by its name, with `*` in place of a generated suffix."""
        found = {}
        for pool in (one for one in self.cluster.pools if one.status != "STOPPING"):
            name = pool.config.get("labels", {}).get("provision-pool", pool.name)
            found[name if name == pool.name else f"{name}*"] = pool.nodes_per_zone
        return found


@contextlib.contextmanager
def running(source=None, manifests=WEB, **scenario):
    with pool_sim(**scenario) as sim:
        yield Running(sim, source or pools(), *manifests)

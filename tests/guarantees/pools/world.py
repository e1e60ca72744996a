"""A watched world in which the calls about node pools pass before the oracle too."""

from dataclasses import replace

from provisioner.gke.transport import ErrorReply, NoReply
from tests.guarantees.oracle import TOKEN
from tests.guarantees.pools.oracle import PoolOracle
from tests.guarantees.taps import Tap, WatchedObjects
from tests.guarantees.watched import Watched


class PoolTap(Tap):
    def __init__(self, process, reads):
        super().__init__(process)
        # By path: when the process last read each pool, and what it was told.
        self._reads = reads

    def deliver(self, call, resource, body, timeout):
        began, oracle, made = self._sim.now, self._oracle, None
        name = resource.rpartition("/")[2]
        if call == "nodePools.create":
            oracle.creating_pool(self._process, resource, body["nodePool"])
            made = oracle.tries.get(body["nodePool"]["config"]["resourceLabels"].get(TOKEN))
        elif call == "nodePools.delete":
            oracle.deleting_pool(self._process, resource, self._reads.pop(resource, None))
        elif call == "operations.cancel":
            oracle.cancelling(self._process, resource)
        try:
            reply = super().deliver(call, resource, body, timeout)
        except (ErrorReply, NoReply) as error:
            if made:
                made.refusals.append(error)
            if call == "nodePools.delete" and isinstance(error, ErrorReply):
                oracle.refused_at[name] = self._sim.now
            if getattr(error, "status", None) == 404:
                self._reads.pop(resource, None)
            raise
        if call == "nodePools.get" and began >= self._reads.get(resource, (0,))[0]:
            self._reads[resource] = began, reply
        for pool in _pools_shown(call, reply):
            if pool.get("status") == "PROVISIONING":
                oracle.creating_at[pool["name"]] = self._sim.now
        return reply


def _pools_shown(call, reply):
    clusters = {"clusters.get": [reply], "clusters.list": reply.get("clusters", ())}.get(call, ())
    inside = [pool for cluster in clusters for pool in cluster.get("nodePools", ())]
    return [reply] if call == "nodePools.get" else inside


class PoolWorld(Watched):
    oracle_type, tap_type = PoolOracle, PoolTap

    def __init__(self, seed=0, **scenario):
        super().__init__(seed, **scenario)
        self.oracle = self.oracle_type(self.cloud, self.clock)
        self.objects = WatchedObjects(self.oracle)

    def new_process(self):
        process, reads = super().new_process(), {}
        process.world = replace(process.world, transport=lambda: self.tap_type(process, reads))
        return process

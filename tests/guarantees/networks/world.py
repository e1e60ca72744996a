"""A watched world in which Compute's creates, reads and deletes pass before the oracle too."""

from dataclasses import replace

from provisioner.gke.transport import ErrorReply
from tests.guarantees.networks.oracle import NetworkOracle
from tests.guarantees.taps import Tap, WatchedObjects
from tests.guarantees.watched import Watched


class NetworkTap(Tap):
    def __init__(self, process, reads):
        super().__init__(process)
        self._reads = reads

    def deliver(self, call, resource, body, timeout):
        began = self._sim.now
        if call == "compute.post":
            self._oracle.creating_part(resource, body)
        if "/aggregated/instances" in resource and "pageToken" not in resource:
            self._process.listed_vms_at = began
        if call == "compute.delete":
            self._oracle.deleting_part(self._process, resource, self._reads.pop(resource, None))
        try:
            reply = super().deliver(call, resource, body, timeout)
        except ErrorReply as error:
            if error.status == 404:
                self._reads.pop(resource, None)
            raise
        if call == "compute.get":
            self._reads[resource] = began, reply
        return reply


class NetworkWorld(Watched):
    def __init__(self, seed=0, **scenario):
        super().__init__(seed, **scenario)
        self.oracle = NetworkOracle(self.cloud, self.clock)
        self.objects = WatchedObjects(self.oracle)

    def new_process(self):
        process, reads = super().new_process(), {}
        process.world = replace(process.world, transport=lambda: NetworkTap(process, reads))
        return process

    def lose_the_state(self, **options):
        super().lose_the_state(**options)
        self.oracle.forget_ledgers()

"""Makes the calls that the questions about pools need, on a cluster that the smoke test made."""

from provisioner.gke.classification import classify
from provisioner.gke.client import CallError
from provisioner.gke.resources import Operation

DEFAULT_POOL = "default-pool"
SMALL = "e2-standard-2"
# A starved create holds its pool for about 35 minutes.
LONGEST_WAIT = 3600
_REFUSALS = ("busy", "invalid", "unknown")


class Probe:
    """`read_nodes` returns the cluster's Kubernetes nodes as JSON."""

    def __init__(self, gke, runtime, at, read_nodes, poll):
        self.gke, self.at, self.now = gke, at, runtime.now
        self._sleep, self._read_nodes, self._poll = runtime.sleep, read_nodes, poll

    def cluster(self):
        return self.gke.retry(lambda: self.gke.cluster(self.at))

    def pool(self, name):
        return self.gke.retry(lambda: self.gke.pool(self.at, name))

    def nodes(self, pool):
        label = "cloud.google.com/gke-nodepool"
        return [one for one in self._read_nodes() if one["metadata"]["labels"].get(label) == pool]

    def read_groups(self, pool, suffix=""):
        """Return Compute's description of each of a pool's instance groups that exists yet."""
        found = []
        for path in self.pool(pool).instance_groups:
            try:
                found += self.gke.compute_pages(path + suffix, tries=4)
            except CallError as error:
                if not error.not_found:
                    raise
        return found

    def create(self, name, count=0, fields=(), **config):
        config = {"machineType": SMALL, "diskSizeGb": 50, **config}
        pool = {"name": name, "initialNodeCount": count, "config": config, **dict(fields)}
        return Operation(self.gke.send("nodePools.create", self.at.path, {"nodePool": pool}))

    def change(self, call, pool, **body):
        return Operation(self.gke.send(f"nodePools.{call}", self.at.pool_path(pool), body))

    def delete(self, pool):
        return self.gke.delete_pool(self.at, pool)

    def refresh(self, operation):
        return self.gke.retry(lambda: self.gke.operation(self.at, operation.name))

    def polls(self, limit=LONGEST_WAIT):
        """Yield the seconds that have passed, once for each poll within `limit`."""
        began = self.now()
        while (age := self.now() - began) <= limit:
            yield age
            self._sleep(self._poll)

    def finish(self, operation):
        """Wait for an operation, and return it as it ended."""
        for _ in self.polls():
            if (operation := self.refresh(operation)).done:
                return operation
        raise TimeoutError(f"{operation.name} has not ended.")

    def succeed(self, operation):
        """Wait for an operation that later questions depend on, and return the seconds it took."""
        began = self.now()
        if "error" in (ended := self.finish(operation)).json:
            raise CallError(classify(ended.json), refused=False)
        return self.now() - began

    def accepts(self, request):
        """Tell whether GKE takes a request. Raise an error that is no answer, such as for quota."""
        try:
            request()
        except CallError as error:
            if error.status != 400 or error.error_class not in _REFUSALS:
                raise
            return False
        return True

    def wait_until_idle(self):
        """Wait for every operation on the cluster, including any whose reply was lost."""
        for operation in self.gke.retry(lambda: self.gke.operations(self.at.parent)):
            link = operation.json.get("targetLink", "")
            if f"/clusters/{self.at.name}/" in f"{link}/" and not operation.done:
                self.finish(operation)

    def remove_added_pools(self):
        self.wait_until_idle()
        for pool in self.cluster().pools:
            if pool.name != DEFAULT_POOL:
                self.succeed(self.gke.retry(lambda name=pool.name: self.delete(name)))

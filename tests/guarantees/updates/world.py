"""A cluster in use, where every change to a pool is judged by what the emulator knows."""

import json
from dataclasses import replace

from tests.support.pools import DURATIONS
from tests.support.updates import LEAST_READY
from tests.support.virtual import Sim, Wire
from tests.support.virtual_kube import Kubectl

STRANGER = "manual"
_CHANGES = ("nodePools.delete", "nodePools.setSize", "nodePools.setAutoscaling", "nodePools.update")


class Tap(Wire):
    def deliver(self, call, resource, body, timeout):
        self._process.sim.judge(call, resource, body)
        return super().deliver(call, resource, body, timeout)


class UpdateWorld(Sim):
    """Leaving its `with` block fails if a promise was broken."""

    def __init__(self, **scenario):
        durations = {**DURATIONS, "pool_create": "30s", "pool_delete": "20s"}
        super().__init__(durations=durations, **scenario)
        self.cluster = self.kubectl = None
        self.strangers, self.violations = set(), []
        # The story has started a `down`, after which anything of the run's may go.
        self.ending = False

    def __exit__(self, kind, *exception):
        super().__exit__()
        assert not self.violations, "\n".join(self.violations[:5])

    def new_process(self):
        process = super().new_process()
        process.world = replace(process.world, transport=lambda: Tap(process))
        process.step = self.look
        return process

    def put_to_use(self, strangers, *manifests):
        """Add a pool by hand and the workloads, and begin to judge."""
        (cluster,) = self.cloud.clusters()
        taints = [{"key": STRANGER, "value": "yes", "effect": "NO_SCHEDULE"}]
        pool = {"name": STRANGER, "initialNodeCount": 1, "config": {"taints": taints}}
        self.cloud.handle("POST", f"/v1/{cluster.path}/nodePools", {"nodePool": pool})
        kubectl = Kubectl(self.cloud, cluster)
        kubectl.create(*manifests)
        self.pass_time(120)
        self.cluster, self.kubectl, self.strangers = cluster, kubectl, {STRANGER, *strangers}

    def require(self, condition, what):
        if not condition:
            self.violations.append(f"{self.now:.0f}: {what}")

    def look(self, what=""):
        """Check the cluster after each write to Kubernetes."""
        if self.ending or not what.startswith("after kubernetes."):
            return
        self.require(self.kubectl.ready() >= LEAST_READY, "too few Pods are ready")
        for pool in map(self.cluster.pool, self.cordoned_pools()):
            self.require(pool.name not in self.strangers, f"{pool.name} is cordoned")
            grows = pool.body.get("autoscaling", {}).get("enabled")
            if what == "after kubernetes.evict" and pool.status != "PROVISIONING":
                self.require(not grows, f"{pool.name} is being drained, and may grow back")

    def cordoned_pools(self):
        nodes = self.kubectl.nodes()
        labels = (nodes[name]["metadata"]["labels"] for name in self.kubectl.cordoned())
        return {one["cloud.google.com/gke-nodepool"] for one in labels}

    def judge(self, call, resource, body):
        if self.cluster is None:
            return
        name = resource.rpartition("/")[2]
        if call in _CHANGES:
            # A create that blocks the delete of our own cluster has its other pools deleted.
            with_cluster = self.ending and "default-pool" not in self.strangers
            self.require(name not in self.strangers or with_cluster, f"{call} on {name}")
        if call == "nodePools.create":
            token = body["nodePool"]["config"]["resourceLabels"]["provision-token"]
            stored = json.loads(self.objects["runs/run.json"][0])["resources"]
            recorded = any(one["token"] == token and one["sends"] for one in stored)
            self.require(recorded, f"{body['nodePool']['name']} was sent before it was recorded")
        if call == "nodePools.delete" and not self.ending:
            self.require(name not in self.kubectl.pools_in_use(), f"{name} goes with workloads")
        if call == "clusters.delete":
            self.require(self.ending and "default-pool" not in self.strangers, f"{name} is deleted")

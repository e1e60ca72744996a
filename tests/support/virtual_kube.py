"""The emulator's Kubernetes API as a `Kube` in virtual time, with no socket or thread."""

from pydantic_core import to_json

from provisioner.emulator.gke.control_planes import unserved_endpoint
from provisioner.emulator.kubernetes.api import KubernetesApi
from provisioner.emulator.locations import setting_for
from provisioner.emulator.scenario.model import Health
from provisioner.health import Kube, KubeError
from tests.support.workloads import PATHS

LATENCY = 0.1


def health_of(cloud, cluster):
    return setting_for(cloud.scenario.kubernetes.locations, cluster.location) or Health()


def ask_kubernetes(cloud, cluster, method, target, body=b""):
    """Return the reply of a cluster's API, at once. All of a cloud's clients share that API."""
    apis = vars(cloud).setdefault("kubernetes_apis", {})
    if cluster not in apis:
        apis[cluster] = KubernetesApi(cluster, health_of(cloud, cluster), cloud._clock)
    cloud.advance()
    return apis[cluster].handle(method, target, body, {"Authorization": "Bearer dummy"})


def virtual_kube(cloud, runtime, server, *, away_while_reconciling=False, reach=lambda what: None):
    """Return a client for the cluster whose URL is `server`. Each call takes 0.1 s.

    `reach` is called before and after each write.
    """
    [cluster] = (one for one in cloud.history if server == f"https://{unserved_endpoint(one)}")
    health = health_of(cloud, cluster)

    def send(method, target, body, timeout):
        runtime.sleep(min(LATENCY, timeout))
        if timeout < LATENCY:
            raise KubeError("the reply timed out", "slow")
        cloud.advance()
        away = away_while_reconciling and cluster.status == "RECONCILING"
        if away or health.refuse_connections or cluster.gone_at is not None:
            raise KubeError("Connection refused", "unreachable")
        reply = ask_kubernetes(cloud, cluster, method, target, body)
        return reply.status, reply.body if isinstance(reply.body, bytes) else to_json(reply.body)

    def read(target, timeout):
        return send("GET", target, b"", timeout)

    def write(method, target, body, timeout):
        call = "kubernetes.evict" if method == "POST" else "kubernetes.patch"
        reach(f"before {call}")
        answer = send(method, target, body, timeout)
        reach(f"after {call}")
        return answer

    return Kube(server, read, clock=runtime.now, writer=write)


class Kubectl:
    """A user's access to one cluster. It takes no time."""

    def __init__(self, cloud, cluster):
        self.cloud, self.cluster = cloud, cluster

    def ask(self, method, target, body=b""):
        reply = ask_kubernetes(self.cloud, self.cluster, method, target, body)
        assert reply.status < 300, reply.body
        return reply.body

    def create(self, *manifests):
        for manifest in manifests:
            self.ask("POST", PATHS[manifest["kind"]], to_json(manifest))

    def delete(self, kind, name):
        self.ask("DELETE", f"{PATHS[kind]}/{name}")

    def cordon(self, node):
        self.ask("PATCH", f"/api/v1/nodes/{node}", to_json({"spec": {"unschedulable": True}}))

    def nodes(self):
        return {one["metadata"]["name"]: one for one in self.ask("GET", "/api/v1/nodes")["items"]}

    def cordoned(self):
        return [name for name, node in self.nodes().items() if node["spec"].get("unschedulable")]

    def pools_in_use(self, namespace=None):
        """Return the pools that have a Pod which is no DaemonSet's."""
        nodes = self.nodes()
        return {
            nodes[pod["spec"]["nodeName"]]["metadata"]["labels"]["cloud.google.com/gke-nodepool"]
            for pod in self.ask("GET", "/api/v1/pods")["items"]
            if "nodeName" in pod["spec"] and namespace in (None, pod["metadata"]["namespace"])
            if pod["metadata"].get("ownerReferences", [{}])[0].get("kind") != "DaemonSet"
        }

    def ready(self, deployment="web"):
        status = self.ask("GET", f"{PATHS['Deployment']}/{deployment}")["status"]
        return status.get("readyReplicas", 0)

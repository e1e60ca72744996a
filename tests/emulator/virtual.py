"""A Cloud on a clock that the test moves, with short ways to call it."""

from urllib.parse import urlencode

from provisioner.emulator import Cloud
from provisioner.emulator.kubernetes.nodes import nodes
from provisioner.emulator.scenario.model import Health
from tests.support.discovery import check_reply

ZONE = "us-central1-a"
START = 1_700_000_000.0
HOUR = 3600
REGION = "regions/us-central1"
POOL = "clusters/c/nodePools/extra"


class VirtualCloud(Cloud):
    def __init__(self, **scenario):
        self.now = START
        super().__init__(scenario, clock=lambda: self.now)

    def wait(self, seconds):
        self.now += seconds

    def gke(self, method, path, body=None, location=ZONE, project="p"):
        return self.handle(method, f"/v1/projects/{project}/locations/{location}/{path}", body)

    def create(self, name="c", location=ZONE, project="p", **fields):
        nodes = {} if "nodePools" in fields else {"initialNodeCount": 1}
        body = {"cluster": {"name": name, **nodes, **fields}}
        return self.gke("POST", "clusters", body, location, project)

    def get(self, name="c", location=ZONE):
        return self.gke("GET", f"clusters/{name}", location=location)

    def delete(self, name="c", location=ZONE):
        return self.gke("DELETE", f"clusters/{name}", location=location)

    def create_pool(self, name="extra", count=1, fields=(), **config):
        pool = {"name": name, "initialNodeCount": count, "config": config, **dict(fields)}
        return self.gke("POST", "clusters/c/nodePools", {"nodePool": pool})

    def pool(self, name="extra"):
        return self.gke("GET", f"clusters/c/nodePools/{name}").body

    def counts(self, pool="extra"):
        """Return how many VMs a pool of one zone should have, and how many run."""
        (url,) = self.pool(pool)["instanceGroupUrls"]
        group = self.compute("GET", url).body
        return group["targetSize"], group["currentActions"]["none"]

    def nodes(self, pool="extra"):
        return [
            node
            for node in nodes(self.clusters()[0], Health())
            if node["metadata"]["labels"]["cloud.google.com/gke-nodepool"] == pool
        ]

    def poll(self, started):
        operation = started.body
        return self.gke("GET", f"operations/{operation['name']}", location=operation["zone"]).body

    def finish(self, started):
        self.wait(HOUR)
        return self.poll(started)

    def compute(self, method, path, body=None, **query):
        """Call Compute in project p, and check the reply against the discovery document."""
        path = path.rpartition("projects/p/")[2]
        target = f"/compute/v1/projects/p/{path}".rstrip("/") + f"?{urlencode(query)}"
        reply = self.handle(method, target, body)
        self.wait(reply.delay)
        check_reply(method, target, reply.status, reply.body)
        return reply

    def settle(self, started):
        """Wait for a Compute operation, and return its error, if any."""
        assert started.status == 200, started.body
        done = self.compute("POST", f"{started.body['selfLink']}/wait").body
        assert done["status"] == "DONE"
        return done["error"]["errors"][0] if "error" in done else None

    def make(self, collection, name, **fields):
        assert self.settle(self.compute("POST", collection, {"name": name, **fields})) is None
        return self.compute("GET", f"{collection}/{name}").body

    def make_network(self):
        """Make the custom network `net`, with the subnet `sub` in us-central1."""
        self.make("global/networks", "net", autoCreateSubnetworks=False)
        self.make(f"{REGION}/subnetworks", "sub", network="net", ipCidrRange="10.0.0.0/24")

    def list_errors(self, group_url):
        path = group_url.removeprefix("https://www.googleapis.com")
        return self.handle("GET", f"{path}/listErrors")


def with_cluster(**scenario):
    cloud = VirtualCloud(**scenario)
    cloud.add_cluster("p", ZONE, "c")
    return cloud


def reason(reply):
    return reply.status, reply.body["error"]["errors"][0]["reason"]


def refusal(reply):
    return reply.status, reply.body["error"]["message"]

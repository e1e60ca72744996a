"""What the tests of networks share."""

from tests.support.meddling import spec
from tests.support.runs import C
from tests.support.virtual import PROJECT

PORTS = {"allow": ["tcp:30000-32767", "icmp"], "source_ranges": ["203.0.113.0/24"]}
WEBHOOKS = {"allow": ["tcp:8443"], "source_ranges": ["control-plane"]}
_SCOPES = {
    **dict.fromkeys(("instances", "networkEndpointGroups", "instanceGroups"), "zones/{}-f"),
    **dict.fromkeys(("routers", "subnetworks", "addresses"), "regions/{}"),
    **dict.fromkeys(("vpnGateways", "targetVpnGateways"), "regions/{}"),
}
_IN_A_NETWORK = {*_SCOPES, "firewalls", "routes"} - {"instances"}


def private(**keys):
    """Two private clusters with a network, NAT and rules, whose fallback is in another region."""
    usual = {"count": 2, "create_network": True, "nat": True, "private_nodes": True}
    return spec(**usual | {"firewall": [PORTS, WEBHOOKS], "retry_locations": [C]} | keys)


def made(sim, collection=None):
    """Return what clients have created in Compute, and still exists."""
    found = (one for one in sim.cloud.compute_resources() if one.made_by == "client")
    return [one for one in found if collection in (None, one.collection)]


def left(sim):
    return [one.name for one in (*sim.cloud.clusters(), *sim.cloud.compute_resources())]


def strangers_rule(sim, name, **body):
    sim.cloud.add_compute_resource(f"projects/{PROJECT}/global/firewalls/{name}", body)


class Neighbour:
    """Somebody else, who puts things into and in front of the run's own network."""

    def __init__(self, sim):
        self._cloud, self.network = sim.cloud, made(sim, "networks")[0]
        self.subnet = next(iter(made(sim, "subnetworks")), None)

    def add(self, collection, name, scope=None, age=0, **body):
        region = self.subnet.scope.removeprefix("regions/") if self.subnet else "us-central1"
        scope = scope or _SCOPES.get(collection, "global").format(region)
        if collection in _IN_A_NETWORK:
            body.setdefault("network", self.network.name)
        body = {key: value for key, value in body.items() if value is not None}
        path = f"projects/{PROJECT}/{scope}/{collection}/{name}"
        return self._cloud.add_compute_resource(path, body, age=age)

    def rule(self, name):
        return self.add("firewalls", name)

    def vm(self, name):
        return self.add("instances", name, networkInterfaces=[{"network": link(self.network)}])

    def plumbing(self):
        """Add one of each sort that can be in a network, with an internal load balancer."""
        subnet = {"subnetwork": link(self.subnet)}
        address = self.add("addresses", "vip", network=None, address="10.128.0.9", **subnet)
        group = self.add("instanceGroups", "pool", **subnet)
        region = self.subnet.scope
        service = self.add("backendServices", "ilb", region, backends=[{"group": link(group)}])
        front = {"backendService": link(service), "IPAddress": "10.128.0.9", **subnet}
        rule = self.add("forwardingRules", "ilb", region, network=self.network.name, **front)
        route = self.add("routes", "through-ilb", nextHopIlb=link(rule))
        proxies = self.add("subnetworks", "proxy-only", ipCidrRange="172.20.0.0/23")
        return [address, group, service, rule, route, proxies, self.add("routers", "their-nat")]

    def balancer(self, name, groups=(), services=(), certificates=None, address=None, age=0):
        """Add an external one. Like a Gateway, it has a backend with no group for its 404s."""
        group, check = self.add("networkEndpointGroups", name), self.add("healthChecks", name)
        backends = [{"group": one} for one in (link(group), *groups)]
        service = self.add("backendServices", name, backends=backends, healthChecks=[link(check)])
        fallback = self.add("backendServices", f"{name}-404")
        paths = [{"defaultService": one} for one in (link(service), *services)]
        paths = self.add(
            "urlMaps", name, age=age, defaultService=link(fallback), pathMatchers=paths
        )
        proxy = self.add(
            "targetHttpsProxies", name, urlMap=link(paths), sslCertificates=certificates
        )
        rule = self.add("forwardingRules", name, target=link(proxy), IPAddress=address)
        return [group, check, service, fallback, paths, proxy, rule]


def link(resource):
    return resource.body["selfLink"]

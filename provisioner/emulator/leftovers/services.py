"""Makes the L4 load balancers and endpoint groups that GKE's controllers create for Services."""

from __future__ import annotations

from dataclasses import replace

from provisioner.emulator.gke.identity import short_hash
from provisioner.emulator.leftovers.maker import NAMESPACE, Maker
from provisioner.emulator.wire import Json

HEALTH_CHECKERS = ["130.211.0.0/22", "35.191.0.0/16"]
_ANYWHERE = ["0.0.0.0/0"]


def legacy_l4(maker: Maker) -> None:
    _target_pool_balancer(maker, "web", own_address=True)


def reserved_address(maker: Maker) -> None:
    """Make an address that a person reserved, and the cluster's load balancer that uses it."""
    name = f"shop-{maker.identity.hex('shop', 6)}"
    maker.add(maker.region, "addresses", name, 3600, address=maker.ip_address("shop"))
    _target_pool_balancer(replace(maker, stranger=False), "shop", own_address=False)


def legacy_internal_l4(maker: Maker) -> None:
    name, about = _legacy_name(maker, "internal"), _legacy_description("internal")
    shared = f"k8s-{maker.identity.ingress_uid}-node"
    check = maker.add("global", "healthChecks", shared, type="HTTP")
    _internal_balancer(maker, name, name, about, instance_group(maker), check)
    maker.add_firewall(f"k8s-fw-{name}", _ANYWHERE, "80", about)
    maker.add_firewall(f"{shared}-hc", HEALTH_CHECKERS, "10256", "")


def l4(maker: Maker) -> None:
    add_service(maker, "api", "LoadBalancer")
    cluster_hash = short_hash(maker.identity.kube_system_uid)
    stem = f"{cluster_hash}-{NAMESPACE}-api-{short_hash(maker.identity.uid('services/api'))}"
    about = {"networking.gke.io/service-name": f"{NAMESPACE}/api"}
    shared = f"k8s2-{cluster_hash}-l4-shared-hc"
    check = maker.add("global", "healthChecks", shared, type="HTTP")
    group = endpoint_group(maker, "api", f"k8s2-{stem}", "GCE_VM_IP")
    _internal_balancer(maker, f"k8s2-tcp-{stem}", f"k8s2-{stem}", about, group, check)
    maker.add_firewall(f"k8s2-{stem}", _ANYWHERE, "80", about)
    maker.add_firewall(f"{shared}-fw", HEALTH_CHECKERS, "10256", "")


def dual_stack_l4(maker: Maker) -> None:
    """Make an external load balancer that has a forwarding rule for each IP family."""
    name, cluster_hash = _legacy_name(maker, "dual"), short_hash(maker.identity.kube_system_uid)
    stem = f"k8s2-{cluster_hash}-{NAMESPACE}-dual-{short_hash(maker.identity.uid('services/dual'))}"
    about = {"networking.gke.io/service-name": f"{NAMESPACE}/dual"}
    common: Json = {"description": about, "loadBalancingScheme": "EXTERNAL"}
    check = maker.add(maker.region, "healthChecks", f"k8s2-{cluster_hash}-l4-shared-hc")
    backends: Json = {"backends": [{"group": instance_group(maker)}], "healthChecks": [check]}
    common["backendService"] = maker.add(
        maker.region, "backendServices", stem, **common, **backends
    )
    maker.add(maker.region, "forwardingRules", name, IPAddress=maker.ip_address("dual"), **common)
    # An external IPv6 address comes from the range of the cluster's subnet.
    ipv6: Json = {"ipVersion": "IPV6", "subnetwork": maker.subnet["subnetwork"]}
    maker.add(maker.region, "forwardingRules", f"{name}-ipv6", **ipv6, **common)
    maker.add_firewall(stem, _ANYWHERE, "80", about)
    maker.add_firewall(f"{stem}-ipv6", ["::/0"], "80", about)


def neg(maker: Maker) -> None:
    """Make two standalone groups: one with a generated name, and one with the user's own."""
    add_service(maker, "standalone", "ClusterIP")
    endpoint_group(maker, "standalone", backend_name(maker, "standalone"))
    add_service(maker, "named", "ClusterIP")
    endpoint_group(maker, "named", f"my-endpoints-{maker.identity.hex('named', 6)}")


def add_service(maker: Maker, name: str, kind: str) -> str:
    """Add a Service, and return its UID."""
    uid = maker.identity.uid(f"services/{name}")
    service: Json = {
        "metadata": {"name": name, "namespace": NAMESPACE, "uid": uid},
        "spec": {"type": kind, "ports": [{"port": 80, "protocol": "TCP"}]},
    }
    if kind == "LoadBalancer":
        service["status"] = {"loadBalancer": {"ingress": [{"ip": maker.ip_address(name)}]}}
    else:
        # The emulator makes these only to be the backends of endpoint groups.
        service["metadata"]["annotations"] = {"cloud.google.com/neg-status": "{}"}
    maker.add_object("services", service)
    return uid


def backend_name(maker: Maker, service: str) -> str:
    unique = maker.identity.hex(f"backends/{service}", 8)
    return f"k8s1-{maker.identity.ingress_uid[:8]}-{NAMESPACE}-{service}-80-{unique}"


def endpoint_group(maker: Maker, service: str, name: str, kind: str = "GCE_VM_IP_PORT") -> str:
    about = {
        "cluster-uid": maker.identity.kube_system_uid,
        "namespace": NAMESPACE,
        "service-name": service,
        "port": "80",
    }
    body = {"description": about, "networkEndpointType": kind, "size": 0, **maker.subnet}
    return maker.add(maker.zone, "networkEndpointGroups", name, **body)


def instance_group(maker: Maker) -> str:
    name = f"k8s-ig--{maker.identity.ingress_uid}"
    return maker.add(maker.zone, "instanceGroups", name, size=0, **maker.subnet)


def _legacy_name(maker: Maker, service: str) -> str:
    return f"a{add_service(maker, service, 'LoadBalancer').replace('-', '')}"[:32]


def _legacy_description(service: str) -> Json:
    return {"kubernetes.io/service-name": f"{NAMESPACE}/{service}"}


def _target_pool_balancer(maker: Maker, service: str, own_address: bool) -> None:
    name, about = _legacy_name(maker, service), _legacy_description(service)
    address, shared = maker.ip_address(service), f"k8s-{maker.identity.ingress_uid}-node"
    if own_address:
        maker.add(maker.region, "addresses", name, description=about, address=address)
    check = maker.add("global", "httpHealthChecks", shared, port=10256, requestPath="/healthz")
    pool = maker.add(maker.region, "targetPools", name, description=about, healthChecks=[check])
    maker.add(
        maker.region,
        "forwardingRules",
        name,
        description=about,
        IPAddress=address,
        loadBalancingScheme="EXTERNAL",
        target=pool,
    )
    maker.add_firewall(f"k8s-fw-{name}", _ANYWHERE, "80", about)
    cluster = {"kubernetes.io/cluster-id": maker.identity.ingress_uid}
    maker.add_firewall(f"{shared}-http-hc", HEALTH_CHECKERS, "10256", cluster)


def _internal_balancer(
    maker: Maker, rule: str, backend: str, about: Json, group: str, check: str
) -> None:
    common: Json = {"description": about, "loadBalancingScheme": "INTERNAL"}
    backends: Json = {"backends": [{"group": group}], "healthChecks": [check]}
    service = maker.add(maker.region, "backendServices", backend, **common, **backends)
    frontend = {"backendService": service, **common, **maker.subnet}
    maker.add(maker.region, "forwardingRules", rule, **frontend)

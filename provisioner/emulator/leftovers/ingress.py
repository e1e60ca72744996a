"""Makes the HTTP load balancers that GKE's controllers create for an Ingress and a Gateway."""

from __future__ import annotations

from provisioner.emulator.gke.identity import short_hash
from provisioner.emulator.leftovers.maker import NAMESPACE, Maker
from provisioner.emulator.leftovers.services import (
    HEALTH_CHECKERS,
    add_service,
    backend_name,
    endpoint_group,
    instance_group,
)
from provisioner.emulator.wire import Json


def ingress(maker: Maker) -> None:
    identity = maker.identity
    stem = f"{short_hash(identity.kube_system_uid)}-{NAMESPACE}-site-{identity.hex('site', 8)}"
    about: Json = {"description": {"kubernetes.io/ingress-name": f"{NAMESPACE}/site"}}
    site = _endpoint_backend(maker, "site", backend_name(maker, "site"))
    fallback = _backend(maker, f"k8s-be-30080--{identity.ingress_uid}", instance_group(maker))
    paths = [{"name": "site", "defaultService": site}]
    url_map = maker.add(
        "global", "urlMaps", f"k8s2-um-{stem}", defaultService=fallback, pathMatchers=paths
    )
    certificates = [maker.add("global", "sslCertificates", f"k8s2-cr-{stem}")]
    if brought := maker.inventory.by_path.get(_certificate_path(maker)):
        certificates.append(brought.body["selfLink"])
    about_proxy = about | {"urlMap": url_map}
    plain = maker.add("global", "targetHttpProxies", f"k8s2-tp-{stem}", **about_proxy)
    secure = maker.add(
        "global",
        "targetHttpsProxies",
        f"k8s2-ts-{stem}",
        sslCertificates=certificates,
        **about_proxy,
    )
    address = maker.ip_address("site")
    maker.add("global", "addresses", f"k8s2-fr-{stem}", address=address)
    frontend = about | {"IPAddress": address, "loadBalancingScheme": "EXTERNAL"}
    maker.add("global", "forwardingRules", f"k8s2-fr-{stem}", target=plain, **frontend)
    maker.add("global", "forwardingRules", f"k8s2-fs-{stem}", target=secure, **frontend)
    name = f"k8s-fw-l7--{identity.ingress_uid}"
    maker.add_firewall(name, HEALTH_CHECKERS, "30000-32767", "GCE L7 firewall rule")


def certificate(maker: Maker) -> None:
    """Make a certificate that a person uploaded. The cluster's Ingress, if any, then uses it."""
    maker.add("global", "sslCertificates", _certificate_path(maker).rpartition("/")[2], 3600)


def gateway(maker: Maker) -> None:
    identity = maker.identity
    prefix = f"gkegw1-{short_hash(identity.uid('gateways'))[:4]}"
    name = f"{prefix}-{NAMESPACE}-edge-{identity.hex('edge', 12)}"
    backend = _endpoint_backend(maker, "edge", name)
    url_map = maker.add("global", "urlMaps", name, defaultService=backend)
    proxy = maker.add("global", "targetHttpProxies", name, urlMap=url_map)
    scheme = "EXTERNAL_MANAGED"
    maker.add("global", "forwardingRules", name, target=proxy, loadBalancingScheme=scheme)
    # A real rule may have no target tags, and then nothing in it names the cluster.
    rule = f"{prefix}-l7-{maker.cluster.network}-global"
    maker.add_firewall(rule, HEALTH_CHECKERS, "0-65535", "", tagged=False)


def _certificate_path(maker: Maker) -> str:
    name = f"site-certificate-{maker.identity.hex('certificate', 6)}"
    return f"projects/{maker.cluster.project}/global/sslCertificates/{name}"


def _endpoint_backend(maker: Maker, service: str, name: str) -> str:
    add_service(maker, service, "ClusterIP")
    return _backend(maker, name, endpoint_group(maker, service, backend_name(maker, service)))


def _backend(maker: Maker, name: str, group: str) -> str:
    check = maker.add("global", "healthChecks", name, type="HTTP")
    backends = [{"group": group}]
    return maker.add("global", "backendServices", name, backends=backends, healthChecks=[check])

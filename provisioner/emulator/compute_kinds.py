"""Lists the kinds of Compute resource that the emulator serves, and the name of each call."""

from __future__ import annotations

from typing import NamedTuple


class Kind(NamedTuple):
    singular: str
    # For each type of scope that the kind has, its name in permissions and calls.
    names: dict[str, str]

    @property
    def aggregated(self) -> bool:
        return set(self.names) != {"global"}


def _global_or_regional(singular: str) -> Kind:
    regional = f"region{singular[0].upper()}{singular[1:]}"
    return Kind(singular, {"global": _plural(singular), "regions": _plural(regional)})


def _plural(singular: str) -> str:
    return f"{singular[:-1]}ies" if singular.endswith("y") else f"{singular}s"


# By the collection, as it is spelled in paths.
KINDS = {
    "networks": Kind("network", {"global": "networks"}),
    "subnetworks": Kind("subnetwork", {"regions": "subnetworks"}),
    "firewalls": Kind("firewall", {"global": "firewalls"}),
    "routers": Kind("router", {"regions": "routers"}),
    "routes": Kind("route", {"global": "routes"}),
    "disks": Kind("disk", {"zones": "disks", "regions": "disks"}),
    "snapshots": Kind("snapshot", {"global": "snapshots"}),
    "addresses": Kind("address", {"regions": "addresses", "global": "globalAddresses"}),
    "forwardingRules": Kind(
        "forwardingRule", {"regions": "forwardingRules", "global": "globalForwardingRules"}
    ),
    "targetPools": Kind("targetPool", {"regions": "targetPools"}),
    "targetHttpProxies": _global_or_regional("targetHttpProxy"),
    "targetHttpsProxies": _global_or_regional("targetHttpsProxy"),
    "urlMaps": _global_or_regional("urlMap"),
    "sslCertificates": _global_or_regional("sslCertificate"),
    "backendServices": _global_or_regional("backendService"),
    "healthChecks": _global_or_regional("healthCheck"),
    "httpHealthChecks": Kind("httpHealthCheck", {"global": "httpHealthChecks"}),
    "instanceGroups": Kind("instanceGroup", {"zones": "instanceGroups"}),
    "networkEndpointGroups": Kind("networkEndpointGroup", {"zones": "networkEndpointGroups"}),
    "instances": Kind("instance", {"zones": "instances"}),
    "vpnGateways": Kind("vpnGateway", {"regions": "vpnGateways"}),
    "targetVpnGateways": Kind("targetVpnGateway", {"regions": "targetVpnGateways"}),
}
_INSERTABLE = ("networks", "subnetworks", "firewalls", "routers")
_OPERATIONS = {"global": "global", "regions": "region", "zones": "zone"}


def _calls() -> dict[tuple[str, str, str], str]:
    calls = {("PATCH", "regions", "routers/*"): "routers.patch"}
    for collection, kind in KINDS.items():
        for scope, name in kind.names.items():
            calls["GET", scope, collection] = f"{name}.list"
            calls["GET", scope, f"{collection}/*"] = f"{name}.get"
            calls["DELETE", scope, f"{collection}/*"] = f"{name}.delete"
            if collection in _INSERTABLE:
                calls["POST", scope, collection] = f"{name}.insert"
        if kind.aggregated:
            calls["GET", "aggregated", collection] = f"{collection}.aggregatedList"
    for scope, prefix in _OPERATIONS.items():
        calls["GET", scope, "operations/*"] = f"{prefix}Operations.get"
        calls["POST", scope, "operations/*/wait"] = f"{prefix}Operations.wait"
    return calls


# By method, type of scope and the rest of the path, in which `*` stands for a name.
RESOURCE_CALLS = _calls()

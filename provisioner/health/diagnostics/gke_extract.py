"""Picks the fields of GKE's operation and cluster that explain a failure and are safe to show."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from provisioner.health.client.kube import Json
from provisioner.health.redaction import one_line
from provisioner.nested import dig

_MAX_ITEMS = 50


def _fields(names: str, **nested: Json) -> Json:
    return {**dict.fromkeys(names.split()), **nested}


_CONDITION = _fields("code canonicalCode message")
_MAX_PODS = _fields("maxPodsPerNode")
# An allow-list, because the API gains fields, and holds keys and start-up scripts already.
_ALLOWED = {
    "operation": _fields(
        "name operationType status statusMessage detail startTime endTime",
        error=_fields("code message"),
        clusterConditions=_CONDITION,
        nodepoolConditions=_CONDITION,
        progress=_fields("status", metrics=_fields("name intValue")),
    ),
    "cluster": _fields(
        "name location locations status statusMessage createTime currentMasterVersion"
        " currentNodeCount network subnetwork clusterIpv4Cidr",
        conditions=_CONDITION,
        autopilot=_fields("enabled"),
        releaseChannel=_fields("channel"),
        defaultMaxPodsConstraint=_MAX_PODS,
        privateClusterConfig=_fields("enablePrivateNodes enablePrivateEndpoint"),
        masterAuthorizedNetworksConfig=_fields("enabled"),
        controlPlaneEndpointsConfig={
            "ipEndpointsConfig": _fields(
                "enablePublicEndpoint", authorizedNetworksConfig=_fields("enabled")
            )
        },
        nodePools=_fields(
            "name status statusMessage version initialNodeCount locations",
            conditions=_CONDITION,
            maxPodsConstraint=_MAX_PODS,
            autoscaling=_fields("enabled minNodeCount maxNodeCount"),
            config=_fields(
                "machineType diskType diskSizeGb imageType spot preemptible",
                taints=_fields("key effect"),
            ),
        ),
    ),
}


def extract(gke: Mapping[str, Any]) -> Json:
    kept: Json = _only_allowed(gke, _ALLOWED)
    return kept


def status_messages(kept: Json) -> list[str]:
    """Return each distinct message, since GKE repeats some and puts others in only one place."""
    operation, cluster = kept.get("operation") or {}, kept.get("cluster") or {}
    messages = [dig(operation, "error", "message"), operation.get("detail")]
    for holder in (operation, cluster, *cluster.get("nodePools", ())):
        messages.append(holder.get("statusMessage"))
        for name in ("clusterConditions", "nodepoolConditions", "conditions"):
            messages += [each.get("message") for each in holder.get(name, ())]
    return list(dict.fromkeys(filter(None, messages)))


def _only_allowed(value: Any, allowed: Json | None) -> Any:
    if isinstance(value, list):
        return [_only_allowed(item, allowed) for item in value[:_MAX_ITEMS]]
    if isinstance(value, Mapping):
        fields = (allowed or {}).items()
        return {
            name: _only_allowed(value[name], inner) for name, inner in fields if value.get(name)
        }
    return one_line(value, limit=2000) if isinstance(value, str) else value

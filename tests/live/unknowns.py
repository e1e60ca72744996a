"""Reads from a smoke test's calls what Google's documentation leaves open.

Each answer is made of fixed words, counts and durations, so that it can be published.
"""

import base64
import re
from collections import defaultdict
from dataclasses import dataclass

from provisioner.gke.resources import epoch_seconds

NOT_SEEN = "not seen"
# These would need another cluster, or a request that the product never sends.
NOT_TRIED = (
    "Whether an Autopilot cluster's stockout shows early",
    "What becomes of a Rapid-only version that is asked for with no channel",
    "Whether Compute deletes by id, and how it answers a repeated requestId",
    "Whether a webhook needs the control-plane rule where there is no master range",
    "Whether GKE removes snapshots, Gateways and later nodes' routes",
    "Whether a Gateway's parts name their cluster",
    "How long a cluster without nodes takes to create",
    "How capacityWaitDuration, bestEffortProvisioning and live updates of a pool behave",
)
_STOCKOUT = re.compile("STOCKOUT|RESOURCE_POOL_EXHAUSTED|enough resources")


@dataclass(frozen=True)
class Exchange:
    at: float
    call: str
    resource: str
    status: int
    reply: dict


def answers(exchanges, leftovers):
    """Yield each question with what the run showed of it."""
    reads = [one for one in exchanges if one.call == "clusters.get"]
    clusters = [one.reply for one in reads if one.reply.get("status") == "RUNNING"]
    creates = [one.at for one in exchanges if one.call == "clusters.create"]

    def after_create(found):
        ages = (one.at - max(at for at in creates if at <= one.at) for one in found)
        return next((f"after {age:.0f} s" for age in ages), NOT_SEEN)

    creating = [one for one in reads if one.reply.get("status") == "PROVISIONING"]
    errors = [one for one in exchanges if "/listErrors" in one.resource]
    yield "A cluster can be read at the first try", _every(one.status == 200 for one in reads[:1])
    yield "Instance groups show during the create", after_create(_saying(creating, "instanceGroup"))
    yield "A stockout shows in conditions", after_create(_saying(creating, _STOCKOUT))
    yield "A stockout shows in listErrors", after_create(_saying(errors, _STOCKOUT))
    yield (
        "A private cluster has a master range",
        _every("masterIpv4CidrBlock" in one.get("privateClusterConfig", {}) for one in clusters),
    )
    routers = _resources(exchanges, "router")
    yield "A router's insert keeps its NAT", _every(bool(one.get("nats")) for one in routers)
    by_id = (one for one in exchanges if re.search(r"/networks/\d+$", one.resource))
    yield "A network can be read by its id", _every(one.status == 200 for one in by_id)
    yield "Characters of a cluster's name in its node tag", _tag_length(exchanges, clusters)
    labels = [one.get("labels", {}) for one in _resources(exchanges, "disk")]
    ids = {_base32(one["id"]) for one in clusters}
    for label in ("cluster-id-gke-io", "goog-gke-cluster-id-base32"):
        found = any(one.get(label) in ids for one in labels)
        yield f"A disk has the cluster's id in {label}", _every([found] if labels else [])
    versions = (re.match(r"\d+\.\d+", one["currentMasterVersion"])[0] for one in clusters)
    yield "The version that showed this", next(versions, NOT_SEEN)
    kinds = ", ".join(sorted({one.kind for one in leftovers or ()})) or "none"
    yield "Kinds that GKE left behind", NOT_SEEN if leftovers is None else kinds
    for what, seconds in sorted(_durations(exchanges).items()):
        yield f"Time for {what}", f"{min(seconds):.0f} to {max(seconds):.0f} s"


def _every(results):
    words = {(): NOT_SEEN, (True,): "yes", (False,): "no"}
    return words.get(tuple(set(results)), "sometimes")


def _saying(exchanges, pattern):
    return (one for one in exchanges if re.search(pattern, str(one.reply)))


def _resources(exchanges, kind):
    """Return each resource of a kind that a read or a list of Compute's has shown."""
    found, unread = [], [one.reply for one in exchanges if one.call == "compute.get"]
    while unread:
        value = unread.pop()
        if isinstance(value, dict) and value.get("kind") == f"compute#{kind}":
            found.append(value)
        elif isinstance(value, dict | list):
            unread += value.values() if isinstance(value, dict) else value
    return found


def _tag_length(exchanges, clusters):
    tags = {tag for rule in _resources(exchanges, "firewall") for tag in rule.get("targetTags", ())}
    for cluster in clusters:
        for tag in tags:
            if stem := re.fullmatch(rf"gk[e3]-(.*)-{cluster['id'][:8]}-node", tag):
                return f"{len(stem[1])} of {len(cluster['name'])}"
    return NOT_SEEN


def _base32(cluster_id):
    return base64.b32encode(bytes.fromhex(cluster_id)).decode().lower().rstrip("=")


def _durations(exchanges):
    """Return the seconds that Google gives for each sort of operation that was seen to end."""
    durations = defaultdict(list)
    for operation in (one.reply for one in exchanges if one.reply.get("status") == "DONE"):
        start, end = (epoch_seconds(operation.get(key, "")) for key in ("startTime", "endTime"))
        target = re.search(r"/(\w+)/[^/]+$", operation.get("targetLink", ""))
        if start and end and target:
            durations[f"{target[1]}: {operation['operationType'].lower()}"].append(end - start)
    return durations

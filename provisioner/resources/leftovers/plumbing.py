"""Decides what goes with a run's own network, whoever made it. It makes no calls.

Plumbing is what is in the network, and the parts of load balancers that serve only that.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from provisioner.resources.leftovers.items import Item, still_used, users_of

# A load balancer's traffic passes through these, and ends in a group.
_FRONT = (
    "forwardingRules",
    "targetHttpProxies",
    "targetHttpsProxies",
    "urlMaps",
    "backendServices",
)
_GROUPS = ("networkEndpointGroups", "instanceGroups")
# These matter only if they are in the network.
ONLY_INSIDE = ("firewalls", "routes", "routers", "subnetworks")
# In an order in which each can be deleted, and with addresses after the rules that name them.
PLUMBING = (*_FRONT, "addresses", "sslCertificates", "healthChecks", *_GROUPS, *ONLY_INSIDE)
# A link to one of these takes traffic further.
_DESTINATIONS = (*_FRONT, *_GROUPS, "backendBuckets")


@dataclass(frozen=True)
class Plumbing:
    # Both are in the order of `PLUMBING`.
    going: tuple[Item, ...]
    # What belongs to the network in part, each with why it is left.
    staying: tuple[tuple[Item, str], ...]


def find_plumbing(network: Item, items: Sequence[Item], own: Collection[str]) -> Plumbing:
    """`own` has the names of the run's recorded parts, which the engine deletes."""
    inside = {item.path for item in items if is_inside(item, network)}
    items = [item for item in items if not (item.path in inside and _goes_anyway(item, own))]
    by_path, users = {item.path: item for item in items}, users_of(items)
    inside &= by_path.keys()

    def in_front(path: str) -> Iterable[str]:
        return (user for user in users[path] if by_path[user].collection in _FRONT)

    def behind(path: str) -> Iterable[str]:
        return (used for used in by_path if path in users[used]) if _kind(path) in _FRONT else ()

    # A part that only shares a health check or a backend with these is not among them.
    connected = _reach(_reach(inside, in_front), behind)
    reasons = {
        path: reason
        for path in connected
        if (reason := _why_it_stays(by_path[path], network, by_path.keys(), inside))
    }
    for path in _reach({path for path in reasons if _kind(path) in _DESTINATIONS}, in_front):
        reasons.setdefault(path, "it also serves something outside the network")
    used = still_used(connected - reasons.keys(), users)
    reasons |= {path: f"{user} uses it" for path, user in used.items()}
    going = connected - reasons.keys()
    # Another network's groups, and what has nothing of ours behind it, are none of our business.
    named = _reach(inside, in_front) | {path for path in connected if users[path] & going}
    return Plumbing(
        tuple(item for item in items if item.path in going),
        tuple((item, reasons[item.path]) for item in items if item.path in named - going),
    )


def is_inside(item: Item, network: Item) -> bool:
    """An internal address names only its subnet."""
    return item.network == network.path or (not item.network and _has_subnet_in(item, network))


def is_unchanged(listed: Item, fresh: Item) -> bool:
    """Whether it is still what was listed, and has been connected to nothing more."""
    return fresh.id == listed.id and fresh.uses <= listed.uses and not shows_use(fresh)


def shows_use(item: Item) -> bool:
    """Whether it is a router with a VPN or an Interconnect, or an address of Cloud Run's."""
    return bool(item.json.get("interfaces")) or item.json.get("purpose") == "SERVERLESS"


def _has_subnet_in(item: Item, network: Item) -> bool:
    return any(_kind(path) == "subnetworks" for path in item.uses & network.uses)


def _goes_anyway(item: Item, own: Collection[str]) -> bool:
    """Compute removes the routes that it made along with their subnet or network."""
    automatic = item.name.startswith("default-route-") or "nextHopNetwork" in item.json
    return item.name in own or (item.collection == "routes" and automatic)


def _why_it_stays(
    item: Item, network: Item, listed: Collection[str], inside: Collection[str]
) -> str | None:
    if item.path in inside:
        return None
    if item.collection == "addresses":
        return "an external address cannot be had back"
    if item.collection == "sslCertificates":
        return "it holds a private key"
    if item.network or item.collection in _GROUPS:
        return "it is in another network"
    if any(_kind(path) in _DESTINATIONS and path not in listed for path in item.uses):
        return "it also serves something outside the network"
    if not network.created_at or (item.created_at or 0) < network.created_at:
        return "it is older than the network"
    return None


def _reach(start: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(start)
    unvisited = list(found)
    while unvisited:
        new = set(step(unvisited.pop())) - found
        found |= new
        unvisited += new
    return found


def _kind(path: str) -> str:
    return path.split("/")[-2]

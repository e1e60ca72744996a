"""Reads what an error says about room: which zones have machines, and which limit was reached."""

from __future__ import annotations

import re

from provisioner.errors import Failure
from provisioner.gke.classification.phrases import FULL_RESERVATION

# A zone's name stands alone or ends a path. Within a longer name, the user chose it.
_ZONE = r"(?<![\w-])[a-z]{2,20}-[a-z]{2,20}\d{1,2}-(?:ai\d{1,2})?[a-z](?![\w-])"
_ZONES = rf"{_ZONE}(?:(?:, ?|,? and |,? or ){_ZONE}){{0,30}}"
_WITH_CAPACITY = re.compile(
    rf"({_ZONES})(?: zones?| zone\(s\))?,? (?:which )?(?:currently )?ha(?:s|ve) capacity"
    rf"|(?:zonesAvailable|Zones with capacity)\W{{1,4}}({_ZONES})"
)
_CLUSTER_LIMIT = re.compile(
    r"(?:more than|number of|limit of|maximum of) (?:\d+ )?clusters"
    r"|\bclusters[ _]per[ _](?:zone|region|location)|(?:quota|resource) \W?clusters\b",
    re.IGNORECASE,
)


def zones_with_capacity(message: str) -> tuple[str, ...]:
    """The zones that a stockout's message suggests instead, in its order."""
    lists = " ".join(found[1] or found[2] for found in _WITH_CAPACITY.finditer(message))
    return tuple(dict.fromkeys(re.findall(_ZONE, lists)))


def empty_zones(message: str) -> tuple[str, ...]:
    """The zones that a stockout's message names, other than those that it suggests."""
    suggested = zones_with_capacity(message)
    return tuple(dict.fromkeys(z for z in re.findall(_ZONE, message) if z not in suggested))


def is_full_reservation(message: str) -> bool:
    """Whether a stockout is only a reservation's, and so says nothing about the zone."""
    return bool(re.search(f"{FULL_RESERVATION}|RESERVATION_CAPACITY", message, re.IGNORECASE))


def is_cluster_limit(failure: Failure) -> bool:
    """Whether GKE's limit on clusters was reached, which each zone and region has to itself."""
    return failure.error_class == "quota_location" and bool(_CLUSTER_LIMIT.search(failure.message))

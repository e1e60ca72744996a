"""Reads zones, regions, and the wildcard that stands for a region's zones."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from provisioner.spec.reading.tree import Node

ANY_ZONE = "any"

# No list of regions is kept: it would refuse the next one that Google opens.
_REGION = r"[a-z]{1,20}-[a-z]{1,20}[0-9]{1,2}"
_ZONE = rf"{_REGION}-(?:[a-z]|ai[0-9][a-z])"
_ZONE_LETTERS = {"us-central1": "abcf", "us-east1": "bcd", "europe-west1": "bcd"}


def region_of(location: str) -> str:
    """Return the region of a zone, a wildcard or a region."""
    return "-".join(location.split("-")[:2])


def is_location(text: str) -> bool:
    return bool(re.fullmatch(rf"{_ZONE}|{_REGION}(?:-\*)?", text))


def is_zone(location: str) -> bool:
    """Say whether a cluster there is zonal, as it is for a wildcard."""
    return location.count("-") > 1


def is_wildcard(location: str) -> bool:
    return location.endswith("-*")


def known_zones(region: str) -> tuple[str, ...]:
    """Guess a region's zones without asking Compute."""
    return tuple(f"{region}-{letter}" for letter in _ZONE_LETTERS.get(region, "abc"))


def _location(node: Node) -> str:
    text = node.text().strip().lower()
    if is_location(text):
        return text
    advice = "Write it like us-central1-a, us-central1 or us-central1-*."
    if text == ANY_ZONE:
        advice = "Give a region here, and set node_locations: any."
    if near := re.fullmatch(r"([a-z]+)[-_ ]([a-z]+)[-_ ]?([0-9]{1,2})[-_ ]?([a-z*]?)", text):
        mended = "{}-{}{}-{}".format(*near.groups()).rstrip("-")
        advice = f"Did you mean {mended}?"
    return node.refuse(f"{node} is not a zone or a region. {advice}")


def _node_zone(node: Node) -> str:
    text = node.text().strip().lower()
    if re.fullmatch(rf"{_ZONE}|{ANY_ZONE}", text):
        return text
    if "*" in text or re.fullmatch(rf"{_REGION}|all|auto", text):
        node.refuse(
            f"{node} is not a zone. Write {ANY_ZONE} for one zone of the region, trying each in "
            "turn, or list the zones that all get nodes."
        )
    return node.refuse(f"{node} is not a zone, such as us-central1-a, or {ANY_ZONE}.")


Location = Annotated[str, BeforeValidator(_location)]
NodeZone = Annotated[str, BeforeValidator(_node_zone)]

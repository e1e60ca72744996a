"""The labels that say whose a cluster is and until when. They are a stored format (version 2).

Version 2 added `clean` to the values of LEFTOVERS. The labels carry no version number.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

PREFIX = "provision-"
RUN = "provision-run"
TOKEN = "provision-token"
EXPIRES = "provision-expires"
OWNER = "provision-owner"
LEFTOVERS = "provision-leftovers"
# GKE gives a node pool no creation time, so one that is created on its own has this label.
CREATED = "provision-created"

# These are written only where the user's labels leave room, the most important first.
# So the absence of one must mean the safe default.
OPTIONAL = (LEFTOVERS, OWNER)
_GKE_LIMIT = 64


def ownership(run_id: str, token: str, expires_at: int | None) -> dict[str, str]:
    return {RUN: run_id, TOKEN: token, EXPIRES: expiry_text(expires_at)}


def expiry_text(expires_at: int | None) -> str:
    return "never" if expires_at is None else str(expires_at)


def run_on_nodes(run_id: str) -> str:
    """Return RUN's value on a visiting pool's nodes, where it must end in a letter or a digit."""
    return run_id if run_id[-1].isalnum() else f"{run_id[:62]}X"


def spare_id(random_bits: int) -> str:
    """Return the run id that a spare's clusters carry until a job claims them."""
    return f"spare-{random_bits:016x}"


def is_spare(run_id: str) -> bool:
    return re.fullmatch(r"spare-[0-9a-f]{16}", run_id) is not None


def optional(owner: str | None, leftovers: str) -> dict[str, str | None]:
    return {OWNER: owner, LEFTOVERS: None if leftovers == "report" else leftovers}


def within_limit(labels: Mapping[str, str | None]) -> dict[str, str]:
    """Leave out what is None, and as many optional labels as GKE's limit requires."""
    kept = {key: value for key, value in labels.items() if value is not None}
    # The owner's label gets a forgotten cluster deleted, which matters more than `clean` does.
    for key in OPTIONAL if kept.get(LEFTOVERS) == "clean" else reversed(OPTIONAL):
        if len(kept) > _GKE_LIMIT:
            kept.pop(key, None)
    return kept


def created_at(labels: Mapping[str, str]) -> int | None:
    """Return epoch seconds, or None if the label is missing or malformed."""
    return _seconds(labels.get(CREATED, ""))


def expiry(labels: Mapping[str, str]) -> float | None:
    """Return epoch seconds, infinity for `never`, or None if the label is missing or malformed."""
    value = labels.get(EXPIRES, "")
    return math.inf if value == "never" else _seconds(value)


def _seconds(value: str) -> int | None:
    return int(value) if re.fullmatch(r"[0-9]{1,12}", value) else None

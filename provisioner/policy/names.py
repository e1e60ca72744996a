"""Each cluster's token, and the name that is made from it."""

from __future__ import annotations

import hashlib

from provisioner.spec.values.names import SUFFIX_LENGTH, name_stem
from provisioner.state.records import NetworkPart, RunRecord

PART_PREFIX = "provision-"
_ENDING = 8
_PART_SUFFIX = 12
# GKE takes pool names of under 40 characters.
_POOL_STEM, _POOL_SUFFIX = 30, 8


def token_for(run: RunRecord, seed: int, attempt: int, context: str) -> str:
    """Derive 96 bits from a random seed, so that a repeated decision gives the same token."""
    return _digest(f"{seed} {attempt} {context}")[: 32 - _ENDING] + _ending(run)


def token_endings(run: RunRecord) -> tuple[str, ...]:
    """Return how the run's tokens end, both those that it has and those that it will make."""
    return tuple(sorted({_ending(run), *(ending_of(record.token) for record in run.resources)}))


def ending_of(token: str) -> str:
    return token[-_ENDING:]


def unique_name(context: str, token: str) -> str:
    return f"{name_stem(context)}-{token[:SUFFIX_LENGTH]}"


def unique_pool_name(pool: str, token: str) -> str:
    return f"{pool[:_POOL_STEM].rstrip('-')}-{token[:_POOL_SUFFIX]}"


def network_part_name(part: NetworkPart, token: str) -> str:
    return f"{PART_PREFIX}{part}-{token[:_PART_SUFFIX]}"


def node_tag(token: str) -> str:
    """Return the tag that only one cluster's nodes carry, and that its firewall rules target."""
    return PART_PREFIX + token[:_PART_SUFFIX]


def context_of(name: str, token: str) -> str:
    return name.removesuffix(f"-{token[:SUFFIX_LENGTH]}")


def _ending(run: RunRecord) -> str:
    return _digest(f"{run.started_at:.6f} {run.spec_digest}")[:_ENDING]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

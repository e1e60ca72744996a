"""Whether a quota that refused one request is sure to refuse another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from provisioner.policy.pools import Pool, choices_of
from provisioner.state.choice import ANY_RESERVATION, supplies


def needs_no_less(pools: Sequence[Pool], refused: Sequence[Pool]) -> bool:
    """Whether a quota that was too small for the `refused` pools must be too small for these."""
    choices, tried = choices_of(pools), choices_of(refused)
    # Another zone may have a reservation, whose machines take no further quota.
    if any(choice.reservation == ANY_RESERVATION and choice not in tried for choice in choices):
        return False
    return supplies(choices) == supplies(tried) and _amounts(pools) >= _amounts(refused)


def _amounts(pools: Sequence[Pool]) -> Counter[str]:
    """Add up each thing that has a quota, such as nodes of a type or gigabytes of a disk."""
    total = Counter[str]()
    for pool in pools:
        supply = pool.choice.supply
        per_node = {supply: 1, pool.disk_type: pool.disk_gb, "addresses": int(not pool.private)}
        per_node |= {f"{card} of {supply}": count for card, count in pool.cards.items()}
        total.update({what: amount * pool.nodes for what, amount in per_node.items()})
    return total

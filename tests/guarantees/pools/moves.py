"""Judges whether a pool or a cluster had a reason to move on, by the troubles that the story set.

It imports nothing from the product.
"""

from dataclasses import dataclass, field

from tests.guarantees.oracle import LOCATION_ERRORS, classes_in

POLLS_WITHOUT_A_MACHINE = 48


@dataclass(eq=False)
class Try:
    """One create of a pool or a cluster under one token, however often it was sent."""

    run: tuple
    profile: str
    # The name and location of the cluster, and the pool's name in the spec, if it is a pool.
    cluster: tuple
    pool: str | None
    choice: tuple
    at: float
    # The kinds of failure that the story had set for its machines when it was sent.
    troubles: set
    refusals: list = field(default_factory=list)
    # Whether it started while another was still a candidate.
    raced: bool = False
    # The class of its failure in the last stored ledger, and whether that ledger has doomed it.
    stored_failure: str | None = None
    doomed: bool = False
    # Whether GKE has ended its create with a failure.
    ended: bool = False


CLASSES = {
    "stockout": "stockout",
    "slow_stockout": "stockout",
    "silent_stockout": "stockout",
    "late_capacity": "stockout",
    "nodes_not_registered": "bringup",
    "unready_nodes": "bringup",
    "quota": "quota_location",
    "ip_space": "network",
    "unsupported_machine_type": "unsupported_location",
    "permission": "permission",
    "internal": "transient",
}


def choice_of(pool, cluster_zones):
    """Return the zones, the machine and whether it is Spot, from the API's NodePool."""
    zones, config = pool.get("locations") or cluster_zones, pool["config"]
    return tuple(sorted(zones)), config["machineType"], bool(config.get("spot"))


def classes_of(one):
    """Return every class of error that the try has met, or is bound to meet."""
    found = {CLASSES[kind] for kind in one.troubles}
    for error in one.refusals:
        status = getattr(error, "status", 500)
        found |= classes_in(str(getattr(error, "body", "")))
        found |= {"transient"} if status >= 500 or status == 429 else set()
    return found


def may_leave(one, profile, *, now, poll, any_zone, reordered=False):
    """Whether something else may be tried after this, or beside it."""
    found, open_ = classes_of(one), not one.stored_failure
    if open_ and profile.hedge_after is not None and now >= one.at + profile.hedge_after - 2 * poll:
        return True
    if one.troubles == {"silent_stockout"} and not one.refusals:
        waited = one.ended or now >= one.at + POLLS_WITHOUT_A_MACHINE * poll
        return waited and "stockout" in profile.retry_on
    excuses = set(profile.retry_on)
    excuses |= LOCATION_ERRORS if one.raced or reordered else set()
    excuses |= {"unsupported_location"} if any_zone else set()
    return bool(found & excuses)


def may_repeat(one, profile):
    """Whether the same choice may be tried again."""
    again = {"transient", "quota_location", "network", *["stockout"] * bool(profile.retry_for)}
    return bool(classes_of(one) & again)

"""Up's whole decision: a pure function from the stored run and a snapshot to the next run.

It runs inside the store's compare-and-swap, so it may be repeated on a newer run or on its result.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from provisioner.policy.dependencies import uses_are_running
from provisioner.policy.failover.failures import failure_of
from provisioner.policy.failover.groups import Group
from provisioner.policy.failover.next_attempt import fail_over
from provisioner.policy.failover.next_pool_try import ready_unchecked_pools
from provisioner.policy.failover.obstacles import Obstacles
from provisioner.policy.outcomes import Ending, NewExpiry, move_expiry, roll_back
from provisioner.policy.sends import SendState, record_sends
from provisioner.policy.update.layout import with_layouts
from provisioner.state.records import BaseClusterRecord, Key, RunRecord


@dataclass(frozen=True)
class HandedOver:
    """The kubeconfig is written. A resumed run's clusters also have a new expiry."""

    new_expiry: NewExpiry | None = None


@dataclass(frozen=True)
class Snapshot:
    """All that the decision needs from outside the ledger."""

    now: float
    groups: tuple[Group, ...]
    # Random, for the tokens of new clusters.
    seed: int
    keep_on_failure: bool
    # The profiles whose clusters count as ready as soon as they are running.
    unchecked: frozenset[str]
    undeletable: frozenset[Key]
    obstacles: Mapping[int, Obstacles]
    sends: Mapping[Key, SendState]
    ending: Ending | None
    handed_over: HandedOver | None
    # The tokens of the claimed clusters that do not have the job's labels yet.
    relabelling: frozenset[str] = frozenset()


def decide(run: RunRecord, snapshot: Snapshot) -> RunRecord:
    now, keep, undeletable = snapshot.now, snapshot.keep_on_failure, snapshot.undeletable
    if run.state != "creating":
        return run
    run = replace(run, keep_on_failure=keep)
    if snapshot.ending:
        return roll_back(run, snapshot.ending, now)
    if snapshot.handed_over:
        run = with_layouts(run, (group.profile for group in snapshot.groups))
        new_expiry = snapshot.handed_over.new_expiry
        return replace(move_expiry(run, new_expiry) if new_expiry else run, state="ready")
    run = ready_unchecked_pools(run, snapshot.unchecked, now)
    run = _ready_unchecked(run, snapshot.unchecked, now)
    groups, seed = snapshot.groups, snapshot.seed
    run = fail_over(run, groups, now, seed, undeletable, snapshot.obstacles, keep=keep)
    return record_sends(run, snapshot.sends, undeletable, now, snapshot.relabelling)


def is_sound(run: RunRecord, record: BaseClusterRecord) -> bool:
    """Whether the cluster is wanted and running, as is what it uses, with nothing against it."""
    healthy = record.wanted and record.running and not failure_of(record)
    return healthy and uses_are_running(run, record)


def may_be_checked(run: RunRecord, record: BaseClusterRecord) -> bool:
    """The cluster's system Pods may need the pools that are created on their own."""
    return is_sound(run, record) and run.has_all_pools(record)


def _ready_unchecked(run: RunRecord, unchecked: frozenset[str], now: float) -> RunRecord:
    """An existing cluster is judged by the run's pools in it, which have had their own checks."""
    waiting = (
        one
        for one in run.all_clusters
        if one.ready_at is None
        and (one.profile in unchecked or (not one.ours and run.pools_of(one)))
    )
    if not (due := {one.key for one in waiting if may_be_checked(run, one)}):
        return run
    return run.with_resources(lambda one: replace(one, ready_at=now) if one.key in due else one)

"""Decides the tries of the pools that an update adds. They fail over as they do during Up.

Each edit runs inside the store's compare-and-swap, and leaves alone a run that `down` has marked.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from provisioner.errors import Failure
from provisioner.policy.failover.failures import failure_of
from provisioner.policy.failover.groups import Group
from provisioner.policy.failover.next_pool_try import (
    doom_redundant_tries,
    ready_unchecked_pools,
    start_next_try,
)
from provisioner.policy.failover.pool_tries import PoolTries
from provisioner.policy.outcomes import doom
from provisioner.policy.pools import Pool
from provisioner.policy.routes.entries import entry_in, separate_choices
from provisioner.policy.sends import SendState, record_sends
from provisioner.policy.update.progress import is_whole
from provisioner.spec import Profile
from provisioner.state.records import Addition, Key, PoolShape, ResourceRecord, RunRecord


@dataclass(frozen=True)
class Rules:
    """What the spec says of one addition."""

    group: Group
    # What each entry of its route asks for.
    choices: Sequence[Pool]


@dataclass(frozen=True)
class Snapshot:
    """All that the decision needs from outside the ledger."""

    now: float
    # By the number of each addition that is open.
    rules: Mapping[int, Rules]
    seed: int
    keep_on_failure: bool
    unchecked: frozenset[str]
    undeletable: frozenset[Key]
    sends: Mapping[Key, SendState]


def resumable(
    run: RunRecord, cluster: ResourceRecord, pool: str, shape: PoolShape
) -> Addition | None:
    """Return an earlier update's addition of this pool, if one of its tries may still succeed."""
    for number, one in run.open_additions.items():
        tries = (record for record in run.pools if record.addition == number)
        hopeful = any(record.wanted and not failure_of(record) for record in tries)
        if hopeful and (one.cluster, one.route.pool, one.shape) == (cluster.token, pool, shape):
            return one
    return None


def begin(run: RunRecord, additions: Sequence[Addition]) -> RunRecord:
    """Make these the open additions, and give up what is left of any other."""
    if not is_whole(run):
        return run
    earlier = (
        replace(one, outcome="abandoned") if not one.outcome and one not in additions else one
        for one in run.additions
    )
    new = (one for one in additions if one not in run.additions)
    run = replace(run, additions=(*earlier, *new))
    closed = set(range(1, len(run.additions) + 1)) - run.open_additions.keys()
    return _doom_tries(run, closed)


def rules_for(run: RunRecord, profiles: Mapping[str, Profile]) -> dict[int, Rules]:
    found = {}
    for number, one in run.open_additions.items():
        attempt = run.attempt_of(run.by_token[one.cluster])
        profile = profiles[attempt.profile]
        entry = replace(entry_in(run, attempt), pools=(one.route,))
        found[number] = Rules(
            Group(profile, attempt.group, (), ()), *separate_choices(profile, entry)
        )
    return found


def decide(run: RunRecord, snapshot: Snapshot) -> RunRecord:
    if not is_whole(run):
        return run
    now, undeletable = snapshot.now, snapshot.undeletable
    run = ready_unchecked_pools(run, snapshot.unchecked, now)
    for number in snapshot.rules.keys() & run.open_additions.keys():
        rules = snapshot.rules[number]
        run = doom_redundant_tries(run, _tries(run, number, rules))
        pool = _tries(run, number, rules)
        if failure := pool.fatal_failure() or pool.out_of_choices():
            run = _close(run, number, failure)
            run = run if snapshot.keep_on_failure else _doom_tries(run, {number})
        elif pool.winner:
            run = _close(run, number, None)
        else:
            run = start_next_try(run, pool, now, snapshot.seed, undeletable)
    return record_sends(run, snapshot.sends, undeletable, now)


def _tries(run: RunRecord, number: int, rules: Rules) -> PoolTries:
    addition = run.additions[number - 1]
    cluster = run.by_token[addition.cluster]
    attempt = run.attempt_of(cluster)
    return PoolTries(run, rules.group, attempt, cluster, addition.route, rules.choices, number)


def _close(run: RunRecord, number: int, failure: Failure | None) -> RunRecord:
    additions = list(run.additions)
    additions[number - 1] = replace(
        additions[number - 1], outcome="failed" if failure else "won", failure=failure
    )
    return replace(run, additions=tuple(additions))


def _doom_tries(run: RunRecord, additions: set[int]) -> RunRecord:
    """A try that has won is left to the drain, unless its addition has failed with it."""
    failed = {number for number in additions if run.additions[number - 1].failure}
    lost = {o.key for o in run.pools if o.addition in (failed if o.won else additions)}
    return doom(run, "redundant", lambda record: record.key in lost)

"""When a pool that is created on its own starts its next try, and which tries are redundant."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace

from provisioner.policy.failover.failures import failure_of
from provisioner.policy.failover.pool_tries import PoolTries
from provisioner.policy.names import token_for, unique_pool_name
from provisioner.policy.outcomes import doom
from provisioner.policy.pools import Pool
from provisioner.state.records import Cause, Key, PoolRecord, ResourceRecord, RunRecord
from provisioner.state.records.causes import evidence_of


def doom_redundant_tries(run: RunRecord, pool: PoolTries) -> RunRecord:
    """Doom the winner's rivals, and what has failed: a failed pool goes on seeking machines.

    One whose failure ends the attempt is left to that, so that `--keep-on-failure` shows it.
    """
    if pool.winner:
        redundant = {one.key for one in pool.all if one is not pool.winner and one.wanted}
    else:
        failed = (one for one in pool.all if one.wanted and one.failure)
        redundant = {one.key for one in failed if not pool.stops_at(one)}
    return doom(run, "redundant", lambda record: record.key in redundant) if redundant else run


def start_next_try(
    run: RunRecord, pool: PoolTries, now: float, seed: int, undeletable: Container[Key]
) -> RunRecord:
    """Add the record of the pool's next try, if one is due."""
    cluster, name = pool.cluster, pool.route.pool
    if not (cluster.wanted and cluster.running) or failure_of(cluster):
        return run
    if not (step := _next_try(pool, now, undeletable)):
        return run
    index, cause = step
    token = token_for(run, seed, pool.attempt.number, f"pool {len(run.resources)}")
    # An earlier pool of this name keeps the name until it has gone.
    taken = any(name in (other.pool, other.name) for other in run.pools_of(cluster))
    record = pool_record(cluster, name, pool.choices, index, token, name_is_taken=taken)
    started = replace(
        record, attempt=pool.attempt.number, cause=cause, started_at=now, addition=pool.addition
    )
    return run.adding([started])


def pool_record(
    cluster: ResourceRecord,
    name: str,
    choices: Sequence[Pool],
    index: int,
    token: str,
    *,
    name_is_taken: bool = False,
) -> PoolRecord:
    """Return the record for a try of one choice. A later one may start beside it, if it sticks."""
    keeps_name = len(choices) == 1 and cluster.ours and not name_is_taken
    return PoolRecord(
        profile=cluster.profile,
        project=cluster.project,
        location=cluster.location,
        name=name if keeps_name else unique_pool_name(name, token),
        token=token,
        attempt=cluster.attempt,
        # Somebody else's cluster is never deleted, so it takes no pool with it.
        parent=cluster.token if cluster.ours else None,
        needs=() if cluster.ours else (cluster.token,),
        pool=name,
        cluster=cluster.name,
        choice=choices[index].choice,
        taints=choices[index].taints,
        route_index=index,
    )


def ready_unchecked_pools(run: RunRecord, profiles: Container[str], now: float) -> RunRecord:
    """Take the running pools of these profiles to be ready."""
    due = {
        pool.key
        for pool in run.pools
        if pool.profile in profiles and pool.ready_at is None
        if pool.wanted and pool.running and not failure_of(pool)
    }
    if not due:
        return run
    return run.with_resources(lambda one: replace(one, ready_at=now) if one.key in due else one)


def _next_try(pool: PoolTries, now: float, undeletable: Container[Key]) -> tuple[int, Cause] | None:
    """Return the index of the choice to try now and the reason, or None if no try is due."""
    if pool.winner:
        return None
    for index, record in pool.latest.items():
        if pool.may_repeat(record):
            return index, "repeat"
    group = pool.group
    unsuspected = [one for one in pool.candidates if not group.suspects(evidence_of(one))]
    if not group.may_start_beside([one.started_at for one in unsuspected], now):
        return None
    for record in pool.deferred:
        going = [o for o in pool.in_the_way_of(record) if o.may_exist and o.key not in undeletable]
        if not going and (not record.may_exist or record.key in undeletable):
            return record.route_index, "freed"
        # A create that is stuck may not be deletable for 35 minutes.
        stuck = any(one.creating for one in going)
        if not pool.candidates and not (stuck and record.failure and group.retries(record.failure)):
            return None
    for index in pool.untried:
        if not pool.candidates:
            return index, "failover" if pool.all else "first"
        return index, "hedge" if unsuspected else "evidence"
    return None

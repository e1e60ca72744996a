"""Empties the pools that are to go, and puts them back to work if that is stopped."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from provisioner.drain import Drain, DrainError
from provisioner.drain.drain import UNCORDON_SECONDS
from provisioner.engine.deadlines import side_by_side
from provisioner.errors import ProvisionError
from provisioner.gke.resources import GkeCluster, Operation
from provisioner.nested import dig
from provisioner.policy.update.progress import begin_drain, retire, undo_drain
from provisioner.resources.pool.kind import cluster_address
from provisioner.resources.pool.workloads import runs_no_machine
from provisioner.state.records import BaseClusterRecord, PoolRecord
from provisioner.workflows.update.context import Update
from provisioner.workflows.update.operations import change_pool
from provisioner.workflows.update.reading import api_server, idle_pool, read, read_cluster

# A signal leaves three seconds in which to uncordon every node.
_UNCORDON_THREADS = 16


def empty_and_retire(
    update: Update, cluster: BaseClusterRecord, pools: Sequence[PoolRecord]
) -> None:
    """Drain the pools together, so that no Pod moves twice, and only then doom them."""
    old = [pool for pool in pools if pool.in_use]
    losers = [pool for pool in pools if not pool.in_use and _prepare_loser(update, cluster, pool)]
    if not (old or losers):
        return
    _stop_autoscaling(update, cluster, old)
    found, names = read_cluster(update, cluster).details, [one.name for one in (*old, *losers)]
    others = (pool.json for pool in found.pools if pool.name not in names)
    grows = any(dig(pool, "autoscaling", "enabled") for pool in others)
    grows = grows or bool(dig(found.json, "autoscaling", "enableNodeAutoprovisioning"))
    update.say("pool", cluster, f"draining pool {' and '.join(names)}")
    with drain_of(update, cluster, found, [*old, *losers]) as drain:
        drain.run(other_pools_grow=grows)
    update.store(partial(retire, pools={pool.key for pool in old}))


def put_back(update: Update, cluster: BaseClusterRecord, pool: PoolRecord) -> None:
    """Undo an earlier update's drain of a pool that the spec now keeps."""
    update.say("pool", cluster, f"uncordoning pool {pool.name}")
    with drain_of(update, cluster, read_cluster(update, cluster).details, [pool]) as drain:
        drain.uncordon()
    if pool.autoscaling:
        _set_autoscaling(update, cluster, pool, pool.autoscaling)
    update.store(partial(undo_drain, pool=pool))


def put_back_in_haste(
    update: Update, cluster: BaseClusterRecord, found: GkeCluster, pool: PoolRecord
) -> None:
    """Undo a drain after a failure or a signal, without waiting for GKE's operation."""
    with drain_of(update, cluster, found, [pool]) as drain:
        drain.uncordon()
    until, gke = update.now() + UNCORDON_SECONDS, update.world.gke(update.poll)

    def restore_autoscaling() -> None:
        if pool.autoscaling and read(update, pool).found:
            _autoscaling_request(update, pool, pool.autoscaling)()

    if update.world.cancellation.requested:
        restore_autoscaling()
    else:
        gke.retry(restore_autoscaling, until=until)
    # If the ledger keeps the note, the next update only does this once more.
    with contextlib.suppress(ProvisionError):
        if update.holds_run:
            update.write(partial(undo_drain, pool=pool), update.now() + update.poll)


@contextlib.contextmanager
def drain_of(
    update: Update, cluster: BaseClusterRecord, found: GkeCluster, pools: Sequence[PoolRecord]
) -> Iterator[Drain]:
    def call_each(calls: Sequence[Callable[[], None]]) -> None:
        jobs = ((call, lambda result: None) for call in calls)
        side_by_side(update.world.runtime, jobs, threads=_UNCORDON_THREADS)

    names = [pool.name for pool in pools]
    try:
        with update.world.connect_kube(*api_server(found)) as kube:
            yield Drain(
                kube,
                names,
                until=update.deadline,
                poll=update.poll,
                sleep=update.sleep,
                clock=update.now,
                on_progress=partial(update.say, "progress", cluster),
                call_each=call_each,
            )
    except DrainError as error:
        message = f"{cluster.name}: pool {' and '.join(names)}: {str(error).rstrip('.')}."
        raise ProvisionError(message, error.error_class) from error


def _prepare_loser(update: Update, cluster: BaseClusterRecord, pool: PoolRecord) -> bool:
    """Return whether a doomed pool has nodes to drain, and if so keep it from getting more."""
    found = update.repeat(cluster, partial(read, update, pool)).found
    gke = update.world.gke(update.poll)
    if not found or update.repeat(cluster, partial(runs_no_machine, gke, found.details)):
        return False
    if found.status == "RUNNING" and dig(found.details.json, "autoscaling", "enabled"):
        _set_autoscaling(update, cluster, pool, {"enabled": False})
    return True


def _stop_autoscaling(
    update: Update, cluster: BaseClusterRecord, pools: Sequence[PoolRecord]
) -> None:
    """Evicted Pods are pending for a moment, and the autoscaler would give them new old nodes."""
    scaling = {}
    for pool in pools:
        bounds = update.repeat(cluster, partial(idle_pool, update, pool)).json.get("autoscaling")
        scaling[pool.key] = bounds if bounds and bounds.get("enabled") else None
    update.store(partial(begin_drain, autoscaling=scaling))
    for pool in (pool for pool in pools if scaling[pool.key]):
        _set_autoscaling(update, cluster, pool, {"enabled": False})


def _set_autoscaling(
    update: Update, cluster: BaseClusterRecord, pool: PoolRecord, bounds: Mapping[str, Any]
) -> None:
    what = f"the change of pool {pool.name}'s autoscaling"
    if failure := change_pool(
        update, cluster, pool, what, _autoscaling_request(update, pool, bounds)
    ):
        raise ProvisionError(
            f"{cluster.name}: {what} failed: {failure.message}", failure.error_class
        )


def _autoscaling_request(
    update: Update, pool: PoolRecord, bounds: Mapping[str, Any]
) -> Callable[[], Operation]:
    gke = update.world.gke(update.poll)
    return partial(gke.set_pool_autoscaling, cluster_address(pool), pool.name, dict(bounds))

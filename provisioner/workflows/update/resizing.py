"""Resizes a pool in use. GKE chooses the nodes that a shrink takes, and evicts their Pods."""

from __future__ import annotations

from functools import partial

from provisioner.errors import Failure, ProvisionError
from provisioner.gke.client import CallError
from provisioner.gke.resources import GkeCluster
from provisioner.policy.update.plan import Resize
from provisioner.policy.update.progress import begin_resize, end_resize
from provisioner.resources.pool.kind import cluster_address
from provisioner.resources.readiness.check import check_pools
from provisioner.state.records import BaseClusterRecord, PoolRecord
from provisioner.text import counted
from provisioner.workflows.update.context import Update
from provisioner.workflows.update.draining import drain_of
from provisioner.workflows.update.operations import change_pool
from provisioner.workflows.update.reading import idle_pool, read_cluster


def resize(update: Update, cluster: BaseClusterRecord, step: Resize) -> None:
    pool, found = step.pool, read_cluster(update, cluster).details
    not_resized = f"{cluster.name}: pool {pool.name} could not be resized"
    # The autoscaler, or a resize that was stopped, may have left more nodes than the ledger says.
    only_grows = step.grows and not (pool.resizing or update.run.shape_of(pool).autoscaled)
    try:
        if only_grows:
            failure = _set_size(update, cluster, pool, step.size)
        else:
            failure = _set_size_keeping_pods(update, cluster, found, pool, step.size)
    except CallError as refusal:
        if not pool.resizing:
            update.store(partial(end_resize, pool=pool, size=step.was))
        raise ProvisionError(f"{not_resized}: {refusal}", refusal.error_class) from refusal
    if failure:
        left = _undo_growth(update, cluster, found, step) if step.grows else ""
        raise ProvisionError(f"{not_resized}: {failure.message}{left}", failure.error_class)
    if step.grows and update.is_checked(cluster.profile):
        check_pools(
            update.world,
            update.run,
            [pool],
            found,
            update.profiles[cluster.profile],
            say=lambda kind, line: update.say(kind, cluster, line),
            sleep=update.sleep,
            timeout=update.deadline - update.now(),
            after_setup=cluster.set_up,
        )


def _undo_growth(
    update: Update, cluster: BaseClusterRecord, found: GkeCluster, step: Resize
) -> str:
    """A pool that failed to grow stays in error and goes on seeking machines, until it shrinks."""
    try:
        failure = _set_size_keeping_pods(update, cluster, found, step.pool, step.was)
    except ProvisionError as error:
        failure = Failure(error.error_class, str(error))
    return f"\nIt could not be set back to its old size: {failure.message}" if failure else ""


def _set_size_keeping_pods(
    update: Update, cluster: BaseClusterRecord, found: GkeCluster, pool: PoolRecord, size: int
) -> Failure | None:
    zones = update.repeat(cluster, partial(idle_pool, update, pool)).json.get("locations", ())
    with drain_of(update, cluster, found, [pool]) as drain:
        counts = drain.prepare_to_shrink(to=size * (len(zones) or found.zones))
        if not (failure := _set_size(update, cluster, pool, size)):
            drain.await_replacements(counts)
    return failure


def _set_size(
    update: Update, cluster: BaseClusterRecord, pool: PoolRecord, size: int
) -> Failure | None:
    update.say("pool", cluster, f"resizing pool {pool.name} to {counted(size, 'node')} a zone")
    update.store(partial(begin_resize, pool=pool))
    gke = update.world.gke(update.poll)
    send = partial(gke.set_pool_size, cluster_address(pool), pool.name, size)
    if not (failure := change_pool(update, cluster, pool, f"the resize of pool {pool.name}", send)):
        update.store(partial(end_resize, pool=pool, size=size))
    return failure

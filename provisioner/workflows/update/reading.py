"""Reads a run's clusters and pools afresh, which is the proof that they may be changed."""

from __future__ import annotations

from functools import partial

from provisioner.engine.reader import Reader
from provisioner.errors import ProvisionError
from provisioner.gke.client import CallError
from provisioner.gke.resources import GkeCluster, GkePool
from provisioner.policy.call_state import Reading
from provisioner.policy.observations import absorb
from provisioner.policy.update.progress import retire
from provisioner.resources import kinds
from provisioner.state.records import BaseClusterRecord, PoolRecord, ResourceRecord
from provisioner.workflows.update.context import NotYet, Update


def read(update: Update, record: ResourceRecord) -> Reading:
    """Read once, or raise CallError. A failure that the resource reports is not recorded."""
    world, timing = update.world, update.run.timing
    kind, doomed = kinds(world, timing.poll, update.spec)[record.kind], record.doom is not None
    reading = Reader(kind, world.runtime.clock, record, timing.settle, doomed, False).read()
    if reading.error and reading.owner == "unknown":
        raise CallError(reading.error, refused=True)
    return reading


def read_cluster(update: Update, cluster: BaseClusterRecord) -> Reading:
    """A cluster with a broken pool passes, since the update may be there to replace that."""
    reading = update.repeat(cluster, partial(read, update, cluster))
    if not reading.found or reading.found.status == "STOPPING":
        raise _not_ours(cluster, reading)
    return reading


def api_server(cluster: GkeCluster) -> tuple[str, str | None]:
    if not cluster.api_server:
        raise ProvisionError(f"GKE names no endpoint for {cluster.address.name}.")
    return cluster.api_server


def idle_pool(update: Update, pool: PoolRecord) -> GkePool:
    """Return the pool if it is ours and no operation is changing it, and else raise."""
    reading = read(update, pool)
    if not reading.found or reading.found.status == "STOPPING":
        raise _not_ours(pool, reading)
    if reading.found.status == "RECONCILING":
        raise NotYet(f"an earlier operation on pool {pool.name}")
    details: GkePool = reading.details
    return details


def catch_up(update: Update, cluster: BaseClusterRecord) -> None:
    """Record what became of the cluster's pools while no update was running."""
    observed, lost = {}, set()
    for pool in (one for one in update.run.pools_of(cluster) if one.may_exist):
        reading = update.repeat(cluster, partial(read, update, pool))
        there = reading.found and reading.found.status != "STOPPING"
        if pool.in_use and reading.owner == "disowned":
            raise _not_ours(pool, reading)
        if pool.won and not there:
            update.say("warning", cluster, f"pool {pool.name} was deleted from outside this run")
            lost.add(pool.key)
        # A pool in use that reports an error may recover, as it does once a resize is undone.
        if not (pool.won and there):
            observed[pool.key] = reading.observations
    now = update.now()
    update.store(lambda run: absorb(retire(run, lost), observed, now))


def _not_ours(record: ResourceRecord, reading: Reading) -> ProvisionError:
    if reading.owner == "disowned":
        return ProvisionError(f"{record.name} has lost its provision-token label.")
    return ProvisionError(f"{record.name} was deleted from outside this run.", "not_found")

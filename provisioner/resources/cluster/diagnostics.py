"""Saves what a failed cluster or pool shows, before its delete removes that."""

from __future__ import annotations

import contextlib
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from provisioner import health
from provisioner.engine.deadlines import wait_for
from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.reader import Reader
from provisioner.engine.workers import Lane
from provisioner.engine.world import World
from provisioner.errors import Failure, ProvisionError
from provisioner.gke.resources import GkeCluster
from provisioner.gke.transport import Json
from provisioner.resources.cluster.tracking import cluster_around
from provisioner.state.records import (
    BaseClusterRecord,
    ClusterRecord,
    Key,
    PoolRecord,
    ResourceRecord,
    RunRecord,
)

_BUNDLES = Lane("diagnostics", 8)
# A delete waits this long at most, also where the disk hangs or other bundles are ahead.
LONGEST_SAVE = 45.0


class Diagnostics:
    """A part of Up's loop. It writes one bundle for each cluster or pool that fails."""

    def __init__(self, loop: Loop, artifacts: Path | None, unchecked: Container[str]) -> None:
        self._loop, self._artifacts, self._unchecked = loop, artifacts, unchecked
        self._until: dict[Key, float] = {}

    def act(self) -> None:
        loop = self._loop
        if not self._artifacts or loop.world.cancellation.requested:
            return
        for one in loop.live():
            if not isinstance(record := one.record, ClusterRecord | PoolRecord):
                continue
            if (
                record.failure
                and record.seen
                and not (record.deleting or record.cancelled_at)
                and one.key not in self._until
            ):
                self._until[one.key] = loop.now() + LONGEST_SAVE
                folder = bundle_folder(self._artifacts, record)
                around = (
                    cluster_around(loop, one.ledger.run, record)
                    if isinstance(record, PoolRecord)
                    else None
                )
                job = partial(self._write, folder, one, record.failure, loop.reader(one), around)
                loop.workers.start(_BUNDLES, one.key, job, partial(loop.say, "notice", one.key))
            if self._saving(one.key):
                loop.wake_at(self._until[one.key])

    def delete_must_wait(self, one: Tracked) -> bool:
        """A cluster's delete would also take what its pools have to show."""
        pools = one.ledger.run.pools_of(one.record) if self._until else ()
        return any(self._saving(record.key) for record in (one.record, *pools))

    def _saving(self, key: Key) -> bool:
        return self._loop.workers.running(_BUNDLES, key) and self._loop.now() < self._until[key]

    def saving_any(self) -> bool:
        return not self._loop.world.cancellation.requested and any(map(self._saving, self._until))

    def _write(
        self,
        folder: Path,
        one: Tracked,
        failure: Failure,
        reader: Reader,
        around: GkeCluster | None,
    ) -> str:
        """`around` is the cluster, if it is a pool that has failed."""
        record, fresh = one.record, reader.read(operations=False).found
        found = fresh or one.found
        cluster: GkeCluster | None = found.details if found else None
        if isinstance(record, PoolRecord):
            only_pool = {"nodePools": [found.details.json] if found else []}
            cluster = around and replace(around, json={**around.json, **only_pool})
        parts = {"cluster": cluster, "operation": one.operation}
        # What got no machines has nothing to show, and its delete should not wait.
        has_nodes = record.ready_at or failure.error_class in ("bringup", "invalid", "unknown")
        ask = has_nodes and record.profile not in self._unchecked
        server = cluster.api_server if cluster and fresh and ask else None
        gke = {name: part.json for name, part in parts.items() if part is not None}
        return save_bundle(self._loop.world, folder, record, failure.message, gke, server)


def save_diagnostics(
    world: World,
    run: RunRecord,
    record: BaseClusterRecord,
    cluster: GkeCluster,
    failure: Failure,
    artifacts: Path,
) -> None:
    """Save the bundle of a cluster that has failed a check outside Up's loop."""
    cluster, pools = own_part(run, record, cluster), visiting_names(run, record)
    if not (record.ours or pools):
        return
    folder, shown = bundle_folder(artifacts, record), {"cluster": cluster.json}
    save = partial(save_bundle, world, folder, record, failure.message, shown, cluster.api_server)
    saved = world.runtime.in_background(partial(save, pools))
    if wait_for(world, saved, world.runtime.now() + LONGEST_SAVE, after_signal=0):
        world.say_of("notice", run, record, saved.result())


def visiting_names(run: RunRecord, record: BaseClusterRecord) -> list[str]:
    """Return the pools that the run uses in an existing cluster."""
    return [pool.name for pool in run.pools_of(record) if pool.visiting and pool.in_use]


def own_part(run: RunRecord, record: BaseClusterRecord, cluster: GkeCluster) -> GkeCluster:
    """Leave out an existing cluster's other pools, which do not belong in this job's reports."""
    if record.ours:
        return cluster
    names = visiting_names(run, record)
    pools = [pool.json for pool in cluster.pools if pool.name in names]
    return replace(cluster, json={**cluster.json, "nodePools": pools})


def bundle_folder(artifacts: Path, record: ResourceRecord) -> Path:
    # With `exact_name`, attempts share a name.
    suffix = "" if record.random_name else f"-attempt-{record.attempt}"
    prefix = f"{record.cluster}-" if isinstance(record, PoolRecord) else ""
    return artifacts / "diagnostics" / f"{prefix}{record.name}{suffix}"


def save_bundle(
    world: World,
    folder: Path,
    record: ResourceRecord,
    reason: str,
    gke: Mapping[str, Json],
    api_server: tuple[str, str | None] | None,
    pools: Sequence[str] = (),
) -> str:
    """Write the bundle, and return the words that say where it is or why it is not.

    With `pools`, the rest of the cluster is not read.
    """
    title = f"{record.name} in {record.location}"
    if isinstance(record, PoolRecord):
        title = f"pool {record.name} of {record.cluster}: {record.choice.in_words(record.location)}"
        pools = [record.name]
    try:
        with world.connect_kube(*api_server) if api_server else contextlib.nullcontext() as kube:
            summary = health.write_bundle(
                folder, title=title, reason=reason, gke=gke, kube=kube, pools=pools
            )
    except (OSError, ProvisionError) as error:
        return f"its diagnostics could not be written: {error}"
    return f"diagnostics are in {summary}"

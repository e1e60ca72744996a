"""Changes a pool in place: its size, or its autoscaling. Both requests may be repeated."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from provisioner.errors import Failure
from provisioner.gke.resources import Operation
from provisioner.resources.pool.kind import PoolKind
from provisioner.state.records import BaseClusterRecord, PoolRecord
from provisioner.workflows.update.context import NotYet, Update
from provisioner.workflows.update.reading import idle_pool


def change_pool(
    update: Update,
    cluster: BaseClusterRecord,
    pool: PoolRecord,
    what: str,
    send: Callable[[], Operation],
) -> Failure | None:
    """Send a change once a fresh read proves the pool ours, and return how its operation ends."""
    kind = PoolKind(update.world, update.poll, update.spec)

    def await_end(operation: Operation) -> Failure | None:
        progress = kind.operation(pool, operation.name, None)
        if progress is None or not progress.done:
            evidence = progress and progress.evidence
            raise NotYet(f"{what}, which shows a stockout: {evidence}" if evidence else what)
        return progress.failure

    def read_and_send() -> Operation:
        idle_pool(update, pool)
        update.stop_if_needed()
        return send()

    return update.repeat(cluster, partial(await_end, update.repeat(cluster, read_and_send)))

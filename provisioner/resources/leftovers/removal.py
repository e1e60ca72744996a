"""Deletes items of Compute in order. Each is read afresh, proven again, deleted and waited for.

Nothing here is stored. After a kill, the next look finds whatever is still there.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from provisioner.engine.workers import Lane, Workers
from provisioner.engine.world import World
from provisioner.errors import MAX_TRIES
from provisioner.gke.classification import classify
from provisioner.gke.client import CallError
from provisioner.gke.compute import Compute
from provisioner.gke.transport import Json
from provisioner.policy.deletes import LONGEST_SHORT_PAUSE
from provisioner.resources.leftovers.items import Item

# `changed` means that the fresh read did not prove it, and `pending` that it may still be there.
Result = Literal["gone", "changed", "pending"] | CallError

_DELETES = Lane("delete leftover", 16)
# Most of Compute's deletes take a few seconds, and a load balancer needs five in a row.
_READS_PER_POLL = 2


def delete_in_order(
    world: World,
    items: Sequence[Item],
    after: Mapping[str, Set[str]],
    is_proven: Callable[[Item], bool],
    poll: float,
    deadline: float,
    *,
    wait: bool = True,
) -> dict[str, Result]:
    """Delete each item once those that `after` lists for its path have gone.

    Return each path's result. Without `wait`, only the deletes that Compute takes now are sent.
    """
    deletion, workers = _Deletion(world, is_proven, poll, deadline, wait), Workers(world.runtime)
    results: dict[str, Result] = dict.fromkeys((item.path for item in items), "pending")
    unsent = {item.path: item for item in items}
    with world.cancellation.waking(workers.wake):
        while deletion.in_time():
            for path in list(unsent):
                if all(results.get(first, "gone") == "gone" for first in after.get(path, ())):
                    job = partial(deletion.run, unsent.pop(path))
                    workers.start(_DELETES, path, job, partial(results.__setitem__, path))
            if not workers.any_running():
                break
            workers.collect(min(deadline - world.runtime.now(), poll))
    workers.drop_queued()
    return results


@dataclass(frozen=True)
class _Deletion:
    """Holds the only call that deletes a leftover. Any thread may use it."""

    world: World
    is_proven: Callable[[Item], bool]
    poll: float
    deadline: float
    wait: bool

    def in_time(self) -> bool:
        return self.world.runtime.now() < self.deadline and not self.world.cancellation.requested

    def run(self, item: Item) -> Result:
        until = self.deadline if self.wait else self.world.runtime.now() + LONGEST_SHORT_PAUSE
        try:
            return self.world.gke(self.poll).retry(partial(self._try, item), MAX_TRIES, until)
        except CallError as error:
            return "gone" if error.not_found else error

    def _try(self, item: Item) -> Result:
        compute = Compute(self.world.gke(self.poll))
        if (reply := compute.get(item.path)) is None:
            return "gone"
        fresh = replace(item, json=reply)
        if fresh.id != item.id or not self.is_proven(fresh):
            return "changed"
        if not self.in_time():
            return "pending"
        operation: Json | None = compute.delete(item.path)
        while operation and operation.get("status") != "DONE":
            if not (self.wait and self.in_time()):
                return "pending"
            self.world.runtime.sleep(self.poll / _READS_PER_POLL)
            path = f"projects/{item.project}/{item.scope}/operations/{operation['name']}"
            operation = self.world.gke(self.poll).retry(partial(compute.get, path))
        # Compute may forget an operation, and one fails if another process's delete came first.
        if (not operation or "error" in operation) and compute.get(item.path):
            if not operation:
                return "pending"
            raise CallError(classify(operation), refused=True)
        return "gone"

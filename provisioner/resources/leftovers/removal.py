"""Deletes items of Compute in order. Each is read afresh, proven again, deleted and waited for.

Nothing here is stored. After a kill, the next look finds whatever is still there.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Literal

from provisioner.engine.workers import Lane, Workers
from provisioner.errors import MAX_TRIES
from provisioner.gke.classification import classify
from provisioner.gke.client import CallError
from provisioner.gke.compute import Compute
from provisioner.gke.transport import Json
from provisioner.policy.deletes import LONGEST_SHORT_PAUSE
from provisioner.resources.leftovers import Terms
from provisioner.resources.leftovers.items import Item

# `changed` means that the fresh read did not prove it, and `pending` that it may still be there.
Result = Literal["gone", "changed", "pending"] | CallError

_DELETES = Lane("delete leftover", 16)
# Most of Compute's deletes take a few seconds, and a load balancer needs five in a row.
_READS_PER_POLL = 2


def delete_in_order(
    terms: Terms,
    items: Sequence[Item],
    after: Mapping[str, Set[str]],
    is_proven: Callable[[Item], bool],
) -> dict[str, Result]:
    """Delete each item once those that `after` lists for its path have gone."""
    world, workers = terms.world, Workers(terms.world.runtime)
    results: dict[str, Result] = dict.fromkeys((item.path for item in items), "pending")
    unsent = {item.path: item for item in items}
    with world.cancellation.waking(workers.wake):
        while terms.in_time():
            for path in list(unsent):
                if all(results.get(first, "gone") == "gone" for first in after.get(path, ())):
                    job = partial(_delete, terms, unsent.pop(path), is_proven)
                    workers.start(_DELETES, path, job, partial(results.__setitem__, path))
            if not workers.any_running():
                break
            workers.collect(min(terms.deadline - world.runtime.now(), terms.poll))
    workers.drop_queued()
    return results


def _delete(terms: Terms, item: Item, is_proven: Callable[[Item], bool]) -> Result:
    until = terms.deadline if terms.wait else terms.world.runtime.now() + LONGEST_SHORT_PAUSE
    try:
        return terms.gke().retry(partial(_try_delete, terms, item, is_proven), MAX_TRIES, until)
    except CallError as error:
        return "gone" if error.not_found else error


def _try_delete(terms: Terms, item: Item, is_proven: Callable[[Item], bool]) -> Result:
    """This holds the only call that deletes a leftover."""
    compute = Compute(terms.gke())
    if (reply := compute.get(item.path)) is None:
        return "gone"
    fresh = replace(item, json=reply)
    if fresh.id != item.id or not is_proven(fresh):
        return "changed"
    if not terms.in_time():
        return "pending"
    operation: Json | None = compute.delete(item.path)
    while operation and operation.get("status") != "DONE":
        if not (terms.wait and terms.in_time()):
            return "pending"
        terms.world.runtime.sleep(terms.poll / _READS_PER_POLL)
        path = f"projects/{item.project}/{item.scope}/operations/{operation['name']}"
        operation = terms.gke().retry(partial(compute.get, path))
    # Compute may forget an operation, and one fails if another process's delete came first.
    if (not operation or "error" in operation) and compute.get(item.path):
        if not operation:
            return "pending"
        raise CallError(classify(operation), refused=True)
    return "gone"

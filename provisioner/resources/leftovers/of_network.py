"""Clears one network of the run's own: lists its plumbing and deletes it, unless it is in use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from provisioner.engine.deadlines import NoAnswerError, call_by
from provisioner.gke.classification import with_advice
from provisioner.gke.client import CallError
from provisioner.policy.deletes import after_fresh_read
from provisioner.policy.ownership import owner_of
from provisioner.resources.leftovers import Terms
from provisioner.resources.leftovers.items import OCCUPANTS, Item, users_of
from provisioner.resources.leftovers.look import Look, look
from provisioner.resources.leftovers.plumbing import (
    ONLY_INSIDE,
    PLUMBING,
    find_plumbing,
    is_inside,
    is_unchanged,
    shows_use,
)
from provisioner.resources.leftovers.removal import Result, delete_in_order
from provisioner.resources.network.kind import NetworkKind
from provisioner.resources.network.search import is_in
from provisioner.results import Leftover, LeftoverState
from provisioner.state.records import NetworkRecord, RunRecord

_GOES = "it serves only the run's own network"
_CHANGED = "it changed just before its delete"


@dataclass(frozen=True)
class ClearedNetwork:
    leftovers: tuple[Leftover, ...] = ()
    # Why the network may hold more than was listed.
    gap: str | None = None


@dataclass(frozen=True)
class NetworkClearing:
    """One clearing, on a worker thread. It stores nothing, so the next one starts afresh."""

    terms: Terms
    run: RunRecord
    record: NetworkRecord

    def clear(self) -> ClearedNetwork:
        terms = self.terms
        try:
            network = call_by(terms.world, terms.deadline, "Compute", self._read_network)
        except (CallError, NoAnswerError) as error:
            return ClearedNetwork(gap=str(error))
        if network is None:
            return ClearedNetwork()
        seen = self._look(
            PLUMBING, lambda item: item.collection not in ONLY_INSIDE or is_inside(item, network)
        )
        plumbing = find_plumbing(network, seen.items, {one.name for one in self.run.networks})
        going, gap = plumbing.going, _first_gap(seen)
        staying = [self._leftover(item, "reported", why) for item, why in plumbing.staying]
        if going and (why := gap or next(self._signs_of_use(network, seen), None)):
            kept = (self._leftover(item, "reported", why) for item in going)
            return ClearedNetwork((*kept, *staying))
        results = {} if terms.dry_run else self._delete(going)
        outcomes = (self._outcome(item, results.get(item.path, "pending")) for item in going)
        return ClearedNetwork((*outcomes, *staying), gap)

    def _read_network(self) -> Item | None:
        """Return the network only if this read would let the engine delete it."""
        terms, record = self.terms, self.record
        read = partial(NetworkKind(terms.world, terms.poll).get, record)
        found = terms.gke().retry(read, until=terms.deadline)
        if found is None or owner_of(record, found, self.run.timing.settle) != "ours":
            return None
        step = after_fresh_read(
            self.run, record, found, terms.world.runtime.clock.google_now(), create_just_ended=False
        )
        due = step in ("delete", "wait")
        return Item.of(record.project, "networks", found.details) if due else None

    def _look(self, collections: Iterable[str], keep: Callable[[Item], bool]) -> Look:
        return look(self.terms, self.record.project, collections, keep, any_name=True)

    def _signs_of_use(self, network: Item, seen: Look) -> Iterator[str]:
        """Yield why something may still depend on the network's rules and routes."""
        for peering in network.json.get("peerings", ()):
            yield f"the network has the peering {peering.get('name')}"
        occupants = self._look(OCCUPANTS, lambda item: network.path in item.uses)
        signs = (item for item in seen.items if is_inside(item, network) and shows_use(item))
        for item in (*occupants.items, *signs):
            yield f"the {item.noun} {item.name} still uses the network"
        if gap := _first_gap(occupants):
            yield gap
        gke = self.terms.gke()
        fetch = partial(gke.retry, partial(gke.clusters, self.record.project))
        try:
            listing = call_by(self.terms.world, self.terms.deadline, "GKE", fetch)
        except (CallError, NoAnswerError) as error:
            yield f"clusters could not be listed: {error}"
            return
        for cluster in listing.clusters:
            if is_in(cluster, network.path):
                yield f"the cluster {cluster.address.name} still uses the network"
        if listing.missing_zones:
            yield f"the listing of clusters lacks {', '.join(listing.missing_zones)}"

    def _delete(self, items: tuple[Item, ...]) -> dict[str, Result]:
        listed, after = {item.path: item for item in items}, users_of(items)

        def is_proven(fresh: Item) -> bool:
            return is_unchanged(listed[fresh.path], fresh)

        # Nothing would lead a later command to a health check whose backend service has gone.
        wait = self.terms.wait or any(item.collection == "backendServices" for item in items)
        return delete_in_order(replace(self.terms, wait=wait), items, after, is_proven)

    def _outcome(self, item: Item, result: Result) -> Leftover:
        if isinstance(result, CallError):
            return self._leftover(item, "delete_pending", _GOES, with_advice(result.failure))
        if result == "changed":
            return self._leftover(item, "reported", _CHANGED)
        return self._leftover(item, "deleted" if result == "gone" else "delete_pending", _GOES)

    def _leftover(
        self, item: Item, state: LeftoverState, reason: str, error: str | None = None
    ) -> Leftover:
        return Leftover(
            run_id=self.run.id,
            left_by=self.record.name,
            kind=item.collection,
            name=item.name,
            project=item.project,
            location=item.location,
            proven=state != "reported",
            reason=reason,
            state=state,
            command=item.delete_command,
            error=error,
        )


def _first_gap(look: Look) -> str | None:
    gaps = (f"{name} could not be listed: {with_advice(why)}" for name, why in look.gaps.items())
    return next(gaps, None)

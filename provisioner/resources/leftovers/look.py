"""Lists, side by side, each collection of a project that may hold some clusters' leftovers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from provisioner.engine.deadlines import wait_for
from provisioner.errors import Failure
from provisioner.gke.client import CallError
from provisioner.gke.compute import Compute
from provisioner.policy.outcomes import INTERRUPTED
from provisioner.resources.leftovers import Terms
from provisioner.resources.leftovers.items import COLLECTIONS, KNOWN, Item
from provisioner.resources.leftovers.proofs import DISK_LABELS, Evidence, id_in_tag
from provisioner.state.records import ClusterRecord

_TOO_SLOW = Failure("timeout", "Compute did not answer in time.")


@dataclass(frozen=True)
class Look:
    # In the order of the collections.
    items: tuple[Item, ...]
    # Why a collection may hold more than was listed.
    gaps: dict[str, Failure]
    # The collections among those that the caller has no role to list.
    forbidden: frozenset[str]

    @property
    def missed(self) -> set[str]:
        """The collections in which something that could be proven may not have been seen."""
        return {name for name in self.gaps if not COLLECTIONS[name].report_only}


def lacks_role(error: CallError) -> bool:
    """Credentials that have run out are a `permission` error too, but that one passes."""
    return error.error_class == "permission" and error.status == 403


def look(
    terms: Terms,
    project: str,
    collections: Iterable[str],
    keep: Callable[[Item], bool],
    *,
    any_name: bool = False,
) -> Look:
    """Return the items that `keep` accepts. Without `any_name`, only GKE's names are listed."""
    world, compute = terms.world, Compute(terms.gke())

    def read(collection: str) -> tuple[list[Item], Sequence[str]]:
        parse, known = partial(Item.of, project, collection), KNOWN[collection]
        listing = compute.list(
            f"projects/{project}/{'global' if known.only_global else 'aggregated'}/{collection}",
            filter=f'name eq "{known.names}"' if known.names and not any_name else "",
            keep=lambda reply: (item := parse(reply)) is not None and keep(item),
        )
        return [item for item in map(parse, listing.items) if item], listing.missing

    items: list[Item] = []
    gaps: dict[str, Failure] = {}
    forbidden: set[str] = set()
    lists = {name: world.runtime.in_background(partial(read, name)) for name in collections}
    for collection, listing in lists.items():
        if not wait_for(world, listing, terms.deadline, after_signal=0):
            gaps[collection] = INTERRUPTED if world.cancellation.requested else _TOO_SLOW
            continue
        try:
            listed, missing = listing.result()
        except CallError as error:
            gaps[collection] = error.failure
            if lacks_role(error):
                forbidden.add(collection)
            continue
        items += listed
        if missing:
            gaps[collection] = Failure("transient", f"{', '.join(missing)} did not answer.")
    return Look(tuple(items), gaps, frozenset(forbidden))


def worth_holding(clusters: Sequence[ClusterRecord]) -> Callable[[Item], bool]:
    """A project can have very many disks and clusters' rules, so only the likely ones are held."""
    known = [Evidence(cluster) for cluster in clusters]
    values = {value for one in known for value in (one.base32, one.cluster.token)}
    volumes = {name for one in known for name in one.identity.dynamic_disks}
    ids = {(cluster.id or "")[:8] for cluster in clusters}

    def keep(item: Item) -> bool:
        # These names hold no key, so another cluster's rule says nothing about ours.
        if item.collection == "firewalls" and item.name.startswith("gke-"):
            return not ids.isdisjoint(map(id_in_tag, item.tags))
        labelled = not values.isdisjoint(map(item.labels.get, DISK_LABELS))
        return item.collection != "disks" or labelled or item.name in volumes

    return keep

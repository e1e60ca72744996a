"""Warns where an entry of `retry_locations` does less, or more, than it seems to."""

from collections.abc import Iterator, Sequence

from provisioner.spec.profile import RetryLocation
from provisioner.spec.reading.tree import Faults
from provisioner.spec.request.body import pool_bodies
from provisioner.spec.root import Spec
from provisioner.spec.settings.cluster import Settings
from provisioner.spec.warnings.request import Request

_INTERRUPTIBLE = {"spot": "Spot", "preemptible": "preemptible VMs"}


def dropped_pool(spec: Spec, _: Sequence[Request]) -> Faults:
    for own, entry, there in _entries(spec):
        kept = {pool.name for pool in there.node_pools}
        dropped = [pool.name for pool in own.node_pools if pool.name not in kept]
        if dropped and not there.autopilot:
            yield (
                entry.where("node_pools"),
                f"the cluster in {entry.location} has no pool {' or '.join(dropped)}, since an "
                "entry's list says which pools there are. To keep one, list its name alone: "
                f"{{name: {dropped[0]}}}.",
            )


def pool_still_spot(spec: Spec, _: Sequence[Request]) -> Faults:
    for _own, entry, there in _entries(spec):
        if not (key := next((k for k in _INTERRUPTIBLE if getattr(entry, k) is False), None)):
            continue
        chosen = {pool.name for pool in entry.node_pools if pool.spot or pool.preemptible}
        for pool in pool_bodies(there)[1:]:
            for field, machines in _INTERRUPTIBLE.items():
                if pool["config"].get(field) and pool["name"] not in chosen:
                    yield (
                        entry.where(key),
                        f"covers only the default pool, so {pool['name']} stays on {machines} in "
                        f"{entry.location}. List the pools in this entry, with "
                        f"{{name: {pool['name']}, {field}: false}}.",
                    )


def _entries(spec: Spec) -> Iterator[tuple[Settings, RetryLocation, Settings]]:
    """Yield a profile's own settings, each of its entries, and the settings that result."""
    for profile in spec.up:
        (_, own), *others = profile.entries
        for entry, (_, there) in zip(profile.retry_locations, others, strict=True):
            yield own, entry, there

"""Digests a spec, so that a ledger can tell whether it has changed without holding its secrets."""

from collections.abc import Mapping

from provisioner.spec.profile import Profile
from provisioner.spec.reading.section import fingerprint
from provisioner.spec.root import Spec
from provisioner.spec.settings.nodes import NodeSettings

# These keys say nothing about the clusters, so a run may be resumed with other values.
_FREE_TO_CHANGE = {"ttl", "timeout", "stockout_memory", "ignore_warnings"}
# The keys of a profile that say nothing of the cluster itself. The two that are left out also set
# the cluster's zones and its default for all pools.
POOL_KEYS = frozenset({*NodeSettings.model_fields, "node_pools"}) - {
    "node_locations",
    "max_pods_per_node",
}


def key_digests(spec: Spec, projects: Mapping[str, str], salt: str) -> dict[str, str]:
    """Return a digest of each key that is set and that a resume must match, as `PROFILE.KEY`."""
    skipped = _FREE_TO_CHANGE | {"project"}
    values = {key: value for key, value in spec.content().items() if key not in skipped}
    values["up"] = [profile.name for profile in spec.up]
    for profile in spec.up:
        # What an entry means depends on the layers below it, so its effect is digested.
        entries = [(at.location, at.overrides) for at in profile.places[1:] if not at.variant]
        own = profile.content() | {"project": projects[profile.name], "retry_locations": entries}
        values |= {f"{profile.name}.{key}": value for key, value in own.items() if key != "name"}
    return {key: fingerprint([salt, key, value])[:16] for key, value in values.items()}


def locations_digest(profile: Profile, salt: str) -> str:
    """Return a digest of `retry_locations`, without what its entries say of pools."""
    own = profile.entries[0][1].content()
    entries = []
    for location, settings in profile.entries[1:]:
        there = settings.content()
        keys = (own.keys() | there.keys()) - POOL_KEYS
        entries.append((location, {k: there.get(k) for k in keys if there.get(k) != own.get(k)}))
    return fingerprint([salt, entries])[:16]

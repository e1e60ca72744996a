"""Digests a spec, so that a ledger can tell whether it has changed without holding its secrets."""

from collections.abc import Mapping

from provisioner.spec.reading.section import fingerprint
from provisioner.spec.root import Spec

# These keys say nothing about the clusters, so a run may be resumed with other values.
_FREE_TO_CHANGE = {"ttl", "timeout", "stockout_memory", "ignore_warnings"}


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

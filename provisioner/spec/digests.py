"""Digests a spec, so that a ledger can tell whether it has changed without holding its secrets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from provisioner.spec.profile import Defaults, Fallback, Profile
from provisioner.spec.reading.section import Section, fingerprint
from provisioner.spec.settings.cluster import NOT_FOR_AUTOPILOT, merge

if TYPE_CHECKING:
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
        entries = [(place.location, place.overrides) for place in profile.places[1:]]
        own = profile.content() | {"project": projects[profile.name], "retry_locations": entries}
        values |= {f"{profile.name}.{key}": value for key, value in own.items() if key != "name"}
    return {key: fingerprint([salt, key, value])[:16] for key, value in values.items()}


def whole_digest(spec: Spec) -> str:
    """Return the one digest that ledgers of formats 1 and 2 hold. It must never change."""
    return fingerprint(spec, _content_in_format_2)


def layered_in_format_2(defaults: Defaults, written: Profile, layered: Profile) -> dict[str, Any]:
    """Return the values that differed when `{}` inherited, and pools did not."""
    values = {}
    for key in filter(written.mentions, written.model_fields_set):
        below, above = getattr(defaults, key, None), getattr(written, key)
        if key == "node_pools":
            values[key] = above
        elif isinstance(below, dict) and not (written.autopilot and key in NOT_FOR_AUTOPILOT):
            values[key] = merge(below, above)
    return {key: value for key, value in values.items() if value != getattr(layered, key)}


def _content_in_format_2(section: Section) -> dict[str, Any]:
    """These keys had the empty list as their default, and `leftovers` had `report`."""
    is_entry = isinstance(section, Fallback)
    content = section.content() if is_entry else Section.content(section)
    for key in ("authorized_networks", "scopes", "tags"):
        if not content.get(key, True):
            content[key] = ()
            if not is_entry:
                del content[key]
    if content.get("leftovers") == "report":
        del content["leftovers"]
    return content | (section._in_format_2 if isinstance(section, Profile) else {})

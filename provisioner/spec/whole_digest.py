"""Computes the one digest of a spec by which a ledger of format 1 or 2 is resumed."""

from typing import Any

from provisioner.nested import merge
from provisioner.spec.profile import Defaults, Profile, RetryLocation
from provisioner.spec.reading.section import Section, fingerprint
from provisioner.spec.settings.cluster import NOT_FOR_AUTOPILOT


def whole_digest(spec: Section) -> str:
    """Return the digest that those ledgers hold for this spec. It must never change."""
    return fingerprint(spec, _content_in_format_2)


def layered_in_format_2(defaults: Defaults, written: Profile, layered: Profile) -> dict[str, Any]:
    """Return the values that format 2 gave this profile, where they differ from today's.

    Then, an empty mapping kept the one in `defaults`, and a pool took nothing from its namesake.
    """
    values = {}
    for key in filter(written.mentions, written.model_fields_set):
        below, above = getattr(defaults, key, None), getattr(written, key)
        if key == "node_pools":
            values[key] = above
        elif isinstance(below, dict) and not (written.autopilot and key in NOT_FOR_AUTOPILOT):
            values[key] = merge(below, above)
    return {key: value for key, value in values.items() if value != getattr(layered, key)}


def _content_in_format_2(section: Section) -> dict[str, Any]:
    """Leave out format 2's defaults: [] for the three keys below, and `leftovers: report`."""
    is_entry = isinstance(section, RetryLocation)
    content = section.content() if is_entry else Section.content(section)
    for key in ("authorized_networks", "scopes", "tags"):
        if not content.get(key, True):
            content[key] = ()
            if not is_entry:
                del content[key]
    if content.get("leftovers") == "report":
        del content["leftovers"]
    return {**content, **section._in_format_2} if isinstance(section, Profile) else content

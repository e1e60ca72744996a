"""Chooses the version and the release channel to request, from what one location offers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from provisioner.errors import ProvisionError
from provisioner.spec.request.body import pool_bodies
from provisioner.spec.settings.cluster import Settings

# A spec that names no channel takes its version from the first of these that has it.
_USUAL_CHANNELS = ("REGULAR", "STABLE")
_NO_CHANNEL = "UNSPECIFIED"


@dataclass(frozen=True)
class Release:
    """The version and channel of one create request. None leaves either to GKE."""

    version: str | None = None
    # The API's name, such as REGULAR. UNSPECIFIED stands for `release_channel: none`.
    channel: str | None = None
    # A sentence for the user, where the choice may surprise them.
    notice: str | None = None


def choose_release(settings: Settings, server_config: Mapping[str, Any]) -> Release:
    """Return a build of the channel that the cluster will be in, or raise ProvisionError."""
    wanted, named = settings.version, settings.named_channel
    if wanted is None:
        return Release(channel=named)
    offers = {
        c.get("channel"): c.get("validVersions", ()) for c in server_config.get("channels", ())
    }
    offers[_NO_CHANNEL] = server_config.get("validMasterVersions", ())
    if named:
        if version := _best_match(wanted, offers.get(named, ())):
            return Release(version, named)
        raise _not_on_offer(wanted, (named,), offers)

    # A channel may refuse a pool that turns auto-upgrade or auto-repair off.
    managements = [pool["management"] for pool in pool_bodies(settings)]
    may_enrol = all(each["autoUpgrade"] and each["autoRepair"] for each in managements)
    for channel in _USUAL_CHANNELS:
        if version := _best_match(wanted, offers.get(channel, ())):
            return Release(version, channel if may_enrol else None)

    # GKE also lists builds of Rapid and of no channel for a create that names none.
    version = _best_match(wanted, offers[_NO_CHANNEL])
    if version in offers.get("RAPID", ()):
        notice = f"{version} is only in the rapid channel"
        if may_enrol:
            advice = "so the cluster joins it. Add `release_channel: rapid` to say so."
            return Release(version, "RAPID", f"{notice}, {advice}")
        advice = "which needs auto_upgrade and auto_repair on. GKE may refuse it with no channel."
        return Release(version, None, f"{notice}, {advice}")
    if version and version not in offers.get("EXTENDED", ()):
        advice = "GKE may refuse it. Ask for a minor version, to get a build of a channel."
        return Release(version, None, f"{version} is in no release channel, and {advice}")
    raise _not_on_offer(wanted, _USUAL_CHANNELS, offers)


def _best_match(wanted: str, offered: Iterable[str]) -> str | None:
    prefix = version_numbers(wanted)
    matches = (version for version in offered if version_numbers(version)[: len(prefix)] == prefix)
    return (min if wanted == "oldest" else max)(matches, key=version_numbers, default=None)


def _not_on_offer(
    wanted: str, searched: Sequence[str], offers: Mapping[str, Sequence[str]]
) -> ProvisionError:
    offered = [version for channel in searched for version in offers.get(channel, ())]
    if searched[0] == _NO_CHANNEL or (len(searched) > 1 and not offered):
        scope, offered = "GKE has", list(offers[_NO_CHANNEL])
    else:
        names = " and ".join(searched).lower()
        scope = f"the {names} channels have" if len(searched) > 1 else f"the {names} channel has"
    message = f"version {wanted} is not on offer here: {scope} {_summary(offered, wanted)}"
    # Every channel has a `latest` and an `oldest`, so for those no other channel is suggested.
    others = (*_USUAL_CHANNELS, "RAPID", "EXTENDED") if version_numbers(wanted) else ()
    if other := next((c.lower() for c in others if _best_match(wanted, offers.get(c, ()))), None):
        message += f". The {other} channel has it: set `release_channel: {other}`"
        if other == "extended":
            message += ", which can raise the cluster's fee sixfold"
    return ProvisionError(message, "unsupported_location")


def version_numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall("[0-9]+", version))


def _summary(offered: Iterable[str], wanted: str) -> str:
    """List every version of the wanted minor, and the newest of each other minor."""
    shown: dict[tuple[int, ...], str] = {}
    wanted_minor = version_numbers(wanted)[:2]
    for version in sorted(offered, key=version_numbers, reverse=True):
        numbers = version_numbers(version)
        shown.setdefault(numbers if numbers[:2] == wanted_minor else numbers[:2], version)
    return ", ".join(shown.values()) or "no versions"

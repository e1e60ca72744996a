"""Imports `gcloud container clusters create` and `create-auto`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence

from provisioner.errors import UsageError
from provisioner.importing import Imported
from provisioner.importing.gcloud.confined import record
from provisioner.importing.gcloud.recorder import Create
from provisioner.importing.gcloud.translation import Translation
from provisioner.importing.writing import STAND_IN_PROJECT, read_back, spec_text
from provisioner.nested import dig
from provisioner.spec import is_zone, region_of
from provisioner.spec.request.fields import Json

_TRACKS = ("alpha", "beta")
_COMMAND = (("container",), ("clusters",), ("create", "create-auto"))
# With no location gcloud sends nothing, so it is given this one to fall back on.
_STAND_IN_REGION = "us-standin1"
_USUAL_ZONE = "us-central1-a"
_IDENTITY = "a spec holds no identity. Use default credentials, or --token-command."
# These flags lead to the user's credentials or configuration, so gcloud never gets them.
_WITHHELD = {
    "--account": _IDENTITY,
    "--access-token-file": _IDENTITY,
    "--credential-file-override": _IDENTITY,
    "--impersonate-service-account": _IDENTITY,
    "--billing-project": "set GOOGLE_CLOUD_QUOTA_PROJECT where provision runs.",
    "--configuration": "gcloud's configurations are not read. Give its settings as flags.",
}


def is_create(arguments: Sequence[str]) -> bool:
    """Say whether these arguments of gcloud create a cluster. No other command is ever run."""
    return _command_words(arguments) is not None


def import_gcloud(words: Sequence[str], properties: Mapping[str, str] | None = None) -> Imported:
    """Return the spec for a whole command line, which starts with gcloud's name or path.

    `properties` are those of gcloud's configuration that the user gave with it, as variables.
    """
    arguments, withheld = _without_identity(words[1:])
    if (command := _command_words(arguments)) is None:
        raise UsageError("Of gcloud's commands, only `container clusters create[-auto]` imports.")
    create, notices = _record(words[0], arguments, command, dict(properties or {}))
    if create.location.startswith(_STAND_IN_REGION):
        create = _with_likely_location(create)
        withheld.append(
            "The location: the line leaves it to gcloud's configuration, which is not read. "
            f"The spec has {create.location}. Change that, or add --zone or --region."
        )
    create = _with_implied_project(create)
    translation = Translation(create)
    project = {} if create.project == STAND_IN_PROJECT else {"project": create.project}
    document = {**project, "up": [translation.profile()]}
    mismatches = translation.mismatches(read_back(spec_text(document)).up[0])
    return Imported(document, (*withheld, *translation.refused, *mismatches), notices)


def _record(
    program: str, arguments: list[str], command: list[int], properties: dict[str, str]
) -> tuple[Create, tuple[str, ...]]:
    properties.setdefault("CLOUDSDK_CORE_PROJECT", STAND_IN_PROJECT)
    if arguments[command[-1]] == "create-auto":
        properties.setdefault("CLOUDSDK_COMPUTE_REGION", _STAND_IN_REGION)
    elif "CLOUDSDK_COMPUTE_REGION" not in properties:
        properties.setdefault("CLOUDSDK_COMPUTE_ZONE", f"{_STAND_IN_REGION}-a")
    try:
        return record([program, *arguments], properties), ()
    except UsageError as error:
        track = arguments[command[0]]
        if track not in _TRACKS or f"components: [{track}]" not in str(error):
            raise
    # Most lines with `beta` have long had no flag that needs it.
    notice = f"gcloud's {track} component is not installed, so the line was read without `{track}`."
    try:
        without_track = arguments[: command[0]] + arguments[command[0] + 1 :]
        return record([program, *without_track], properties), (notice,)
    except UsageError as error:
        raise UsageError(
            f"{error}\n{notice} To add it: gcloud components install {track}"
        ) from None


def _command_words(arguments: Sequence[str]) -> list[int] | None:
    """Return the positions of the track and the command's words, between which flags may stand."""
    found: list[int] = []
    wanted = list(_COMMAND)
    for position, word in enumerate(arguments):
        if word in wanted[0]:
            wanted.pop(0)
            found.append(position)
            if not wanted:
                return found
        elif word in _TRACKS and not found:
            found.append(position)
        elif not word.startswith("-"):
            is_value = position and re.fullmatch("-[^=]+", arguments[position - 1])
            # These flags take no value, so the word after them would be another command.
            if not is_value or re.match(
                "-q$|--(quiet|log-http|no-|user-)", arguments[position - 1]
            ):
                return None
    return None


def _without_identity(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    kept, withheld, words = [], [], iter(arguments)
    for word in words:
        flag, equals, _ = word.partition("=")
        if flag not in _WITHHELD:
            kept.append(word)
            continue
        withheld.append(f"{flag}: {_WITHHELD[flag]}")
        if not equals:
            next(words, None)
    return kept, withheld


def _with_likely_location(create: Create) -> Create:
    zones = [zone for zone in create.cluster.get("locations", ()) if zone != create.location]
    zone = zones[0] if zones else _USUAL_ZONE
    cluster = _replaced(create.cluster, f"{_STAND_IN_REGION}-a", zone)
    cluster = _replaced(cluster, _STAND_IN_REGION, region_of(zone))
    return Create(create.project, zone if is_zone(create.location) else region_of(zone), cluster)


def _with_implied_project(create: Create) -> Create:
    """GKE takes no workload pool but that of the cluster's project, so the pool names it."""
    pool = dig(create.cluster, "workloadIdentityConfig", "workloadPool") or ""
    named = re.fullmatch(r"([a-z][-a-z0-9]+)\.svc\.id\.goog", pool)
    if create.project != STAND_IN_PROJECT or not named:
        return create
    return Create(named[1], create.location, _replaced(create.cluster, STAND_IN_PROJECT, named[1]))


def _replaced(cluster: Json, old: str, new: str) -> Json:
    """gcloud writes the project and the region into some fields."""
    return dict(json.loads(json.dumps(cluster).replace(old, new)))

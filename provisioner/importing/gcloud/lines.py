"""Recognises gcloud's creates of clusters and pools, and learns what one of them would send."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from provisioner.errors import UsageError
from provisioner.importing.gcloud.confined import record
from provisioner.importing.gcloud.recorder import Create
from provisioner.importing.writing import STAND_IN_PROJECT

# With no location gcloud sends nothing, so it is given this one to fall back on.
STAND_IN_REGION = "us-standin1"
_TRACKS = ("alpha", "beta")
_CLUSTER_CREATE = (("container",), ("clusters",), ("create", "create-auto"))
_POOL_CREATE = (("container",), ("node-pools",), ("create",))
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


@dataclass(frozen=True)
class Line:
    """What a command line would send, and what its user must be told."""

    create: Create
    withheld: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()


def creates_a_cluster(arguments: Sequence[str]) -> bool:
    return _command_words(arguments, _CLUSTER_CREATE) is not None


def creates_a_pool(arguments: Sequence[str]) -> bool:
    return _command_words(arguments, _POOL_CREATE) is not None


def read_line(words: Sequence[str], properties: Mapping[str, str]) -> Line:
    """Have gcloud read a line that starts with its name or path. Only a create is ever run.

    `properties` are those of gcloud's configuration that the user gave with it, as variables.
    """
    arguments, withheld = _without_identity(words[1:])
    command = _command_words(arguments, _CLUSTER_CREATE) or _command_words(arguments, _POOL_CREATE)
    if command is None:
        raise UsageError("Of gcloud's commands, only the creates of clusters and pools import.")
    create, notices = _record(words[0], arguments, command, dict(properties))
    return Line(create, tuple(withheld), notices)


def _record(
    program: str, arguments: list[str], command: list[int], properties: dict[str, str]
) -> tuple[Create, tuple[str, ...]]:
    properties.setdefault("CLOUDSDK_CORE_PROJECT", STAND_IN_PROJECT)
    if arguments[command[-1]] == "create-auto":
        properties.setdefault("CLOUDSDK_COMPUTE_REGION", STAND_IN_REGION)
    elif "CLOUDSDK_COMPUTE_REGION" not in properties:
        properties.setdefault("CLOUDSDK_COMPUTE_ZONE", f"{STAND_IN_REGION}-a")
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


def _command_words(arguments: Sequence[str], command: Sequence[Sequence[str]]) -> list[int] | None:
    """Return the positions of the track and the command's words, between which flags may stand."""
    found: list[int] = []
    wanted = list(command)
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

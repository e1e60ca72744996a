"""The project, location and cluster that a script gives gcloud outside a create's own flags."""

from __future__ import annotations

import re
from collections.abc import Sequence

from provisioner.importing.shell.variables import ASSIGNMENT, Change, Place, Variables

_LOCATION_FLAGS = ("--location", "--zone", "--region", "-z")
# For each of gcloud's variables: its property, and the flags that override it.
_PROPERTIES = {
    "CLOUDSDK_CORE_PROJECT": ("project", ("--project",)),
    "CLOUDSDK_COMPUTE_ZONE": ("compute/zone", _LOCATION_FLAGS),
    "CLOUDSDK_COMPUTE_REGION": ("compute/region", _LOCATION_FLAGS),
    "CLOUDSDK_CONTAINER_CLUSTER": ("container/cluster", ("--cluster",)),
}
_GCLOUD = re.compile(r"(?:\S*/)?gcloud")


def _arguments(words: Sequence[str]) -> list[str]:
    """Return the words after gcloud's name that are no flags, or none for another program."""
    start = next((at for at, word in enumerate(words) if _GCLOUD.fullmatch(word)), len(words))
    return [word for word in words[start + 1 :] if not word.startswith("-")]


def property_set_by(words: Sequence[str]) -> tuple[str, str] | None:
    """Return the property that a `gcloud config set` or `unset` changes, and its new value."""
    match _arguments(words):
        case ["config", "set" | "unset", name, *value]:
            name = name.removeprefix("core/")
            matters = any(name == one for one, _ in _PROPERTIES.values())
            return (name, "".join(value[:1])) if matters else None
    return None


def sets_gcloud_up(words: Sequence[str]) -> bool:
    """A script that joins such a command to the next with `&&` means both to run."""
    return _arguments(words)[:1] in (["auth"], ["config"], ["components"])


def follow(variables: Variables, words: Sequence[str], here: Place, problem: str | None) -> None:
    """Keep a property as a variable, so that conditions and functions count for it too."""
    if found := property_set_by(words):
        variables.assign(_key(found[0]), Change(here, None if problem else found[1], problem))


def given_on_the_line(words: Sequence[str]) -> dict[str, str]:
    """Return the properties of a line such as `CLOUDSDK_CORE_PROJECT=ci gcloud ...`."""
    assignments = filter(None, map(ASSIGNMENT.fullmatch, words))
    return {one["name"]: one["value"] for one in assignments if one["name"] in _PROPERTIES}


def given_by_the_script(variables: Variables, words: Sequence[str], here: Place) -> dict[str, str]:
    """Return the properties that hold for a command and that it does not override, as variables."""
    overriding = {word.partition("=")[0] for word in words}
    if "node-pools" not in words:
        overriding.add("--cluster")
    found = {}
    for variable, (name, flags) in _PROPERTIES.items():
        if not _arguments(words) or overriding.intersection((variable, *flags)):
            continue
        # An exported variable counts before the configuration.
        keys = [variable, _key(name)] if variables.is_exported(variable) else [_key(name)]
        for key in filter(variables.is_changed_by_the_script, keys):
            if value := variables.get(key, here, _uncertain(name, flags[0])):
                found[variable] = value
                break
    return found


def _uncertain(name: str, flag: str) -> str:
    return (
        f"gcloud's {name} depends on how the script runs, and import runs nothing. "
        f"Add {flag} to the create."
    )


def _key(name: str) -> str:
    """No variable of a shell can have this name."""
    return f"gcloud:{name}"

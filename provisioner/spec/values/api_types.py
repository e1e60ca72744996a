"""Looks up GKE's types, and where in them a field lies, in the installed client library."""

import inspect
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from provisioner.spec.reading.typos import letters

# The API's type for each key that passes fields through.
ROOTS = {"cluster": "Cluster", "node_pool": "NodePool"}
# We set these fields, so a spec may not pass them. Each has the message that says so.
RESERVED_FIELDS = {
    "Cluster.name": "comes from the profile's name. Set that, with exact_name: true.",
    "Cluster.location": "is chosen by failover. Set the profile's location.",
    "Cluster.zone": "is chosen by failover. Set the profile's location.",
}
# Advice never leads into these fields. For the first two, it leads to `node_pool` instead.
_NOT_SUGGESTED = ("Cluster.node_config", "Cluster.node_pools", *RESERVED_FIELDS)
_MOST_PATHS = 3


def api_class(name: str) -> Any:
    """Return the client library's class for a type, such as Cluster or NodePool.UpgradeSettings."""
    # This import costs a third of a second, which only specs that pass fields through pay.
    from google.cloud import container_v1

    found: Any = container_v1
    for part in name.removeprefix("google.container.v1.").split("."):
        found = getattr(found, part, None)
    return found


def api_type(name: str) -> Any:
    """Return the protobuf descriptor of a type."""
    return api_class(name).pb().DESCRIPTOR


def descriptions(type_name: str) -> dict[str, str]:
    """Return the first paragraph on each field, from the client library's docstring."""
    docstring = inspect.getdoc(api_class(type_name)) or ""
    found = re.findall(r"^ {4}(\w+) \(.*\):\n((?: {8}.+\n?)+)", docstring, re.MULTILINE)
    return {name.rstrip("_"): " ".join(text.split()) for name, text in found}


def map_value(field: Any) -> Any:
    """Return the descriptor of a map field's values, or None for any other field."""
    entry = field.message_type
    return entry.fields_by_name["value"] if entry and entry.GetOptions().map_entry else None


def paths_of(key: str, near: str = "") -> list[str]:
    """Return the shallowest paths to a field of this name, or none if there are too many to help.

    Paths through the type called `near` are preferred.
    """
    found = _index().get(letters(key), [])
    paths = [path for path, types in found if near in types] or [path for path, _ in found]
    depth = min((path.count(".") for path in paths), default=0)
    shallowest = [path for path in paths if path.count(".") == depth]
    return shallowest if len(shallowest) <= _MOST_PATHS else []


@cache
def _index() -> dict[str, list[tuple[str, tuple[str, ...]]]]:
    """Map each field's letters to its paths, each with the types that it goes through."""
    index: dict[str, list[tuple[str, tuple[str, ...]]]] = {}
    for key, name in ROOTS.items():
        for path, types in _walk(api_type(name), key, (name,)):
            index.setdefault(letters(path.rpartition(".")[2]), []).append((path, types))
    return index


def _walk(message: Any, at: str, types: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    about = descriptions(message.full_name)
    for field in message.fields:
        # GKE ignores a value for a field that it only reports.
        reported = about.get(field.name.rstrip("_"), "").startswith("Output only")
        if not reported and f"{message.name}.{field.name}" not in _NOT_SUGGESTED:
            yield (path := f"{at}.{field.json_name}"), types
            inner = None if map_value(field) else field.message_type
            if inner and inner.file.package == message.file.package and inner.name not in types:
                yield from _walk(inner, path, (*types, inner.name))

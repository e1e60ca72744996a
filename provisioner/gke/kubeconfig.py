"""Adds our clusters' contexts to a kubeconfig that others may share, and removes them again."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import yaml

from provisioner.errors import ProvisionError, UsageError
from provisioner.files import replace_file
from provisioner.gke.credentials import Identity
from provisioner.gke.resources import Address, GkeCluster

_SECTIONS = ("clusters", "users", "contexts")
_ENTRY_NAME = re.compile(
    r"provision_([a-z0-9][a-z0-9.:-]*)_([a-z0-9-]+)_([a-z0-9-]+)(?:_([a-z0-9][a-z0-9_-]*))?"
)
_LOCK_SECONDS = 3
# libyaml is ten times as fast, and a shared file is read and written while its lock is held.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
# A context of the user's own has this after its name while one of ours has that name.
_SET_ASIDE = ".before-provision"


class Visit(NamedTuple):
    """One run's use of an existing cluster. Other runs may have entries for the same cluster."""

    project: str
    location: str
    name: str
    run_id: str


# What a cluster's entry and its user's entry are named after.
Target = Address | Visit


def read_kubeconfig(path: Path) -> dict[str, Any]:
    """Return what the file holds already, which a write must not lose."""
    try:
        document = yaml.load(path.read_bytes(), _LOADER) or {"kind": "Config"}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UsageError(f"Cannot use {path} as a kubeconfig: {error.strerror}.") from None
    except yaml.YAMLError:
        document = None
    if not isinstance(document, dict) or not _is_kubeconfig(document):
        raise UsageError(f"{path} exists and is not a kubeconfig. Choose another path.")
    return document


def our_contexts(path: Path) -> dict[str, Target]:
    """Return the cluster of each context that some run has written."""
    return _our_contexts(read_kubeconfig(path))


def context_of(ours: Mapping[str, Target], wanted: str, at: Target) -> str | None:
    """Return the name that a cluster has among `our_contexts`, if it is there."""
    return next((one for one in ours if (_unnumbered(one), ours[one]) == (wanted, at)), None)


def write_kubeconfig(
    path: Path, clusters: Mapping[str, GkeCluster], identity: Identity, visits: Iterable[Visit] = ()
) -> dict[str, str]:
    """Add `clusters` by context name, and return the name that each has got.

    That is NAME.2, or the next that is free, where another cluster of ours has NAME.
    The first becomes the current context.
    """
    given, visited = {}, {visit[:3]: visit for visit in visits}
    with _editing(path) as document:
        for wanted, cluster in clusters.items():
            if cluster.api_server is None:
                raise ProvisionError(f"GKE gives no endpoint for {cluster.address.name}.")
            url, authority = cluster.api_server
            trust = {"certificate-authority-data": authority} if authority else {}
            at: Target = visited.get(cluster.address, cluster.address)
            name, ours = _entry_name(at), _our_contexts(document)
            numbered = chain([wanted], (f"{wanted}.{number}" for number in count(2)))
            free = next(one for one in numbered if one not in ours)
            context = given[wanted] = context_of(ours, wanted, at) or free
            for old in document.get("contexts") or ():
                if old["name"] == context and context not in ours:
                    old["name"] += _SET_ASIDE
            entries = (
                {"name": name, "cluster": {"server": url, **trust}},
                {"name": name, "user": {"exec": identity.exec_stanza()}},
                {"name": context, "context": {"cluster": name, "user": name}},
            )
            for section, entry in zip(_SECTIONS, entries, strict=True):
                document[section] = [*_without(document, section, [entry["name"]]), entry]
        document["current-context"] = next(iter(given.values()), "")
    return given


def remove_contexts(
    path: Path, targets: Iterable[Target], *, delete_if_empty: bool = False
) -> None:
    """Remove these clusters' entries, and the contexts that still point at them."""
    names = [_entry_name(target) for target in targets]
    if not any(entry["name"] in names for entry in read_kubeconfig(path).get("clusters") or ()):
        return
    with _editing(path) as document:
        contexts = document.get("contexts") or ()
        removed = [entry["name"] for entry in contexts if _target(entry, "cluster") in names]
        document["contexts"] = _without(document, "contexts", removed)
        set_aside = {f"{name}{_SET_ASIDE}": name for name in removed}
        for entry in document["contexts"]:
            entry["name"] = set_aside.get(entry["name"], entry["name"])
        document["clusters"] = _without(document, "clusters", names)
        in_use = [_target(entry, "user") for entry in document["contexts"]]
        document["users"] = _without(document, "users", [n for n in names if n not in in_use])
        if (current := document.get("current-context")) in removed:
            # Only the run that had the name first becomes current again. Any other context would
            # aim the next kubectl command at an unrelated cluster.
            first = _unnumbered(current)
            document["current-context"] = first if first in _our_contexts(document) else ""
    if delete_if_empty and not document["contexts"]:
        with suppress(OSError):
            path.unlink()
            _lock_file(path.resolve()).unlink()


@contextmanager
def _editing(path: Path) -> Iterator[dict[str, Any]]:
    """Read the file and write it back, while no other process of ours does."""
    real = path.resolve()
    try:
        with filelock.FileLock(_lock_file(real), _LOCK_SECONDS):
            document = {"apiVersion": "v1", "kind": "Config", **read_kubeconfig(path)}
            yield document
            replace_file(real, yaml.dump(document, Dumper=_DUMPER, sort_keys=False).encode(), 0o600)
    except OSError as error:
        why = "another process holds it" if isinstance(error, filelock.Timeout) else error.strerror
        raise ProvisionError(f"Cannot write the kubeconfig {path}: {why}.") from None


def _lock_file(path: Path) -> Path:
    # kubectl refuses to write while a file named PATH.lock exists, so ours has another name.
    return path.with_name(f".{path.name}.provision-lock")


def _entry_name(target: Target) -> str:
    return "_".join(("provision", *target))


def _our_contexts(document: dict[str, Any]) -> dict[str, Target]:
    contexts = document.get("contexts") or ()
    found = {one["name"]: _ENTRY_NAME.fullmatch(str(_target(one, "cluster"))) for one in contexts}
    return {
        context: Visit(*match.groups()) if match[4] else Address(*match.groups()[:3])
        for context, match in found.items()
        if match
    }


def _unnumbered(context: object) -> str:
    return str(context).partition(".")[0]


def _without(document: dict[str, Any], section: str, names: Sequence[object]) -> list[Any]:
    return [entry for entry in document.get(section) or () if entry["name"] not in names]


def _target(context: dict[str, Any], field: str) -> object:
    return context["context"].get(field) if isinstance(context.get("context"), dict) else None


def _is_kubeconfig(document: dict[str, Any]) -> bool:
    sections = [document.get(section) or [] for section in _SECTIONS]
    return (document.get("kind") == "Config" or "contexts" in document) and all(
        isinstance(section, list) and all(isinstance(e, dict) and "name" in e for e in section)
        for section in sections
    )

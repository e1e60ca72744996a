"""A ledger as JSON. Every format is read, and the newest is written."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from provisioner.state.records import ClusterRecord, NetworkRecord, RunRecord
from provisioner.state.records.kinds import dump_record
from provisioner.state.store import StoreError

# A field that a format has added has a default that gives an older ledger the meaning that it had.
VERSION = 3
_ADAPTER = TypeAdapter(RunRecord)


class UnusableLedger(StoreError):
    """A document was read, but is no ledger that this release can use."""


def to_document(run: RunRecord) -> dict[str, Any]:
    fields = _ADAPTER.dump_python(run, by_alias=True, exclude={"resources"})
    return {"version": VERSION, **fields, "resources": tuple(map(dump_record, run.resources))}


def encode(run: RunRecord) -> bytes:
    lines = (f'"{key}": {_layout(value)}' for key, value in to_document(run).items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def _layout(value: object) -> str:
    """Give each record a line. With `indent`, json is several times slower."""
    if isinstance(value, tuple) and value:
        return "[\n " + ",\n ".join(map(json.dumps, value)) + "\n]"
    return json.dumps(value)


def decode(data: bytes, where: str) -> RunRecord:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        document = None
    return from_document(document, where)


def from_document(document: Any, where: str) -> RunRecord:
    try:
        version = document["version"]
        if version in range(1, VERSION + 1):
            return _ADAPTER.validate_python(_migrated(document) if version < 3 else document)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise UnusableLedger(f"{where} is corrupt: {field}: {error.errors()[0]['msg']}.") from None
    except (LookupError, TypeError):
        raise UnusableLedger(f"{where} is corrupt: it is not a ledger's JSON.") from None
    raise UnusableLedger(
        f"{where} has format {version!r}, and this release reads formats 1 to {VERSION}. "
        "Use a newer gke-provisioner."
    )


@dataclass(frozen=True)
class _ListsByKind:
    """Formats 1 and 2 have these in place of `resources`."""

    clusters: tuple[ClusterRecord, ...]
    networks: tuple[NetworkRecord, ...] = ()


@cache
def _lists_adapter() -> TypeAdapter[_ListsByKind]:
    return TypeAdapter(_ListsByKind)


def _migrated(document: dict[str, Any]) -> dict[str, Any]:
    lists = _lists_adapter().validate_python(document)
    return {**document, "resources": (*lists.clusters, *lists.networks)}

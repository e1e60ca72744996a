"""The stockout board: what other runs have lately found empty."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import TypeAdapter

from provisioner.state.store import Store, StoreError

# Version 2 notes the zone that was empty, where 1 noted the cluster's location, and it tells
# reserved and flex-start machines from others. The fields are the same.
VERSION = 2
_NAME = "stockouts.json"


@dataclass(frozen=True)
class Stockout:
    endpoint: str
    location: str
    # As `choice.supplies` names them, such as "n1-standard-4+nvidia-tesla-t4+spot".
    machines: str
    run_id: str
    noted_at: float
    until: float


_ADAPTER = TypeAdapter(list[Stockout])


def read_board(store: Store) -> list[Stockout]:
    return _decode(store.read(_NAME), store)


def update_board(store: Store, edit: Callable[[list[Stockout]], list[Stockout]]) -> None:
    def change(data: bytes | None) -> bytes | None:
        old = _decode(data, store)
        if (new := edit(old)) == old:
            return None
        document = {"version": VERSION, "stockouts": _ADAPTER.dump_python(new)}
        return json.dumps(document, indent=1).encode() + b"\n"

    store.update(_NAME, change)


def _decode(data: bytes | None, store: Store) -> list[Stockout]:
    try:
        document = json.loads(data or b"")
        if document["version"] in range(1, VERSION + 1):
            return _ADAPTER.validate_python(document["stockouts"])
    except (ValueError, LookupError, TypeError):
        # The board holds only hints, so a corrupt one is simply begun again.
        return []
    raise StoreError(f"{store.location}/{_NAME} is from a newer release, and is left as it is.")

"""The contract that a directory and a bucket both keep."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from provisioner.errors import ProvisionError, UsageError

T = TypeVar("T")
Change = Callable[[bytes | None], bytes | None]
Release = Callable[[], None]

# No hold outlasts its dead holder by more seconds than this.
LONGEST_TERM = 60.0


class StoreError(ProvisionError):
    """The store, or a document in it, cannot be used."""


def or_store_error(call: Callable[[], T]) -> T | StoreError:
    """Return the error as a value, for a call whose result goes to another thread."""
    try:
        return call()
    except StoreError as error:
        return error


class HeldError(UsageError):
    def __init__(self, run_id: str) -> None:
        super().__init__(
            f"A live process holds run {run_id}. Wait for it, or give this one its own --run-id."
        )


@dataclass
class Hold:
    """A process's claim to be the only one that brings a run up. The store keeps it current.

    In a directory it is an OS lock, which ends with its process. In a bucket it is a lease, which
    a second `up` watches: a renewal refuses it, and a lapse lets it resume. A holder that is no
    longer certain sends no create and decides no delete. `down` and the janitor need no hold.
    """

    release: Release
    # Until this time, no other process can have taken the run over.
    certain_until: float = math.inf
    # Another process has taken it over, or may have.
    lost: bool = False


class Store(Protocol):
    """Named documents. A name is a relative path. Reading changes nothing."""

    location: str
    # How many threads it takes to get through many documents quickly.
    useful_threads: int

    def read(self, name: str) -> bytes | None: ...

    def names(self, folder: str, limit: int | None = None) -> list[str]:
        """Return the names of the documents in `folder`, or of so many, without the folder."""

    def update(self, name: str, change: Change) -> None:
        """Replace a document, atomically and durably, by what `change` makes of it.

        `change` returns None to write nothing. It may be called again, also on its own result.
        """

    def move(self, name: str, to: str, content: bytes) -> None:
        """Rename a document, unless it has changed from `content`."""

    def hold(self, run_id: str, term: float) -> Hold:
        """Claim a run, or raise HeldError. A dead holder's claim ends within `term` seconds."""

    def why_unwritable(self) -> str | None:
        """Say, without writing, why a write would be refused. Raise StoreError if unsure."""


def missing_store(store: Store) -> str | None:
    """Say so if no run or stock was ever kept here, which is how a mistyped place looks."""
    folders = "finished", "runs", "spares", "finished-spares"
    if any(store.names(folder, limit=1) for folder in folders):
        return None
    return f"There is no state in {store.location}. Is --state right?"

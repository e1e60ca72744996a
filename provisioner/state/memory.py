"""A store that ends with the process, for a run that is not to be recorded."""

from __future__ import annotations

from provisioner.state.store import Change, Hold


class MemoryStore:
    """Holds one ledger, which one thread at a time writes. No other process can see it."""

    location = "memory"
    useful_threads = 1

    def __init__(self) -> None:
        self._documents: dict[str, bytes] = {}

    def read(self, name: str) -> bytes | None:
        return self._documents.get(name)

    def names(self, folder: str, limit: int | None = None) -> list[str]:
        paths = (name.rpartition("/") for name in self._documents)
        return [name for parent, _, name in paths if parent == folder][:limit]

    def update(self, name: str, change: Change) -> None:
        if (new := change(self.read(name))) is not None:
            self._documents[name] = new

    def move(self, name: str, to: str, content: bytes) -> None:
        if self.read(name) == content:
            self._documents[to] = self._documents.pop(name)

    def hold(self, run_id: str, term: float) -> Hold:
        return Hold(release=lambda: None)

    def why_unwritable(self) -> str | None:
        return None

"""The store in a directory."""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from provisioner.files import replace_file
from provisioner.state.store import Change, HeldError, Hold, StoreError

# Documents share a fixed set of lock files: deleting a lock file would race with taking it.
_STRIPES = 64
_LOCK_TIMEOUT = 30


class LocalStore:
    """Documents as files. OS locks guard writes and holds, so both end with their process."""

    # Reading a file is mostly Python's own work, so more threads only slow each other down.
    useful_threads = 1

    def __init__(self, root: Path) -> None:
        self._root = Path(os.path.abspath(root))
        self.location = str(self._root)

    def read(self, name: str) -> bytes | None:
        with self._explained("read", name), contextlib.suppress(FileNotFoundError):
            return (self._root / name).read_bytes()
        return None

    def names(self, folder: str, limit: int | None = None) -> list[str]:
        with self._explained("list", folder), contextlib.suppress(FileNotFoundError):
            found = sorted(name for name in os.listdir(self._root / folder) if name[0] != ".")
            return found[:limit]
        return []

    def update(self, name: str, change: Change) -> None:
        # Most turns of the loop change nothing. Files are replaced whole, so a read needs no lock.
        old = self.read(name)
        if (data := change(old)) is None:
            return
        with self._locked(name):
            if (latest := self.read(name)) != old:
                data = change(latest)
            if data is not None:
                replace_file(self._root / name, data)

    def move(self, name: str, to: str, content: bytes) -> None:
        with self._locked(name):
            if self.read(name) == content:
                (self._root / to).parent.mkdir(exist_ok=True)
                os.replace(self._root / name, self._root / to)

    def hold(self, run_id: str, term: float) -> Hold:
        name = f"locks/{run_id}.hold"
        lock = filelock.FileLock(self._root / name, thread_local=False)
        with self._locked(name):
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                raise HeldError(run_id) from None

        def release() -> None:
            with contextlib.suppress(StoreError), self._locked(name):
                lock.release()
                (self._root / name).unlink(missing_ok=True)
            lock.release()

        return Hold(release)

    def why_unwritable(self) -> str | None:
        # The first write makes the folders that are missing.
        nearest = next(path for path in (self._root, *self._root.parents) if os.path.lexists(path))
        used = (self._root / name for name in ("runs", "finished", "locks"))
        for folder in (nearest, *filter(os.path.lexists, used)):
            if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
                return f"{folder} is not a folder that this user can write to."
        return None

    @contextlib.contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        stripe = zlib.crc32(name.encode()) % _STRIPES
        lock = filelock.FileLock(self._root / "locks" / f"{stripe}.lock")
        with self._explained("write", name), lock.acquire(_LOCK_TIMEOUT, poll_interval=0.005):
            yield

    @contextlib.contextmanager
    def _explained(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot {verb} {self._root / name}: {error.strerror or error}. "
                "Mend that, or choose another place with --state."
            ) from error

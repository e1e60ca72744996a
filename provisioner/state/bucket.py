"""The store in a bucket: generation preconditions stand in for locks, and leases for holds."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from provisioner.runtime import Backoff, Runtime
from provisioner.state.store import LONGEST_TERM, Change, HeldError, Hold, StoreError

T = TypeVar("T")

# Cloud Storage takes one write a second to an object.
_WRITE_GAP = 1.02
_PERMISSIONS = tuple(f"storage.objects.{verb}" for verb in ("get", "list", "create", "delete"))


class Unavailable(StoreError):
    """Worth another try. A write may have taken effect."""


class Contended(StoreError):
    """Somebody has written the object since it was read, or within the last second."""


_TRIES: dict[type[BaseException], int] = {Unavailable: 5, Contended: 15}


class Objects(Protocol):
    """Single calls to a bucket. Generation 0 means that the object does not exist."""

    def get(self, name: str) -> tuple[bytes | None, int]: ...

    def put(self, name: str, data: bytes, generation: int) -> None: ...

    def delete(self, name: str, generation: int) -> None: ...

    def names(self, prefix: str, limit: int | None) -> list[str]: ...

    def held(self, permissions: Sequence[str]) -> list[str]:
        """Return those of these permissions that the caller has on the whole bucket."""


class BucketStore:
    """Documents as objects. It repeats calls that fail or lose a race, for a bounded time."""

    useful_threads = 32

    def __init__(self, location: str, objects: Objects, runtime: Runtime) -> None:
        self.location = location
        self._objects = objects
        self._runtime = runtime
        self._written: dict[str, float] = {}

    def read(self, name: str) -> bytes | None:
        return self._retry(lambda: self._objects.get(name))[0]

    def names(self, folder: str, limit: int | None = None) -> list[str]:
        found = self._retry(lambda: self._objects.names(f"{folder}/", limit))
        return sorted(name.removeprefix(f"{folder}/") for name in found)

    def update(self, name: str, change: Change) -> None:
        def write() -> None:
            while True:
                old, generation = self._objects.get(name)
                if (new := change(old)) is None:
                    return
                if not self._wait_for_write_gap(name):
                    break
            try:
                self._objects.put(name, new, generation)
            finally:
                self._written[name] = self._runtime.now()

        self._retry(write)

    def move(self, name: str, to: str, content: bytes) -> None:
        if self.read(name) == content:
            self.update(to, lambda old: None if old == content else content)
            self._delete_if(name, lambda old: old == content)

    def hold(self, run_id: str, term: float) -> Hold:
        name = f"holds/{run_id}.json"
        holder = f"{self._runtime.random.getrandbits(64):016x}"
        now, clock = self._runtime.now, self._runtime.clock

        def mine(data: bytes | None) -> bool:
            return data is not None and holder.encode() in data

        def write_lease(may_replace: Callable[[bytes | None], bool]) -> None:
            until, sent = 0.0, b""

            def change(old: bytes | None) -> bytes | None:
                nonlocal until, sent
                if sent and old == sent:
                    return None  # The write worked, and only its reply was lost.
                if not mine(old) and not may_replace(old):
                    raise HeldError(run_id)
                until = now() + term
                stored = until - clock.ahead() + clock.lag
                sent = json.dumps({"version": 1, "holder": holder, "until": stored}).encode()
                return sent

            self.update(name, change)
            # The margin is for the grain of Google's time, and for a delete that is on its way.
            hold.certain_until = until - term / 6

        def renew() -> None:
            try:
                # A lease that vanishes before it has lapsed was wiped, and not taken over.
                if not hold.lost:
                    write_lease(lambda old: old is None and now() < hold.certain_until)
            except HeldError:
                hold.lost = True
            except StoreError:
                pass

        def release() -> None:
            hold.lost, hold.certain_until = True, 0
            if end_renewals:
                end_renewals()
            with contextlib.suppress(StoreError):
                self._delete_if(name, mine)

        hold = Hold(release)
        lapsed = self._await_lapse(name, run_id, term)
        write_lease(lambda old: old in (None, lapsed))
        if not (end_renewals := self._runtime.repeat(renew, term / 3)):
            release()
            raise StoreError(f"Cannot start a thread to keep the hold on run {run_id}.")
        return hold

    def why_unwritable(self) -> str | None:
        held = self._retry(lambda: self._objects.held(_PERMISSIONS))
        if not held:
            # A role can be granted on a prefix alone, which this call does not show.
            raise StoreError(f"Only a write would show what {self.location} allows.")
        missing = ", ".join(name for name in _PERMISSIONS if name not in held)
        return f"The caller lacks {missing} for {self.location}." if missing else None

    def _await_lapse(self, name: str, run_id: str, term: float) -> bytes | None:
        """Watch a lease until it ends. Only a renewal tells a live holder from a dead one."""
        first = current = self.read(name)
        try:
            until = float(json.loads(first or b"")["until"])
        except (ValueError, LookupError, TypeError):
            return first
        now = self._runtime.clock.google_now
        until = min(until, now() + LONGEST_TERM)
        while current is not None and now() < until:
            self._runtime.sleep(term / 6)
            if (current := self.read(name)) not in (None, first):
                raise HeldError(run_id)
        return first

    def _delete_if(self, name: str, condition: Callable[[bytes], bool]) -> None:
        def delete() -> None:
            old, generation = self._objects.get(name)
            if old is not None and condition(old):
                self._objects.delete(name, generation)

        self._retry(delete)

    def _wait_for_write_gap(self, name: str) -> bool:
        """Wait until the object takes a write, and say whether there was any wait."""
        wait = self._written.pop(name, 0) + _WRITE_GAP - self._runtime.now()
        if wait > 0:
            self._runtime.sleep(min(wait, _WRITE_GAP))
        return wait > 0

    def _retry(self, call: Callable[[], T]) -> T:
        failures: Counter[type[BaseException]] = Counter()

        def again(error: BaseException) -> bool:
            failures[type(error)] += 1
            return failures[type(error)] < _TRIES.get(type(error), 0)

        return Backoff(self._runtime, 0.5).retrying(again, sum(_TRIES.values()))(call)

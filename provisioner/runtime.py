"""Clock, randomness and threads. They are passed in, so the same code runs in virtual time."""

from __future__ import annotations

import contextlib
import math
import queue
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import tenacity

from provisioner.clock import Clock
from provisioner.errors import MAX_TRIES
from provisioner.threads import start_call, start_task

T = TypeVar("T")

_MAX_RETRY_AFTER = 300.0
# Python runs signal handlers only when the main thread wakes, and another thread may take a signal.
_MAIN_THREAD_WAKES = 0.5


class Mailbox(Protocol):
    def put(self, item: Any, /) -> None: ...

    def get(self, *, timeout: float) -> Any:
        """Return the oldest item, or raise `queue.Empty`."""


class _ThreadMailbox:
    """A queue for one reader, whose `put` is safe in a signal handler.

    SimpleQueue's is too, but before Python 3.13 its `get` can block for ever on a short timeout.
    """

    def __init__(self) -> None:
        self._items: deque[Any] = deque()
        self._wakeup = threading.Lock()

    def put(self, item: Any, /) -> None:
        self._items.append(item)
        with contextlib.suppress(RuntimeError):  # An earlier `put` has released it already.
            self._wakeup.release()

    def get(self, *, timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        on_main_thread = threading.current_thread() is threading.main_thread()
        longest = _MAIN_THREAD_WAKES if on_main_thread else threading.TIMEOUT_MAX
        while not self._items:
            if (left := deadline - time.monotonic()) <= 0:
                raise queue.Empty
            self._wakeup.acquire(timeout=min(left, longest))
        return self._items.popleft()


class Runtime:
    """Real time and real threads."""

    def __init__(self) -> None:
        self.random: random.Random = random.SystemRandom()
        self.clock = Clock(time.time())

    def now(self) -> float:
        """Return epoch seconds that never go back, and are Google's once the clock is set."""
        return self.clock.now()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def try_spawn(self, task: Callable[[], None]) -> bool:
        """Start a thread, or return False: at a limit, or once Python 3.12 has begun to exit."""
        try:
            start_task(task)
        except RuntimeError:
            return False
        return True

    def spawn(self, task: Callable[[], None]) -> None:
        """Run a task that ends by itself. With no thread to be had, deletes must still go."""
        if not self.try_spawn(task):
            task()

    def in_background(self, work: Callable[[], T]) -> Future[T]:
        return start_call(work, self.spawn)

    def repeat(self, task: Callable[[], object], every: float) -> Callable[[], None] | None:
        """Run a task again and again. Return how to end that, or None if no thread can start."""
        ended = self.mailbox()

        def run() -> None:
            while True:
                try:
                    ended.get(timeout=every)
                    return
                except queue.Empty:
                    task()

        return partial(ended.put, None) if self.try_spawn(run) else None

    def mailbox(self) -> Mailbox:
        return _ThreadMailbox()


class Cancellation:
    """A request to stop within seconds, which any thread or a signal handler may make."""

    def __init__(self, runtime: Runtime) -> None:
        self._clock = runtime.clock
        # It is in ticks, since the clock may be set after the request.
        self._requested_at = math.inf
        self._wakers: list[Callable[[], None]] = []

    @property
    def requested(self) -> bool:
        return self._requested_at != math.inf

    @property
    def requested_at(self) -> float:
        return self._requested_at + self._clock.offset

    def elapsed(self) -> float:
        """Return the seconds since the request, or minus infinity if there was none."""
        return self._clock.ticks() - self._requested_at

    def request(self) -> None:
        self._requested_at = min(self._requested_at, self._clock.ticks())
        for wake in tuple(self._wakers):
            wake()

    @contextlib.contextmanager
    def waking(self, wake: Callable[[], None]) -> Iterator[None]:
        """Within the block, a request calls `wake`, which must be safe in a signal handler."""
        self._wakers.append(wake)
        try:
            yield
        finally:
            self._wakers.remove(wake)


@dataclass(frozen=True)
class Backoff:
    """Jittered, bounded waits between the tries of one call. They scale with `poll`."""

    runtime: Runtime
    poll: float

    def delay(self, failures: int, retry_after: float | None = None) -> float:
        ceiling = self.poll * min(0.4 * 2.0 ** min(failures - 1, 5), 12)
        jittered = ceiling * self.runtime.random.uniform(0.5, 1)
        return max(jittered, min(retry_after or 0, _MAX_RETRY_AFTER))

    def retrying(
        self, when: Callable[[BaseException], bool], tries: int = MAX_TRIES, until: float = math.inf
    ) -> Callable[[Callable[[], T]], T]:
        """Return a function that makes a call, and repeats it after errors that `when` takes."""

        def retry(call: Callable[[], T]) -> T:
            # Setting tenacity up costs more than many calls do, so that waits for a first error.
            try:
                return call()
            except Exception as error:
                unjudged = [error]

            def attempt() -> T:
                if unjudged:
                    raise unjudged.pop()
                return call()

            return self._tenacity(when, tries, until)(attempt)

        return retry

    def _tenacity(
        self, when: Callable[[BaseException], bool], tries: int, until: float
    ) -> tenacity.Retrying:
        def wait(state: tenacity.RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            return self.delay(state.attempt_number, getattr(error, "retry_after", None))

        def stop(state: tenacity.RetryCallState) -> bool:
            too_late = self.runtime.now() + state.upcoming_sleep > until
            return too_late or state.attempt_number >= tries

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(when),
            stop=stop,
            wait=wait,
            sleep=self.runtime.sleep,
            reraise=True,
        )

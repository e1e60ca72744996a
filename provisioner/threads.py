"""Threads that leave SIGINT, SIGTERM and SIGHUP to the main thread.

Of two signals that come together, the kernel may give both to another thread. Python runs handlers
only on the main one, which would sleep on until the runner kills the job.
"""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from typing import TypeVar

T = TypeVar("T")

STOPPING = {number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")}


class _Blocked(threading.local):
    # What this module has blocked in the current thread, as against what the program has.
    signals: frozenset[int] = frozenset()


_blocked = _Blocked()
# The inboxes of threads that have finished a task, and that wait this many seconds for another.
_idle: list[queue.SimpleQueue[Callable[[], object]]] = []
_idle_for = 0.1
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def keep_idle_threads(seconds: float) -> None:
    """Set how long a finished thread waits for another task, in the whole process.

    Only the commands call this: a program that imports the library should not keep our threads.
    """
    global _idle_for
    _idle_for = seconds


def start_thread(task: Callable[[], object], name: str) -> threading.Thread:
    inherited = _blocked.signals

    def run() -> None:
        _blocked.signals = inherited | (STOPPING - _mask(STOPPING, block=True))
        task()

    # A daemon, so that a hanging request cannot keep a cancelled job from exiting.
    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread


def start_task(task: Callable[[], object]) -> None:
    """Run a task on an idle thread or a new one. ThreadPoolExecutor would hold up the exit."""
    try:
        _idle.pop().put(task)
    except IndexError:
        inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        inbox.put(task)
        start_thread(partial(_run_tasks, inbox), "provisioner")


def _run_tasks(inbox: queue.SimpleQueue[Callable[[], object]]) -> None:
    while True:
        try:
            task = inbox.get(timeout=_idle_for)
        except queue.Empty:
            # If the inbox has just been taken from the list, a task is on its way.
            with contextlib.suppress(ValueError):
                return _idle.remove(inbox)
        else:
            task()
            _idle.append(inbox)


def start_call(
    call: Callable[[], T], start: Callable[[Callable[[], None]], None] = start_task
) -> Future[T]:
    """Make a blocking call on a thread of its own, so that the caller can stop waiting for it."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    try:
        start(run)
    except RuntimeError:
        # No thread starts at a thread limit or while Python exits, and the work must still go on.
        run()
    return future


def call_within(seconds: float, call: Callable[[], T], late: Exception) -> T:
    """Bound a network call in real time. A socket's timeout starts again with each byte."""
    outcome = start_call(call)
    if not wait([outcome], seconds).done:
        raise late
    return outcome.result()


class BackgroundQueue:
    """Runs actions in order on a thread of its own, so that a stalled log stalls no caller.

    Any thread may use it. The thread exists only while there is work.
    """

    def __init__(self) -> None:
        self._actions: deque[Callable[[], object]] = deque()
        self._changed = threading.Condition()
        self._advanced_at = 0.0

    def put(self, action: Callable[[], object]) -> None:
        with self._changed:
            self._actions.append(action)
            if len(self._actions) > 1:
                return
            self._advanced_at = time.monotonic()
        try:
            start_task(self._work)
        except RuntimeError:
            self._work()

    def drain(self, stall: float) -> bool:
        """Wait for every action, or return False once one has run for `stall` seconds."""
        with self._changed:
            while self._actions:
                if (left := self._advanced_at + stall - time.monotonic()) <= 0:
                    return False
                self._changed.wait(left)
        return True

    def _work(self) -> None:
        while True:
            # One action that fails must not hold back the rest.
            with contextlib.suppress(Exception):
                self._actions[0]()
            with self._changed:
                self._actions.popleft()
                self._advanced_at = time.monotonic()
                if not self._actions:
                    self._changed.notify_all()
                    return


@contextlib.contextmanager
def usual_signals() -> Iterator[None]:
    """For running the user's code and commands, since a new process inherits what is blocked."""
    _mask(_blocked.signals, block=False)
    try:
        yield
    finally:
        _mask(_blocked.signals, block=True)


def _mask(signals: Iterable[int], *, block: bool) -> set[int]:
    """Return what was blocked before."""
    if not hasattr(signal, "pthread_sigmask"):
        return set()
    return signal.pthread_sigmask(signal.SIG_BLOCK if block else signal.SIG_UNBLOCK, signals)

"""Waits for a future, one call or many calls by a deadline. The calls run on other threads."""

from __future__ import annotations

import contextlib
import math
import queue
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from provisioner.engine.workers import Lane, Workers
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.runtime import Runtime

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

# Runners kill a cancelled job as little as five seconds after the signal. In seconds from it:
# deletes are tried until the first, the store is written until the second, and then all waits end.
DELETES_END, WRITES_END, WAITS_END = 2.5, 2.8, 3.0
# After a signal, a call that is not a delete gets this long.
_CALLS_END = 0.5
_LONGEST_WAIT = 3600.0
_THREADS = 32


class NoAnswerError(ProvisionError):
    """A call was still running when its time ran out, or a signal came."""


def wait_for(
    world: World, future: Future[Any], until: float = math.inf, after_signal: float = WAITS_END
) -> bool:
    """Wait until the future is done, and say whether it is."""
    mailbox, cancellation = world.runtime.mailbox(), world.cancellation
    clock, offset = world.runtime.clock, world.runtime.clock.offset
    future.add_done_callback(mailbox.put)
    with cancellation.waking(lambda: mailbox.put(None)):
        while not future.done():
            # The work that is waited for may set the clock, which must not change the wait.
            end = until + (clock.offset - offset)
            left = min(end, cancellation.requested_at + after_signal) - world.runtime.now()
            if left <= 0:
                return False
            with contextlib.suppress(queue.Empty):
                mailbox.get(timeout=min(left, _LONGEST_WAIT))
    return True


def call_by(
    world: World, until: float, who: str, call: Callable[[], T], after_signal: float = _CALLS_END
) -> T:
    """Return the call's result, or raise NoAnswerError. The call itself is not stopped."""
    # A call that begins after the signal gets the same short time as one that was running.
    late = max(world.runtime.now() - world.cancellation.requested_at, 0)
    clock, offset = world.runtime.clock, world.runtime.clock.offset
    future = world.runtime.in_background(call)
    if wait_for(world, future, until + (clock.offset - offset), late + after_signal):
        return future.result()
    if world.cancellation.requested:
        raise NoAnswerError(f"{who} had not answered when a signal came.", "interrupted")
    raise NoAnswerError(f"{who} did not answer in time.", "timeout")


def call_all(
    world: World,
    until: float,
    calls: Mapping[K, Callable[[], T]],
    problems: list[str],
    who: str | None = None,
    after_signal: float = _CALLS_END,
) -> dict[K, T]:
    """Return the results that have come in time, and add to `problems` why any are missing."""
    results: dict[K, T] = {}
    errors: list[str] = []

    def result_or_error(call: Callable[[], T]) -> T | ProvisionError:
        try:
            return call()
        except ProvisionError as error:
            return error

    def note(key: K, result: T | ProvisionError) -> None:
        if isinstance(result, ProvisionError):
            errors.append(str(result))
        else:
            results[key] = result

    jobs = ((partial(result_or_error, call), partial(note, key)) for key, call in calls.items())
    run_all = partial(side_by_side, world.runtime, jobs, threads=_THREADS, until=until)
    with contextlib.suppress(NoAnswerError):
        if calls:
            call_by(world, until, "", run_all, after_signal)
    in_time, failed = {key: results[key] for key in calls if key in results}, sorted(errors)
    if len(in_time) + len(failed) < len(calls):
        failed.append(f"{who or world.store.location} did not answer in time.")
    problems += failed
    return in_time


def side_by_side(
    runtime: Runtime,
    jobs: Iterable[tuple[Callable[[], T], Callable[[T], None]]],
    *,
    threads: int,
    until: float = math.inf,
) -> None:
    """Run the first of each pair on a worker, and the second on this thread with its result.

    At `until` it returns, and the results that are missing never come.
    """
    workers, lane = Workers(runtime), Lane("reads", threads)
    try:
        for key, (job, then) in enumerate(jobs):
            workers.start(lane, key, job, then)
        while workers.any_running() and (left := until - runtime.now()) > 0:
            workers.collect(min(left, _LONGEST_WAIT))
    finally:
        workers.drop_queued()

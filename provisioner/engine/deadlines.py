"""Runs a call on another thread, so that the caller can stop waiting for it."""

from __future__ import annotations

import contextlib
import math
import queue
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from provisioner.engine.world import World
from provisioner.errors import ProvisionError

T = TypeVar("T")

# Runners kill a cancelled job as little as five seconds after the signal. In seconds from it:
# deletes are tried until the first, the store is written until the second, and then all waits end.
DELETES_END, WRITES_END, WAITS_END = 2.5, 2.8, 3.0
# After a signal, a call that is not a delete gets this long.
_CALLS_END = 0.5
_LONGEST_WAIT = 3600.0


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


def call_by(world: World, until: float, who: str, call: Callable[[], T]) -> T:
    """Return the call's result, or raise NoAnswerError. The call itself is not stopped."""
    # A call that begins after the signal gets the same short time as one that was running.
    late = max(world.runtime.now() - world.cancellation.requested_at, 0)
    clock, offset = world.runtime.clock, world.runtime.clock.offset
    future = world.runtime.in_background(call)
    if wait_for(world, future, until + (clock.offset - offset), late + _CALLS_END):
        return future.result()
    if world.cancellation.requested:
        raise NoAnswerError(f"{who} had not answered when a signal came.", "interrupted")
    raise NoAnswerError(f"{who} did not answer in time.", "timeout")

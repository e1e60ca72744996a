"""Sets the process's clock by Google's, before a command stores a time or judges an expiry."""

from __future__ import annotations

import contextlib
import math

from provisioner.engine.deadlines import call_by
from provisioner.engine.world import World
from provisioner.errors import ProvisionError

# A command that can do without Google's time waits no longer than this for it.
_SHORT_WAIT = 2.0


def set_clock(
    world: World, poll: float, until: float = math.inf, retry_until: float = math.inf
) -> float:
    """Return the step, to add to the times that the caller took before. Raise if Google is silent.

    Call it while no other thread keeps a deadline, except in `wait_for`.
    """

    def ask() -> None:
        gke = world.gke(poll)
        gke.retry(gke.ask_time, until=min(until, retry_until))

    if not world.runtime.clock.has_reply:
        call_by(world, until, "GKE", ask)
    return world.runtime.clock.set()


def try_to_set_clock(world: World) -> float:
    """Like `set_clock`, for a command that must go on if Google is silent."""
    with contextlib.suppress(ProvisionError):
        return set_clock(world, _SHORT_WAIT, world.runtime.now() + _SHORT_WAIT, retry_until=0)
    return 0.0

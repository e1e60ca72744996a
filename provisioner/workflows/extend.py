"""Extend: move a run's expiry on its clusters and visiting pools, and then in its ledger."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial

from provisioner.engine.google_time import set_clock
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.policy.outcomes import INTERRUPTED, as_time, expiry_after, move_expiry
from provisioner.resources.cluster.relabel import relabel
from provisioner.state.ledger import Ledger
from provisioner.state.records import RunRecord
from provisioner.state.store import HeldError
from provisioner.workflows.start import hold_term

_LONGEST_WAIT = 30 * 60.0


def extend(world: World, ledger: Ledger, by: float) -> RunRecord:
    """Add `by` seconds, which may be infinite, to what is left of the run's life."""
    world.check_endpoint(ledger.run.id, ledger.run.endpoint)
    set_clock(world, ledger.run.timing.poll)
    with _turn(world, ledger):
        run = ledger.update(lambda stored: stored)
        expires_at = expiry_after(by, max(as_time(run.expires_at), world.runtime.now()))
        run = ledger.update(partial(move_expiry, new=relabel(world, run, expires_at)))
    if as_time(run.expires_at) < as_time(expires_at):
        raise ProvisionError(
            f"Run {run.id} gained a cluster or a pool meanwhile. Try again.", "busy"
        )
    return run


@contextlib.contextmanager
def _turn(world: World, ledger: Ledger) -> Iterator[None]:
    """Wait for the run's other extends, so that each adds to what the one before it left."""
    run, until, hold = ledger.run, world.runtime.now() + _LONGEST_WAIT, None
    while not hold:
        try:
            # No run id has a dot, so this is not the hold of any `up`.
            hold = ledger.store.hold(f"{run.id}.extend", hold_term(run.timing.poll))
        except HeldError:
            if world.runtime.now() >= until:
                message = f"Run {run.id} keeps its expiry, since another `extend` has not ended."
                raise ProvisionError(message, "busy") from None
            world.runtime.sleep(run.timing.poll)
            if world.cancellation.requested:
                raise ProvisionError(INTERRUPTED.message, INTERRUPTED.error_class) from None
    try:
        yield
    finally:
        hold.release()

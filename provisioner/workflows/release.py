"""Gives a leased project back to Boskos, and records that in the run's ledger."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from provisioner.engine.deadlines import WAITS_END, wait_for
from provisioner.engine.world import World
from provisioner.policy.outcomes import take_down
from provisioner.resources.lease.client import BoskosClient
from provisioner.results import Cleanup
from provisioner.runtime import Backoff
from provisioner.state.ledger import Ledger
from provisioner.state.records import Lease, LeaseState, Record, RunRecord
from provisioner.state.store import StoreError

RELEASE_TIMEOUT, _WRITE_TIMEOUT = 30.0, 5.0
_TRIES = 6


def release(world: World, lease: Lease, poll: float) -> LeaseState:
    """Release the project as dirty. No other run has our owner, so this never ends another's."""
    runtime, client = world.runtime, BoskosClient(world, lease.url)
    backoff, give_up_at = Backoff(runtime, min(poll, 1)), runtime.now() + RELEASE_TIMEOUT
    may_have_worked = False
    for tries in range(1, _TRIES + 1):
        reply = client.release(lease)
        if reply.accepted or (reply.not_ours and may_have_worked):
            world.say("notice", f"released {lease.project} to Boskos, which cleans it")
            return "released"
        if reply.not_ours:
            return "lost"
        may_have_worked |= reply.sent
        next_at = runtime.now() + backoff.delay(tries)
        latest = min(give_up_at, world.cancellation.requested_at + WAITS_END)
        if tries == _TRIES or next_at >= latest:
            break
        runtime.sleep(next_at - runtime.now())
    message = f"{lease.project} is not released ({reply})."
    world.say("warning", f"{message} Boskos's reaper takes back a silent lease.")
    return "held"


def record_end(world: World, ledger: Ledger, state: LeaseState) -> None:
    """The caller must be the only one that changes the ledger. A failed write is a warning."""
    edit = partial(_ended, state=state, now=world.runtime.now())
    # An Up that could not store how it ended shows that in memory only.
    shown = edit(ledger.run)
    write = world.runtime.in_background(ledger.prepare_write(edit))
    with contextlib.suppress(StoreError):
        if wait_for(world, write, world.runtime.now() + _WRITE_TIMEOUT):
            ledger.accept(write.result())
            shown = shown if ledger.run.lease == shown.lease else ledger.run
    if ledger.stored.lease and ledger.stored.lease.state == "held":
        world.say("warning", f"The ledger of run {shown.id} does not say that its lease has ended.")
    ledger.assume(lambda run: shown)


def release_after_down(world: World, ledgers: Sequence[Ledger], cleanup: Cleanup) -> Cleanup:
    """End the leases of runs that `down` has taken down whole, such as after a kill."""
    for ledger in ledgers:
        run = ledger.stored
        if run.lease is None or run.lease.state != "held" or run.state in ("creating", "ready"):
            continue
        if any(record.wanted for record in run.resources):
            continue
        if (state := release(world, run.lease, run.timing.poll)) != "held":
            record_end(world, ledger, state)
        elif not run.expired(world.runtime.now()):
            problem = f"Run {run.id} may still hold {run.lease.project} at {run.lease.url}."
            cleanup = replace(cleanup, problems=(*cleanup.problems, problem))
        cleanup = without_released(cleanup, ledger.run)
    return cleanup


def without_released(cleanup: Cleanup, run: RunRecord) -> Cleanup:
    """What is in a released project is not ours to finish."""
    if run.lease is None or run.lease.state != "released":
        return cleanup
    released = run.id, run.lease.project
    remaining = tuple(one for one in cleanup.remaining if (one.run_id, one.project) != released)
    return replace(cleanup, remaining=remaining)


def _ended(run: RunRecord, state: LeaseState, now: float) -> RunRecord:
    if (lease := run.lease) is None or lease.state == "released":
        return run
    run = take_down(run, now)
    # Boskos may have cleaned a lost project before our last create, so those records stay open.
    if state != "released":
        return replace(run, lease=replace(lease, state=state))

    def close(record: Record) -> Record:
        in_project = not record.gone and record.project == lease.project
        return replace(record, gone_at=now) if in_project else record

    left = tuple(r.name for r in run.resources if r.may_exist and r.project == lease.project)
    released = replace(lease, state=state, left_to_boskos=left)
    return replace(run.with_resources(close), lease=released)

"""Deletes the pools that an update has doomed, on the engine's loop."""

from __future__ import annotations

from provisioner.engine.deleter import Deleter
from provisioner.engine.poller import Poller
from provisioner.errors import ProvisionError
from provisioner.resources import new_loop
from provisioner.state.records import PoolRecord, ResourceRecord, RunRecord
from provisioner.workflows.update.context import Update


def delete_doomed_pools(update: Update) -> None:
    """Return once they have gone, apart from those whose create is stuck."""
    if not any(pool.may_hold_workloads and not pool.gone for pool in update.run.pools):
        return
    loop = new_loop(update.world, update.poll, _is_due, update.spec)
    loop.add(update.ledger)
    deleter, poller = Deleter(loop), Poller(loop)

    def turn() -> None:
        # The write reads the ledger, in case `down` has marked it.
        loop.write(lambda run: run)
        update.stop_if_needed()
        deleter.act()
        poller.act()
        loop.wake_at(min(loop.now() + loop.poll, update.deadline))

    def done() -> bool:
        going = any(one.should_delete and one.record.deleting for one in loop.live())
        unsent = deleter.waiting("accepted", update.deadline)
        return not (unsent or (going and loop.now() < update.deadline))

    try:
        loop.run(turn, done)
    finally:
        loop.workers.drop_queued()
        loop.finish_writing(update.deadline + loop.poll)
    _report_what_is_left(update)


def _is_due(run: RunRecord, record: ResourceRecord, now: float) -> bool:
    return isinstance(record, PoolRecord) and record.may_hold_workloads


def _report_what_is_left(update: Update) -> None:
    left = [pool for pool in update.run.pools if pool.may_hold_workloads and pool.may_exist]
    for pool in (one for one in left if one.creating):
        message = f"pool {pool.name} of {pool.cluster} cannot be deleted until its create ends."
        update.world.say("warning", f"{message} The janitor or the next `up` does that.")
    lines = [
        f"Pool {pool.name} of {pool.cluster} is not confirmed gone: {_why_left(pool)}"
        for pool in left
        if not pool.creating
    ]
    if lines:
        timed_out = update.now() >= update.deadline
        raise ProvisionError("\n".join(lines), "timeout" if timed_out else "unknown")


def _why_left(pool: PoolRecord) -> str:
    if pool.disowned:
        return "It has lost its token, so only you can delete it."
    if pool.deleting:
        return "It is still being deleted."
    return pool.delete_failure.message if pool.delete_failure else "Its delete was not accepted."

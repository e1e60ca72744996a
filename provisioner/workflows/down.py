"""Down: mark runs as taken down, delete their resources, and say what is left."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from provisioner.engine.deleter import DELETES, Deleter
from provisioner.engine.dependents import Dependents
from provisioner.engine.loop import Loop, Tracked
from provisioner.engine.poller import Poller
from provisioner.engine.world import World
from provisioner.errors import UsageError
from provisioner.gke.classification import with_advice
from provisioner.gke.resources import GkeCluster
from provisioner.policy.deletes import (
    CLEANUP_TIMEOUT,
    WaitUntil,
    far_enough,
    goes_with_its_project,
    shared_poll,
)
from provisioner.policy.leftovers import lesser_choice, limit_choice
from provisioner.policy.outcomes import take_down
from provisioner.resources import new_loop
from provisioner.resources.cluster.teardown import Teardown
from provisioner.resources.leftovers.schedule import Leftovers
from provisioner.results import Cleanup, Removal
from provisioner.spec import Spec
from provisioner.state.ledger import Ledger
from provisioner.state.records import (
    SHARED,
    ClusterRecord,
    Key,
    NetworkRecord,
    ResourceRecord,
    RunRecord,
)

# What the deletes achieved is written down even when they have used up the timeout.
_LAST_WRITE = 0.5
STILL_CREATING = "It cannot be deleted until its create has ended."


def down(
    world: World,
    ledgers: Sequence[Ledger],
    *,
    profile: str | None = None,
    spec: Spec | None = None,
    # The ids of the runs that `spec` says nothing about.
    of_other_specs: Container[str] = (),
    artifacts: Path | None = None,
    until: WaitUntil = "gone",
    timeout: float = CLEANUP_TIMEOUT,
    leave_to_boskos: bool = True,
    # The clusters as this process's Up last read them, which gives their servers' addresses.
    known: Mapping[Key, GkeCluster] | None = None,
) -> Cleanup:
    now = world.runtime.now()
    names = sorted({one.name for ledger in ledgers for one in ledger.run.profiles})
    if profile is not None and names and profile not in names:
        raise UsageError(f"There is no profile {profile}. The run has {', '.join(names)}.")
    if not (ledgers := [ledger for ledger in ledgers if not ledger.run.finished(now)]):
        return Cleanup()

    def should_delete(run: RunRecord, record: ResourceRecord, now: float) -> bool:
        return record.doom is not None and (profile is None or record.profile in (profile, SHARED))

    poll = shared_poll([ledger.run.timing.poll for ledger in ledgers])
    loop = new_loop(world, poll, should_delete)
    teardown = Teardown(loop, spec, artifacts, now + timeout / 2, of_other_specs)
    mark = partial(take_down, now=now, profile=profile)
    for ledger in ledgers:
        if spec and ledger.run.id not in of_other_specs:
            _apply_leftover_choice(world, ledger, spec)
        loop.add(ledger, mark)
    leftovers = Leftovers(loop, until, now + timeout, known=known)

    def must_wait(one: Tracked) -> bool:
        tearing_down = teardown.run_before_delete(one)
        return leftovers.before_delete(one, is_last=not tearing_down) or tearing_down

    deleter = Deleter(
        loop,
        must_wait,
        left_for_later=lambda run, record: leave_to_boskos and goes_with_its_project(run, record),
    )

    def more_may_come() -> bool:
        return leftovers.waiting() or teardown.waiting()

    try:
        first = teardown.act, leftovers.act
        delete_and_wait(loop, deleter, until, now + timeout, first, more_may_come)
    finally:
        teardown.close()
    unmarked = tuple(
        f"Run {ledger.run.id} is not marked as down, so a live `up` may go on creating."
        for ledger in ledgers
        if ledger.stored.state == "creating" and mark(ledger.stored) != ledger.stored
    )
    return leftovers.added_to(replace(report(loop, until), problems=unmarked))


def _apply_leftover_choice(world: World, ledger: Ledger, spec: Spec) -> None:
    """A disk is data, so it is deleted only if the run and the spec both say so."""
    run = ledger.run
    # What an earlier run of this id left behind is not the spec's.
    own = [run.leftovers_of(one) for one in run.clusters if one.attempt or ledger.is_from_labels]
    if began := next((one for one in own if lesser_choice(one, spec.leftovers) != one), None):
        ledger.remember(partial(limit_choice, limit=spec.leftovers))
    elif spec.leftovers == "delete" and run.leftovers != "delete" and not ledger.is_from_labels:
        began = run.leftovers
    else:
        return
    then = "Its leftovers are not deleted."
    if lesser_choice(began, spec.leftovers) == "clean":
        then = "Disks that may hold data are kept."
    differs = f"began with `leftovers: {began}`, and the spec says `{spec.leftovers}`"
    world.say("warning", f"Run {run.id} {differs}. {then}", run.id)


def delete_and_wait(
    loop: Loop,
    deleter: Deleter,
    until: WaitUntil,
    deadline: float,
    # What else each turn does, before the deletes.
    first: Sequence[Callable[[], None]] = (),
    more_may_come: Callable[[], bool] = lambda: False,
) -> None:
    """Run the loop until the deletes have got as far as asked, and the ledgers say so."""

    poller = Poller(loop)

    def turn() -> None:
        for step in (loop.write, *first, deleter.act, poller.act):
            step()

    def done() -> bool:
        if deleter.waiting(until, deadline) or more_may_come():
            return False
        loop.finish_writing(max(deadline, loop.now()) + _LAST_WRITE)
        # The last write may have shown what another process added to a ledger.
        if again := deleter.waiting(until, deadline):
            loop.workers.wake()
        return not again

    try:
        loop.run(turn, done)
    finally:
        loop.workers.drop_queued(DELETES)


def report(loop: Loop, until: WaitUntil) -> Cleanup:
    """Say how far each resource got that the loop set out to delete."""
    dependents, removals, remaining = Dependents(loop), [], []
    for one in loop.tracked.values():
        first = [] if one.record.gone else dependents.of(one)
        if not all(t.should_delete and not t.calls.not_expired for t in (one, *first)):
            continue
        if one.calls.delete_tried or not one.record.gone:
            removals.append(removal := _removal(one, first, loop.now()))
            in_the_way = (*(t.record for t in first), *one.ledger.run.creating_in(one.record))
            if not far_enough(one.record, until, in_the_way):
                remaining.append(removal)
    clusters = tuple(removal for removal in removals if removal.kind == "cluster")
    pools = tuple(removal for removal in removals if removal.kind == "pool")
    networks = tuple(removal for removal in removals if removal.kind not in ("cluster", "pool"))
    return Cleanup(clusters, tuple(remaining), networks=networks, pools=pools)


def _removal(one: Tracked, first: list[Tracked], now: float) -> Removal:
    run, record = one.ledger.run, one.record
    state = record.state if record.state in ("gone", "deleting", "disowned") else "delete_pending"
    error = None
    if state == "disowned":
        error = "It has lost its provision-token label. If it is yours, delete it by hand."
    elif pools := run.creating_in(record):
        error = f"It cannot be deleted until the create of its pool {pools[0].name} has ended."
    elif record.delete_failure and not record.gone:
        error = with_advice(record.delete_failure)
    elif first:
        error = f"It cannot be deleted until {first[0].record.name} has gone."
    elif record.creating:
        begun = record.seen or record.operation
        error = STILL_CREATING if begun else "Its create may yet take effect."
    context = record.context if isinstance(record, ClusterRecord) else ""
    where = record.profile, record.name, record.project, record.location, context
    age = now - (record.sent_at or run.started_at)
    kind = record.part if isinstance(record, NetworkRecord) else record.kind
    return Removal(run.id, *where, age, record.doom or "expired", state, error, kind)

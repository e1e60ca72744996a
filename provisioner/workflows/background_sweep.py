"""What each Up cleans up after earlier runs, by the janitor's rules, while nothing waits for it.

It deletes its owner's expired clusters, networks and visiting pools, and finishes the runs of its
store whose clusters are going. It stays within the Up's projects, and ends when the session does.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from provisioner.engine.deadlines import side_by_side
from provisioner.engine.deleter import Deleter
from provisioner.engine.world import World
from provisioner.gke import labels
from provisioner.policy.deletes import CLEANUP_TIMEOUT, is_doomed_or_expired
from provisioner.policy.leftovers import awaits_clearing
from provisioner.resources import new_loop
from provisioner.resources.by_label import (
    Labelled,
    SearchLimits,
    SearchResult,
    expired_by_run,
    is_labelled,
    list_project,
    rebuild_run,
    with_visiting_pools,
)
from provisioner.resources.leftovers.schedule import Leftovers
from provisioner.resources.network.by_description import add_network_parts
from provisioner.resources.network.description import Ownership
from provisioner.results import CleanupError, Event
from provisioner.runtime import Cancellation
from provisioner.spec import Spec
from provisioner.state.ledger import Ledger, open_run_ids
from provisioner.state.records import ResourceRecord, RunRecord
from provisioner.state.store import Release, StoreError, or_store_error
from provisioner.workflows.down import delete_and_wait, report

# Every job of a busy store does this, so each reads only a sample of the open ledgers.
_LEDGERS_READ, _READ_THREADS = 30, 4


def start_sweep(world: World, spec: Spec, own: Ledger) -> Release:
    """Begin the sweep beside the Up of this ledger, and return how to stop it without a wait."""
    stop = Cancellation(world.runtime)
    quiet = replace(world, cancellation=stop, emit=partial(_pass_on, world, stop))

    def sweep() -> None:
        # The run's own first calls go first.
        world.runtime.sleep(min(own.run.timing.poll, 2))
        try:
            _Sweep(quiet, spec, own).run()
        except Exception as error:
            quiet.say("notice", f"The sweep for earlier runs stopped: {error}")

    # Boskos wipes a leased project, which may soon be another job's.
    if not own.run.lease:
        world.runtime.try_spawn(sweep)
    return stop.request


def _pass_on(world: World, stop: Cancellation, event: Event) -> None:
    """Other runs' events lose their run's id, so that no report takes them for this run's."""
    if event.state == "deleting":
        what = f"{event.cluster} in {event.location}"
        world.say("notice", f"Deleting {what}, which the earlier run {event.run_id} left.")
    elif event.kind in ("notice", "warning") and not stop.requested:
        # What a run left is named only once, and a program or a test session shows no notices.
        names_what_stays = event.run_id and not event.cluster
        world.say(event.kind if names_what_stays else "notice", event.message)


class _Sweep:
    """One pass over earlier runs. It has a thread of its own, and only reads the Up's ledger."""

    def __init__(self, world: World, spec: Spec, own: Ledger) -> None:
        self._world, self._own, self._now = world, own, world.runtime.now
        self._projects = sorted({profile.project for profile in own.run.profiles})
        settings = [place.settings for profile in spec.up for place in profile.places]
        self._makes_networks = any(one.create_network or one.firewall for one in settings)
        deadline = self._now() + CLEANUP_TIMEOUT
        self._limits = SearchLimits(own.run.timing.poll, deadline, deadline)
        # The tokens of the clusters and pools that carry the owner's label.
        self._owned: set[str] = set()
        self._stored: dict[str, Ledger | StoreError | None] = {}

    def run(self) -> None:
        world = self._world
        expired = self._expired_by_label()
        ledgers = self._read_ledgers(expired)
        due = [one for one in ledgers if self._is_due(one.run)] + self._unrecorded(expired)
        if due and not world.cancellation.requested:
            self._delete(due)
        # Without a janitor, finished ledgers would crowd the others out of the sample.
        for ledger in ledgers:
            over = ledger.stored.expired(self._now()) and ledger.stored.finished(self._now())
            if over and not world.cancellation.requested:
                or_store_error(ledger.retire)

    def _delete(self, due: list[Ledger]) -> None:
        poll, deadline = self._limits.poll, self._limits.deadline
        loop = new_loop(self._world, poll, self._should_delete)
        for ledger in due:
            loop.add(ledger)
        # The session may end at any time, so no look waits for other runs' clusters.
        leftovers = Leftovers(loop, "gone", deadline, batch_wait=0)
        deleter = Deleter(loop, leftovers.before_delete)
        delete_and_wait(loop, deleter, "gone", deadline, [leftovers.act], leftovers.waiting)
        if not (cleanup := leftovers.added_to(report(loop, "gone"))).ok:
            self._world.say("notice", str(CleanupError(cleanup)))

    def _expired_by_label(self) -> dict[str, list[Labelled]]:
        """Return the owner's clusters and pools whose expiry has passed, by their runs' ids."""
        world, owned = self._world, list[Labelled]()
        for project in self._projects if world.owner else ():
            listing, problems = list_project(world, project, self._limits)
            for problem in problems:
                world.say("notice", f"Expired clusters of {world.owner} may be left. {problem}")
            listed = with_visiting_pools(listing)
            owned += (one for one in listed if one.labels.get(labels.OWNER) == world.owner)
        self._owned = {one.labels[labels.TOKEN] for one in owned if is_labelled(one)}
        return expired_by_run(owned, self._now())

    def _read_ledgers(self, needed: Collection[str]) -> list[Ledger]:
        """Read these runs' ledgers and a sample of the others, but not the Up's own."""
        store, runtime, own = self._world.store, self._world.runtime, self._own.run.id
        listed = or_store_error(partial(open_run_ids, store))
        others = [] if isinstance(listed, StoreError) else [one for one in listed if one != own]
        sample = runtime.random.sample(others, min(len(others), _LEDGERS_READ))
        run_ids = (one for one in dict.fromkeys((*needed, *sample)) if one != own)
        found: list[Ledger | StoreError | None] = []
        jobs = ((partial(self._read, one), found.append) for one in run_ids)
        side_by_side(runtime, jobs, threads=_READ_THREADS)
        return [one for one in found if isinstance(one, Ledger)]

    def _is_due(self, run: RunRecord) -> bool:
        now, live = self._now(), [record for record in run.expiring if not record.gone]
        here = all(record.project in self._projects for record in run.resources)
        if run.endpoint != self._world.endpoint or run.finished(now):
            return False
        if run.expired(now) and any(record.token in self._owned for record in live):
            return True
        # No label leads to what is left of a run once its clusters have gone.
        expired = bool(self._world.owner) and run.expired(now)
        # `run` and pytest end once their deletes are accepted, so nobody has seen those finish.
        ended = run.state not in ("creating", "ready") or awaits_clearing(run, now)
        return here and all(one.deleting for one in live) and (expired or ended)

    def _should_delete(self, run: RunRecord, record: ResourceRecord, now: float) -> bool:
        if not (record.deleting or record.gone) and record in run.expiring:
            return record.token in self._owned and run.expired(now)
        return record.project in self._projects and is_doomed_or_expired(run, record, now)

    def _unrecorded(self, expired: dict[str, list[Labelled]]) -> list[Ledger]:
        """Rebuild the runs of the expired clusters, pools and networks that no ledger here has."""
        world, found = self._world, SearchResult()
        for run_id, clusters in expired.items():
            if lost := [c for c in clusters if self._is_lost(run_id, c.labels[labels.TOKEN])]:
                found.ledgers.append(rebuild_run(world, run_id, lost, self._limits.poll))
        run_ids = {ledger.run.id for ledger in found.ledgers}

        def wanted(part: Ownership) -> bool:
            owned = part.owner == world.owner if part.owner else part.run_id in run_ids
            due = owned and part.expires_at <= self._now()
            return due and self._is_lost(part.run_id, part.token)

        # A job that makes no networks may have no role to list them, and has left none.
        if run_ids or (self._makes_networks and world.owner):
            projects, limits = self._projects, self._limits
            found = add_network_parts(world, found, projects, limits, wanted, all_must_go=False)
        for problem in found.problems:
            world.say("notice", problem)
        return found.ledgers

    def _is_lost(self, run_id: str, token: str) -> bool:
        """Whether no ledger has the token. One that cannot be read may, with a later expiry."""
        ledger = self._own if run_id == self._own.run.id else self._read(run_id)
        if isinstance(ledger, StoreError):
            self._world.say("notice", f"Run {run_id} looks expired, and is left. {ledger}")
            return False
        return not ledger or all(record.token != token for record in ledger.run.resources)

    def _read(self, run_id: str) -> Ledger | StoreError | None:
        if run_id not in self._stored:
            self._stored[run_id] = or_store_error(partial(Ledger.open, self._world.store, run_id))
        return self._stored[run_id]

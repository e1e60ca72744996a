"""Which runs a command means: the one named, or those that this job's pointers lead to."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from provisioner.engine.deadlines import NoAnswerError, call_by
from provisioner.engine.world import ENCLOSING_STATE
from provisioner.errors import ProvisionError, UsageError
from provisioner.resources.cluster.by_label import SearchLimits, find_run
from provisioner.resources.network.by_description import with_parts_of_run
from provisioner.runs.workspace import Workspace
from provisioner.state.ledger import Ledger, open_ledgers
from provisioner.state.pointers import Pointer, current_build
from provisioner.state.records import RUN_ID, RunRecord
from provisioner.state.store import Store, StoreError

_MAX_LISTED = 20
# With a deadline to keep, the labels are searched once the store has been silent for this long.
_STORE_WAIT = 10.0


@dataclass
class Selection:
    """The runs that were found."""

    ledgers: list[Ledger] = field(default_factory=list)
    kubeconfigs: dict[str, Path] = field(default_factory=dict)
    spec_files: dict[str, str] = field(default_factory=dict)
    # Why there may be more than was found.
    problems: list[str] = field(default_factory=list)
    # Whether anything at all said which runs are meant.
    pointed: bool = False

    def made_from_other_files(self, spec_file: str | None) -> set[str]:
        """Return no run unless one is known to come from this file, which may be a copy."""
        real = spec_file and os.path.realpath(spec_file)
        others = {run_id for run_id, file in self.spec_files.items() if file != real}
        return others if real in self.spec_files.values() else set()


@dataclass(frozen=True)
class Whereabouts:
    """What a run's ledger says of it, or else its pointer. What is unknown is empty."""

    projects: set[str]
    # Only a ledger has the locations of the routes.
    locations: set[str]
    token_endings: tuple[str, ...]
    # Why no ledger could be read.
    problems: list[str]


def own_pointers(workspace: Workspace) -> Iterator[Pointer]:
    """Yield this build's pointers, oldest first. Runners reuse directories."""
    build = current_build(os.environ)
    return (pointer for pointer in workspace.pointers.read() if pointer.build == build)


def has_live_run(workspace: Workspace) -> bool:
    """Whether a live process is using one of this job's runs, which a bare `down` then spares."""
    return any(workspace.pointers.owned(pointer.run_id) for pointer in own_pointers(workspace))


def select(
    workspace: Workspace,
    run_id: str | None,
    limits: SearchLimits | None = None,
    *,
    to_delete: bool = False,
    token_endings: tuple[str, ...] = (),
) -> Selection:
    """Inside `run` or pytest, that process's own run is meant too, unless it is to be deleted.

    If the named run has no ledger, `token_endings` says which of the runs with its id is meant.
    """
    selection, enclosing = Selection(), _enclosing_run(workspace)
    add = partial(_add, selection, workspace, limits or SearchLimits(), to_delete=to_delete)
    if run_id:
        known = (*workspace.pointers.read(), enclosing)
        pointer = next((p for p in known if p and p.run_id == run_id), None)
        if pointer and to_delete:
            pointer = _unless_of_another_store(workspace, pointer, limits or SearchLimits())
        add(run_id, pointer, named=True, token_endings=token_endings)
        return selection
    if enclosing and not to_delete:
        add(enclosing.run_id, enclosing, named=True)
    for pointer in own_pointers(workspace):
        if enclosing and not to_delete and pointer.run_id == enclosing.run_id:
            continue
        if workspace.pointers.owned(pointer.run_id):
            selection.pointed = True
            message = f"Run {pointer.run_id} is in use by a live process. --run-id reaches it."
            workspace.world.say("notice", message)
        elif _elsewhere(workspace, pointer, limits or SearchLimits()):
            message = f"Run {pointer.run_id} is left out: its state is in {pointer.store}."
            workspace.world.say("notice", message)
        else:
            add(pointer.run_id, pointer, named=False)
    return selection


def select_all(workspace: Workspace) -> Selection:
    entries = list(open_ledgers(workspace.world.store))
    ledgers = [entry for entry in entries if isinstance(entry, Ledger)]
    return Selection(ledgers, problems=[str(e) for e in entries if isinstance(e, StoreError)])


def whereabouts(workspace: Workspace, run_id: str) -> Whereabouts:
    """As for `down`, a run in the given state counts before the one that a pointer leads to."""
    pointer = next((one for one in workspace.pointers.read() if one.run_id == run_id), None)
    stores, problems = [_store_of(workspace, pointer)], []
    if workspace.state_in_artifacts and stores[0] is not workspace.world.store:
        stores.insert(0, workspace.world.store)
    for store in stores:
        try:
            if ledger := _open(workspace, store, run_id, workspace.runtime.now() + _STORE_WAIT):
                profiles = ledger.run.profiles
                locations = {entry.location for one in profiles for entry in one.route}
                return Whereabouts({one.project for one in profiles}, locations, (), [])
        except (StoreError, NoAnswerError) as error:
            problems.append(str(error))
    if pointer and pointer.store in ("", stores[-1].location):
        return Whereabouts(set(pointer.projects), set(), pointer.token_endings, problems)
    return Whereabouts(set(), set(), (), problems)


def refuse_to_guess(workspace: Workspace) -> None:
    """With no pointer, an open run in the store may be this job's or another's."""
    store, now, lines = workspace.world.store, workspace.runtime.now(), []
    for entry in open_ledgers(store):
        if isinstance(entry, StoreError):
            lines.append(f"  {entry}")
        elif not entry.run.finished(now):
            lines.append(f"  {entry.run.id} ({entry.run.state})")
        if len(lines) > _MAX_LISTED:
            lines[-1] = "  and more"
            break
    if lines:
        head = f"This job left no pointer here, and {store.location} has open runs:"
        raise UsageError("\n".join([head, *lines, "Name one with --run-id."]))


def usable(selection: Selection, now: float) -> list[RunRecord]:
    """Return the runs that have clusters to work with, or say why there is none."""
    runs = [ledger.run for ledger in selection.ledgers]
    found = [r for r in runs if r.state != "creating" and any(c.wanted for c in r.clusters)]
    if found:
        return found
    if selection.problems:
        raise ProvisionError("\n".join(selection.problems))
    if creating := [run.id for run in runs if run.state == "creating" and not run.expired(now)]:
        raise ProvisionError(f"Run {creating[0]} is not ready. If its `up` died, run `up` again.")
    raise UsageError("No run here has clusters. Run `provision up`, or name one with --run-id.")


def _enclosing_run(workspace: Workspace) -> Pointer | None:
    """Return the run whose command or tests this process was started by."""
    run_id, store = os.environ.get("GKE_RUN_ID", ""), os.environ.get(ENCLOSING_STATE)
    if not re.fullmatch(RUN_ID, run_id):
        return None
    for pointer in workspace.pointers.read():
        if pointer.run_id == run_id and workspace.pointers.owned(run_id):
            return pointer
    return Pointer(run_id, store, "", (), None, None, "", 0) if store else None


def _open(workspace: Workspace, store: Store, run_id: str, until: float) -> Ledger | None:
    return call_by(workspace.world, until, store.location, partial(Ledger.open, store, run_id))


def _leaving_time_for_labels(workspace: Workspace, limits: SearchLimits) -> float:
    now = workspace.runtime.now()
    left = limits.deadline - now
    return math.inf if left == math.inf else now + min(_STORE_WAIT, left / 3)


def _elsewhere(workspace: Workspace, pointer: Pointer, limits: SearchLimits) -> bool:
    store = workspace.world.store
    if not workspace.state_chosen or pointer.store in ("", store.location):
        return False
    try:
        until = _leaving_time_for_labels(workspace, limits)
        return _open(workspace, store, pointer.run_id, until) is None
    except (StoreError, NoAnswerError):
        return False


def _unless_of_another_store(
    workspace: Workspace, pointer: Pointer, limits: SearchLimits
) -> Pointer | None:
    """Drop or refuse a pointer that leads to another job's run of the same id."""
    world, run_id = workspace.world, pointer.run_id
    store_is_given = workspace.state_chosen or workspace.state_in_artifacts
    if not store_is_given or pointer.store in ("", world.store.location):
        return pointer

    def stored(store: Store) -> RunRecord | None:
        with contextlib.suppress(StoreError, NoAnswerError):
            ledger = _open(workspace, store, run_id, _leaving_time_for_labels(workspace, limits))
            return ledger.run if ledger else None
        return None

    ours = stored(world.store)
    if ours and workspace.state_chosen:
        return None
    if not ours and workspace.state_in_artifacts:
        return pointer
    theirs = stored(workspace.open_store(pointer.store))
    still_up = theirs and not theirs.finished(workspace.runtime.now())
    reaches = f"has its state in {pointer.store}. Pass that as --state to take it down."
    if still_up and not ours:
        raise UsageError(f"{world.store.location} shows no run {run_id}. That run {reaches}")
    if still_up:
        world.say("warning", f"Another run with the id {run_id} {reaches}")
    return None if ours else pointer


def _add(
    selection: Selection,
    workspace: Workspace,
    limits: SearchLimits,
    run_id: str,
    pointer: Pointer | None,
    *,
    named: bool,
    to_delete: bool,
    token_endings: tuple[str, ...] = (),
) -> None:
    world, selection.pointed = workspace.world, True
    store, projects = _store_of(workspace, pointer), _projects(workspace, pointer)
    try:
        until = _leaving_time_for_labels(workspace, limits) if projects else limits.deadline
        ledger = _open(workspace, store, run_id, until)
    except (StoreError, NoAnswerError) as error:
        # The labels still lead to every cluster that exists, though not to a create in flight.
        selection.problems.append(str(error))
        if not projects:
            return
        ledger = None
    if ledger and pointer and not named and not pointer.means(ledger.run):
        world.say("notice", f"Run {run_id} was begun again elsewhere. --run-id reaches it.")
        return
    if ledger is None:
        if not projects:
            raise UsageError(
                f"{store.location} has no run {run_id}. Pass the --state that it was made with, "
                "or --project to find its clusters by their labels."
            )
        if pointer and pointer.endpoint:
            world.check_endpoint(run_id, pointer.endpoint)
        where = ", ".join(projects)
        world.say("notice", f"Run {run_id} has no readable ledger. Looking by label in {where}.")
        endings = dict.fromkeys(projects, pointer.token_endings if pointer else ())
        if token_endings:
            endings = dict.fromkeys(projects, token_endings)
        elif named and workspace.project:
            # A user who names both the run and a project means every cluster with that id there.
            endings[workspace.project] = ()
        ledger, problems = find_run(world, run_id, endings, limits)
        selection.problems += problems
        if to_delete:
            ledger, more = with_parts_of_run(world, ledger, endings, limits)
            selection.problems += [problem for problem in more if problem not in problems]
        if not ledger.run.resources and not problems:
            world.say("warning", f"No cluster in {where} is labelled as run {run_id}'s.")
    selection.ledgers.append(ledger)
    if pointer and pointer.spec_file:
        selection.spec_files[run_id] = pointer.spec_file
    written = pointer.kubeconfig if pointer else ""
    selection.kubeconfigs[run_id] = Path(written) if written else workspace.kubeconfig(run_id)


def _store_of(workspace: Workspace, pointer: Pointer | None) -> Store:
    usual = workspace.world.store
    followed = pointer.store if pointer and not workspace.state_chosen else ""
    return usual if followed in ("", usual.location) else workspace.open_store(followed)


def _projects(workspace: Workspace, pointer: Pointer | None) -> list[str]:
    if pointer and pointer.projects:
        return list(dict.fromkeys(filter(None, (*pointer.projects, workspace.project))))
    return list(filter(None, [workspace.named_project()]))

"""Says which runs a command means.

Command                 Given           Means                                   See
any                     a run id        that run
down, status, env, ...  no id           this job's runs that are not in use     `select`
down                    no pointer      none, and it lists the open runs        `refuse_to_guess`
up                      no id           its spec file's run, or else a new one  `run_id_for_up`
up --update             no id           its spec file's run                     `run_id_for_update`
run, pytest, the API    keep="reuse"    the run that is kept for the spec       `run_id_for_up`
                        neither         a new run
kubetest2 without --up  its flags       what `kubetest2/earlier.py` matches     `whereabouts`

Jobs share folders, stores and even ids, so no rule may lead to a run that could be another job's.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from provisioner.engine.deadlines import NoAnswerError
from provisioner.engine.world import ENCLOSING_STATE
from provisioner.errors import UsageError
from provisioner.resources.by_label import SearchLimits
from provisioner.runs.find_runs import STORE_WAIT, RunFinder, Selection, read_ledger, store_of
from provisioner.runs.workspace import Workspace, named_run
from provisioner.spec import Spec
from provisioner.state.ledger import Ledger, open_ledgers
from provisioner.state.pointers import Pointer, current_build
from provisioner.state.records import RUN_ID, RunRecord
from provisioner.state.store import HeldError, Store, StoreError
from provisioner.workflows.start import CREATE_FIRST, resumable, spec_change

_MAX_LISTED = 20


def select(
    workspace: Workspace,
    run_id: str | None,
    limits: SearchLimits | None = None,
    *,
    to_delete: bool = False,
    token_endings: tuple[str, ...] = (),
) -> Selection:
    """Return the runs that a command means, unless that command brings one up.

    If the named run has no ledger, `token_endings` says which of the runs with its id is meant.
    """
    run_id, enclosing = named_run(run_id), _enclosing_run(workspace)
    finder = RunFinder(workspace, limits or SearchLimits(), to_delete=to_delete)
    if run_id:
        pointer = _pointer_to(workspace, run_id, enclosing)
        if pointer and to_delete:
            pointer = _unless_of_another_store(finder, pointer)
        finder.add(run_id, pointer, named=True, endings=token_endings)
    else:
        # Inside `run` or pytest, that process's run is meant too, but is never deleted.
        _add_runs_of_this_job(finder, None if to_delete else enclosing)
    return finder.selection


def select_all(workspace: Workspace) -> Selection:
    entries = list(open_ledgers(workspace.world.store))
    ledgers = [entry for entry in entries if isinstance(entry, Ledger)]
    return Selection(ledgers, problems=[str(e) for e in entries if isinstance(e, StoreError)])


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


def run_id_for_up(
    workspace: Workspace,
    spec: Spec,
    spec_file: str | None,
    projects: Mapping[str, str],
    *,
    resume: bool,
    reuse: bool,
) -> str:
    """Return the id of the earlier run that is to be carried on, or else a new id."""
    runtime = workspace.runtime
    if reuse:
        if kept := _kept_run(workspace, spec, spec_file, projects):
            return kept
    elif resume and spec_file:
        for _, run in _idle_runs(workspace, spec_file):
            if resumable(run, runtime.now()):
                return run.id
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(runtime.now()))
    return f"{stamp}-{runtime.random.getrandbits(32):08x}"


def run_id_for_update(workspace: Workspace, spec_file: str | None) -> str:
    """Return the id of the spec file's run. An update never begins a new one."""
    for _, run in _idle_runs(workspace, spec_file) if spec_file else ():
        if resumable(run, workspace.runtime.now()):
            return run.id
    for pointer in _own_pointers(workspace) if spec_file else ():
        if pointer.spec_file == spec_file and workspace.pointers.owned(pointer.run_id):
            raise HeldError(pointer.run_id)
    raise UsageError(f"This folder has no run of that spec file to update. {CREATE_FIRST}")


def file_of(source: object) -> str | None:
    """Return the path by which pointers know a spec, if it is a file."""
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):
        return str(os.path.realpath(source))
    return None


@dataclass(frozen=True)
class Whereabouts:
    """What a run's ledger says of it, or else its pointer. What is unknown is empty."""

    projects: set[str]
    # Only a ledger has the locations of the routes.
    locations: set[str]
    token_endings: tuple[str, ...]
    # Why no ledger could be read.
    problems: list[str]


def whereabouts(workspace: Workspace, run_id: str) -> Whereabouts:
    """As for `down`, a run in the given state counts before the one that a pointer leads to."""
    pointer = _pointer_to(workspace, run_id)
    stores, problems = [store_of(workspace, pointer)], []
    if workspace.state_in_artifacts and stores[0] is not workspace.world.store:
        stores.insert(0, workspace.world.store)
    for store in stores:
        try:
            if ledger := read_ledger(
                workspace, store, run_id, workspace.runtime.now() + STORE_WAIT
            ):
                profiles = ledger.run.profiles
                locations = {entry.location for one in profiles for entry in one.route}
                return Whereabouts({one.project for one in profiles}, locations, (), [])
        except (StoreError, NoAnswerError) as error:
            problems.append(str(error))
    if pointer and pointer.store in ("", stores[-1].location):
        return Whereabouts(set(pointer.projects), set(), pointer.token_endings, problems)
    return Whereabouts(set(), set(), (), problems)


def own_run_ids(workspace: Workspace, *, in_use: bool) -> list[str]:
    """Return this job's runs that a live process is using, or its others, oldest first."""
    run_ids = (pointer.run_id for pointer in _own_pointers(workspace))
    return [run_id for run_id in run_ids if workspace.pointers.owned(run_id) == in_use]


def _own_pointers(workspace: Workspace) -> list[Pointer]:
    """Runners reuse directories, so the pointers of other builds are left out."""
    build = current_build(os.environ)
    return [pointer for pointer in workspace.pointers.read() if pointer.build == build]


def _pointer_to(workspace: Workspace, run_id: str, other: Pointer | None = None) -> Pointer | None:
    known = (*workspace.pointers.read(), other)
    return next((one for one in known if one and one.run_id == run_id), None)


def _enclosing_run(workspace: Workspace) -> Pointer | None:
    """Return the run whose command or tests this process was started by."""
    run_id, store = os.environ.get("GKE_RUN_ID", ""), os.environ.get(ENCLOSING_STATE)
    if not re.fullmatch(RUN_ID, run_id):
        return None
    if (pointer := _pointer_to(workspace, run_id)) and workspace.pointers.owned(run_id):
        return pointer
    return Pointer(run_id, store, "", (), None, None, "", 0) if store else None


def _add_runs_of_this_job(finder: RunFinder, enclosing: Pointer | None) -> None:
    workspace = finder.workspace
    if enclosing:
        finder.add(enclosing.run_id, enclosing, named=True)
    for pointer in _own_pointers(workspace):
        if enclosing and pointer.run_id == enclosing.run_id:
            continue
        if workspace.pointers.owned(pointer.run_id):
            finder.selection.pointed = True
            message = f"Run {pointer.run_id} is in use by a live process. --run-id reaches it."
            workspace.world.say("notice", message)
        elif _is_not_in_chosen_store(finder, pointer):
            message = f"Run {pointer.run_id} is left out: its state is in {pointer.store}."
            workspace.world.say("notice", message)
        else:
            finder.add(pointer.run_id, pointer, named=False)


def _is_not_in_chosen_store(finder: RunFinder, pointer: Pointer) -> bool:
    store = finder.workspace.world.store
    if not finder.workspace.state_chosen or pointer.store in ("", store.location):
        return False
    try:
        return finder.read(store, pointer.run_id) is None
    except (StoreError, NoAnswerError):
        return False


def _unless_of_another_store(finder: RunFinder, pointer: Pointer) -> Pointer | None:
    """Drop or refuse a pointer that leads to another job's run of the same id."""
    workspace, world, run_id = finder.workspace, finder.workspace.world, pointer.run_id
    store_is_given = workspace.state_chosen or workspace.state_in_artifacts
    if not store_is_given or pointer.store in ("", world.store.location):
        return pointer

    def stored(store: Store) -> RunRecord | None:
        with contextlib.suppress(StoreError, NoAnswerError):
            if ledger := finder.read(store, run_id):
                return ledger.run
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


def _idle_runs(
    workspace: Workspace, spec_file: str | None = None
) -> Iterator[tuple[Pointer, RunRecord]]:
    """Yield this folder's runs in this store that no live process is using, newest first."""
    world = workspace.world
    here = world.store.location, world.endpoint
    for pointer in reversed(_own_pointers(workspace)):
        if (pointer.store, pointer.endpoint) != here or spec_file not in (None, pointer.spec_file):
            continue
        try:
            ledger = Ledger.open(world.store, pointer.run_id)
        except StoreError as error:
            if error.error_class != "unknown":
                raise
            world.say("warning", f"{error} Run {pointer.run_id} is left to `provision down`.")
            continue
        if ledger and pointer.means(ledger.run) and not workspace.pointers.owned(pointer.run_id):
            yield pointer, ledger.run


def _kept_run(
    workspace: Workspace, spec: Spec, spec_file: str | None, projects: Mapping[str, str]
) -> str | None:
    """Return the id of the run of this spec or, failing that, of an earlier form of it.

    Starting under that id resumes the run, refuses a changed spec, or replaces a run that has
    expired or vanished. A spec that is no file is known again by the names of its profiles.
    """
    names, now = {profile.name for profile in spec.up}, workspace.runtime.now()
    found: list[tuple[bool, bool, str]] = []
    for pointer, run in _idle_runs(workspace):
        if run.state not in ("creating", "ready") or run.finished(now):
            continue
        changed = spec_change(run, spec, projects) is not None
        if spec_file and pointer.spec_file:
            same_source = spec_file == pointer.spec_file
        else:
            same_source = names == {profile.name for profile in run.profiles}
        if same_source or not changed:
            found.append((run.expired(now), changed, run.id))
    if not found and spec_file:
        _say_why_not_reused(workspace, spec_file)
    return min(found, key=lambda one: one[:2])[2] if found else None


def _say_why_not_reused(workspace: Workspace, spec_file: str) -> None:
    """The new run will be billed beside any of these that is still up."""
    world, own = workspace.world, _own_pointers(workspace)
    for pointer in workspace.pointers.read():
        reasons = {
            "a live process is using it": workspace.pointers.owned(pointer.run_id),
            "another CI job made it": pointer not in own,
            f"its state is in {pointer.store}": pointer.store != world.store.location,
            f"it is at {pointer.endpoint}": pointer.endpoint != world.endpoint,
        }
        why = next((reason for reason, holds in reasons.items() if holds), None)
        if why and pointer.spec_file == spec_file:
            world.say("notice", f"Run {pointer.run_id} of this spec is not reused: {why}.")

"""What can be done to runs without a session: find them, then show, extend or delete them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from provisioner.engine.deadlines import NoAnswerError, call_by
from provisioner.engine.deleter import SHORTEST_TIMEOUT
from provisioner.engine.google_time import set_clock, try_to_set_clock
from provisioner.engine.world import World
from provisioner.errors import ProvisionError, UsageError
from provisioner.gke.transport import Json
from provisioner.policy.deletes import WaitUntil
from provisioner.policy.update.plan import Step, plan
from provisioner.resources.by_label import SearchLimits
from provisioner.results import Cleanup, Run
from provisioner.runs.find_runs import Selection
from provisioner.runs.kubeconfigs import forget_clusters, refresh_kubeconfig, run_in
from provisioner.runs.owner import current_owner
from provisioner.runs.waiting import run_and_wait
from provisioner.runs.which_run import (
    file_of,
    refuse_to_guess,
    run_id_for_update,
    select,
    select_all,
)
from provisioner.runs.workspace import Workspace, named_run
from provisioner.spec import Spec
from provisioner.state.ledger import Ledger, open_ledgers
from provisioner.state.local import LocalStore
from provisioner.state.spares import list_slots
from provisioner.state.store import StoreError
from provisioner.workflows import down, extend, janitor, preview, release
from provisioner.workflows.spares.move_to_run import down_with_claims
from provisioner.workflows.start import find_updatable
from provisioner.workflows.status import Status, ask_google


def down_runs(
    workspace: Workspace,
    run_id: str | None,
    *,
    profile: str | None = None,
    spec: Spec | None = None,
    spec_file: str | None = None,
    wait: bool = True,
    timeout: float,
    poll: float | None = None,
    token_endings: tuple[str, ...] = (),
) -> Cleanup | None:
    """Delete the runs that are meant. Return None if there is no record of any."""
    world, began = workspace.world, workspace.runtime.now()
    until: WaitUntil = "gone" if wait else "now"
    limits = SearchLimits.of(poll, began, began + max(timeout, SHORTEST_TIMEOUT), until)

    def work() -> Cleanup | None:
        selection = select(workspace, run_id, limits, to_delete=True, token_endings=token_endings)
        if not selection.pointed:
            try:
                call_by(
                    world,
                    limits.deadline,
                    world.store.location,
                    partial(refuse_to_guess, workspace),
                )
            except NoAnswerError as error:
                return Cleanup(problems=(str(error),))
            return None
        if profile and any(
            one.is_from_labels and one.run.all_clusters for one in selection.ledgers
        ):
            raise UsageError(
                "--profile needs the run's ledger, since labels do not name the profile."
            )
        ledgers, foreign = [], []
        for ledger in selection.ledgers:
            try:
                if not ledger.run.finished(began):
                    world.check_endpoint(ledger.run.id, ledger.run.endpoint)
                ledgers.append(ledger)
            except UsageError as error:
                foreign.append(str(error))
        others = selection.made_from_other_files(spec_file)
        take_down = partial(
            down.down,
            world,
            profile=profile,
            spec=spec,
            of_other_specs=others,
            artifacts=workspace.artifacts,
            until=until,
        )
        step = try_to_set_clock(world) if any(_is_open(world, one) for one in ledgers) else 0
        cleanup = down_with_claims(world, ledgers, take_down, began + step + timeout)
        if foreign and not cleanup.removals:
            raise UsageError("\n".join(foreign))
        cleanup = release.release_after_down(world, ledgers, cleanup)
        for ledger in ledgers:
            forget_clusters(workspace, ledger.run, cleanup, selection.kubeconfigs[ledger.run.id])
        return replace(cleanup, problems=(*cleanup.problems, *selection.problems, *foreign))

    return run_and_wait(workspace, work)


def sweep(
    workspace: Workspace,
    *,
    scan: Sequence[str] = (),
    dry_run: bool = False,
    wait: bool = True,
    timeout: float,
    poll: float | None = None,
) -> Cleanup:
    """Run the janitor on the workspace's store."""
    world = workspace.world
    until: WaitUntil = "gone" if wait else "now"

    def work() -> Cleanup:
        began = world.runtime.now()
        limits = SearchLimits.of(poll, began, began + max(timeout, SHORTEST_TIMEOUT), until)
        try:
            if scan or _may_have_open_runs(world):
                began += set_clock(world, limits.poll, limits.deadline, limits.retry_until)
        except ProvisionError as error:
            return Cleanup(problems=(f"Cannot tell what has expired. {error}",))
        left = timeout - (world.runtime.now() - began)
        return janitor.sweep(
            world, scan=scan, dry_run=dry_run, until=until, timeout=left, poll=poll
        )

    return run_and_wait(workspace, work)


def _may_have_open_runs(world: World) -> bool:
    """A folder that has none is swept with no credentials and no network."""
    if not isinstance(world.store, LocalStore):
        return True
    try:
        ledgers = (one for one in open_ledgers(world.store) if isinstance(one, Ledger))
        return bool(list_slots(world.store)) or any(_is_open(world, one) for one in ledgers)
    except StoreError:
        return False


def _is_open(world: World, ledger: Ledger) -> bool:
    """Whether the run is at this endpoint, and would be unfinished but for its expiry."""
    return ledger.run.endpoint == world.endpoint and not ledger.run.finished(-math.inf)


def status_of_runs(
    workspace: Workspace, run_id: str | None, timeout: float, *, everything: bool
) -> tuple[Selection, Status]:
    """Return the runs that are meant, or all of the store's, and what Google shows of them."""
    selection = select_all(workspace) if everything else select(workspace, run_id)
    return selection, ask_google(workspace.world, [one.run for one in selection.ledgers], timeout)


def extend_runs(
    workspace: Workspace, run_id: str | None, by: float, poll: float | None = None
) -> Iterator[Run]:
    """Extend the runs that are meant, and yield each when it is done."""
    limits = SearchLimits(poll or SearchLimits.poll)
    selection = run_and_wait(workspace, partial(select, workspace, run_id, limits))
    if selection.problems:
        raise ProvisionError("\n".join(selection.problems))
    ledgers = [one for one in selection.ledgers if any(c.wanted for c in one.run.all_clusters)]
    if not ledgers:
        raise UsageError("No run here has clusters to extend. Name one with --run-id.")
    for ledger in ledgers:
        yield Run.of(run_and_wait(workspace, partial(extend.extend, workspace.world, ledger, by)))


def reachable_runs(
    workspace: Workspace,
    run_id: str | None,
    target: Path | None,
    *,
    rewrite: bool,
    token_endings: tuple[str, ...] = (),
) -> list[Run]:
    """Return the runs that have clusters, each with a kubeconfig that exists."""
    selection, runs = select(workspace, run_id, token_endings=token_endings), []
    for record in selection.usable(workspace.runtime.now()):
        path = target or selection.kubeconfigs[record.id]
        if not target and not path.exists():
            # A pointer may have come from another machine, and never chooses a file to create.
            path = workspace.kubeconfig(record.id)
        if rewrite or not path.exists():
            refresh_kubeconfig(workspace.world, record, path)
        runs.append(run_in(path, record))
    for problem in selection.problems:
        workspace.world.say("warning", problem)
    return runs


def preview_update(
    workspace: Workspace, spec: Spec, source: object, run_id: str | None
) -> tuple[str, list[Step]]:
    """Return the run that `up --update` would change, and its steps. Only the ledger is read."""
    run_id = named_run(run_id) or run_id_for_update(workspace, file_of(source))
    run = find_updatable(workspace.world, run_id, spec, workspace.projects_of(spec)).run
    return run_id, [step for one in plan(run, spec) for step in one.steps]


def preview_requests(workspace: Workspace, spec: Spec, run_id: str | None) -> list[Json]:
    """Return the creates that `up` would send, without calling anything."""
    projects = workspace.projects_of(spec, offline=True)
    endpoint, owner = workspace.identity.endpoint, current_owner(os.environ)
    return list(preview.requests(spec, projects, endpoint, named_run(run_id), owner))

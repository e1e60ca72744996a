"""Finds a run that `which_run.py` has chosen: in its ledger, or else by its clusters' labels."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from provisioner.engine.deadlines import NoAnswerError, call_by
from provisioner.errors import ProvisionError, UsageError
from provisioner.gke import labels
from provisioner.gke.resources import GkeCluster
from provisioner.policy.names import ending_of
from provisioner.resources.by_label import SearchLimits, find_run, list_project
from provisioner.resources.network.by_description import with_parts_of_run
from provisioner.runs.workspace import Workspace
from provisioner.state.ledger import Ledger
from provisioner.state.pointers import Pointer
from provisioner.state.records import RunRecord
from provisioner.state.store import Store, StoreError

# With a deadline to keep, the labels are searched once the store has been silent for this long.
STORE_WAIT = 10.0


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
        """Return the runs of other spec files. If none is of this one, it may be their copy."""
        real = spec_file and os.path.realpath(spec_file)
        others = {run_id for run_id, file in self.spec_files.items() if file != real}
        return others if real in self.spec_files.values() else set()

    def usable(self, now: float) -> list[RunRecord]:
        """Return the runs that have clusters to work with, or say why there is none."""
        runs = [ledger.run for ledger in self.ledgers]
        found = [r for r in runs if r.state != "creating" and any(c.wanted for c in r.all_clusters)]
        if found:
            return found
        if self.problems:
            raise ProvisionError("\n".join(self.problems))
        if creating := [run.id for run in runs if run.state == "creating" and not run.expired(now)]:
            advice = "If its `up` died, run `up` again."
            raise ProvisionError(f"Run {creating[0]} is not ready. {advice}")
        raise UsageError("No run here has clusters. Run `provision up`, or name one with --run-id.")


class RunFinder:
    """Collects runs in a `Selection`. It belongs to one thread."""

    def __init__(self, workspace: Workspace, limits: SearchLimits, *, to_delete: bool) -> None:
        self.workspace, self._limits, self._to_delete = workspace, limits, to_delete
        self.selection = Selection()

    def read(self, store: Store, run_id: str) -> Ledger | None:
        """Read a ledger, and leave time to search by label if the store does not answer."""
        now = self.workspace.runtime.now()
        left = self._limits.deadline - now
        until = math.inf if left == math.inf else now + min(STORE_WAIT, left / 3)
        return read_ledger(self.workspace, store, run_id, until)

    def add(
        self, run_id: str, pointer: Pointer | None, *, named: bool, endings: tuple[str, ...] = ()
    ) -> None:
        """Add the run from its ledger, or else from the labels of its clusters."""
        workspace, selection = self.workspace, self.selection
        selection.pointed = True
        store, projects = store_of(workspace, pointer), _projects(workspace, pointer)
        try:
            if projects:
                ledger = self.read(store, run_id)
            else:
                ledger = read_ledger(workspace, store, run_id, self._limits.deadline)
        except (StoreError, NoAnswerError) as error:
            # The labels still lead to every cluster that exists, though not to a create in flight.
            selection.problems.append(str(error))
            if not projects:
                return
            ledger = None
        if ledger and pointer and not named and not pointer.means(ledger.run):
            message = f"Run {run_id} was begun again elsewhere. --run-id reaches it."
            workspace.world.say("notice", message)
            return
        if ledger is None:
            if not projects:
                raise UsageError(
                    f"{store.location} has no run {run_id}. Pass the --state that it was made "
                    "with, or --project to find its clusters by their labels."
                )
            if pointer and pointer.endpoint:
                workspace.world.check_endpoint(run_id, pointer.endpoint)
            by_project = dict.fromkeys(projects, pointer.token_endings if pointer else ())
            if endings:
                by_project = dict.fromkeys(projects, endings)
            elif named and workspace.project:
                # A user who names the run and a project means every cluster with that id there.
                by_project[workspace.project] = ()
            ledger = self._by_label(run_id, by_project)
        selection.ledgers.append(ledger)
        if pointer and pointer.spec_file:
            selection.spec_files[run_id] = pointer.spec_file
        written = pointer.kubeconfig if pointer else ""
        selection.kubeconfigs[run_id] = Path(written) if written else workspace.kubeconfig(run_id)

    def _by_label(self, run_id: str, endings: dict[str, tuple[str, ...]]) -> Ledger:
        world, where = self.workspace.world, ", ".join(endings)
        world.say("notice", f"Run {run_id} has no readable ledger. Looking by label in {where}.")
        ledger, problems = find_run(world, run_id, endings, self._limits)
        self.selection.problems += problems
        if self._to_delete:
            ledger, more = with_parts_of_run(world, ledger, endings, self._limits)
            self.selection.problems += [problem for problem in more if problem not in problems]
        if not ledger.run.resources and not problems:
            world.say("warning", f"No cluster in {where} is labelled as run {run_id}'s.")
        return ledger


def read_ledger(workspace: Workspace, store: Store, run_id: str, until: float) -> Ledger | None:
    return call_by(workspace.world, until, store.location, partial(Ledger.open, store, run_id))


def store_of(workspace: Workspace, pointer: Pointer | None) -> Store:
    """Return the store that was chosen, or else the pointer's, or else the default."""
    usual = workspace.world.store
    followed = pointer.store if pointer and not workspace.state_chosen else ""
    return usual if followed in ("", usual.location) else workspace.open_store(followed)


def _projects(workspace: Workspace, pointer: Pointer | None) -> list[str]:
    if pointer and pointer.projects:
        return list(dict.fromkeys(filter(None, (*pointer.projects, workspace.project))))
    return list(filter(None, [workspace.named_project()]))


@dataclass(frozen=True)
class Listed:
    """A cluster of a project, with the run that its labels name."""

    name: str
    location: str
    deleting: bool
    # Empty unless the cluster carries a token.
    run_id: str
    # This tells runs with one id apart.
    token_ending: str
    owner: str | None


def list_clusters(workspace: Workspace, project: str) -> tuple[list[Listed], list[str]]:
    """Return the clusters, and the reasons why those may not be all."""
    clusters, problems = list_project(workspace.world, project, SearchLimits())
    return [_listed(cluster) for cluster in clusters], problems


def _listed(cluster: GkeCluster) -> Listed:
    found, token = cluster.labels, cluster.labels.get(labels.TOKEN, "")
    return Listed(
        cluster.address.name,
        cluster.address.location,
        cluster.status == "STOPPING",
        found.get(labels.RUN, "") if token else "",
        ending_of(token),
        found.get(labels.OWNER),
    )

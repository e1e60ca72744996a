"""`provision status`, `env`, `kubeconfig` and `stockouts`."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provisioner.cli import options
from provisioner.cli.output import Output, interruptible, pass_output
from provisioner.durations import format_duration
from provisioner.errors import ProvisionError
from provisioner.text import printable

if TYPE_CHECKING:
    from provisioner.ci.notes import Resource
    from provisioner.results import Run
    from provisioner.runs.workspace import Workspace
    from provisioner.state.records import ResourceRecord


def expires_in(expires_at: int | None, workspace: Workspace) -> str:
    if expires_at is None:
        return "never"
    left = expires_at - workspace.runtime.clock.google_now()
    return f"in {format_duration(left)}" if left > 0 else f"{format_duration(-left)} ago"


@click.command(short_help="Show runs and their clusters.")
@click.option("--all", "everything", is_flag=True, help="Every run in the store but the retired.")
@options.timeout("30s", "How long to wait for Google.")
@options.run_id
@options.workspace
@pass_output
def status(
    output: Output, /, everything: bool, timeout: float, run_id: str | None, **settings: Any
) -> None:
    """Show this directory's runs, or the one named, as Google has them now."""
    from provisioner.ci.documents import cluster_document, run_document
    from provisioner.ci.notes import lease_note
    from provisioner.results import Cluster
    from provisioner.runs.kubeconfigs import run_in
    from provisioner.runs.operations import status_of_runs

    with _workspace(output, settings) as workspace:
        selection, found = status_of_runs(workspace, run_id, timeout, everything=everything)
        if everything and not found.runs:
            _warn_of_a_missing_store(workspace)
    runs = [run_in(selection.kubeconfigs.get(record.id), record) for record in found.runs]
    problems = [*selection.problems, *found.problems]
    output.document.update(runs=[], problems=problems)
    rows: list[tuple[str, ...]] = []
    for run, record in zip(runs, found.runs, strict=True):
        vanished = [
            Cluster.of(record, c) for c in record.clusters if c.gone and c.seen and not c.doom
        ]
        unconfirmed = [one for one in record.resources if one.key in found.unconfirmed]
        more = {"vanished": list(map(cluster_document, vanished))}
        names = {"unconfirmed": [one.name for one in unconfirmed]}
        output.document["runs"].append(run_document(run) | more | names)
        starving = [one for one in record.clusters if one.evidence and one.creating]
        notes = {_row_of(one): " (stockout)" for one in starving}
        notes |= {_row_of(one): " (unconfirmed)" for one in unconfirmed}
        shown: list[Resource] = [*run.clusters, *vanished, *run.pending_cleanup]
        shown += [*run.deleting, *run.unwanted_pools, *run.networks]
        head = run.id, run.state, expires_in(run.expires_at, workspace) if shown else "-"
        for one in shown:
            state = one.state + notes.get(_row_of(one), "")
            context = one.context if isinstance(one, Cluster) else "-"
            rows.append((*head, context, one.name, one.location, state))
        rows += [] if shown else [(*head, "-", "-", "-", "-")]
    if rows:
        output.table(
            [("RUN", "RUN STATE", "EXPIRES", "CONTEXT", "CLUSTER", "LOCATION", "STATE"), *rows]
        )
    elif not problems:
        output.result(
            "No runs." if everything else "No run was begun here. --all shows the store's."
        )
    for run in runs:
        if run.spare:
            output.result(printable(f"{run.id}: claimed {run.spare}"))
        if run.lease:
            output.result(printable(f"{run.id}: {lease_note(run.lease)}"))
    if problems:
        raise ProvisionError("\n".join(problems))


def _row_of(one: Resource | ResourceRecord) -> tuple[str, str, str]:
    return one.project, one.location, one.name


@click.command(short_help="Print shell variables that lead to the clusters.")
@options.run_id
@options.workspace
@pass_output
def env(output: Output, /, run_id: str | None, **settings: Any) -> None:
    """Print KUBECONFIG and the clusters' names, locations and versions.

    Use it as: eval "$(provision env)"
    """
    from provisioner.results import tester_env

    runs = _reachable(output, settings, run_id, None, rewrite=False)
    variables = tester_env([cluster for run in runs for cluster in run.clusters])
    variables["GKE_RUN_ID"] = ",".join(run.id for run in runs)
    output.document["env"] = variables
    output.result("\n".join(f"export {k}={shlex.quote(v)}" for k, v in variables.items()))


@click.command(short_help="Write the kubeconfig again, and print its path.")
@options.kubeconfig_to_write
@options.run_id
@options.workspace
@pass_output
def kubeconfig(
    output: Output, /, kubeconfig: Path | None, run_id: str | None, **settings: Any
) -> None:
    """Write a kubeconfig with one context for each of the run's clusters."""
    from provisioner.results import tester_env

    runs = _reachable(output, settings, run_id, kubeconfig, rewrite=True)
    clusters = [cluster for run in runs for cluster in run.clusters]
    path = tester_env(clusters)["KUBECONFIG"]
    output.document.update(kubeconfig=path, contexts=[cluster.context for cluster in clusters])
    output.result(path)


@click.command(short_help="Show the locations that runs have lately found empty.")
@options.workspace
@pass_output
def stockouts(output: Output, /, **settings: Any) -> None:
    """Show the stockout board of the state store."""
    from provisioner.state.board import read_board

    with _workspace(output, settings) as workspace:
        board, now = read_board(workspace.world.store), workspace.runtime.clock.google_now()
        notes = [note for note in board if note.until > now]
        if not notes:
            _warn_of_a_missing_store(workspace)
    output.document["stockouts"] = [asdict(note) for note in notes]
    rows = [
        (n.location, n.machines, f"{format_duration(now - n.noted_at)} ago", n.run_id)
        for n in notes
    ]
    if rows:
        output.table([("LOCATION", "OUT OF", "SEEN", "BY RUN"), *rows])
    else:
        output.result("No recent stockouts.")


def _warn_of_a_missing_store(workspace: Workspace) -> None:
    from provisioner.state.store import missing_store

    if missing := missing_store(workspace.world.store):
        workspace.world.say("warning", missing)


@contextlib.contextmanager
def _workspace(output: Output, settings: dict[str, Any]) -> Iterator[Workspace]:
    from provisioner.runs.workspace import Workspace

    workspace = Workspace(**settings, on_event=lambda event: output.note(event.message))
    try:
        with interruptible(output):
            yield workspace
    finally:
        workspace.wait_for_events()


def _reachable(
    output: Output,
    settings: dict[str, Any],
    run_id: str | None,
    target: Path | None,
    *,
    rewrite: bool,
) -> list[Run]:
    from provisioner.runs.operations import reachable_runs

    with _workspace(output, settings) as workspace:
        return reachable_runs(workspace, run_id, target, rewrite=rewrite)

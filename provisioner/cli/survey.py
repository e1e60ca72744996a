"""`provision doctor`, `list` and `history`. None of them changes anything."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from provisioner.cli import options
from provisioner.cli.output import Output, interruptible, pass_output
from provisioner.errors import ProvisionError, UsageError
from provisioner.text import counted

if TYPE_CHECKING:
    from provisioner.runs.workspace import Workspace
    from provisioner.spec import Spec

_PROBLEMS_SHOWN = 10


@click.command(short_help="Check that a spec will work in its project.")
@click.argument("spec")
@options.timeout("1m", "What has not answered by then could not be checked.")
@options.workspace
@pass_output
def doctor(output: Output, /, spec: str, timeout: float, **settings: Any) -> None:
    """Check SPEC's credentials, APIs, permissions, store, versions, machines, network and quota.

    It only reads, and only a failed check exits 1. It cannot foresee a stockout.
    """
    from provisioner.cli.specs import load_and_lint
    from provisioner.doctor import report
    from provisioner.doctor.examination import examine
    from provisioner.runs.workspace import Workspace

    output.document.update(ok=False, checks=[])
    with interruptible(output):
        loaded, _ = load_and_lint(output, spec)
        workspace = Workspace(**settings)
        checks = examine(workspace.world, loaded, partial(_projects, workspace, loaded), timeout)
    output.document.update(report.document(checks))
    output.result("\n".join(report.lines(checks)))
    if failures := report.count(checks)["failed"]:
        output.fail(ProvisionError(f"{counted(failures, 'check')} failed."), shown=True)


def _projects(workspace: Workspace, spec: Spec) -> dict[str, str]:
    if not spec.boskos:
        return workspace.projects_of(spec)
    # A run refuses --project beside Boskos. Here it names one of the pool to look at.
    return {profile.name: workspace.project for profile in spec.up if workspace.project}


@click.command("list", short_help="Show what runs in a project, and what it costs.")
@click.option("--all", "everything", is_flag=True, help="Also clusters that are not ours.")
@options.timeout("2m", "How long to wait for GKE.")
@click.option(
    "--project",
    "projects",
    metavar="ID",
    multiple=True,
    help="The Google Cloud project. May be repeated.  [env: GOOGLE_CLOUD_PROJECT]",
)
@options.combined(options.endpoint, options.token_command, options.as_json)
@pass_output
def list_clusters(
    output: Output, /, everything: bool, timeout: float, projects: tuple[str, ...], **settings: Any
) -> None:
    """Show projects' clusters, and pools in existing ones, by their labels. It needs no ledger."""
    from provisioner.fleet import inventory_report
    from provisioner.fleet.inventory import take_inventory
    from provisioner.runs.workspace import Workspace, check_project

    output.document.update(clusters=[], pools=[], problems=[])
    inventories, errors = [], []
    with interruptible(output):
        workspace = Workspace(**settings)
        names = [check_project(name, "--project") for name in dict.fromkeys(projects)]
        if not (names := names or list(filter(None, [workspace.default_project()]))):
            raise UsageError("No project is named. Pass --project, or set GOOGLE_CLOUD_PROJECT.")
        take = partial(take_inventory, workspace.world, timeout=timeout)
        for taking in [workspace.runtime.in_background(partial(take, name)) for name in names]:
            try:
                inventories.append(taking.result())
            except ProvisionError as error:
                errors.append(error)
    output.document.update(inventory_report.document(names, inventories, everything=everything))
    for index, inventory in enumerate(inventories):
        lines = inventory_report.lines(inventory, everything=everything)
        output.result(("\n" if index else "") + "\n".join(lines))
        if zones := ", ".join(inventory.missing_zones):
            which = f" of {inventory.project}" if len(names) > 1 else ""
            problem = f"The list{which} may be incomplete, since GKE had no answer from {zones}."
            errors.append(ProvisionError(problem, "transient"))
    if errors:
        output.document["problems"] = problems = list(map(str, errors))
        raise ProvisionError("\n".join(problems), errors[0].error_class)


@click.command(short_help="Show how past runs went, by location and machine.")
@options.duration("--since", "7d", "Count the runs that began this long ago or later.")
@click.option("--project", metavar="ID", help="Count only the runs in this project.")
@options.combined(options.state, options.endpoint, options.token_command, options.artifacts)
@options.as_json
@pass_output
def history(output: Output, /, since: float, **settings: Any) -> None:
    """Add up the ledgers of the state store, retired ones too."""
    from provisioner.fleet import history_report
    from provisioner.fleet.history import read_history
    from provisioner.runs.workspace import Workspace
    from provisioner.state.store import missing_store

    output.document.update(locations=[], problems=[])
    with interruptible(output):
        workspace = Workspace(**settings)
        found = read_history(workspace.world, since, workspace.project)
        if not found.tally.runs and (missing := missing_store(workspace.world.store)):
            output.warn(missing)
    output.document.update(history_report.document(found))
    of_project = f" for the project {workspace.project}" if workspace.project else ""
    where = f"{workspace.world.store.location}{of_project}"
    output.result("\n".join(history_report.lines(found, where)))
    problems = [*found.unreadable, *found.corrupt]
    for problem in problems[:_PROBLEMS_SHOWN]:
        output.warn(f"Passed over: {problem}")
    if len(problems) > _PROBLEMS_SHOWN:
        output.warn(f"{len(problems) - _PROBLEMS_SHOWN:,} more were passed over. --json has all.")
    if found.unreadable:
        raise ProvisionError(f"{counted(len(found.unreadable), 'ledger')} could not be read.")

"""`provision up`."""

from __future__ import annotations

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from provisioner.cli import options
from provisioner.cli.output import Output, pass_output


@click.command(short_help="Create a spec's clusters, failing over where a zone is empty.")
@click.argument("spec")
@click.option("--update", is_flag=True, help="Change the pools of a ready run to match SPEC.")
@click.option("--dry-run", is_flag=True, help="Print the requests or the update's steps, and stop.")
@click.option("--keep-on-failure", is_flag=True, help="Do not roll back. The TTL still holds.")
@click.option("--wait-cleanup", is_flag=True, help="Stay until redundant clusters have gone.")
@options.no_readiness
@options.kubeconfig_to_write
@options.run_id
@options.workspace
@pass_output
def up(
    output: Output,
    /,
    spec: str,
    update: bool,
    dry_run: bool,
    keep_on_failure: bool,
    wait_cleanup: bool,
    no_readiness: bool,
    kubeconfig: Path | None,
    run_id: str | None,
    **settings: Any,
) -> None:
    """Create the clusters of SPEC, a file or - for standard input, or resume creating them."""
    from provisioner.cli.job import Job, suite_of
    from provisioner.runs.session import Session, UpOptions

    if dry_run:
        (_preview_update if update else _preview)(output, spec, run_id, settings)
        return
    up_options = UpOptions(
        keep_on_failure, wait_cleanup, not no_readiness, kubeconfig=kubeconfig, update=update
    )
    with Job(output, settings, suite_of(spec)) as job:
        session = Session(job.workspace, spec, up_options, run_id=run_id)
        try:
            run = job.bring_up(session, export=True, updating=update)
        finally:
            output.timeout = session.spec.timeout if session.spec else output.timeout
        # A signal that comes once the run is ready rolls nothing back.
        job.say_what_remains(run, kept=output.signal is not None)
    rows = [(c.context, c.name, c.location, c.version or "") for c in run.clusters]
    output.table([("CONTEXT", "CLUSTER", "LOCATION", "VERSION"), *rows])
    output.result(f"\nexport KUBECONFIG={shlex.quote(str(run.kubeconfig))}")


def _preview(output: Output, source: str, run_id: str | None, settings: dict[str, Any]) -> None:
    from provisioner.cli.specs import load_and_lint
    from provisioner.runs.operations import preview_requests
    from provisioner.runs.workspace import Workspace

    workspace, (spec, _) = Workspace(**settings), load_and_lint(output, source)
    requests = preview_requests(workspace, spec, run_id)
    output.document["requests"] = requests
    if boskos := spec.boskos:
        output.document["boskos"] = {"url": boskos.url, "type": boskos.type, "wait": boskos.wait}
        output.result(f"# LEASED-PROJECT is a {boskos.type} to be leased from {boskos.url}\n")
    for request in requests:
        output.result(f"# {_heading(request)}")
        output.result(f"POST {request['url']}\n{json.dumps(request['body'], indent=2)}\n")
    requesting = {request["profile"] for request in requests}
    for profile in (profile for profile in spec.up if profile.name not in requesting):
        output.result(f"# {profile.name} creates nothing, and uses {profile.existing_cluster}\n")


def _preview_update(
    output: Output, source: str, run_id: str | None, settings: dict[str, Any]
) -> None:
    from provisioner.cli.specs import load_and_lint
    from provisioner.runs.operations import preview_update
    from provisioner.runs.workspace import Workspace

    workspace, (spec, _) = Workspace(**settings), load_and_lint(output, source)
    run_id, steps = preview_update(workspace, spec, source, run_id)
    output.document.update(run_id=run_id, steps=[asdict(step) for step in steps])
    for step in steps:
        output.result(f"{step.context}: {step.description}")
    if not steps:
        output.result(f"The pools of run {run_id} are as the spec says.")


def _heading(request: dict[str, Any]) -> str:
    heading = f"{request['profile']} in {request['location']}"
    if request["pool"]:
        heading += f", pool {request['pool']}"
    if request["choice"]:
        heading += f", with {request['choice']}"
    earlier = "choices" if request["choice"] else "locations"
    return f"{heading}, only if the earlier {earlier} fail" if request["fallback"] else heading

"""`provision down`, `janitor` and `extend`."""

from __future__ import annotations

import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provisioner.cli import options
from provisioner.cli.output import Output, pass_output
from provisioner.durations import format_duration
from provisioner.errors import ProvisionError, UsageError

if TYPE_CHECKING:
    from provisioner.results import Cleanup
    from provisioner.spec import Spec

_NO_STATE = """\
No state was found: this directory points to no run in the store, which has no open run.
Nothing was looked for in Google Cloud. If the state has been lost, look by label:
  provision down --run-id ID --project PROJECT    # the id is the cluster's provision-run label
  provision janitor --scan PROJECT                # all that have expired"""


@click.command(short_help="Delete a run's clusters, and confirm that they are gone.")
@click.option("--profile", metavar="NAME", help="Only this profile's clusters.")
@click.option(
    "--spec",
    metavar="FILE",
    help="Run this spec's teardown commands first, and use its `leftovers` if that deletes less.",
)
@click.option("--allow-pending", is_flag=True, help="Only warn of what remains.")
@options.no_wait
@options.timeout("45m", "How long to keep trying.")
@options.poll
@options.run_id
@options.workspace
@pass_output
def down(
    output: Output,
    /,
    profile: str | None,
    spec: str | None,
    allow_pending: bool,
    no_wait: bool,
    timeout: float,
    poll: float | None,
    run_id: str | None,
    **settings: Any,
) -> None:
    """Delete the clusters of the run named, or of those that `up` began in this directory."""
    from provisioner.ci.junit import timed_step
    from provisioner.ci.notes import command_for
    from provisioner.cli.job import Job
    from provisioner.results import Cleanup, CleanupError
    from provisioner.runs.operations import down_runs
    from provisioner.runs.which_run import own_run_ids

    with Job(output, settings, "provision") as job, timed_step("Down", job.reporter.add_step):
        found = down_runs(
            job.workspace,
            run_id,
            profile=profile,
            spec=_spec_for_teardown(output, spec),
            spec_file=spec,
            wait=not no_wait,
            timeout=timeout,
            poll=poll,
        )
        job.progress.close()
        spared = not run_id and own_run_ids(job.workspace, in_use=True)
        nothing = "Nothing was deleted." if spared else "Nothing is left to delete."
        nothing = nothing if found else _NO_STATE
        report_cleanup(output, cleanup := found or Cleanup(), nothing)
        if found is None and output.as_json:
            output.note(nothing)
        # Without a ledger, only the project leads to the run.
        by_label = f" --project {job.workspace.project}" if job.workspace.project else ""
        for left in dict.fromkeys(removal.run_id for removal in cleanup.remaining):
            output.note(f"To finish: {command_for(job.workspace, 'down', left)}{by_label}")
        if not cleanup.ok and not allow_pending:
            raise CleanupError(cleanup)
        if not cleanup.ok:
            output.warn(str(CleanupError(cleanup)))


@click.command(short_help="Delete what is pending or expired, across all runs.")
@click.option(
    "--scan",
    metavar="PROJECT",
    multiple=True,
    help="Also find expired clusters and pools by their labels. May be repeated.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be deleted, and change nothing.")
@click.option(
    "--metrics", metavar="FILE", callback=options.absolute, help="Write Prometheus text metrics."
)
@options.no_wait
@options.timeout("45m", "How long to keep trying.")
@options.poll
@options.workspace
@pass_output
def janitor(
    output: Output,
    /,
    scan: tuple[str, ...],
    dry_run: bool,
    metrics: Path | None,
    no_wait: bool,
    timeout: float,
    poll: float | None,
    **settings: Any,
) -> None:
    """Sweep the state store. Exit 4 if something remains, or could not be read."""
    from provisioner.cli.job import Job
    from provisioner.results import Cleanup, CleanupError
    from provisioner.runs.operations import sweep
    from provisioner.runs.workspace import check_project

    projects = [
        check_project(name.strip(), "--scan") for names in scan for name in names.split(",")
    ]
    cleanup = Cleanup(problems=("The sweep did not finish.",))
    now = time.time
    try:
        with Job(output, settings) as job:
            now = job.workspace.runtime.clock.google_now
            cleanup = sweep(
                job.workspace,
                scan=projects,
                dry_run=dry_run,
                wait=not no_wait,
                timeout=timeout,
                poll=poll,
            )
    finally:
        if metrics and not dry_run:
            _write_metrics(metrics, cleanup, now())
    report_cleanup(output, cleanup, "Nothing is pending or expired.")
    output.document["dry_run"] = dry_run
    if dry_run and (cleanup.removals or cleanup.leftovers):
        output.note("This was a dry run: nothing was deleted.")
    if not cleanup.ok:
        raise CleanupError(cleanup)


@click.command(short_help="Prolong a run's TTL.")
@click.argument("duration", type=options.Duration(never=True, zero=False))
@options.poll
@options.run_id
@options.workspace
@pass_output
def extend(
    output: Output, /, duration: float, poll: float | None, run_id: str | None, **settings: Any
) -> None:
    """Add DURATION, such as 2h, to the time that is left. `never` removes the expiry."""
    from provisioner.cli.job import Job
    from provisioner.cli.show import expires_in
    from provisioner.runs.operations import extend_runs

    output.document["runs"] = []
    with Job(output, settings) as job:
        for run in extend_runs(job.workspace, run_id, duration, poll):
            output.document["runs"].append({"run_id": run.id, "expires_at": run.expires_at})
            output.result(f"Run {run.id} expires {expires_in(run.expires_at, job.workspace)}.")


def _spec_for_teardown(output: Output, source: str | None) -> Spec | None:
    from provisioner.spec import load_spec

    if source == "":
        output.warn("teardown is skipped, since --spec is empty.")
    try:
        return load_spec(source) if source else None
    except UsageError as faults:
        # An always-run step must delete, even where a variable of the spec is unset there.
        output.warn(f"teardown is skipped, since the spec cannot be read:\n{faults}")
        return None


def report_cleanup(output: Output, cleanup: Cleanup, nothing: str) -> None:
    from provisioner.ci.documents import cleanup_document

    output.document.update(cleanup_document(cleanup))
    rows = [
        (c.run_id, c.name, c.location, format_duration(c.age), c.reason, c.state)
        for c in cleanup.removals
    ]
    if rows:
        what = "RESOURCE" if cleanup.networks or cleanup.pools else "CLUSTER"
        output.table([("RUN", what, "LOCATION", "AGE", "REASON", "STATE"), *rows])
    elif cleanup.ok and not cleanup.leftovers:
        output.result(nothing)
    if counts := Counter(one.state.replace("_", " ") for one in cleanup.leftovers):
        output.result(f"Leftovers: {', '.join(f'{n} {state}' for state, n in counts.items())}.")


def _write_metrics(path: Path, cleanup: Cleanup, now: float) -> None:
    from provisioner.ci.metrics import janitor_metrics
    from provisioner.files import replace_file

    try:
        replace_file(path, janitor_metrics(cleanup, now).encode())
    except OSError as error:
        raise ProvisionError(f"Cannot write {path}: {error.strerror}.") from None

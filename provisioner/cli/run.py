"""`provision run`."""

from __future__ import annotations

import os
import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provisioner.cli import options
from provisioner.cli.output import Output, pass_output
from provisioner.errors import ProvisionError, UsageError

if TYPE_CHECKING:
    from provisioner.cli.job import Job
    from provisioner.results import Run
    from provisioner.runs.session import Keep, Session

# This is the status that docker and env give a failure of their own.
_OUR_FAILURE = 125


@click.command(short_help="Up, then a command, then Down.")
@click.argument("spec")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--keep",
    type=click.Choice(["never", "on-failure", "always", "reuse"]),
    default="never",
    help="When to leave the clusters up until their TTL. reuse also takes the ones that this "
    "folder has kept for SPEC.  [default: never]",
)
@options.no_readiness
@options.kubeconfig_to_write
@options.run_id
@options.workspace
@pass_output
def run(
    output: Output,
    /,
    spec: str,
    command: tuple[str, ...],
    keep: Keep,
    no_readiness: bool,
    kubeconfig: Path | None,
    run_id: str | None,
    **settings: Any,
) -> None:
    """Create the clusters of SPEC, run COMMAND against them, and delete them.

    Put -- before COMMAND. The exit status is COMMAND's, or 125 if provisioning or teardown failed
    and COMMAND did not.
    """
    from provisioner.cli.job import NOT_FOUND, Job, suite_of
    from provisioner.runs.session import Session, UpOptions

    if os.sep not in command[0] and not shutil.which(command[0]):
        output.fail(UsageError(f"{command[0]}: command not found. Nothing was created."))
        output.exit_code = NOT_FOUND
        return
    up_options = UpOptions(readiness=not no_readiness, kubeconfig=kubeconfig)
    with Job(output, settings, suite_of(spec)) as job:
        session = Session(job.workspace, spec, up_options, run_id=run_id, keep=keep)
        job.clean_up = session.close
        try:
            ready = job.bring_up(session, export=False)
        except Exception as error:
            output.fail(error)
            output.timeout = session.spec.timeout if session.spec else output.timeout
            if output.exit_code is not None and not isinstance(error, UsageError):
                output.exit_code = _OUR_FAILURE
            return
        _test_and_close(job, session, ready, command)


def _test_and_close(job: Job, session: Session, ready: Run, command: tuple[str, ...]) -> None:
    from provisioner.ci.documents import run_document
    from provisioner.ci.junit import Step

    output, began = job.output, time.monotonic()
    status = job.run_command(command, job.environment_for(ready))
    tested, closed = time.monotonic() - began, True
    # A command that is told to stop may tidy up and exit with 0, which is no pass.
    stopped = output.signal is not None or session.lost.done()
    try:
        job.reporter.close(session, failed=status != 0)
    except ProvisionError as error:
        output.fail(error)
        closed = False
    if job.child:
        status = job.child.finish(job.workspace.cancellation)

    output.document.update(run_document(session.run), command_status=status)
    if stopped and status == 0:
        status = None
    ending = "was stopped by a signal" if status is None else f"exited with {status}"
    cause = f" {session.lost.result()}" if session.lost.done() else ""
    findings = [f"The command {ending}.{cause}", *session.lost_nodes]
    problem = None if status == 0 else " ".join(findings)
    job.reporter.add_step(Step("Test", tested, problem), session.run)
    job.say_what_remains(session.run, kept=session.kept)
    ours = 0 if closed or output.signal else _OUR_FAILURE
    # Once the lease is lost, the command's own failure is only a symptom.
    status = ours if cause and ours else status
    output.exit_code = None if status is None else status or ours

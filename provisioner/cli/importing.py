"""`provision import`."""

from __future__ import annotations

import sys

import click

from provisioner.cli import options
from provisioner.cli.output import Output, interruptible, pass_output
from provisioner.errors import ProvisionError, UsageError
from provisioner.text import decoded

_MAX_PASTED = 1024 * 1024


@click.command(
    "import",
    short_help="Print the spec for a command line of gcloud or kubetest2.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@options.as_json
@pass_output
def import_(output: Output, command: tuple[str, ...]) -> None:
    """Print a spec that asks for the same clusters as COMMAND, which may be on standard input.

    \b
      provision import -- gcloud container clusters create NAME ... > spec.yaml
      provision import -- gcloud container node-pools create NAME --cluster ... > spec.yaml
      provision import < create-cluster-and-pools.sh > spec.yaml
      provision import -- kubetest2 gke ... > spec.yaml

    Nothing is created, and no credentials are used. The exit status is 1 if something could not
    be carried over.
    """
    from provisioner.importing.command_line import import_text, import_words
    from provisioner.importing.writing import spec_text

    output.document.update(spec=None, not_carried=[], notices=[])
    with interruptible(output):
        on_stdin = command in ((), ("-",))
        imported = import_text(_pasted(output)) if on_stdin else import_words(command)
    text = spec_text(imported.document)
    output.document.update(spec=text, not_carried=imported.not_carried, notices=imported.notices)
    output.result(text.removesuffix("\n"))
    for notice in imported.notices:
        output.note(notice)
    if imported.not_carried:
        lines = "".join(f"\n  {line}" for line in imported.not_carried)
        raise ProvisionError(f"This could not be carried over into the spec:{lines}", "spec")


def _pasted(output: Output) -> str:
    if sys.stdin.isatty():
        output.note("Paste the command, then press Ctrl-D.")
    if len(data := sys.stdin.buffer.read(_MAX_PASTED + 1)) > _MAX_PASTED:
        raise UsageError("Standard input has more than 1 MiB. Give just the command.")
    return decoded(data, "replace")

"""The `provision` command. Its modules import little until a command runs, so --help is quick."""

from __future__ import annotations

import atexit
import gc
import signal
import sys
from itertools import takewhile
from typing import NoReturn

import click

from provisioner.cli import down, emulate, health, importing, run, show, spares, specs, survey, up
from provisioner.cli.options import check_values
from provisioner.cli.output import Output
from provisioner.errors import UsageError
from provisioner.threads import keep_idle_threads

_COMMANDS = (
    *(up.up, down.down, run.run, show.status, show.env, show.kubeconfig, down.extend),
    *(down.janitor, spares.spares, show.stockouts, health.wait, health.diagnose),
    *(survey.doctor, survey.list_clusters, survey.history),
    *(specs.validate, specs.schema, specs.init, importing.import_, specs.explain),
    *(emulate.emulator, emulate.demo),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            check_values(ctx, command, arguments)
        return name, command, arguments


@click.group(
    cls=_Commands,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="gke-provisioner")
def provision() -> None:
    """GKE clusters for CI: fails over stockouts and leaves nothing behind.

    Start with `provision demo`, or with `provision init`. Options follow the command.
    """


def prepare_process() -> None:
    # Nearly every object here is an import, so collecting often, or at exit, is wasted time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    # Longer than the default poll, since starting new threads for each poll costs much CPU.
    keep_idle_threads(seconds=10)
    # If this is inherited as ignored, every child process appears to exit with 0.
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def main() -> NoReturn:
    prepare_process()
    arguments = sys.argv[1:]
    output = Output(as_json="--json" in takewhile(lambda word: word != "--", arguments))
    if arguments[:1] in (["up"], ["run"]):
        output.document.update(run_id=None, kubeconfig=None, clusters=[], pending_cleanup=[])
    elif arguments[:1] in (["down"], ["janitor"]):
        output.document.update(clusters=[], remaining=[], problems=[])
    try:
        provision.main(arguments, "provision", standalone_mode=False, obj=output)
    except click.ClickException as error:
        output.stderr.run(error.show)
        output.fail(UsageError(error.format_message()), shown=True)
    except click.Abort:
        output.signal = signal.SIGINT
    except Exception as error:
        output.fail(error)
    output.exit()

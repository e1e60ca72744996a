"""`provision spares fill`, `list` and `drain`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from provisioner.cli import options
from provisioner.cli.down import report_cleanup
from provisioner.cli.output import Output, pass_output
from provisioner.durations import format_duration
from provisioner.errors import ProvisionError
from provisioner.text import single_line

if TYPE_CHECKING:
    from provisioner.results import Spare, Stocks

_NO_TIME_LEFT = ("too_old", "claimed", "deleting")


@click.group(short_help="Keep clusters ready, so that a job gets its own in seconds.")
def spares() -> None:
    """A spare is a spec's clusters, ordered before the job that gets them.

    `up`, `run`, the API and pytest claim one from their state store, and order its replacement.
    """


@spares.command(short_help="Start or mend a spec's stock of spares.")
@click.argument("spec")
@click.option("--count", type=int, required=True, help="How many spares to keep, from 0 to 50.")
@options.duration("--max-age", "4h", "The age at which an unclaimed spare is deleted.")
@options.no_readiness
@options.workspace
@pass_output
def fill(
    output: Output, /, spec: str, count: int, max_age: float, no_readiness: bool, **settings: Any
) -> None:
    """Keep --count spares of SPEC, and wait until they are ready. Idle spares are billed.

    It is safe to repeat, to schedule and to run twice at once.
    """
    from provisioner.cli.job import Job
    from provisioner.cli.specs import load_and_lint
    from provisioner.runs.spares import fill_stock

    output.document.update(stocks=[], problems=[])
    loaded, _ = load_and_lint(output, spec)
    with Job(output, settings) as job:
        found, error = fill_stock(job.workspace, loaded, count, max_age, readiness=not no_readiness)
    _report(output, job.workspace.runtime.clock.google_now(), found, error)


@spares.command("list", short_help="Show each spare's state, location, age and remaining life.")
@options.workspace
@pass_output
def list_(output: Output, /, **settings: Any) -> None:
    """Show the stocks in the state store, and their spares as GKE has them now."""
    from provisioner.cli.job import Job
    from provisioner.runs.spares import list_stocks

    output.document.update(stocks=[], problems=[])
    with Job(output, settings) as job:
        found = list_stocks(job.workspace)
    _report(output, job.workspace.runtime.clock.google_now(), found)


@spares.command(short_help="Set a stock's count to 0, and delete its unclaimed spares.")
@click.argument("spec", required=False)
@options.no_wait
@options.timeout("45m", "How long to keep trying.")
@options.workspace
@pass_output
def drain(
    output: Output, /, spec: str | None, no_wait: bool, timeout: float, **settings: Any
) -> None:
    """Drain the stock of SPEC, or every stock in the state store. Claimed clusters stay."""
    from provisioner.cli.job import Job
    from provisioner.results import CleanupError
    from provisioner.runs.spares import drain_stocks
    from provisioner.spec import load_spec

    output.document.update(clusters=[], remaining=[], problems=[])
    loaded = None if spec is None else load_spec(spec)
    with Job(output, settings) as job:
        cleanup = drain_stocks(job.workspace, loaded, wait=not no_wait, timeout=timeout)
    which = "spare of this spec" if spec else "spare"
    report_cleanup(output, cleanup, f"No {which} is left to delete.")
    if not cleanup.ok:
        raise CleanupError(cleanup)


def _report(output: Output, now: float, found: Stocks, error: ProvisionError | None = None) -> None:
    output.document.update(asdict(found))
    for index, stock in enumerate(found.stocks):
        limits = f"count {stock.count}, max-age {format_duration(stock.max_age)}"
        title = f"Stock {stock.id}, for {', '.join(stock.profiles)}: {limits}"
        output.result(("\n" if index else "") + single_line(title))
        if rows := [row for spare in stock.spares for row in _rows(spare, now)]:
            output.table([("SPARE", "STATE", "LOCATION", "AGE", "LEFT"), *rows])
        else:
            output.result("It has no spares.")
    if error or found.problems:
        raise error or ProvisionError("\n".join(found.problems))
    if not found.stocks:
        output.result("There are no spares. `provision spares fill` starts a stock.")


def _rows(spare: Spare, now: float) -> list[tuple[str, ...]]:
    """Each further location has a row of its own, which keeps the table within 80 columns."""
    first, *further = spare.locations or ("-",)
    state = spare.state.replace("_", " ")
    left = "-" if spare.state in _NO_TIME_LEFT else format_duration(spare.kept_until - now)
    row = spare.id, state, first, format_duration(now - spare.ordered_at), left
    return [row, *(("", "", location, "", "") for location in further)]

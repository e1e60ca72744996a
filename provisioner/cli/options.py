"""Declares the options that commands share, and refuses values that click would let pass."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from provisioner import files
from provisioner.durations import parse_duration

F = TypeVar("F", bound=Callable[..., Any])

# A step that always runs must still delete, so `down` only warns of a spec that it cannot read.
_MAY_BE_EMPTY = ("--spec",)


class Duration(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    name = "duration"

    def __init__(self, *, never: bool = False, zero: bool = True) -> None:
        self._never, self._zero = never, zero

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            seconds = math.inf if self._never and value == "never" else parse_duration(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if not seconds and not self._zero:
            self.fail("It must be more than 0.", param, ctx)
        return seconds


def combined(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def absolute(ctx: click.Context, param: click.Parameter, value: str | None) -> Path | None:
    return files.absolute(value) if value else None


def duration(flag: str, default: str, meaning: str) -> Callable[[F], F]:
    positive = Duration(zero=False)
    return click.option(flag, type=positive, default=default, show_default=True, help=meaning)


def timeout(default: str, meaning: str) -> Callable[[F], F]:
    def tell_output(ctx: click.Context, param: click.Parameter, seconds: float) -> float:
        ctx.obj.timeout = seconds
        return seconds

    return click.option(
        "--timeout",
        type=Duration(),
        default=default,
        show_default=True,
        help=meaning,
        callback=tell_output,
    )


as_json = click.option(
    "--json", is_flag=True, expose_value=False, help="Print one JSON document, on failure too."
)
state = click.option(
    "--state", metavar="PLACE", help="A directory or gs://BUCKET/PREFIX.  [env: PROVISION_STATE]"
)
endpoint = click.option(
    "--endpoint", metavar="URL", help="Replaces Google's hosts.  [env: PROVISION_ENDPOINT]"
)
project = click.option(
    "--project", metavar="ID", help="The Google Cloud project.  [env: GOOGLE_CLOUD_PROJECT]"
)
token_command = click.option(
    "--token-command",
    metavar="COMMAND",
    help="Prints an access token, in place of default credentials.  [env: PROVISION_TOKEN_COMMAND]",
)
run_id = click.option("--run-id", metavar="ID", help="Names the run.  [env: PROVISION_RUN_ID]")
artifacts = click.option(
    "--artifacts", metavar="DIR", help="Where reports and diagnostics go.  [env: ARTIFACTS]"
)
kubeconfig_to_write = click.option(
    "--kubeconfig",
    metavar="PATH",
    callback=absolute,
    help="Add the contexts to this file, rather than to one of the run's own.",
)
no_readiness = click.option(
    "--no-readiness", is_flag=True, help="Take GKE's word that the clusters are running."
)
no_wait = click.option("--no-wait", is_flag=True, help="Only send what GKE will take now.")
poll = click.option(
    "--poll",
    type=Duration(zero=False),
    help="The time between polls, for the janitor and for runs that are found by label.",
)

# These become the arguments of a Workspace.
workspace = combined(state, endpoint, project, token_command, artifacts, as_json)


def check_values(parent: click.Context, command: click.Command, arguments: list[str]) -> None:
    """Refuse an empty value, as from an unset shell variable, and one that another would hide."""
    if isinstance(command, click.Group):
        if arguments and (inner := command.commands.get(arguments[0])):
            check_values(click.Context(command, parent, command.name), inner, arguments[1:])
        return
    context = click.Context(command, parent, command.name)
    # Click keeps only the last value of an option, unless it may be repeated.
    collecting = copy.copy(command)
    collecting.params = [_repeatable(param) for param in command.params]
    given, _, _ = collecting.make_parser(context).parse_args(list(arguments))
    for param in command.params:
        found = given.get(param.name or "")
        values = found if isinstance(found, list) else [found]
        is_option = isinstance(param, click.Option)
        name = param.opts[-1] if is_option else param.human_readable_name
        if "" in values and name not in _MAY_BE_EMPTY:
            raise click.UsageError(f"{name} is empty. Is a shell variable unset?", context)
        if len(different := list(dict.fromkeys(values))) > 1 and not param.multiple:
            listed = " and ".join(map(repr, different))
            raise click.UsageError(f"{name} takes one value, and was given {listed}.", context)


def _repeatable(param: click.Parameter) -> click.Parameter:
    if isinstance(param, click.Option) and not param.is_flag:
        param = copy.copy(param)
        param.multiple = True
    return param

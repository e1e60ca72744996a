"""Refuses a command line that click would accept, but not as the user meant it."""

from __future__ import annotations

import copy

import click

# A step that always runs must still delete, so `down` only warns of a spec that it cannot read.
_MAY_BE_EMPTY = ("--spec",)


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

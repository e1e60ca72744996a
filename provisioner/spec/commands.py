"""Defines what happens on a running cluster: the readiness wait, set-up and teardown."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import BeforeValidator, WithJsonSchema

from provisioner.spec.reading.section import Section
from provisioner.spec.reading.tree import Node, read_each
from provisioner.spec.values.scalars import OFF, Flag, Timeout

_NO_SHELL = (
    "a command is a list of arguments, and no shell splits it. "
    "Write `- [kubectl, apply, -f, addon.yaml]`, or `- [sh, -c, ...]` for a shell."
)


def _arguments(node: Node) -> list[str]:
    if not isinstance(node.value, list) or not node.value:
        node.refuse(_NO_SHELL)
    return read_each(_argument, node.value)


def _argument(node: Node) -> str:
    problem = f"{node} cannot be an argument. Quote text that holds `: ` or braces."
    # YAML reads `~` and `null` as no value, but a program should get them as written.
    text = (node.with_value(node.written) if node.value is None else node).text(problem)
    return node.refuse("an argument cannot hold a NUL.") if "\0" in text else text


class Command(Section):
    """A program to run against a cluster, also written as just its argument list."""

    example: ClassVar[str] = "a command such as {run: [kubectl, get, nodes], timeout: 5m}"

    run: Annotated[
        tuple[str, ...],
        BeforeValidator(_arguments),
        WithJsonSchema(
            {"type": "array", "minItems": 1, "items": {"type": ["string", "number", "boolean"]}}
        ),
    ]
    """The program and its arguments."""
    timeout: Timeout = 600.0
    """How long it may take. The default is 10m."""

    if TYPE_CHECKING:

        def __init__(self, *, run: Sequence[str], timeout: float | str = ...) -> None: ...

    @property
    def argv(self) -> tuple[str, ...]:
        return self.run

    @classmethod
    def expand_short_form(cls, node: Node) -> Node:
        return node if isinstance(node.value, dict) else node.with_value({"run": node})


class Readiness(Section):
    """The wait until a running cluster is usable."""

    example: ClassVar[str] = "true, false or keys such as {timeout: 10m}"

    timeout: Timeout = 600.0
    """The budget for one wait. The default is 10m."""
    workloads: Flag = True
    """Also wait for the workloads of kube-system."""
    verify: Flag = True
    """Compare what the nodes report with what the spec declares."""

    if TYPE_CHECKING:

        def __init__(
            self, *, timeout: float | str = ..., workloads: bool = ..., verify: bool = ...
        ) -> None: ...

    @classmethod
    def expand_short_form(cls, node: Node) -> Node:
        return node.with_value({}) if node.word in ("true", "yes", "on") else node


OR_OFF = BeforeValidator(lambda node: None if node.word in OFF else node)

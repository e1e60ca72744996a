"""Defines the base of the spec's models, which reads itself from a tree of nodes.

pydantic validates each key's value, through lists and nested sections. Only the loop over a
section's keys is ours: it keeps their lines and their order, and goes on past a bad value.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from operator import methodcaller
from typing import Annotated, Any, ClassVar, TypeVar, get_args

import pydantic
from pydantic_core import PydanticOmit

from provisioner.spec.reading.document import TreeBuilder
from provisioner.spec.reading.keys import known_entries, spellings
from provisioner.spec.reading.tree import Faults, Node, Unreadable, Where

S = TypeVar("S", bound="Section")
T = TypeVar("T")

# pydantic's own messages quote the input, which may be a secret.
_PROBLEMS = {
    "bool": "is not true or false.",
    "int": "is not a whole number.",
    "finite": "is not a whole number.",
    "greater": "is too small. The least is {ge}.",
    "less": "is too large. The most is {le}.",
}
_COMMON_KEYS = ("name", "type", "count", "key", "value", "run", "timeout")


class Section(pydantic.BaseModel):
    """A frozen mapping in a spec. Its keyword arguments are the spec's keys."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", defer_build=True)

    example: ClassVar[str] = "keys with values"
    # What None means for these keys in Python. In a file, an empty key takes its default.
    none_means: ClassVar[Mapping[str, object]] = {}

    # The section's own position is under "". A key that was refused still has its position.
    _origins: dict[str, Where] = pydantic.PrivateAttr(default_factory=dict)
    _notices: tuple[str, ...] = ()

    def __init__(self, /, **keys: Any) -> None:
        keys |= {key: off for key, off in self.none_means.items() if keys.get(key, off) is None}
        self.__setstate__(self.from_tree(TreeBuilder().from_data(keys, Where())).__getstate__())

    @classmethod
    def from_tree(cls: type[S], root: Node) -> S:
        """Read a whole tree, or raise SpecError with every fault."""
        with suppress(Unreadable):
            section = cls._read(root)
            for where, message in section.faults():
                root.report.fault(where, message)
        root.report.raise_faults()
        section._notices = tuple(dict.fromkeys(root.report.notices))
        return section

    @classmethod
    def from_valid(cls: type[S], values: Mapping[str, Any], origins: dict[str, Where]) -> S:
        """Build a section from values that are already validated."""
        section = cls.model_construct(**values)
        section._origins = origins
        return section

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _validate(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        return cls._read(given) if isinstance(given, Node) else validate(given)

    @classmethod
    def _read(cls: type[S], node: Node) -> S:
        if type(node.value) is cls:
            node.report.notices += node.value._notices
            return node.value
        node = cls.expand_short_form(node)
        if not isinstance(node.value, dict):
            node.refuse(f"expected {cls.example}, but found {node}.")
        fields, values = cls.model_fields, {}
        entries, origins = known_entries(node, fields, cls.advise_misplaced)
        origins[""] = node.where
        for key, child in entries.items():
            if child.value is not None:
                origins[key], faults = child.where, len(node.report.faults)
                with suppress(Unreadable):
                    value = validated(child, _adapter(cls, key).validate_python)
                    # A list whose items were all refused must not pass for an empty one.
                    if value != () or len(node.report.faults) == faults:
                        values[key] = child.mark_if_empty(value)
            elif not fields[key].is_required():
                values[key] = fields[key].get_default()
        missing = [key for key in fields if fields[key].is_required() and key not in values]
        for key in (key for key in missing if key not in origins):
            node.fault(f"{key} is missing. Expected {cls.example}.")
        if missing:
            raise Unreadable
        return cls.from_valid(values, origins).completed()

    @classmethod
    def expand_short_form(cls, node: Node) -> Node:
        """Turn a short form, if this section has one, into a mapping."""
        return node

    @classmethod
    def advise_misplaced(cls, key: str) -> str:
        """Say where a key belongs that this section lacks, or return ""."""
        for name, field in cls.model_fields.items():
            for inner in _sections_in(field.annotation):
                # Many sections have a name, a type and so on, so those keys get no advice.
                if key not in _COMMON_KEYS and (own := spellings(inner.model_fields).get(key)):
                    return f"It belongs under {name}, as {name}.{own}."
        return ""

    def completed(self: S) -> S:
        """Return the section with whatever follows from its keys filled in."""
        return self

    def faults(self) -> Faults:
        """Yield the conflicts between keys that are each valid."""
        yield from ()

    def content(self) -> dict[str, Any]:
        """Return the values that differ from their defaults, so that new keys change no digest."""
        fields = type(self).model_fields.items()
        return {key: value for key, info in fields if (value := getattr(self, key)) != info.default}

    def where(self, key: str = "") -> Where:
        """Return where `key` was written, or else where the section was."""
        return self._origins.get(key) or self._origins.get("", Where())

    def mentions(self, key: str) -> bool:
        return key in self._origins

    def was_refused(self, key: str) -> bool:
        """Whether `key` has a fault of its own, so that its default says nothing of the spec."""
        return self.mentions(key) and key not in self.model_fields_set

    def model_copy(self: S, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> S:
        copy = super().model_copy(update=update, deep=deep)
        for cached in copy.__dict__.keys() - type(self).model_fields.keys():
            del copy.__dict__[cached]
        return copy

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.content() == other.content()

    def __hash__(self) -> int:
        return hash(fingerprint(self))


def fingerprint(content: object, as_data: Callable[[Any], object] = methodcaller("content")) -> str:
    """Return a SHA-256 of sections or plain data that depends on their values alone."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=as_data).encode()).hexdigest()


def _sections_in(annotation: Any) -> list[type[Section]]:
    """Return the sections that a key's type holds, through lists and optional values."""
    if parts := get_args(annotation):
        return [section for part in parts for section in _sections_in(part)]
    return [annotation] if isinstance(annotation, type) and issubclass(annotation, Section) else []


@cache
def _adapter(section: type[Section], key: str) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(section.model_fields[key].rebuild_annotation())


def validated(node: Node, validate: Callable[[Node], Any]) -> Any:
    """Return what a pydantic validator makes of the node, and report its error as a fault."""
    try:
        return validate(node)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        problem = _PROBLEMS.get(first["type"].partition("_")[0], "is not valid here.")
        node.refuse(f"{node} {problem.format(**first.get('ctx', {}))}")


def _validated_or_omitted(node: Node, validate: Callable[[Node], Any]) -> Any:
    with suppress(Unreadable):
        return validated(node, validate)
    raise PydanticOmit


def listed(*, commas: bool = False, least: int = 0, most: int = 1000) -> pydantic.BeforeValidator:
    """Accept a list, or a lone value as a list of one."""

    def items(node: Node) -> list[Node]:
        found = node.items(commas=commas)
        if len(found) < least:
            node.refuse(f"is empty. List at least {least}.")
        if len(found) > most:
            node.refuse(f"has {len(found):,} entries. The most is {most:,}.")
        return found

    return pydantic.BeforeValidator(items)


# A bad item is reported and left out, so that the rest of its list is still checked.
Item = Annotated[T, pydantic.WrapValidator(_validated_or_omitted)]
ListOf = Annotated[tuple[Item[T], ...], listed()]
CommaList = Annotated[tuple[Item[T], ...], listed(commas=True)]

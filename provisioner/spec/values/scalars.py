"""Reads single values. Each type accepts several spellings and holds one."""

import ipaddress
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from operator import attrgetter
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, GetPydanticSchema, TypeAdapter, WithJsonSchema
from pydantic_core import core_schema

from provisioner.durations import parse_duration
from provisioner.spec.reading.section import validated
from provisioner.spec.reading.tree import Node
from provisioner.spec.reading.typos import advise, letters

YEAR = 365 * 86400.0
OFF = ("false", "no", "off")
DNS_LABEL = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"
_SIZE = "/(?:[89]|[12][0-9])"
DURATION_SCHEMA: dict[str, Any] = {
    "anyOf": [{"type": "string", "pattern": r"^(0|([0-9.]+ *(ms|[dhms]) *)+)$"}, {"const": 0}]
}
DURATION_OR_OFF = WithJsonSchema({"anyOf": [DURATION_SCHEMA, {"enum": [False, "no", "off"]}]})
# pydantic reads numbers and flags from text. Giving it text also keeps `true` from being 1.
_word = attrgetter("word")


def matching(pattern: str, what: str, *, keep_case: bool = False) -> BeforeValidator:
    def read(node: Node) -> str:
        text = node.text().strip() if keep_case else node.text().strip().lower()
        if not re.fullmatch(pattern, text, re.ASCII):
            node.refuse(f"{node} is not {what}.")
        return text

    return BeforeValidator(read)


def one_of(options: Iterable[str] | Any, what: str) -> BeforeValidator:
    """Accept a member of a list or a Literal in any case, with or without `-` and `_`."""
    return BeforeValidator(lambda node: choose(node, get_args(options) or options, what))


def choose(node: Node, options: Iterable[str], what: str) -> str:
    known = {letters(option): option for option in options}
    if letters(text := node.text().strip()) not in known:
        node.refuse(f"{node} is not {what}. {advise(text, known.values())}")
    return known[letters(text)]


def duration(least: float, off: Sequence[str] = (), means: float | None = None) -> BeforeValidator:
    """Accept a duration, or a word of `off`, which gives `means`."""

    def read(node: Node) -> float | None:
        if node.word in off:
            return means
        if not least <= (seconds := _seconds(node)) <= YEAR:
            other = f", or {off[0]}" if off else ""
            node.refuse(f"{node} is out of range. Give {least:g}s to 365d{other}.")
        return seconds

    return BeforeValidator(read)


def _seconds(node: Node) -> float:
    if isinstance(node.value, timedelta):
        return node.value.total_seconds()
    # Only Python passes numbers, and there they mean seconds. A file's scalars are text.
    if isinstance(node.value, int | float) and not isinstance(node.value, bool):
        return node.value
    try:
        return parse_duration(node.word)
    except ValueError:
        node.refuse(f"{node} is not a duration. Give a unit, as in 30s, 10m or 1h30m.")


def within(least: int, most: int, read: Callable[[Node], object] = _word) -> GetPydanticSchema:
    """Accept a whole number in this range."""
    number = core_schema.int_schema(ge=least, le=most)
    schema = core_schema.no_info_before_validator_function(read, number)
    return GetPydanticSchema(lambda _type, _handler: schema)


def _gigabytes(node: Node) -> int | str:
    size = re.fullmatch(r"([0-9]{1,9}) *(?:([gt])i?b?)", node.word)
    return int(size[1]) * (1024 if size[2] == "t" else 1) if size else node.word


def _version(node: Node) -> str:
    if isinstance(node.value, float):
        node.refuse(f'{node} is a number, in which 1.30 and 1.3 are the same. Quote it: "1.30".')
    text = node.text().strip().lower().removeprefix("v")
    if not re.fullmatch(r"latest|oldest|1\.\d{1,3}(\.\d{1,4}(-gke\.\d{1,12})?)?", text, re.ASCII):
        node.refuse(f"{node} is not latest, oldest, 1.X, 1.X.Y or 1.X.Y-gke.N.")
    return text


def read_cidr(node: Node) -> str:
    try:
        address = ipaddress.IPv4Interface(node.word)
    except ValueError:
        node.refuse(f"{node} is not an IPv4 range, such as 10.0.0.0/16.")
    if address.ip != address.network.network_address:
        node.refuse(f"{node} has bits set beyond its prefix. Give the range's first address.")
    return str(address.network)


def _ip_range(node: Node) -> str:
    if re.fullmatch(rf"{_SIZE}|{DNS_LABEL}", node.text().strip().lower()):
        return node.word
    if not re.fullmatch(r"[0-9.]+/[0-9]+", node.word):
        forms = "a size (/21), a range (10.8.0.0/21) or the name of a secondary range"
        node.refuse(f"{node} is not {forms}.")
    return read_cidr(node)


def _new_subnetwork(node: Node) -> object:
    """Accept a flag, or the subnetwork's size or range, also as gcloud's `range=/26`."""
    text = node.word.removeprefix("range=")
    if "name=" in text:
        node.refuse(
            "cannot name the subnetwork, since each cluster gets its own. Give a size: /26."
        )
    if "/" not in text and not re.match("[0-9]{2}", text):
        return validated(node, _FLAG.validate_python)
    if not re.fullmatch(rf"{_SIZE}|[0-9.]+/[0-9]+", text):
        node.refuse(f"{node} is not true, false, a size (/8 to /29) or a range (10.8.0.0/26).")
    return text if text.startswith("/") else read_cidr(node.with_value(text))


def _master_range(node: Node) -> str:
    if not (cidr := read_cidr(node)).endswith("/28"):
        node.refuse(f"{node} is not a /28, such as 172.16.0.32/28.")
    return cidr


def _regex(node: Node) -> str:
    if not node.text().strip():
        node.refuse("is blank, and so matches any error. Give the text to look for.")
    try:
        return re.compile(node.text()).pattern
    except (re.error, RecursionError, OverflowError) as error:
        node.refuse(f"{node} is not a regular expression: {error}.")


Flag = Annotated[bool, BeforeValidator(lambda node: node.word)]
_FLAG = TypeAdapter(Flag)
Gigabytes = Annotated[
    int,
    within(10, 65536, _gigabytes),
    WithJsonSchema({"type": ["integer", "string"], "minimum": 10, "pattern": "^[0-9]+ *[GgTt]?"}),
]
Duration = Annotated[float, duration(0), WithJsonSchema(DURATION_SCHEMA)]
Timeout = Annotated[float, duration(0.001), WithJsonSchema(DURATION_SCHEMA)]
Version = Annotated[str, BeforeValidator(_version), WithJsonSchema({"type": ["string", "number"]})]
Cidr = Annotated[str, BeforeValidator(read_cidr)]
IpRange = Annotated[str, BeforeValidator(_ip_range)]
MasterRange = Annotated[str, BeforeValidator(_master_range)]
NewSubnetwork = Annotated[
    bool | str, BeforeValidator(_new_subnetwork), WithJsonSchema({"type": ["boolean", "string"]})
]
Regex = Annotated[str, BeforeValidator(_regex)]
Project = Annotated[
    str,
    matching(r"(?:[-a-z0-9.]{1,200}:)?[a-z0-9][-a-z0-9]{0,62}", "a project id, such as my-project"),
    WithJsonSchema({"type": ["string", "integer"]}),
]

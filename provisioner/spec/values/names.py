"""Reads names, tags and labels. They often hold a branch name, so they are made valid."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

from provisioner.spec.reading.tree import Node, quote, read_each

MAX_NAME = 39
SUFFIX_LENGTH = 6
MAX_LABEL_VALUE = 63
RESERVED_PREFIX = "provision-"
# GKE allows 64 labels, and every cluster gets three of ours.
MAX_LABELS = 61

_KUBERNETES_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
KUBERNETES_KEY = rf"(?:[a-z0-9][-a-z0-9.]{{0,252}}/)?{_KUBERNETES_NAME}"
KUBERNETES_VALUE = f"(?:{_KUBERNETES_NAME})?"


def _hyphenate(allowed: str, text: str) -> str:
    """Drop accents, and put one hyphen in place of each run of characters not `allowed`."""
    # Normalizing the whole text at once takes quadratic time on a long run of accents.
    parts = (part for character in text for part in unicodedata.normalize("NFKD", character))
    letters = (part for part in parts if not unicodedata.combining(part))
    return re.sub(f"[^{allowed}]+", "-", "".join(letters))


def _cluster_name(text: str) -> str:
    name = _hyphenate("-a-zA-Z0-9", text).lower().strip("-")
    return f"c-{name}" if name[:1].isdigit() else name


def name_stem(context: str) -> str:
    """Return as much of a context as leaves room for a cluster's random suffix.

    `--` marks what is left out. A number is kept or left out whole, since a part of a build's id
    would name another build.
    """
    room = MAX_NAME - SUFFIX_LENGTH - 1
    if len(context) <= room:
        return context
    cuts = [piece.start() for piece in re.finditer(r"\d+|\D", context)] + [len(context)]
    # The end holds the cluster's index, and mostly the build's id before that.
    tails = [context[at:] for at in cuts[-room:] if len(context) - at <= room - len("a--")]
    tail = min((tail for tail in tails if len(tail) >= 5), key=len, default=tails[0])
    head = context[: max(at for at in cuts if at <= room - len("--") - len(tail))]
    return f"{head.rstrip('-')}--{tail.lstrip('-')}".rstrip("-")


def _tag(node: Node) -> str:
    problem = f"{node} cannot be made into a network tag. Use letters a to z, digits and hyphens."
    return _made_valid(node, _cluster_name, ends="-") or node.refuse(problem)


def label_value(text: str) -> str:
    return _hyphenate("-a-zA-Z0-9_", text).lower()


def _label(node: Node) -> str:
    return _made_valid(node, label_value)


def _node_label(node: Node) -> str:
    return _made_valid(node, partial(_hyphenate, "-a-zA-Z0-9_."), ends="-_.")


def _text_or_empty(node: Node) -> str:
    return "" if node.value is None else node.text()


def _made_valid(
    node: Node, mend: Callable[[str], str], ends: str = "", most: int | None = MAX_LABEL_VALUE
) -> str:
    """Mend the text, cut it to `most` characters, strip `ends` from it, and give notice."""
    text = _text_or_empty(node).strip()
    mended = mend(text)
    if (valid := mended[:most].strip(ends)) != text:
        notice = f"{quote(text)} was made valid as {quote(valid)}."
        if mended[:most] != mended:
            notice = f"is over {most} characters long, so it loses its end and becomes {valid!r}."
        node.report.notices.append(node.where.say(notice))
    return valid


def _name(node: Node) -> str:
    problem = f"{node} cannot be made into a name. Use letters a to z, digits and hyphens."
    return _made_valid(node, _cluster_name, most=None) or node.refuse(problem)


def label_key_fault(key: str) -> str | None:
    if key.lower().startswith(RESERVED_PREFIX):
        return f"the prefix {RESERVED_PREFIX} is reserved for ownership and expiry. Rename it."
    if re.fullmatch("[a-z][-a-z0-9_]{0,62}", key):
        return None
    if re.fullmatch("[a-z][-a-z0-9_]*[:=].+", key):
        return "a label key has no : or =. In a mapping, write `key: value`, with the space."
    mended = label_value(key)[:MAX_LABEL_VALUE]
    advice = f" Did you mean {mended}?" if mended[:1].isalpha() else ""
    return f"a label key is up to 63 of a-z, 0-9, _ and -, and starts with a letter.{advice}"


def _node_key_fault(key: str) -> str | None:
    problem = "not a Kubernetes label key, such as role or example.com/role."
    return None if re.fullmatch(KUBERNETES_KEY, key) else problem


def _metadata_key_fault(key: str) -> str | None:
    problem = "a metadata key is up to 128 of letters, digits, _ and -."
    return None if re.fullmatch("[-a-zA-Z0-9_]{1,128}", key) else problem


def pairs(node: Node) -> dict[str, Node]:
    """Return a mapping's entries, or those of gcloud's `a=1,b=2`, which may also be a list."""
    if isinstance(node.value, dict):
        return node.value
    entries: dict[str, Node] = {}
    for part in node.items(commas=True):
        if isinstance(part.value, dict):
            part.refuse("expected key=value. For a mapping, write `key: value` with no dash.")
        if not isinstance(part.value, str) or "=" not in part.value:
            part.refuse(f"expected a mapping or key=value pairs, but found {part}.")
        key, _, value = (text.strip() for text in part.value.partition("="))
        if key in entries:
            node.report.fault(part.where.key(key), "duplicate key. Keep one.")
        entries[key] = replace(part, value=value, where=part.where.key(key))
    return entries


def _pairs_of(
    key_fault: Callable[[str], str | None], read_value: Callable[[Node], str]
) -> BeforeValidator:
    def read(entry: tuple[str, Node]) -> tuple[str, str]:
        key, node = entry
        if problem := key_fault(key):
            node.refuse(problem)
        return key, read_value(node)

    return BeforeValidator(lambda node: dict(read_each(read, pairs(node).items())))


_SCHEMA = WithJsonSchema(
    {
        "type": ["object", "string", "array"],
        "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
        "items": {"type": "string"},
    }
)

Name = Annotated[str, BeforeValidator(_name), WithJsonSchema({"type": ["string", "integer"]})]
Tag = Annotated[str, BeforeValidator(_tag), WithJsonSchema({"type": ["string", "integer"]})]
Labels = Annotated[Mapping[str, str], _pairs_of(label_key_fault, _label), _SCHEMA]
NodeLabels = Annotated[Mapping[str, str], _pairs_of(_node_key_fault, _node_label), _SCHEMA]
Metadata = Annotated[Mapping[str, str], _pairs_of(_metadata_key_fault, _text_or_empty), _SCHEMA]

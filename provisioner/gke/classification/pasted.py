"""Recovers the service's reply from what gcloud, Terraform or a client library printed."""

from __future__ import annotations

import json
import re

from provisioner.gke.classification.causes import MAX_TEXT
from provisioner.text import single_line, without_escapes

_MAX_REPLIES = 50

# A log's timestamp, Terraform's frame, and Markdown's marks for a quotation or a code block.
_MARGIN = re.compile(
    r"^(?:(?:[IWEF]\d{4} |[\d/-]{10}[T ])?\d\d:\d\d:\d\d[\d.]{0,10}[Z\]]? )?"
    r"(?:[ \t]{0,16}(?:[│╷╵|>] ?|```\w*))?",
    re.MULTILINE,
)
# gcloud's notes mention quota, versions and IP ranges, and say nothing about the failure.
_ASIDE = re.compile(r"^(?:WARNING|Warning|Note|Default change):.*", re.MULTILINE)
# Terraform quotes the lines of the resource that failed.
_SOURCE = re.compile(
    r"^ {0,16}(?:with \S+,\n {0,16})?on \S+ line \d+.*(?:\n {0,16}\d+: .*){0,50}", re.MULTILINE
)
# How YAML, such as `gcloud logging read` prints, breaks a long string.
_FOLD = re.compile(r"\\\n {0,32}\\?")
_FIRST_ERROR = re.compile(r"ERROR: \(gcloud|^Error: ", re.MULTILINE)
_STATUS = re.compile(
    r"""(?:\bcode"?[=:] ?|Error:? |\bHTTP(?:/[\d.]{1,3})? |\b[Ss]tatus(?: code)?[=:]? ?)"""
    r"([45]\d\d)\b(?!\.\d)|(?:^|[a-z]: )([45]\d\d) [A-Z]",
    re.MULTILINE,
)
# What a tool puts before and after the service's words.
_LEAD = re.compile(
    r"finished with error:|ResponseError: code=\d+,\s+(?:message=)?|googleapi: Error \d+:"
    r"|\b(?:GET|POST|PUT|DELETE) https?://\S+:\s|Error waiting for \w+ GKE [\w ]{1,12}:"
)
# Go's client puts these after the message.
_TRAILER = re.compile(
    r"^( {0,16})Details:\n\1\[.{0,8000}?\n\1\]|, (?:[a-z]+[A-Z]\w+|forbidden)$",
    re.DOTALL | re.MULTILINE,
)
# A string field in JSON, a Python repr, a text protobuf or gcloud's dump of an Operation.
_FIELD = re.compile(
    r"""(?:\b(?:(?:status_?)?message|msg|err(?:or)?|details|desc)["']? ?[:=] ?"""
    r"|\breturned |args: \[|Error\()"
    r"""u?(?:"((?:\\.|[^"\\]){12,4000})"|'((?:\\.|[^'\\]){12,4000})')"""
    r"(?=[ \t]{0,8}(?:[,.>}\])]|$|\w{1,30}[=:]))",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
_REASON = re.compile(r"""\b(?:code|reason)"?: "?(?:CodeValueValuesEnum\()?([A-Z_]{4,60})\b""")
_ESCAPED = {"n": "\n", "t": "\t", "r": ""}


def replies_in(text: str) -> tuple[list[object], int | None]:
    """The replies that the text holds, and the HTTP status if it mentions one."""
    text = without_escapes(text).replace("\r\n", "\n")
    text = _MARGIN.sub("", text).strip()
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return _in_output(text)
    return (document[:_MAX_REPLIES] if isinstance(document, list) else [document]), None


def bare_line(text: str) -> str:
    """Return the text if it is one line that no known tool has wrapped, and else ""."""
    text = text.strip()
    if "\n" in text or _LEAD.search(text) or _FIRST_ERROR.search(text):
        return ""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return single_line(text)
    return ""


def _in_output(text: str) -> tuple[list[object], int | None]:
    start = _FIRST_ERROR.search(text)
    text = text[start.start() :][:MAX_TEXT] if start else text[-MAX_TEXT:]
    text = _FOLD.sub("", _SOURCE.sub("", _ASIDE.sub("", text).strip() or text))
    fields = [_unescape(field[1] or field[2]) for field in _FIELD.finditer(text)]
    messages = [_without_wrapping(part) for part in (_unescape(_FIELD.sub("", text)), *fields)]
    reasons = {"conditions": [{"code": code} for code in _REASON.findall(text)]}
    status = _STATUS.search(text)
    return [*messages[:_MAX_REPLIES], reasons], int(status[1] or status[2]) if status else None


def _without_wrapping(text: str) -> str:
    before, *errors = _LEAD.split(_TRAILER.sub("", text) if "googleapi: " in text else text)
    return "\n- ".join(errors) or before


def _unescape(text: str) -> str:
    return re.sub(r"""\\{1,8}([ntr"'])""", lambda escape: _ESCAPED.get(escape[1], escape[1]), text)

"""Finds every cause in a reply, wherever GKE or Compute put it and however it is spelled."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

from provisioner.text import without_escapes

# These limits are far above any real reply, and bound the work that a huge one can cause.
MAX_TEXT = 32_000
MAX_CAUSES = 500
_MAX_TOTAL_TEXT = 4 * MAX_TEXT

# google.rpc.Code, in numeric order.
_RPC_CODES = dict(
    enumerate(
        (
            *("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND"),
            *("ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION"),
            *("ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS"),
            "UNAUTHENTICATED",
        )
    )
)
_CONDITION_CODES = {
    1: "GCE_STOCKOUT",
    2: "GKE_SERVICE_ACCOUNT_DELETED",
    3: "GCE_QUOTA_EXCEEDED",
    4: "SET_BY_OPERATOR",
    7: "CLOUD_KMS_KEY_ERROR",
    9: "CA_EXPIRING",
    10: "NODE_SERVICE_ACCOUNT_MISSING_PERMISSIONS",
    11: "CLOUD_KMS_KEY_DESTROYED",
}
# These conditions are no failures: GKE puts them on clusters that work.
_ADVISORY = {"CA_EXPIRING", "NODE_SERVICE_ACCOUNT_MISSING_PERMISSIONS"}

_CONTROLS = re.compile(
    "[\x00-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff]"
)
_STACK = re.compile(
    r"goroutine \d+ \[[\w ,]{1,40}\]:.*?(?=\n\s{0,8}(?:\(\d+\)|-) |\Z)"
    r"|Traceback \(most recent call last\):(?:\r?\n[ \t].*?(?=\r?\n|\Z))*"
    r"|^[ \t]{1,16}at [\w.$<>/]+ ?\([^\n]*",
    re.DOTALL | re.MULTILINE,
)
_LIST_MARK = re.compile(r"(?<!\S)\((\d{1,3})\) |^[ \t]{0,16}- ", re.MULTILINE)
_PAGE = re.compile(r"<(?:!doctype html|html|head|body|title|h1)\b", re.IGNORECASE)
_HEADING = re.compile(r"<(?:title|h1)[^<>]{0,200}>([^<]{1,200})", re.IGNORECASE)


@dataclass(frozen=True)
class Cause:
    """One thing that a reply says went wrong."""

    text: str = ""
    # A code that names the cause, such as GCE_STOCKOUT or SERVICE_DISABLED.
    reason: str = ""
    # A google.rpc.Code name. It says little: one code wraps many causes.
    rpc_code: str = ""


def causes_of(reply: object) -> tuple[Cause, ...]:
    """The distinct causes in text, an error body, an Operation, a Cluster or a listErrors page."""
    found = _in_reply(reply) if isinstance(reply, Mapping) else _in_text(reply)
    causes: list[Cause] = []
    room = _MAX_TOTAL_TEXT
    for cause in islice(found, MAX_CAUSES):
        if cause not in causes:
            causes.append(cause)
            room -= len(cause.text)
        if room < 0:
            break
    return tuple(causes)


def http_status_of(reply: object) -> int | None:
    """The HTTP status that an error body repeats. An Operation's error holds an RPC code."""
    for holder in (_field(reply, "error"), reply):
        code = _number(_field(holder, "code"))
        if code is not None and 400 <= code < 600:
            return code
    return None


def page_title(reply: object) -> str | None:
    """The heading of an HTML page, which a proxy wrote and not GKE; None for anything else."""
    error = _field(reply, "error") or reply
    text = _field(error, "message") or error
    if not isinstance(text, str) or not _PAGE.search(text, 0, 200) or text.lstrip()[0] != "<":
        return None
    heading = _HEADING.search(text, 0, MAX_TEXT)
    return _tidy(heading[1]) if heading else ""


def _in_reply(reply: Mapping[str, Any]) -> Iterator[Cause]:
    error = reply.get("error")
    # Without `error`, the reply may be the bare inner object.
    yield from _in_error(error or reply)
    for holder in (reply, *_items(reply, "nodePools")):
        yield from _in_text(_field(holder, "statusMessage"))
        for key in ("clusterConditions", "nodepoolConditions", "conditions"):
            for condition in _items(holder, key):
                yield from _in_condition(condition)
    for item in _items(reply, "items"):
        yield from _in_error(_field(item, "error"))


def _in_error(error: object) -> Iterator[Cause]:
    if not isinstance(error, Mapping):
        yield from _in_text(error)
        return
    code = error.get("code")
    rpc_code = _rpc_code(error.get("status") if isinstance(error.get("status"), str) else None)
    rpc_code = rpc_code or _rpc_code(code)
    # Compute's `code` is a word, where GKE's is a number.
    is_word = isinstance(code, str) and _number(code) is None and code not in _RPC_CODES.values()
    yield from _in_text(error.get("message"), _word(code) if is_word else "", rpc_code)
    for detail in (*_items(error, "details"), *_items(error, "errors")):
        reason = _word(_field(detail, "reason")) or _word(_field(detail, "code"))
        yield from _in_text(_field(detail, "message") or detail, reason)
        for violation in (*_items(detail, "violations"), *_items(detail, "fieldViolations")):
            yield from _in_text(_field(violation, "description"))
    # Compute names the zones that have capacity here, and not in its own message.
    for holder in (error, *_items(error, "errors")):
        for detail in _items(holder, "errorDetails"):
            yield from _in_text(_field(_field(detail, "localizedMessage"), "message"))


def _in_condition(condition: object) -> Iterator[Cause]:
    reason = _enum(_field(condition, "code"), _CONDITION_CODES)
    reason = "" if reason == "UNKNOWN" else reason
    if reason not in _ADVISORY:
        text = _field(condition, "message") or condition
        yield from _in_text(text, reason, _rpc_code(_field(condition, "canonicalCode")))


def _in_text(text: object, reason: str = "", rpc_code: str = "") -> Iterator[Cause]:
    text = text if isinstance(text, str) else ""
    if len(text) > MAX_TEXT:
        text = f"{text[: MAX_TEXT // 2]} ... {text[-MAX_TEXT // 2 :]}"
    parts = [_tidy(part) for part in _list_items(_STACK.sub("", without_escapes(text)))]
    if any(parts):
        yield from (Cause(part, reason, rpc_code) for part in parts if part)
    elif reason or rpc_code:
        yield Cause("", reason, rpc_code)


def _list_items(text: str) -> Iterator[str]:
    """GKE joins the failures of several zones or pools into one numbered or bulleted text.

    A number in brackets is also how it quotes a limit, so only one that counts from 1 is a mark.
    """
    start, last = 0, None
    for mark in _LIST_MARK.finditer(text):
        if mark[1]:
            before = text[max(start, mark.start() - 80) : mark.start()].rstrip(" \t")
            opens = mark[1] == "1" and before[-1:] in ("", ":", ".", "\n")
            if not (opens or int(mark[1]) - 1 == last):
                continue
            last = int(mark[1])
        yield text[start : mark.start()]
        start = mark.end()
    yield text[start:]


def _tidy(text: str) -> str:
    return " ".join(_CONTROLS.sub(" ", text).split())


def _field(holder: object, name: str) -> object:
    if not isinstance(holder, Mapping):
        return None
    return holder.get(name, holder.get(_snake_case(name)))


@cache
def _snake_case(name: str) -> str:
    return re.sub("([A-Z])", r"_\1", name).lower()


def _items(holder: object, name: str) -> tuple[object, ...]:
    value = _field(holder, name)
    return tuple(value) if isinstance(value, list | tuple) else ()


def _rpc_code(value: object) -> str:
    name = _enum(value, _RPC_CODES) or ("UNKNOWN" if 0 < (_number(value) or 0) < 100 else "")
    return name if name != "OK" and name in _RPC_CODES.values() else ""


def _enum(value: object, names: Mapping[int, str]) -> str:
    number = _number(value)
    return _word(value) if number is None else names.get(number, "")


def _number(value: object) -> int | None:
    if isinstance(value, str) and re.fullmatch("[0-9]{1,3}", value):
        return int(value)
    return value if isinstance(value, int) and not isinstance(value, bool) else None


def _word(value: object) -> str:
    return value if isinstance(value, str) and re.fullmatch(r"[A-Za-z]\w{0,99}", value) else ""

"""Gives a reply from GKE or Compute its error class.

Every cause in the reply is read by its code and by its text, and the most serious finding decides.
Status codes come last because they mislead: most 403s are quota, and a stockout can be a 503.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from provisioner.errors import REPEATABLE, ErrorClass, Failure
from provisioner.gke.classification.capacity import empty_zones, zones_with_capacity
from provisioner.gke.classification.causes import Cause, causes_of, http_status_of, page_title
from provisioner.gke.classification.masking import service_words, without_names
from provisioner.gke.classification.pasted import bare_line, replies_in
from provisioner.gke.classification.phrases import (
    HINTS,
    INVALID,
    REASONS,
    RULES,
    UNKNOWN,
    Meaning,
    Rule,
)
from provisioner.gke.classification.retry_patterns import matches_any

MAX_MESSAGE = 1500

# The rows hold faults of every location, of one location, of the moment, and the vaguest.
_MOST_SERIOUS_FIRST: tuple[ErrorClass, ...] = (
    *("permission", "invalid", "quota_project"),
    *("quota_location", "unsupported_location", "network", "stockout"),
    *("already_exists", "rate_limit", "busy", "bringup", "transient"),
    *("not_found", "unknown"),
)
_BY_HTTP_STATUS: dict[int, ErrorClass] = {
    400: "invalid",
    401: "permission",
    403: "permission",
    404: "not_found",
    408: "transient",
    409: "already_exists",
    429: "rate_limit",
}
# RESOURCE_EXHAUSTED is absent: on an operation it wraps stockout, quota, IAM and IP space alike.
_BY_RPC_CODE = {
    "PERMISSION_DENIED": Meaning("permission"),
    "UNAUTHENTICATED": Meaning("permission"),
    "INVALID_ARGUMENT": Meaning("invalid"),
    "FAILED_PRECONDITION": Meaning("invalid"),
    "OUT_OF_RANGE": Meaning("invalid"),
    "ALREADY_EXISTS": Meaning("already_exists"),
    "NOT_FOUND": Meaning("not_found"),
    "ABORTED": Meaning("busy"),
    "INTERNAL": Meaning("transient"),
    "UNAVAILABLE": Meaning("transient"),
    "DEADLINE_EXCEEDED": Meaning("bringup", symptom=True),
}
_CODE = re.compile(r"\b[A-Z]+(?:_[A-Z]+)+\b")
# "Current errors: [A]: ...; [B]: ..." lists causes that have nothing to do with each other.
_CLAUSE = re.compile(r"(?<!errors: )(?<!error: )(?=\[[A-Z_]{4,60}\])")
_INCIDENTAL = re.compile(r"gk[e3]-[a-z0-9-]+|after [\dhms.]+|\.$")

Finding = tuple[Meaning, Cause]


def classify(
    reply: Mapping[str, Any] | str,
    *,
    http_status: int | None = None,
    names: Iterable[str] = (),
    patterns: Iterable[str] = (),
) -> Failure:
    """Classifies text, an HTTP error body, an Operation, a Cluster or a listErrors page.

    `names` were chosen by the user and never decide a class. `patterns` are the profile's
    `retry_patterns`.
    """
    status = http_status if http_status and http_status >= 400 else http_status_of(reply)
    title = page_title(reply)
    if title is not None:
        return _from_proxy(title, status)
    names = tuple(names)
    causes = causes_of(reply)
    failure = _classify_causes(causes, status, names)
    if patterns and _patterns_apply(failure, status):
        texts = (text for cause in causes for text in (cause.text, cause.reason) if text)
        if matches_any(patterns, *(without_names(text, names) for text in texts)):
            return replace(failure, error_class="custom", final=False)
    return failure


def has_causes(reply: Mapping[str, Any]) -> bool:
    """Whether a finished Operation failed.

    `error`, `statusMessage` and the conditions disagree at times, so any one of them is enough.
    An empty `error`, a `detail` and a condition that is only advice are not.
    """
    return bool(reply and causes_of(reply))


def explain(text: str) -> Failure:
    """Classifies an error as a person would paste it: a tool's output, or the API's JSON."""
    replies, status = replies_in(text)
    status = next(filter(None, map(http_status_of, replies)), status)
    title = page_title(text)
    if title is not None:
        return _from_proxy(title, status)
    causes = [cause for reply in replies for cause in causes_of(reply)]
    failure, line = _classify_causes(causes, status, ()), bare_line(text)
    return replace(failure, message=line) if 0 < len(line) <= MAX_MESSAGE else failure


def _classify_causes(causes: Sequence[Cause], status: int | None, names: Sequence[str]) -> Failure:
    words = {cause: service_words(cause.text, names) for cause in causes}
    named = [(meaning, cause) for cause in words for meaning in _meanings(cause, words[cause])]
    recognised = {cause for _, cause in named}
    others = [cause for cause in words if cause.text and cause not in recognised]
    hinted = [(meaning, cause) for cause in others for meaning in _first(HINTS, words[cause])]
    if named and status is None:
        # GKE refuses settings in too many wordings to list, and each outranks a stockout.
        named += [finding for finding in hinted if finding[0] == INVALID]
    findings = (
        named
        or _by_http_status(status, causes)
        or hinted
        or [(_BY_RPC_CODE[c.rpc_code], c) for c in causes if c.rpc_code in _BY_RPC_CODE]
        or [(UNKNOWN, Cause())]
    )
    meaning, deciding = min(findings, key=lambda finding: _rank(finding[0]))
    message = _message([deciding, *causes], status)
    return Failure(
        meaning.error_class,
        _with_zones(message, causes) if meaning.error_class == "stockout" else message,
        # An unrecognised cause may be why nodes are missing, so they are then no mere symptom.
        symptom=meaning.symptom and (len(others) == len(hinted) or not named),
        contended=meaning.contended,
        final=meaning.final,
    )


def _meanings(cause: Cause, words: str) -> Iterator[Meaning]:
    for code in (cause.reason, *_CODE.findall(words)):
        if meaning := REASONS.get(code.removesuffix("_WITH_DETAILS")):
            yield meaning
    for clause in _CLAUSE.split(words):
        yield from _by_rules(clause)


@lru_cache(maxsize=128)
def _by_rules(clause: str) -> tuple[Meaning, ...]:
    """Each poll of a failed cluster brings the same words again."""
    return tuple(_first(RULES, clause))


def _first(rules: Iterable[Rule], words: str) -> Iterator[Meaning]:
    for meaning, phrases in rules:
        if re.search(phrases, words, re.IGNORECASE):
            yield meaning
            return


def _rank(meaning: Meaning) -> tuple[bool, bool, int, bool]:
    """Root causes rank first, then symptoms, and last the errors about other resources."""
    position = _MOST_SERIOUS_FIRST.index(meaning.error_class)
    return meaning == UNKNOWN, meaning.symptom, position, not meaning.final


def _by_http_status(status: int | None, causes: Sequence[Cause]) -> list[Finding]:
    if status is None:
        return []
    if any(cause.rpc_code == "ABORTED" for cause in causes):
        return [(Meaning("busy"), Cause())]
    return [(Meaning(_status_class(status)), Cause())]


def _status_class(status: int) -> ErrorClass:
    return "transient" if status >= 500 else _BY_HTTP_STATUS.get(status, "unknown")


def _from_proxy(title: str, status: int | None) -> Failure:
    if status is None and (mentioned := re.search(r"\b[45]\d\d\b", title)):
        status = int(mentioned[0])
    # Only GKE can say that a cluster is gone or exists, and it does not answer in HTML.
    error_class = "unknown" if status in (None, 404, 409) else _status_class(status or 0)
    lead = f"HTTP {status} with an HTML page" if status else "An HTML page"
    return Failure(error_class, f"{lead}: {title}" if title else lead)


def _patterns_apply(failure: Failure, status: int | None) -> bool:
    """A broad pattern must not hide a stockout, or an answer that creates and deletes depend on."""
    if failure.error_class in ("stockout", "already_exists"):
        return False
    return status is None or failure.error_class not in {*REPEATABLE, "not_found"}


def _message(causes: Sequence[Cause], status: int | None) -> str:
    """Joins the causes, keeping one of those that differ only in a node's name or a duration."""
    kept: dict[str, str] = {}
    texts = {_INCIDENTAL.sub("", cause.text): cause.text for cause in reversed(causes)}
    for cause in causes:
        if cause.text and sum(map(len, kept.values())) < MAX_MESSAGE:
            gist = _INCIDENTAL.sub("", cause.text)
            # A single word, such as an item of a list of values, is in other texts by chance.
            fullest = max((o for o in texts if gist in o), key=len) if " " in gist else gist
            # A long wrapper could push the cause itself past the limit.
            chosen = fullest if len(texts[fullest]) < MAX_MESSAGE else gist
            kept.setdefault(chosen, texts[chosen])
    codes = (code for cause in causes for code in (cause.reason, cause.rpc_code) if code)
    fallback = next(codes, f"HTTP {status}" if status else "No reason was given.")
    *earlier, last = kept.values() or [fallback]
    message = " ".join(
        [*(text if text.endswith((".", ":")) else f"{text};" for text in earlier), last]
    )
    return message if len(message) <= MAX_MESSAGE else message[: MAX_MESSAGE - 3] + "..."


def _with_zones(message: str, causes: Sequence[Cause]) -> str:
    """Failover reads zones from the stored message, so those that were cut off are put back."""
    whole = " ".join(cause.text for cause in causes)
    empty, suggested = empty_zones(whole)[:12], zones_with_capacity(whole)[:12]
    if {*empty} <= {*empty_zones(message)} and {*suggested} <= {*zones_with_capacity(message)}:
        return message
    lists = {"Zones without machines": empty, "Zones with capacity": suggested}
    summary = "".join(f" {title}: {', '.join(zones)}." for title, zones in lists.items() if zones)
    return f"{message[: MAX_MESSAGE - len(summary) - 3]}...{summary}"

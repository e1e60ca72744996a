"""Lays the doctor's checks out as text and as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from provisioner.doctor.examination import Check
from provisioner.doctor.verdict import Status, Verdict
from provisioner.text import wrapped

_WORDS = {"passed": "passed", "failed": "FAILED", "unchecked": "not checked"}
_COLUMN = 15
_NO_FORECAST = "A zone can offer a machine and be out of it: this is no forecast of stockouts."


def count(checks: Sequence[Check]) -> Counter[Status]:
    return Counter(verdict.status for check in checks for verdict in check.verdicts)


def document(checks: Sequence[Check]) -> dict[str, Any]:
    rows = [
        {"check": c.name, "project": c.project, "profile": c.profile, "location": c.location}
        | {"fallback": c.fallback}
        | asdict(verdict)
        for c in checks
        for verdict in c.verdicts
    ]
    return {"ok": not count(checks)["failed"], "checks": rows}


def lines(checks: Sequence[Check]) -> Iterator[str]:
    # One cause, such as a missing role, can show in every location. It is shown in full only once.
    shown: dict[Verdict, str] = {}
    for heading, group in groupby(checks, _heading):
        yield from wrapped(heading)
        for check in group:
            for verdict in check.verdicts:
                first = shown.setdefault(verdict, heading) if verdict.fix else heading
                yield from _verdict_lines(check.name, verdict, None if first == heading else first)
        yield ""
    total = count(checks)
    yield (
        f"{total['passed']} passed, {total['failed']} failed, "
        f"{total['unchecked']} could not be checked."
    )
    yield _NO_FORECAST


def _heading(check: Check) -> str:
    if check.location:
        fallback = f", with {check.fallback}" if check.fallback else ""
        return f"{check.profile} in {check.location}{fallback}"
    return f"project {check.project}" if check.project else "this job"


def _verdict_lines(name: str, verdict: Verdict, shown_under: str | None) -> Iterator[str]:
    text = f"As for {shown_under}." if shown_under else verdict.message
    yield from wrapped(f"{name}: {text}", f"  {_WORDS[verdict.status]}".ljust(_COLUMN))
    if verdict.fix and not shown_under:
        label = "Fix" if verdict.status == "failed" else "To check it"
        yield from wrapped(f"{label}: {verdict.fix}", " " * _COLUMN)

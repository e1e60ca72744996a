"""Step outputs, the job summary and annotations for GitHub Actions."""

from __future__ import annotations

import json
import re
import secrets
import shlex
from collections.abc import Mapping, Sequence

from provisioner.ci.documents import cluster_document
from provisioner.ci.notes import still_to_delete
from provisioner.durations import format_duration
from provisioner.gke.endpoint import GOOGLE
from provisioner.results import Run
from provisioner.text import printable

_BAR = 24
# GitHub drops a whole summary that is over 1 MiB.
_MAX_ERROR, _MAX_CAUSE = 20_000, 500


def outputs(run: Run) -> dict[str, str]:
    lists = {
        name.removeprefix("GKE_").lower().replace("_", "-"): value
        for name, value in run.env.items()
    }
    return {**lists, "clusters": json.dumps([cluster_document(c) for c in run.clusters])}


def assignments(values: Mapping[str, str]) -> str:
    """Return lines for GITHUB_OUTPUT or GITHUB_ENV. No value can start another assignment."""
    fence = f"provision-{secrets.token_hex(16)}"
    return "".join(
        f"{name}<<{fence}\n{value}\n{fence}\n"
        if re.search("[\r\n]", value)
        else f"{name}={value}\n"
        for name, value in values.items()
    )


def annotation(level: str, message: str) -> str:
    text = printable(message).replace("%", "%25").replace("\n", "%0A")
    return f"::{level} title=provision::{text}"


def summary(run: Run | None, error: str | None, endpoint: str) -> str:
    """Return the job summary. Text that we have not validated goes only into code blocks."""
    parts = [f"### GKE clusters: {'failed' if error else 'ready'}"]
    if error:
        parts.append(_block("text", [_clipped(error, _MAX_ERROR)]))
    if run and run.attempts:
        parts.append(_timeline(run))
        if causes := _causes(run):
            parts.append(_block("text", causes))
    if run and (pending := still_to_delete(run)):
        names = ", ".join(f"`{one.name}`" for one in pending)
        if run.blocked_deletes:
            parts.append(f"Still to be deleted, once the causes below are removed: {names}")
            parts.append(_block("text", run.blocked_deletes))
        else:
            parts.append(f"Still to be deleted, by `provision down` or the janitor: {names}")
    if run and run.clusters:
        parts.append("To reach the clusters from a laptop, for as long as they exist:")
        parts.append(_block("sh", _laptop_commands(run, endpoint)))
    return "\n\n".join(parts) + "\n\n"


def _timeline(run: Run) -> str:
    end = max(attempt.ended_at or attempt.started_at for attempt in run.attempts)
    scale = _BAR / max(end - run.started_at, 1e-6)
    rows = ["| Profile | Location | Timeline | Start | Took | Outcome |", "|---" * 6 + "|"]
    for attempt in run.attempts:
        start = attempt.started_at - run.started_at
        took = (attempt.ended_at or end) - attempt.started_at
        before = min(round(start * scale), _BAR - 1)
        bar = ("·" * before + "█" * max(round(took * scale), 1)).ljust(_BAR, "·")[:_BAR]
        outcome = attempt.outcome or "unfinished"
        if attempt.error_class:
            outcome += f" (**{attempt.error_class}**)"
        if attempt.from_spare:
            outcome += ", with a spare"
        times = f"+{format_duration(start)} | {format_duration(took)}"
        rows.append(f"| {attempt.subject} | {attempt.where} | `{bar}` | {times} | {outcome} |")
    return "\n".join(rows)


def _causes(run: Run) -> list[str]:
    return [
        f"{attempt.subject} in {attempt.where}: "
        + _clipped(" ".join(attempt.message.split()), _MAX_CAUSE)
        for attempt in run.attempts
        if attempt.message
    ]


def _laptop_commands(run: Run, endpoint: str) -> list[str]:
    """Labels are searched one project at a time, and each command adds to the same file."""
    command = ["provision", "kubeconfig", "--run-id", run.id]
    command += ["--endpoint", endpoint] if endpoint != GOOGLE else []
    return [
        f'export KUBECONFIG="$({shlex.join([*command, "--project", project])})"'
        for project in dict.fromkeys(cluster.project for cluster in run.clusters)
    ]


def _block(language: str, lines: Sequence[str]) -> str:
    """Return a code block. In text that is only escaped, GitHub still links mentions and URLs."""
    text = printable("\n".join(lines))
    fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def _clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]} ..."

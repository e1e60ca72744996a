"""Writes a diagnostics bundle: a one-page summary, and the files that back it up."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from provisioner.health.checks.nodes import Node
from provisioner.health.client.kube import Json, Kube
from provisioner.health.diagnostics.collection import Findings, collect
from provisioner.health.diagnostics.gke_extract import extract, status_messages
from provisioner.health.diagnostics.messages import MAX_DETAILED, details_of
from provisioner.health.diagnostics.suspects import node_suspects
from provisioner.health.redaction import one_line

BUNDLE_TIMEOUT = 30.0
_MAX_ENTRIES = 500
_MAX_FILE_NAME = 240
_MAX_LOG_CHARACTERS = 64 * 1024


def write_bundle(
    folder: Path,
    *,
    title: str,
    reason: str | None = None,
    gke: Mapping[str, Any] | None = None,
    kube: Kube | None = None,
    namespaces: Sequence[str] = (),
    pools: Sequence[str] = (),
    timeout: float = BUNDLE_TIMEOUT,
) -> Path:
    """Write the bundle into `folder` and return the path of its summary.

    `gke` holds the API's JSON under "operation" and "cluster". Whatever cannot be read from
    the cluster within `timeout` seconds is noted in the summary, and raises nothing. With `pools`,
    only their nodes and the system pods on those are read.
    """
    kept = extract(gke or {})
    if kube:
        findings = collect(kube, namespaces, pools, timeout)
    else:
        findings = Findings(gaps=["The cluster was not read: there was no endpoint to connect to."])
    files = {
        "gke.json": json.dumps(kept, indent=2) if kept else "",
        "nodes.txt": _listing(map(_node_line, sorted(findings.nodes, key=_troubled_first))),
        "unhealthy.txt": _listing(_unhealthy(findings, _MAX_ENTRIES, "")),
        "events.txt": _listing(_event_lines(findings)),
    }
    for name, text in findings.logs.items():
        stem = re.sub(r"[^A-Za-z0-9_.-]", "-", name)[-_MAX_FILE_NAME:]
        files[f"logs/{stem}.log"] = text[-_MAX_LOG_CHARACTERS:]
    # An earlier bundle's files must go, or they would be mistaken for this one's.
    for stale in (*(folder / name for name in files), *folder.glob("logs/*_*_*.log")):
        stale.unlink(missing_ok=True)
    files = {name: text for name, text in files.items() if text}
    files["summary.md"] = _summary(title, reason, kept, findings, list(files))
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n", encoding="utf-8")
    return folder / "summary.md"


def _summary(
    title: str, reason: str | None, kept: Json, findings: Findings, files: Sequence[str]
) -> str:
    suspects = [
        *node_suspects(findings.nodes, findings.outages, kept.get("cluster") or {}),
        *findings.cpu_limits,
    ]
    unhealthy = _unhealthy(findings, MAX_DETAILED, "- ")
    if not unhealthy and not findings.gaps:
        unhealthy = ["Nothing: every node, pod and workload that was read is healthy."]
    logs = sum(name.startswith("logs/") for name in files)
    names = [name for name in files if not name.startswith("logs/")] + ["logs/"] * bool(logs)
    sections = {
        "Not read": _bullets(findings.gaps),
        "GKE says": _bullets(status_messages(kept)),
        "Unhealthy now": unhealthy,
        "Suspects": _bullets(suspects),
        "Files": [", ".join(f"[{name}]({name})" for name in names)] if names else [],
    }
    parts = [f"# {one_line(title)}"]
    if reason and reason.strip():
        # The later lines of a failed wait's message would repeat the sections below.
        parts.append(one_line(reason.strip().splitlines()[0], limit=1000))
    parts += ["\n".join([f"## {name}", "", *lines]) for name, lines in sections.items() if lines]
    return "\n\n".join(parts)


def _bullets(lines: Sequence[str]) -> list[str]:
    shown = [f"- {one_line(line)}" for line in lines[:MAX_DETAILED]]
    return shown + _more_line(len(lines) - len(shown), "- ")


def _unhealthy(findings: Findings, limit: int, bullet: str) -> list[str]:
    lines = []
    for problem in findings.problems[:limit]:
        lines.append(f"{bullet}{problem.headline}")
        lines += [f"  {bullet}{line}" for line in details_of(problem, findings.events)[:6]]
    return lines + _more_line(len(findings.problems) - limit, bullet)


def _more_line(count: int, bullet: str) -> list[str]:
    return [f"{bullet}... and {count} more"] if count > 0 else []


def _listing(lines: Iterable[str]) -> str:
    every = list(lines)
    return "\n".join(every[:_MAX_ENTRIES] + _more_line(len(every) - _MAX_ENTRIES, ""))


def _troubled_first(node: Node) -> tuple[bool, bool]:
    return not node.unready, not node.alarms


def _node_line(node: Node) -> str:
    facts = {
        "since": node.changed,
        "pool": node.pool,
        "type": node.machine_type,
        "version": node.version,
        **{name: node.capacity.get(name) for name in ("cpu", "memory", "pods")},
        "alarms": ",".join(node.alarms),
        "taints": ",".join(f"{key}:{effect}" for key, _, effect in node.taints),
    }
    known = " ".join(f"{name}={value}" for name, value in facts.items() if value)
    return one_line(f"{node.name} {'NotReady' if node.unready else 'Ready'} {known}")


def _event_lines(findings: Findings) -> list[str]:
    # An event outlives its pod. It is then masked with the values of its namespace's other pods.
    neighbours: dict[str, set[str]] = {}
    for ref, literals in findings.literals.items():
        neighbours.setdefault(ref.namespace, set()).update(literals)
    events = sorted([*findings.events, *findings.outages], key=lambda event: event.last_seen)
    return [
        f"{one_line(event.last_seen)} {event.ref}: "
        + event.line(findings.literals.get(event.ref, neighbours.get(event.ref.namespace, ())))
        for event in reversed(events[-_MAX_ENTRIES:])
    ]

"""Writes a wait's progress line, and its failure message: the cause, then the details."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from provisioner.errors import ProvisionError
from provisioner.health.checks.problems import Problem
from provisioner.health.client.kube import Kube
from provisioner.health.diagnostics.evidence import Event, latest_warning, read_log, warnings
from provisioner.health.redaction import one_line
from provisioner.text import counted

MAX_DETAILED = 10
PROGRESS_WIDTH = 140
_LOG_LINES, _LOG_WIDTH = 5, 1000
_EVIDENCE_SECONDS = 10.0
_EVIDENCE_REQUEST_SECONDS = 3.0


def worst_first(problems: Iterable[Problem]) -> list[Problem]:
    # Nodes and other objects with no namespace come first, since they explain the pods' problems.
    return sorted(problems, key=lambda each: (-each.outlook, bool(each.ref.namespace)))


def progress_line(problems: Sequence[Problem]) -> str:
    if not problems:
        return "healthy; checking that it stays so"
    worst, *others = worst_first(problems)
    kinds = Counter(problem.ref.kind.lower() for problem in others)
    more = ", ".join(counted(count, f"more {kind}") for kind, count in sorted(kinds.items()))
    return f"waiting for {one_line(worst.headline, limit=PROGRESS_WIDTH)}" + (
        f", and {more}" if more else ""
    )


def failure_message(
    kube: Kube, verdict: str, problems: Sequence[Problem], notes: Sequence[str] = ()
) -> str:
    ranked = worst_first(problems)
    shown = ranked[:MAX_DETAILED]
    kube = kube.within(_EVIDENCE_SECONDS, per_request=_EVIDENCE_REQUEST_SECONDS)
    events: list[Event] = []
    for namespace in dict.fromkeys(problem.ref.namespace for problem in shown):
        with suppress(ProvisionError):
            # Events about nodes are filed in the default namespace.
            events += warnings(kube, namespace or "default")
    others = f" (and {len(ranked) - 1} more)" if len(ranked) > 1 else ""
    lines = [f"{verdict}: {cause_of(shown[0], events)}{others}"]
    for problem in shown:
        lines.append(f"  {problem.headline}")
        lines += [f"    {line}" for line in details_of(problem, events) + _log_tail(kube, problem)]
    if len(ranked) > len(shown):
        lines.append(f"  ... and {len(ranked) - len(shown)} more")
    return "\n".join([*lines, *(f"  {note}" for note in notes)])


def cause_of(problem: Problem, events: Sequence[Event]) -> str:
    """Return the headline, with as much of the latest warning as is safe to store."""
    event = latest_warning(problem, events)
    if not event or event.gives_no_cause or event.message in problem.reason:
        return problem.headline
    message = event.message
    if event.reason in ("Unhealthy", "ProbeWarning"):
        # The rest is the container's own output.
        message = message.partition(":")[0]
    elif event.reason.endswith("Hook"):
        message = event.reason
    return f"{problem.headline}; {one_line(message, problem.literals, limit=300)}"


def details_of(problem: Problem, events: Sequence[Event]) -> list[str]:
    event = latest_warning(problem, events)
    if not event or event.message in problem.reason:
        return problem.lines
    return [*problem.lines, f"warning: {event.line(problem.literals)}"]


def _log_tail(kube: Kube, problem: Problem) -> list[str]:
    for container in problem.containers[:2]:
        # After a restart, it is the run before that shows how the container died.
        for previous in (True, False) if container.restarts else (False,):
            with suppress(ProvisionError):
                if text := read_log(kube, problem, container, _LOG_LINES, previous):
                    title = f"{'previous log' if previous else 'log'} of {container.name}:"
                    tail = [f"  | {one_line(line, limit=_LOG_WIDTH)}" for line in text.splitlines()]
                    return [one_line(title), *tail]
    return []

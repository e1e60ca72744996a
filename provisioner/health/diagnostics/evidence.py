"""Reads the events and logs that explain a problem."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from provisioner.health.checks.problems import Container, Problem, Ref
from provisioner.health.client.kube import Json, Kube
from provisioner.health.client.transport import KubeError
from provisioner.health.redaction import one_line, scrub
from provisioner.nested import dig

_MAX_EVENTS = 10_000
_MAX_LOG_BYTES = 256 * 1024


@dataclass(frozen=True)
class Event:
    ref: Ref
    reason: str
    message: str
    count: int
    last_seen: str

    @property
    def gives_no_cause(self) -> bool:
        """Whether it says that a container is failing, which its status does too, but not why."""
        return self.reason == "BackOff" or self.message.endswith(("ErrImagePull", "PullBackOff"))

    def line(self, literals: Iterable[str] = ()) -> str:
        times = f" (x{self.count})" if self.count > 1 else ""
        return one_line(f"{self.reason}{times}: {self.message}", literals)


def warnings(kube: Kube, namespace: str | None) -> Iterator[Event]:
    documents = islice(kube.items("events", namespace, fieldSelector="type=Warning"), _MAX_EVENTS)
    return (_event(document) for document in documents if document.get("type") == "Warning")


def node_events(kube: Kube, only: str = "") -> Iterator[Event]:
    """Kubernetes files a node's outages as Normal events, so they are not among the warnings."""
    selector = "involvedObject.kind=Node" + (f",reason={only}" if only else "")
    events = map(_event, islice(kube.items("events", fieldSelector=selector), _MAX_EVENTS))
    return (each for each in events if each.ref.kind == "Node" and only in ("", each.reason))


def _event(document: Json) -> Event:
    about = document.get("involvedObject") or {}
    kind, name = about.get("kind", ""), about.get("name", "")
    if kind == "ReplicaSet":
        kind, name = "Deployment", name.rpartition("-")[0]
    return Event(
        ref=Ref(kind, name, about.get("namespace", "")),
        reason=document.get("reason", ""),
        # Without this prefix, a refused pod reads the same here as in its Deployment's condition.
        message=document.get("message", "").removeprefix("Error creating: "),
        count=dig(document, "series", "count") or document.get("count") or 1,
        last_seen=dig(document, "series", "lastObservedTime")
        or document.get("lastTimestamp")
        or document.get("eventTime")
        or "",
    )


def latest_warning(problem: Problem, events: Sequence[Event]) -> Event | None:
    # BackOff is always a crash loop's newest event, and hides the probe failure behind it.
    about = (event for event in events if event.ref == problem.ref)
    return max(about, key=lambda event: (not event.gives_no_cause, event.last_seen), default=None)


def read_log(kube: Kube, problem: Problem, container: Container, lines: int, previous: bool) -> str:
    """Return the scrubbed tail of a log, or nothing where there is none to be had."""
    with suppress(KubeError):
        text = kube.text(
            f"/api/v1/namespaces/{problem.ref.namespace}/pods/{container.pod}/log",
            container=container.name,
            tailLines=lines,
            limitBytes=_MAX_LOG_BYTES,
            previous="true" if previous else None,
        )
        if len(text.encode()) >= _MAX_LOG_BYTES:
            # The server cut the last line, which may end in half of a secret that no mask matches.
            text = text[:_MAX_LOG_BYTES].rpartition("\n")[0]
        return "\n".join(scrub(text, problem.literals).splitlines()[-lines:]).strip("\n")
    return ""

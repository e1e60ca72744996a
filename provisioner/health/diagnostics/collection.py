"""Reads what a bundle needs from a cluster that may be broken in any way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from provisioner.durations import format_duration
from provisioner.errors import ProvisionError
from provisioner.health.checks.expectation import Expectation, ExpectedPool
from provisioner.health.checks.nodes import Node
from provisioner.health.checks.problems import Problem, Ref
from provisioner.health.checks.survey import Survey
from provisioner.health.checks.workloads import pod_spec_of
from provisioner.health.client.kube import REQUEST_TIMEOUT, Json, Kube
from provisioner.health.client.transport import KubeError
from provisioner.health.diagnostics.evidence import Event, node_events, read_log, warnings
from provisioner.health.diagnostics.messages import worst_first
from provisioner.health.diagnostics.suspects import tight_cpu_limits
from provisioner.health.redaction import literals_of

_MAX_LOGGED_CONTAINERS = 20
_LOG_LINES = 200


@dataclass
class Findings:
    """What was read from a cluster. `gaps` says what could not be read, and why."""

    gaps: list[str] = field(default_factory=list)
    nodes: Sequence[Node] = ()
    problems: Sequence[Problem] = ()
    events: list[Event] = field(default_factory=list)
    outages: list[Event] = field(default_factory=list)
    cpu_limits: dict[str, None] = field(default_factory=dict)
    # The logs are scrubbed already, and keyed by file name.
    logs: dict[str, str] = field(default_factory=dict)
    # These values must be masked in the events about each pod or workload.
    literals: dict[Ref, tuple[str, ...]] = field(default_factory=dict, repr=False)

    def note(self, ref: Ref, document: Json) -> None:
        spec = (document.get("spec") or {}) if ref.kind == "Pod" else pod_spec_of(document)
        self.literals[ref] = literals_of(spec)
        self.cpu_limits.update(dict.fromkeys(tight_cpu_limits(ref, document)))


def collect(
    kube: Kube, namespaces: Sequence[str], pools: Sequence[str], timeout: float
) -> Findings:
    """Return within `timeout`, with whatever has been read by then."""
    # One read that hangs must leave time for the others.
    kube = kube.within(timeout, per_request=min(timeout / 3, REQUEST_TIMEOUT))
    found = Findings()
    expectation = Expectation(namespaces)
    if pools:
        named = tuple(ExpectedPool(name, 0) for name in pools)
        expectation = Expectation(["kube-system"], pools=named, only_pools=True)
    survey = Survey(kube, expectation, visit=found.note)
    scopes = survey.expectation.namespaces or (None,)
    steps: dict[str, Callable[[], None]] = {
        "the API server's health": survey.check_server,
        "nodes": survey.check_nodes,
        "pods and workloads": survey.check_workloads,
        "events": lambda: found.events.extend(e for scope in scopes for e in warnings(kube, scope)),
        "node events": lambda: found.outages.extend(node_events(kube, "NodeNotReady")),
    }
    if not {None, "kube-system"} & set(scopes):
        # System daemons serve every namespace, so they are suspects however narrow the bundle is.
        daemons = Survey(kube, Expectation(["kube-system"]), visit=found.note)
        steps["system daemons"] = daemons.check_workloads
    steps["logs"] = lambda: _read_logs(kube, survey.problems, found.logs)
    for subject, step in steps.items():
        try:
            step()
        except ProvisionError as error:
            if not isinstance(error, KubeError) or error.fault in ("unreachable", "untrusted"):
                found.gaps.append(f"The cluster at {kube.server} is unreachable: {error}")
                break
            found.gaps.append(f"Could not read {subject}: {error}")
        if kube.clock() >= kube.deadline:
            found.gaps.append(f"Stopped reading after {format_duration(timeout)}.")
            break
    found.nodes, found.problems = survey.nodes, worst_first(survey.problems)
    if pools:
        # The rest of the cluster may be somebody else's, and a bundle is often published.
        read = {*found.literals, *(Ref("Node", node.name) for node in found.nodes)}
        found.events = [event for event in found.events if event.ref in read]
        found.outages = [event for event in found.outages if event.ref in read]
    return found


def _read_logs(kube: Kube, problems: Sequence[Problem], logs: dict[str, str]) -> None:
    sources = [(problem, each) for problem in worst_first(problems) for each in problem.containers]
    for problem, container in sources[:_MAX_LOGGED_CONTAINERS]:
        stem = f"{problem.ref.namespace}_{container.pod}_{container.name}"
        for previous in (True, False) if container.restarts else (False,):
            if text := read_log(kube, problem, container, _LOG_LINES, previous):
                logs[f"{stem}.previous" if previous else stem] = text

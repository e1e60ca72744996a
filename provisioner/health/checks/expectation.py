"""Says which part of a cluster is checked, and what that part must show."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from provisioner.errors import UsageError

# Key, value and effect, in Kubernetes' spelling.
Taint = tuple[str, str, str]

_KEY = r"(?P<key>[A-Za-z0-9][\w./-]*)"
_SELECTOR_FORMS = (
    rf"(?P<negated>!)?\s*{_KEY}",
    rf"{_KEY}\s*(?:==?|(?P<negated>!=))\s*(?P<values>[\w.-]*)",
    rf"{_KEY}\s+(?P<negated>not)?in\s*\((?P<values>[\w.,\s-]*)\)",
)


@dataclass(frozen=True)
class ExpectedPool:
    """A node pool as it was declared. None means that there is nothing to verify."""

    name: str
    min_nodes: int
    max_nodes: int | None = None
    machine_type: str | None = None
    vcpus: int | None = None
    max_pods: int | None = None
    version: str | None = None
    gpus: int | None = None
    tpus: int | None = None


@dataclass(frozen=True)
class Expectation:
    """What to check. With no arguments, it is every node and every namespace."""

    namespaces: Sequence[str] = ()
    selector: str | None = None
    workloads: bool = True
    # None where no spec is at hand.
    pools: tuple[ExpectedPool, ...] | None = None
    taints: frozenset[Taint] = frozenset()
    # Autopilot, or every pool at zero: system pods may have nowhere to run until work arrives.
    starts_empty: bool = False
    # The user has yet to install some pool's GPU driver, so the pods that need it cannot start.
    lacks_gpu_driver: bool = False
    # Only the nodes of `pools` and the system pods on them are read, and nothing else is judged.
    only_pools: bool = False
    # The nodes of these pools and the pods on them do not count, since they are to be deleted.
    ignored_pools: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        given = [self.namespaces] if isinstance(self.namespaces, str) else self.namespaces
        object.__setattr__(self, "namespaces", tuple(dict.fromkeys(given)))
        parse_selector(self.selector)

    @property
    def covers_nodes(self) -> bool:
        """A narrowed wait leaves nodes alone: its user may have no right to list them."""
        return self.pools is not None or not (self.namespaces or self.selector)


@dataclass(frozen=True)
class Requirement:
    """One term of a label selector. The API cannot select a workload by its pods' labels."""

    key: str
    # None accepts any value.
    values: frozenset[str] | None
    negated: bool

    def met_by(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found != self.negated


def parse_selector(selector: str | None) -> tuple[Requirement, ...]:
    if not selector:
        return ()
    # A comma inside parentheses separates values, not requirements.
    return tuple(
        _requirement(part.strip(), selector) for part in re.split(r",(?![^(]*\))", selector)
    )


def _requirement(text: str, selector: str) -> Requirement:
    for form in _SELECTOR_FORMS:
        if match := re.fullmatch(form, text, re.ASCII):
            listed = match.groupdict().get("values")
            values = None if listed is None else frozenset(map(str.strip, listed.split(",")))
            return Requirement(match["key"], values, bool(match["negated"]))
    raise UsageError(
        f"{selector!r} is not a label selector. Write it like app=web or 'tier in (db, cache)'."
    )

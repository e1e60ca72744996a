"""Error classes, the record of a failure, and the exceptions that callers catch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

ErrorClass = Literal[
    "stockout",
    "quota_location",
    "unsupported_location",
    "bringup",
    "network",
    "custom",
    "transient",
    "rate_limit",
    "busy",
    "already_exists",
    "not_found",
    "quota_project",
    "permission",
    "invalid",
    "unknown",
    # These end a run but never come from GKE.
    "lease",
    "spec",
    "timeout",
    "interrupted",
]

# The same call may work a little later in the same place.
REPEATABLE: frozenset[ErrorClass] = frozenset({"transient", "rate_limit", "busy"})
# How often such a call is made in all.
MAX_TRIES = 8


@dataclass(frozen=True)
class Failure:
    """What went wrong, in the service's own words, and its class."""

    error_class: ErrorClass
    message: str
    # Says that nodes are missing but not why, so evidence of a stockout explains it.
    symptom: bool = False
    # Names a quota or an IP range, which other clusters may be holding.
    contended: bool = False
    # No other location would help, whatever `retry_on` says.
    final: bool = False

    @property
    def is_busy(self) -> bool:
        """Whether other operations on the resource must end first, which can take minutes."""
        too_many = self.error_class == "rate_limit" and "concurrent operations" in self.message
        return self.error_class == "busy" or too_many


class ProvisionError(Exception):
    """The base of every exception that this package raises on purpose."""

    exit_code = 1

    def __init__(self, message: str, error_class: ErrorClass = "unknown") -> None:
        super().__init__(message)
        self.error_class = error_class

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling skips `__init__`, whose arguments differ from one subclass to the next.
        return Exception.__new__, (type(self), *self.args), vars(self)


class UsageError(ProvisionError):
    """The request itself is wrong. Nothing was created."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(message, "spec")


class SpecError(UsageError):
    """A spec has faults: one line each, with file, line, field and a suggestion."""

    def __init__(self, faults: Sequence[str]) -> None:
        super().__init__("\n".join(faults))
        self.faults = tuple(faults)


class NotReadyError(ProvisionError):
    """A cluster, or a value read from it, did not become what it should be."""

    def __init__(self, message: str, error_class: ErrorClass = "bringup") -> None:
        super().__init__(message, error_class)

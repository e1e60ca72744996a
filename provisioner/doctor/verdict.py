"""What one check found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from provisioner.errors import Failure, ProvisionError
from provisioner.gke.classification import advice

Status = Literal["passed", "failed", "unchecked"]


@dataclass(frozen=True)
class Verdict:
    """A check fails only on a fact that was read. If a read gave no answer, it is "unchecked"."""

    status: Status
    message: str
    # What would fix a failure, or would let the check be made.
    fix: str | None = None


def passed(message: str) -> Verdict:
    return Verdict("passed", message)


def failed(message: str, fix: str) -> Verdict:
    return Verdict("failed", message, fix)


def unchecked(message: str, fix: str | None = None) -> Verdict:
    return Verdict("unchecked", message, fix)


def from_error(status: Status, error: ProvisionError) -> Verdict:
    """Give the service's own words, with the advice that `up` would give."""
    return Verdict(status, str(error), advice(Failure(error.error_class, str(error))) or None)

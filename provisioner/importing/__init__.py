"""Turns a command line of gcloud or kubetest2 into a spec that asks for the same clusters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Imported:
    """A spec, and what its user must be told. Text in `document` is not yet escaped."""

    document: dict[str, Any]
    # What the line asks for and the spec does not. Each entry starts with a flag or a field.
    not_carried: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()

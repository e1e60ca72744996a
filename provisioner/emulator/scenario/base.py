"""Defines the types that the sections of a scenario share."""

from __future__ import annotations

import difflib
import math
from collections.abc import Mapping
from fnmatch import filter as matching
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from provisioner.durations import parse_duration
from provisioner.emulator.locations import is_location
from provisioner.emulator.routes import CALLS


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def _seconds(value: object, info: ValidationInfo) -> object:
    # In Python a number is seconds by convention. In a file its unit would be a guess.
    from_file = bool(info.context and info.context["from_file"])
    return value if type(value) in (int, float) and not from_file else parse_duration(value)


Seconds = Annotated[float, Field(ge=0), BeforeValidator(_seconds)]


class Span(Model):
    """Written as `5m`, `[3m, 4m]` or `{min: 2m30s, median: 5m30s, max: 9m}`."""

    min: Seconds
    max: Seconds
    median: Seconds | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: object, info: ValidationInfo) -> object:
        if isinstance(value, Mapping | Span):
            return value
        if not isinstance(value, list | tuple):
            _seconds(value, info)  # Reports a bad value once, not as both ends.
            return {"min": value, "max": value}
        if len(value) != 2:
            raise ValueError("A range has two ends, as in [3m, 4m].")
        return {"min": value[0], "max": value[1]}

    @model_validator(mode="after")
    def _check_order(self) -> Span:
        if not self.min <= (self.min if self.median is None else self.median) <= self.max:
            raise ValueError("A range goes from the shortest time to the longest.")
        return self

    def at(self, quantile: float) -> float:
        """Return the duration at a quantile: flat, or peaked at the median where there is one."""
        if self.median is None:
            return self.min + (self.max - self.min) * quantile
        if quantile < 0.5:
            return self.min + (self.median - self.min) * math.sqrt(2 * quantile)
        return self.max - (self.max - self.median) * math.sqrt(2 * (1 - quantile))


def _check_location(text: str) -> str:
    if not is_location(text):
        raise ValueError(f"{text!r} is not a zone or a region, such as us-central1-a.")
    return text


def _check_place(text: str) -> str:
    return text if "*" in text else _check_location(text)


def _check_call(pattern: str) -> str:
    if not matching(CALLS, pattern):
        closest = difflib.get_close_matches(pattern, CALLS, n=7, cutoff=0)
        raise ValueError(
            f"{pattern!r} matches none of {', '.join(sorted(closest))} or the other calls served."
        )
    return pattern


Location = Annotated[str, AfterValidator(_check_location)]
Place = Annotated[str, AfterValidator(_check_place)]  # A location, or a pattern with `*`.
CallPattern = Annotated[str, AfterValidator(_check_call)]
Count = Annotated[int, Field(ge=0, strict=True)]


class Rule(Model):
    """Lets the first `skip` matches pass, then applies `times` times (by default, always)."""

    times: Count | None = None
    skip: Count = 0
    probability: float = Field(default=1, ge=0, le=1)


class ClusterRule(Rule):
    location: Place = "*"
    name_prefix: str = ""


class Throttle(Model):
    requests: int = Field(ge=1)
    per: Annotated[Seconds, Field(gt=0)] = 60  # Clock time.

"""Reads a scenario, and reports all of its faults at once."""

from __future__ import annotations

import difflib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from provisioner.emulator.scenario.base import Model
from provisioner.emulator.scenario.model import Scenario
from provisioner.errors import UsageError

ScenarioSource = str | os.PathLike[str] | Mapping[str, Any] | Scenario | None
M = TypeVar("M", bound=Model)


def load_scenario(source: ScenarioSource = None) -> Scenario:
    """Return the scenario in a YAML file or a mapping. Raise UsageError if it is wrong."""
    if isinstance(source, Scenario):
        return source
    if source is None or isinstance(source, Mapping):
        return validated(Scenario, source or {})
    try:
        document = yaml.safe_load(Path(source).read_bytes())
    except OSError as error:
        raise UsageError(f"{source}: cannot read the scenario: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from None
    return validated(Scenario, {} if document is None else document, file=str(source))


def validated(model: type[M], data: object, file: str | None = None) -> M:
    try:
        return model.model_validate(data, context={"from_file": file is not None})
    except ValidationError as error:
        faults = (f"{file or 'scenario'}: {_describe(model, fault)}" for fault in error.errors())
        raise UsageError("\n".join(faults)) from None


def _describe(model: type[Model], fault: Mapping[str, Any]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])
    field = "".join(steps).replace(".[key]", "").lstrip(".")
    if fault["type"] == "extra_forbidden":
        *parents, key = fault["loc"]
        close = difflib.get_close_matches(key, _keys_under(model, parents), n=1)
        text = f"unknown key. Did you mean {close[0]}?" if close else "unknown key."
    else:
        text = {
            "model_type": "expected a mapping of keys to values.",
            "tuple_type": "expected a list.",
        }.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return f"{field}: {text}" if field else text


def _keys_under(model: type[Model], parents: list[str | int]) -> list[str]:
    for step in parents:
        if step in model.model_fields:
            annotation: Any = model.model_fields[str(step)].annotation
            # The model may be inside a tuple, a dict or an optional.
            inner = (annotation, *getattr(annotation, "__args__", ()))
            model = next(one for one in inner if hasattr(one, "model_fields"))
    return list(model.model_fields)

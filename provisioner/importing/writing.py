"""Writes an imported spec as YAML that reads back as the same text."""

from __future__ import annotations

import re
from typing import Any

import yaml

from provisioner.importing.suggestion import could_try_any_zone, suggested_locations
from provisioner.spec import Spec
from provisioner.spec.reading.document import TreeBuilder
from provisioner.spec.request.fields import Json
from provisioner.text import printable

# gcloud is given this project if the line names none. The spec has the variable in its place.
STAND_IN_PROJECT = "project-of-the-imported-line"
PROJECT_VARIABLE = "GOOGLE_CLOUD_PROJECT"

_LONGEST_INLINE = 60


def spec_text(document: Json) -> str:
    """Return the spec, with comments that suggest where else to get machines."""
    top = {key: value for key, value in document.items() if key != "up"}
    lines = [*(_dump(top) if top else ()), "up:"]
    for profile in document["up"]:
        head = {key: profile[key] for key in ("name", "location")}
        rest = {key: value for key, value in profile.items() if key not in (*head, "node_pools")}
        whole = top.get("defaults", {}) | profile
        lines += _dump([head])
        if not profile.keys() & {"retry_locations", "existing_cluster"}:
            lines += _suggestion(whole)
        body = _dump(rest) if rest else []
        if pools := profile.get("node_pools"):
            body += ["node_pools:", *(line for pool in pools for line in _pool(whole, pool))]
        lines += [line and f"  {line}" for line in body]
    return "\n".join(lines) + "\n"


def read_back(text: str, project: str = STAND_IN_PROJECT) -> Spec:
    """Load a spec as `provision up` would from a file, or raise SpecError."""
    return Spec.from_tree(TreeBuilder({PROJECT_VARIABLE: project}).from_text(text, "spec"))


def _pool(profile: Json, pool: Json) -> list[str]:
    lines = _dump([pool])
    if not could_try_any_zone(profile, pool):
        return lines
    what = "each zone that offers these machines"
    if "node_locations" not in pool:
        return [lines[0], f"  # To try {what}:", "  # node_locations: any", *lines[1:]]
    at = next(at for at, line in enumerate(lines) if line.startswith("  node_locations:"))
    return [*lines[:at], f"  # With `node_locations: any`, {what} is tried.", *lines[at:]]


def _suggestion(profile: Json) -> list[str]:
    head = "  # To go elsewhere when this location is out of machines"
    if not (entries := suggested_locations(profile)):
        return [
            f"{head}, add retry_locations.",
            "  # Each entry needs a subnetwork, key or the like that lies in its location.",
        ]
    # In a mapping that is written on one line, every list is too.
    [line] = _dump({"retry_locations": entries}, inline=True)
    return [f"{head}:", f"  # {line[1:-1]}"]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    value = text.replace("${", "$${").replace(STAND_IN_PROJECT, f"${{{PROJECT_VARIABLE}}}")
    # Double quotes escape what a terminal or a CI runner would obey.
    quoted = printable(text) != text or text.endswith("\n\n") or not text.strip("\n")
    style = '"' if quoted else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    short = len(str(items)) <= _LONGEST_INLINE + 2 * len(items)
    inline = short and all(isinstance(x, str) and re.fullmatch(r"[-\w./]+", x) for x in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, inline)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, _list)


def _dump(data: Any, *, inline: bool = False) -> list[str]:
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=inline, width=2**30)
    # Such text is always in double quotes, where this escape spells the same character.
    return re.sub(r"##(?=\w*\[)", r"#\\x23", text).splitlines()

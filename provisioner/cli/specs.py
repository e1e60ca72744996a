"""`provision validate`, `schema`, `init` and `explain`. None of them calls anything."""

from __future__ import annotations

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from provisioner.cli import options
from provisioner.cli.output import Output, pass_output
from provisioner.errors import UsageError
from provisioner.text import decoded, printable

if TYPE_CHECKING:
    from provisioner.spec import Finding, Spec

_MAX_EXPLAINED = 10_000_000


def load_and_lint(output: Output, source: str) -> tuple[Spec, tuple[Finding, ...]]:
    from provisioner.spec import lint, load_spec

    spec = load_spec(source)
    findings = lint(spec)
    for notice in spec.notices:
        output.note(notice)
    for finding in findings:
        output.warn(f"{finding.message} [{finding.id}]")
    warnings = [{"id": finding.id, "message": finding.message} for finding in findings]
    output.document.update(warnings=warnings, notices=list(spec.notices))
    return spec, findings


@click.command(short_help="Check a spec, and warn of what will flake.")
@click.argument("spec")
@click.option("--strict", is_flag=True, help="Fail on warnings that the spec does not silence.")
@click.option("--project", hidden=True, expose_value=False)
@options.as_json
@pass_output
def validate(output: Output, spec: str, strict: bool) -> None:
    """Check SPEC, a file or - for standard input, without calling anything."""
    output.document["valid"] = False
    loaded, findings = load_and_lint(output, spec)
    if strict and findings:
        raise UsageError("--strict allows no warning. Mend them, or list ids in ignore_warnings.")
    output.document["valid"] = True
    contexts = [context for profile in loaded.up for context in profile.contexts]
    count = "1 cluster" if len(contexts) == 1 else f"{len(contexts)} clusters"
    output.result(f"{'The spec' if spec == '-' else printable(spec)} is valid: {count}.")
    _show_choices(output, loaded)


def _show_choices(output: Output, spec: Spec) -> None:
    from provisioner.doctor.choice_list import list_choices

    choices = [one for profile in spec.up for one in list_choices(profile)]
    documents = []
    rows = [("PROFILE", "POOL", "LOCATION", "MACHINE", "NODES/ZONE", "ZONES")]
    for one in choices:
        where = {"profile": one.profile, "pool": one.pool, "location": one.location}
        zones = ("any",) if one.any_zone else one.choice.zones
        documents.append(where | asdict(one.choice) | {"zones": zones, "num_nodes": one.num_nodes})
        shown = ", ".join(zones) or "the cluster's"
        rows.append(
            (one.profile, one.pool, one.location, one.choice.supply, str(one.num_nodes), shown)
        )
    output.document["choices"] = documents
    if choices:
        output.result("\nEach pool tries its choices in this order:")
        output.table(rows)


@click.command(short_help="Print the spec's JSON Schema, for editors.")
@options.as_json
@pass_output
def schema(output: Output) -> None:
    """Print the JSON Schema of a spec."""
    from provisioner.spec import json_schema

    output.as_json = False
    output.result(json.dumps(json_schema(), indent=2))


@click.command(short_help="Write a starter spec.")
@click.argument("path", default="spec.yaml")
@options.project
@options.as_json
@pass_output
def init(output: Output, path: str, project: str | None) -> None:
    """Write a starter spec to PATH (spec.yaml), or to standard output if PATH is -."""
    from provisioner.runs.workspace import check_project
    from provisioner.spec import starter_spec

    text = starter_spec(check_project(project, "--project") if project else None)
    output.document.update(path=None if path == "-" else path, spec=text)
    if path == "-":
        output.result(text.rstrip("\n"))
        return
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Give another path.") from None
    needed = "" if project else " --project PROJECT"
    output.result(f"Wrote {path}. Read it, then: provision up {path}{needed}")


@click.command(short_help="Classify one of GKE's errors.")
@options.as_json
@pass_output
def explain(output: Output) -> None:
    """Classify the error on standard input: text, or the API's JSON for an error or operation."""
    from provisioner.gke import classification

    if sys.stdin.isatty():
        output.note("Paste the error, then press Ctrl-D.")
    data = sys.stdin.buffer.read(_MAX_EXPLAINED)
    if not (text := decoded(data, "replace")).strip():
        raise UsageError("There is no error on standard input. Try: provision explain < error.txt")
    failure = classification.explain(text)
    hint = classification.advice(failure)
    output.document.update(
        {"class": failure.error_class, "message": failure.message, "advice": hint}
    )
    output.result(printable(f"{failure.error_class}\n{hint}".strip()))

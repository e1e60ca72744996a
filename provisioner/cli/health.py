"""`provision wait` and `diagnose`, which work on any cluster."""

from __future__ import annotations

import time

import click

from provisioner.cli import options
from provisioner.cli.output import Output, interruptible, pass_output
from provisioner.errors import UsageError
from provisioner.text import printable

_cluster = options.combined(
    click.option("--kubeconfig", metavar="PATH", help="[default: KUBECONFIG, or ~/.kube/config]"),
    click.option("--context", metavar="NAME", help="[default: the current context]"),
    click.option(
        "-n", "--namespace", metavar="NAME", multiple=True, help="Only this one. May be repeated."
    ),
)


@click.command(short_help="Wait until a cluster's nodes and workloads are ready.")
@_cluster
@click.option("-l", "--selector", metavar="SELECTOR", help="Only what has these labels.")
@options.timeout("10m", "How long to wait.")
@options.duration("--poll", "1s", "The time between polls.")
@options.as_json
@pass_output
def wait(
    output: Output,
    kubeconfig: str | None,
    context: str | None,
    namespace: tuple[str, ...],
    selector: str | None,
    timeout: float,
    poll: float,
) -> None:
    """Wait for any cluster, kind included. On failure, name only what is unhealthy."""
    from provisioner import health

    def progress(line: str) -> None:
        output.note(f"{time.strftime('%H:%M:%S')} {line}")

    output.document["ready"] = False
    expectation = health.Expectation(namespace, selector)
    with interruptible(output):
        health.await_context(kubeconfig, context, expectation, timeout, poll, progress, output.warn)
    output.document["ready"] = True
    output.result("Ready.")


@click.command(short_help="Write a diagnostics bundle for a cluster.")
@_cluster
@options.timeout("30s", "How long to collect.")
@options.artifacts
@options.as_json
@pass_output
def diagnose(
    output: Output,
    kubeconfig: str | None,
    context: str | None,
    namespace: tuple[str, ...],
    timeout: float,
    artifacts: str | None,
) -> None:
    """Save the nodes, warning events and unhealthy pods of any cluster, and print the summary."""
    from provisioner import health
    from provisioner.runs.workspace import artifacts_folder

    folder = artifacts_folder(artifacts) / "diagnostics" / time.strftime("diagnose-%Y%m%d-%H%M%S")
    with (
        interruptible(output),
        health.Kube.from_kubeconfig(kubeconfig, context, timeout or 1) as kube,
    ):
        try:
            title = context or "the current context"
            summary = health.write_bundle(
                folder, title=title, kube=kube, namespaces=namespace, timeout=timeout
            )
        except OSError as error:
            raise UsageError(f"Cannot write {folder}: {error.strerror}. Set --artifacts.") from None
    output.document.update(bundle=str(folder), summary=str(summary))
    output.result(printable(summary.read_text(encoding="utf-8")))
    output.note(f"The bundle is in {folder}")

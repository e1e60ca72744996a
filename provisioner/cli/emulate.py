"""`provision emulator` and `demo`."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import Any

import click

from provisioner.cli import options
from provisioner.cli.output import Output, pass_output
from provisioner.errors import ProvisionError, UsageError

_DEMO_SPEC = {
    "project": "demo-project",
    "timing": {"poll": "0.15s", "settle": "1s"},
    "up": [
        {
            "name": "mesh",
            "count": 2,
            "location": "us-central1-a",
            "retry_locations": ["us-central1-b", "us-east1-c"],
        }
    ],
}
_DEMO_POOL = {
    "name": "gpu",
    "machine_type": "g2-standard-8",
    "num_nodes": 1,
    "node_locations": "any",
    "fallbacks": [{"machine_type": "n1-standard-8", "accelerators": "nvidia-tesla-t4"}],
}
_DEMO_POOL_SPEC = {
    **_DEMO_SPEC,
    "up": [{"name": "train", "location": "us-west1-a", "node_pools": [_DEMO_POOL]}],
}
_DEMO_SCENARIO = {
    "speed": 240,
    "failures": [
        {"location": "us-central1-a", "skip": 1},
        {"location": "us-west1-*", "machine_type": "g2-standard-8"},
        {"location": "us-west1-a", "machine_type": "n1-standard-8"},
    ],
}


@click.command(short_help="Serve a local stand-in for GKE.")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.option("--scenario", metavar="FILE", help="What goes wrong, and how fast time passes.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]")
@options.as_json
@pass_output
def emulator(output: Output, command: tuple[str, ...], scenario: str | None, port: int) -> None:
    """Serve the emulator on loopback until it is stopped, and print the variables that use it.

    With -- COMMAND, serve it only for that command, which gets those variables.
    """
    from provisioner.emulator import Emulator
    from provisioner.state.pointers import Pointers

    with contextlib.ExitStack() as stack:
        served = stack.enter_context(Emulator(scenario, port))
        variables = dict.fromkeys(("PROVISION_ENDPOINT", "STORAGE_EMULATOR_HOST"), served.endpoint)
        # Its clusters vanish with it, so their ledgers and pointers must not outlive it.
        scratch = tempfile.TemporaryDirectory(prefix="provision-", ignore_cleanup_errors=True)
        folder = stack.enter_context(scratch)
        variables["PROVISION_STATE"] = os.environ.get("PROVISION_STATE") or folder
        stack.callback(Pointers(Path.cwd() / ".provision").forget, served.endpoint)
        if command:
            output.exit_code = _serve_for(command, variables)
            return
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
        lines = "\n".join(
            f"export {name}={shlex.quote(value)}" for name, value in variables.items()
        )
        output.stdout.write(json.dumps({"endpoint": served.endpoint}) if output.as_json else lines)
        output.note("This is an emulator, not GKE. Ctrl-C stops it.")
        while not stop.wait(0.2):
            pass


def _serve_for(command: tuple[str, ...], variables: dict[str, str]) -> int:
    env = {"GOOGLE_CLOUD_PROJECT": "emulated-project", **os.environ, **variables}
    try:
        child = subprocess.Popen(command, env=env)
    except OSError as error:
        raise UsageError(
            f"{command[0]}: {error.strerror}. A scenario goes in --scenario."
        ) from None
    # The command decides when to stop, and needs the emulator for its cleanup.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: child.send_signal(number))
    status = child.wait()
    return 128 - status if status < 0 else status


@click.command(short_help="Watch failovers and a spare. It needs no Google Cloud.")
@options.as_json
@pass_output
def demo(output: Output) -> None:
    """On the emulator, fail a job's clusters over, hand over a spare, and find scarce GPUs."""
    from provisioner.cli.job import Job
    from provisioner.emulator import Emulator
    from provisioner.runs.operations import down_runs
    from provisioner.runs.session import Session, UpOptions
    from provisioner.runs.spares import drain_stocks, fill_stock
    from provisioner.spec import load_spec

    output.note(
        "On the emulator, not GKE, at four minutes to the second.\n"
        "The spec asks for two clusters, and us-central1-a has machines for one.\n"
    )
    with contextlib.ExitStack() as stack:
        served = stack.enter_context(Emulator(_DEMO_SCENARIO))
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="provision-demo-")))
        # Whatever is set for real runs must not reach this one.
        os.environ.pop("PROVISION_TOKEN_COMMAND", None)
        settings: dict[str, Any] = {"endpoint": served.endpoint, "state": home, "home": home}
        job = stack.enter_context(Job(output, {**settings, "artifacts": home / "artifacts"}))
        workspace, spec = job.workspace, load_spec(_DEMO_SPEC)
        say = partial(workspace.world.say, "notice")

        first = Session(workspace, spec, UpOptions(), run_id="first").up()
        say("==> Your tests would run here. Now `provision down --no-wait`:")
        down_runs(workspace, first.id, wait=False, timeout=60)
        say("==> `provision spares fill --count 1` orders clusters before the next job asks:")
        if error := fill_stock(workspace, spec, count=1, max_age=3600)[1]:
            raise error
        say("==> A second job claims them, and orders their replacement:")
        second = Session(workspace, spec, UpOptions(), run_id="second").up()
        say("==> A third job wants an L4 or else a T4, and us-west1 has no L4 to give:")
        third = Session(workspace, load_spec(_DEMO_POOL_SPEC), UpOptions(), run_id="third").up()
        say("==> `provision spares drain` and `provision down` delete everything:")
        for run in second, third:
            down_runs(workspace, run.id, wait=False, timeout=60)
        drain_stocks(workspace, spec, timeout=60)
        for run in first, second, third:
            down_runs(workspace, run.id, timeout=60)
        made, left = len(served.cloud.history), len(served.clusters())
    output.document.update(
        location=first.clusters[0].location, created=made, left=left, spare=second.spare
    )
    if left:
        raise ProvisionError(f"{left} of {made} clusters are left on the emulator.")
    output.result(f"\n{made} clusters were created, and none is left.")

"""The commands of kubetest2's test phase, and the environment that they get."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from provisioner.errors import UsageError
from provisioner.gke.kubeconfig import read_kubeconfig
from provisioner.importing.kubetest2.flags import Line
from provisioner.kubetest2.naming import Names
from provisioner.results import Run, kubeconfig_of

_HELP_TIMEOUT = 60


def check_tester(line: Line) -> None:
    """Refuse a tester that is missing or that rejects its arguments, before anything is created."""
    if line.flags.test == "exec":
        if not line.tester_arguments:
            raise UsageError("--test=exec needs a command after --.")
        return
    program, *arguments = tester_command(line, {})
    try:
        asked = subprocess.run(
            [program, "--help", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_HELP_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"{program} cannot be run: {error}") from None
    if asked.returncode:
        raise UsageError(f"{program} refused its arguments:\n{asked.stdout}{asked.stderr}".strip())


def tester_command(line: Line, env: Mapping[str, str]) -> Sequence[str]:
    """The tester `exec` is built in, so it need not be installed."""
    if line.flags.test == "exec":
        return expanded(line.tester_arguments, env)
    if not (program := shutil.which(name := f"kubetest2-tester-{line.flags.test}")):
        raise UsageError(f"--test={line.flags.test}: {name} is not on PATH.")
    return [program, *line.tester_arguments]


def tester_variables(run: Run, names: Names, scratch: Path) -> dict[str, str]:
    """Return what kubetest2 adds to a run's variables. The kubeconfigs are written in `scratch`."""
    return {
        "CLOUDSDK_CORE_PROJECT": run.clusters[0].project,
        "KUBETEST2_RUN_ID": names.run_id,
        "KUBETEST2_RUN_DIR": str(names.run_dir),
        "PATH": os.pathsep.join([str(names.run_dir), os.environ.get("PATH", os.defpath)]),
        "KUBECONFIG": os.pathsep.join(map(str, _kubeconfig_for_each(run, scratch))),
    }


def _kubeconfig_for_each(run: Run, folder: Path) -> list[Path]:
    """Testers split KUBECONFIG, and take each file's current context for one cluster.

    The entries have the names that gcloud gives them, which scripts build and take apart.
    """
    paths = [folder / f"kubeconfig-{cluster.context}" for cluster in run.clusters]
    for cluster, path in zip(run.clusters, paths, strict=True):
        document = read_kubeconfig(kubeconfig_of(cluster))
        [context] = [entry for entry in document["contexts"] if entry["name"] == cluster.context]
        name = f"gke_{cluster.project}_{cluster.location}_{cluster.name}"
        for kind in ("cluster", "user"):
            own = (e for e in document[f"{kind}s"] if e["name"] == context["context"][kind])
            document[f"{kind}s"] = [entry | {"name": name} for entry in own]
            context["context"][kind] = name
        document |= {"contexts": [context | {"name": name}], "current-context": name}
        path.touch(0o600)
        path.write_text(yaml.safe_dump(document), "utf-8")
    return paths


def expanded(command: Sequence[str], env: Mapping[str, str]) -> list[str]:
    return [_expanded(argument, env) for argument in command]


def _expanded(argument: str, env: Mapping[str, str]) -> str:
    """As in kubetest2, one escaped dollar turns expansion off for the whole argument."""
    if "\\$" in argument:
        return argument.replace("\\$", "$")
    variable = r"\$(?:\{([^}]*)\}|([A-Za-z_][A-Za-z0-9_]*|[-0-9*#$@!?]))"
    return re.sub(variable, lambda found: env.get(found[1] or found[2] or "", ""), argument)

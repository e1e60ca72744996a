"""`nox` runs the quick checks. `nox -t ci` runs all that CI adds to the README's test command.

Most sessions use the environment that nox runs in, which needs the `dev` extra.
"""

import os
import shutil
import sys
from pathlib import Path

import nox

nox.options.sessions = ["lint", "types", "tests"]
nox.options.default_venv_backend = "none"

ROOT = Path(__file__).parent
BIN = Path(sys.executable).parent
# More workers than cores, since many tests wait on real processes.
PYTEST = ("-m", "pytest", "-n", "4")
OLDEST_PYTHON = "3.10"
# The code that calls a dependency directly, and so shows whether its lowest version will do.
USERS_OF_DEPENDENCIES = (
    *("tests/gke", "tests/state", "tests/spec", "tests/health/client", "tests/importing"),
    *("tests/cli/test_up_and_down.py", "tests/cli/test_run.py", "tests/cli/test_progress.py"),
    *("tests/plugin/test_fixtures.py", "tests/emulator/test_kubernetes.py"),
    *("tests/test_api.py", "tests/test_runtime.py", "tests/test_threads.py"),
)


def scratch(name):
    folder = ROOT / ".nox" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(exist_ok=True)
    return folder


def from_conda_forge(session, name, *packages):
    """Install programs with micromamba, and return the folder that holds them."""
    if not shutil.which("micromamba"):
        session.error("This needs micromamba, to install programs from conda-forge.")
    prefix, channel = scratch(name), ("--override-channels", "--channel", "conda-forge")
    session.run("micromamba", "create", "-qy", "-p", prefix, *channel, *packages)
    return prefix / "bin"


def environment(session, name, python, *install):
    """Make a new environment with these packages, and return the folder of its programs."""
    folder = scratch(name)
    session.run(BIN / "uv", "venv", "-q", "--python", python, folder)
    session.run(BIN / "uv", "pip", "install", "-q", "--compile-bytecode", "-p", folder, *install)
    return folder / "bin"


def gcloud(session):
    found = shutil.which("gcloud")
    return found or str(from_conda_forge(session, "gcloud", "google-cloud-sdk") / "gcloud")


def run_pytest(session, *arguments, programs=BIN, env=None):
    env = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", **(env or {})}
    session.run(programs / "python", *PYTEST, *arguments, *session.posargs, env=env)


@nox.session(tags=["ci"])
def lint(session):
    """Ruff on everything, and the layering."""
    session.run(BIN / "ruff", "check")
    session.run(BIN / "ruff", "format", "--check")
    session.run(BIN / "lint-imports", env={"PYTHONPATH": str(ROOT)})


@nox.session(tags=["ci"])
def types(session):
    """Strict mypy on the source."""
    session.run(BIN / "mypy")


@nox.session
def tests(session):
    """The README's test command."""
    run_pytest(session)


@nox.session(tags=["ci"])
def tools(session):
    """Against the real gcloud, kube-apiserver, kubectl and actionlint."""
    wanted = "kubernetes-server", "kubernetes-client", "etcd", "actionlint"
    programs = from_conda_forge(session, "tools", *wanted)
    env = {"TEST_KUBE_BIN": str(programs), "TEST_ACTIONLINT": str(programs / "actionlint")}
    run_pytest(session, "-m", "", "tests/tools", env={**env, "TEST_GCLOUD": gcloud(session)})


@nox.session(tags=["ci"])
def slow(session):
    """The slow tests, the simulations and the docs' examples, on conda-forge's newest Python."""
    python = from_conda_forge(session, "newest-python", "python") / "python"
    programs = environment(session, "newest", python, "-e", ".[test]")
    chosen = "-m", "slow or examples", "--ignore", "tests/tools"
    run_pytest(session, *chosen, programs=programs, env={"TEST_GCLOUD": gcloud(session)})


@nox.session(tags=["ci"])
def oldest(session):
    """The oldest Python, with the lowest versions of the dependencies that are declared."""
    python = from_conda_forge(session, "oldest-python", f"python={OLDEST_PYTHON}") / "python"
    lowest = "--resolution", "lowest-direct", "-e", ".[test]"
    programs = environment(session, "oldest", python, *lowest)
    run_pytest(session, "-m", "", *USERS_OF_DEPENDENCIES, programs=programs)


@nox.session(tags=["ci"])
def package(session):
    """From a built wheel with no extras: the demo, and the smoke test of `live` on the emulator."""
    folder = scratch("dist")
    session.run(BIN / "uv", "build", "-q", "--out-dir", folder)
    programs = environment(session, "package", sys.executable, *folder.glob("*.whl"))
    # Only `tests` is linked, so that `provisioner` comes from the wheel.
    (folder / "tests").symlink_to(ROOT / "tests")
    session.chdir(folder)
    session.run(programs / "provision", "demo")
    smoke = "BOSKOS_URL=$PROVISION_ENDPOINT/boskos python -m tests.live --no-workload"
    emulator = programs / "provision", "emulator", "--scenario", "tests/live/scenario.yaml"
    env = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "POLL": "0.3s"}
    session.run(*emulator, "--", "sh", "-c", smoke, env=env)


@nox.session
def bench(session):
    """The benchmarks. Name some after --, or run them all."""
    session.run(BIN / "uv", "pip", "install", "-q", "-p", sys.executable, "matplotlib")
    env = {"TEST_GCLOUD": gcloud(session)}
    session.run(sys.executable, "-m", "benchmarks", *session.posargs, env=env)


@nox.session
def live(session):
    """A smoke test on real GKE, which is billed. With BOSKOS_URL, it also leases a project."""
    if not os.environ.get("GOOGLE_CLOUD_PROJECT"):
        session.error("Set GOOGLE_CLOUD_PROJECT to a project in which a cluster may be created.")
    (folder := scratch("live")).mkdir()
    session.chdir(folder)
    env = {"PYTHONPATH": str(ROOT), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    session.run(sys.executable, "-m", "tests.live", *session.posargs, env=env)

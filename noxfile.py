"""`nox` runs the quick checks. `nox -t ci` runs all that CI adds to the README's test command."""

import os
import shutil
from pathlib import Path

import nox

nox.options.sessions = ["lint", "types", "tests"]

ROOT = Path(__file__).parent
# More workers than cores, since many tests wait on real processes.
PYTEST = ("-m", "pytest", "-n", "4")
OLDEST_PYTHON = "3.10"


def from_conda_forge(session, *packages):
    """Install programs with micromamba, and return the folder that holds them."""
    if not shutil.which("micromamba"):
        session.error("This needs micromamba, to install programs from conda-forge.")
    prefix = Path(session.create_tmp(), "conda").absolute()
    channel = ("--override-channels", "--channel", "conda-forge")
    session.run("micromamba", "create", "-qy", "-p", prefix, *channel, *packages, external=True)
    return prefix / "bin"


def gcloud(session):
    return shutil.which("gcloud") or str(from_conda_forge(session, "google-cloud-sdk") / "gcloud")


def run_tests_on(session, python, *resolution):
    """Run the tests in an environment of conda-forge's Python."""
    interpreter = from_conda_forge(session, python) / "python"
    venv = Path(session.create_tmp(), "venv").absolute()
    session.install("uv")
    session.run("uv", "venv", "-q", "--clear", "--python", interpreter, venv)
    install = ("uv", "pip", "install", "-q", "--compile-bytecode", "--python", venv, *resolution)
    session.run(*install, "-e", ".[test]")
    session.run(venv / "bin" / "python", *PYTEST, *session.posargs, external=True)


@nox.session(tags=["ci"])
def lint(session):
    """Ruff on everything, and the layering."""
    session.install("ruff~=0.17.8", "import-linter~=2.18")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports", env={"PYTHONPATH": str(ROOT)})


@nox.session(tags=["ci"])
def types(session):
    """Strict mypy on the source."""
    stubs = ("types-protobuf", "types-psutil", "types-PyYAML", "types-regex", "types-requests")
    session.install("-e", ".[test]", "mypy~=2.5", *stubs)
    session.run("mypy")


@nox.session
def tests(session):
    """The README's test command."""
    session.install("-e", ".[test]")
    session.run("python", *PYTEST, *session.posargs)


@nox.session(tags=["ci"])
def examples(session):
    """Every example, recipe and spec, against the emulator."""
    session.install("-e", ".[test]")
    session.run("python", *PYTEST, "-m", "examples", *session.posargs)


@nox.session(tags=["ci"])
def slow(session):
    """The tests that would take the README's test command past three minutes."""
    session.install("-e", ".[test]")
    session.run("python", *PYTEST, "-m", "slow", *session.posargs)


@nox.session(name="gcloud", tags=["ci"])
def real_gcloud(session):
    """The real gcloud as a client of the emulator, and as the measure of `provision import`."""
    session.install("-e", ".[test]")
    env = {"TEST_GCLOUD": gcloud(session)}
    tests = sorted(map(str, Path("tests/tools").glob("test_gcloud*.py")))
    whole_jobs = "tests/kubetest2/test_whole_jobs.py"
    session.run("python", *PYTEST, "-m", "not examples", *tests, whole_jobs, env=env)


@nox.session(tags=["ci"])
def kubernetes(session):
    """Readiness and the kubeconfig against a real kube-apiserver and kubectl."""
    session.install("-e", ".[test]")
    programs = from_conda_forge(session, "kubernetes-server", "kubernetes-client", "etcd")
    tests = "tests/tools/test_kube_apiserver.py", "tests/tools/test_kube_verdicts.py"
    session.run("pytest", *tests, env={"TEST_KUBE_BIN": str(programs)})


@nox.session(tags=["ci"])
def workflows(session):
    """actionlint on the example workflows."""
    session.install("-e", ".[test]")
    env = {"TEST_ACTIONLINT": str(from_conda_forge(session, "actionlint") / "actionlint")}
    session.run("pytest", "tests/tools/test_actionlint.py", env=env)


@nox.session(tags=["ci"])
@nox.parametrize("source", ["wheel", "git"])
def package(session, source):
    """The demo outside the checkout, from a built wheel and from an install by git URL."""
    scratch = Path(session.create_tmp()).absolute()
    if source == "wheel":
        session.install("build")
        session.run("python", "-m", "build", "--outdir", scratch, silent=True)
        session.install(*map(str, scratch.glob("*.whl")))
    else:
        session.install(f"git+{ROOT.as_uri()}")
    session.chdir(scratch)
    session.run("provision", "demo")


@nox.session(tags=["ci"])
def oldest(session):
    """The tests on the oldest Python, with the lowest dependency versions that are declared."""
    run_tests_on(session, f"python={OLDEST_PYTHON}", "--resolution", "lowest-direct")


@nox.session(tags=["ci"])
def newest(session):
    """The tests on the newest Python that conda-forge has."""
    run_tests_on(session, "python")


@nox.session
def bench(session):
    """The benchmarks. Name some after --, or run them all."""
    session.install("-e", ".[test]", "matplotlib")
    session.run(
        "python", "-m", "benchmarks", *session.posargs, env={"TEST_GCLOUD": gcloud(session)}
    )


@nox.session
def live(session):
    """A smoke test on real GKE, which is billed. With BOSKOS_URL, it also leases a project."""
    if not os.environ.get("GOOGLE_CLOUD_PROJECT"):
        session.error("Set GOOGLE_CLOUD_PROJECT to a project in which a cluster may be created.")
    session.install(".")
    session.chdir(session.create_tmp())
    session.run("python", "-m", "tests.live", *session.posargs, env={"PYTHONPATH": str(ROOT)})


@nox.session(tags=["ci"])
def live_on_emulator(session):
    """The smoke test of `live`, against the emulator, which cannot run its pod."""
    session.install(".")
    session.chdir(session.create_tmp())
    smoke = "BOSKOS_URL=$PROVISION_ENDPOINT/boskos python -m tests.live --no-workload"
    emulator = ("provision", "emulator", "--scenario", ROOT / "tests" / "live" / "scenario.yaml")
    session.run(*emulator, "--", "sh", "-c", smoke, env={"PYTHONPATH": str(ROOT), "POLL": "0.3s"})

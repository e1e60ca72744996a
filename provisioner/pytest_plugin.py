"""The pytest plugin's options and fixtures.

Every pytest run loads this module, so it imports the working parts only once they are needed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from provisioner.emulator import Emulator
    from provisioner.plugin.guest import Guest
    from provisioner.results import Cluster

_GUEST: pytest.StashKey[Guest] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("provision", "GKE clusters")
    group.addoption(
        "--provision-spec", metavar="FILE", help="The spec of the clusters behind gke_cluster."
    )
    group.addoption(
        "--provision-keep",
        choices=("never", "on-failure", "always", "reuse"),
        default="never",
        help="When to leave the clusters up until their TTL. reuse also takes the ones that this "
        "folder has kept for the spec. Default: never.",
    )
    group.addoption(
        "--provision-reuse",
        metavar="RUN_ID",
        help="Use the clusters of this run, and neither create nor delete any.",
    )
    group.addoption(
        "--provision-emulator", action="store_true", help="Use a local emulator in place of GKE."
    )
    group.addoption(
        "--provision-scenario", metavar="FILE", help="Use the emulator, with this scenario."
    )
    parser.addini("provision_spec", "The default for --provision-spec, relative to this file.")


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    for name in ("spec", "scenario"):
        # Passing over an empty one would use another spec, or GKE in place of the emulator.
        if config.getoption(f"provision_{name}") == "":
            raise pytest.UsageError(f"--provision-{name} is empty. Is a shell variable unset?")
    if (
        config.option.provision_spec
        or config.option.provision_reuse is not None
        or config.option.provision_emulator
        or config.option.provision_scenario
        or config.getini("provision_spec")
    ):
        from provisioner.plugin.startup import start

        if guest := start(session):
            config.stash[_GUEST] = guest


@pytest.fixture(scope="session")
def gke_clusters(pytestconfig: pytest.Config) -> Iterator[tuple[Cluster, ...]]:
    """Every cluster of the spec, in its order. From here on, KUBECONFIG leads to them."""
    if _GUEST not in pytestconfig.stash:
        pytest.fail(
            "This test needs a cluster. Pass --provision-spec FILE, or set the ini key "
            "provision_spec. For a run that is already up, pass --provision-reuse RUN_ID.",
            pytrace=False,
        )
    run = pytestconfig.stash[_GUEST].run()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in run.env.items():
            patch.setenv(name, value)
        yield run.clusters


@pytest.fixture(scope="session")
def gke_cluster(gke_clusters: tuple[Cluster, ...]) -> Cluster:
    """The spec's first cluster, which is the kubeconfig's current context."""
    return gke_clusters[0]


@pytest.fixture(scope="session")
def gke_worker_cluster(pytestconfig: pytest.Config, gke_clusters: tuple[Cluster, ...]) -> Cluster:
    """This xdist worker's cluster: the workers take the clusters in turn. Else the first."""
    worker = getattr(pytestconfig, "workerinput", {}).get("workerid", "")
    # xdist numbers its workers gw0, gw1 and so on, unless --tx gives them other ids.
    number = int("".join(filter(str.isdecimal, worker)) or 0)
    return gke_clusters[number % len(gke_clusters)]


@pytest.fixture
def gke_namespace(
    request: pytest.FixtureRequest, gke_clusters: tuple[Cluster, ...]
) -> Iterator[str]:
    """The name of a namespace that exists in every cluster, for this test alone."""
    with request.config.stash[_GUEST].namespace(request.node) as name:
        yield name


@pytest.fixture
def gke_emulator() -> Iterator[Emulator]:
    """An emulator for this test alone, which `provisioner` and `provision` use in place of GKE."""
    from provisioner.plugin.emulation import emulator_for_one_test

    with emulator_for_one_test() as emulator:
        yield emulator

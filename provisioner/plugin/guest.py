"""The hooks of a process that runs tests, and what its fixtures need."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import Any, Protocol

import pytest

from provisioner.errors import ProvisionError
from provisioner.plugin import namespaces
from provisioner.results import Cluster, Run

_FAILED = pytest.StashKey[bool]()


class Service(Protocol):
    """What a guest may ask of the host."""

    def run(self) -> Run:
        """Wait for the clusters. Every caller gets the same run, or the same ProvisionError."""

    def claim_failure(self) -> bool:
        """Return True to the one caller who is to report that the clusters did not come up."""

    def diagnose(self, test: str) -> str | None:
        """Save diagnostics and say where they are, unless an earlier test has asked for that."""


class Guest:
    def __init__(
        self, config: pytest.Config, host: Service, before_asking: Callable[[], None] = lambda: None
    ) -> None:
        self._config, self._host, self._before_asking = config, host, before_asking
        self._run: Run | None = None
        self._failure: ProvisionError | None = None
        self._clients: list[Any] = []
        self._interrupted = False

    def run(self) -> Run:
        self._before_asking()
        try:
            self._run = self._run or self._host.run()
        except ProvisionError as error:
            self._failure = error
            raise
        return self._run

    @contextlib.contextmanager
    def namespace(self, item: pytest.Item) -> Iterator[str]:
        name, option = namespaces.name_for(item.name), self._config.option
        clusters_stay = option.provision_keep != "never"

        def remove(cluster: Cluster, client: Any) -> None:
            if clusters_stay and _FAILED in item.stash:
                return
            if not self._interrupted:
                namespaces.delete(client, name)
            elif cluster.existing:
                # The run's own clusters are on their way out after a signal, but this one stays.
                namespaces.delete_in_haste(client, name)

        with contextlib.ExitStack() as made:
            for cluster, client in zip(self.run().clusters, self._connected(), strict=True):
                namespaces.create(client, name)
                made.callback(remove, cluster, client)
            yield name

    def pytest_keyboard_interrupt(self) -> None:
        self._interrupted = True

    # The outermost wrapper, so that no xfail mark can excuse a failed provision.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._failure and call.excinfo and call.excinfo.value is self._failure:
            self._report_failure(self._failure, item, report)
        elif report.failed and self._run and "gke_clusters" in getattr(item, "fixturenames", ()):
            item.stash[_FAILED] = True
            # Now, while the test's namespace still exists.
            with contextlib.suppress(ProvisionError):
                if note := self._host.diagnose(item.nodeid):
                    report.sections.append(("provision", note))
        return report

    # Not a property: pytest 8 reads every attribute of a plugin, and that would create clusters.
    def _connected(self) -> list[Any]:
        """Making a client runs the credential plugin, which is too slow to do for each test."""
        if not self._clients:
            self._clients = [cluster.api_client() for cluster in self.run().clusters]
            for client in self._clients:
                self._config.add_cleanup(client.close)
        return self._clients

    def _report_failure(
        self, failure: ProvisionError, item: pytest.Item, report: pytest.TestReport
    ) -> None:
        vars(report).pop("wasxfail", None)
        summary = f"The clusters did not come up ({failure.error_class})"
        if self._host.claim_failure():
            report.outcome, report.longrepr = "failed", f"{summary}: {failure}"
        else:
            path, line, _ = item.location
            report.outcome, report.longrepr = "skipped", (path, (line or 0) + 1, f"{summary}.")

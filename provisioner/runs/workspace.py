"""What a command runs in: its options, its environment and its folder."""

from __future__ import annotations

import logging
import os
import re
import threading
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from provisioner.engine.world import World
from provisioner.errors import UsageError
from provisioner.files import absolute
from provisioner.gke.credentials import Identity
from provisioner.gke.endpoint import check_endpoint
from provisioner.gke.labels import is_spare
from provisioner.gke.transport import Transport
from provisioner.results import Event
from provisioner.runs.owner import current_owner, is_ci_job
from provisioner.runtime import Cancellation, Runtime
from provisioner.spec import Spec
from provisioner.state.bucket import BucketStore
from provisioner.state.gcs import GcsObjects
from provisioner.state.local import LocalStore
from provisioner.state.pointers import Pointers
from provisioner.state.records import RUN_ID
from provisioner.state.store import Store
from provisioner.threads import BackgroundQueue, usual_signals

if TYPE_CHECKING:
    from provisioner.health import Kube

# A caller stops waiting for its events once one has taken this long, or after a signal that long.
_STALLED, _STALLED_AFTER_A_SIGNAL = 1.0, 0.2

StrPath = str | os.PathLike[str]

log = logging.getLogger("provisioner")
log.addHandler(logging.NullHandler())


class Workspace:
    """Builds the real `World`. An option that is not given comes from its variable or default."""

    def __init__(
        self,
        *,
        state: StrPath | None = None,
        endpoint: str | None = None,
        project: str | None = None,
        token_command: str | None = None,
        artifacts: StrPath | None = None,
        on_event: Callable[[Event], object] | None = None,
        home: Path | None = None,
    ) -> None:
        self.home = home or absolute(".provision")
        self.artifacts = artifacts_folder(artifacts, self.home)
        self.pointers = Pointers(self.home)
        self.runtime = Runtime()
        self.cancellation = Cancellation(self.runtime)
        self.project = None if project is None else check_project(project, "--project")
        self.identity = Identity(
            check_endpoint(_setting(endpoint, "endpoint", "PROVISION_ENDPOINT")),
            _setting(token_command, "token_command", "PROVISION_TOKEN_COMMAND"),
        )
        chosen = _setting(state, "state", "PROVISION_STATE")
        self.state_chosen = bool(chosen)
        published = artifacts or os.environ.get("ARTIFACTS")
        self.state_in_artifacts = bool(published) and not chosen
        self._state = chosen or str(self.artifacts / "provision" if published else self.home)
        self._on_event = on_event
        self._events = BackgroundQueue()
        self._lock = threading.Lock()
        self._transport: Transport | None = None

    @cached_property
    def world(self) -> World:
        return World(
            self.runtime,
            self.identity,
            self.open_store(self._state),
            self._connect,
            self._connect_kube,
            lambda event: self._events.put(partial(self._deliver, event)),
            self.cancellation,
            _plain_http,
            current_owner(os.environ),
            state_ends_with_job=is_ci_job(os.environ) and not self._state.startswith("gs://"),
        )

    def settings(self) -> dict[str, Any]:
        """Return the arguments that make another workspace like this one, from any folder."""
        return {
            "state": self.world.store.location,
            "endpoint": self.identity.endpoint,
            "project": self.project,
            "token_command": self.identity.token_command,
            "on_event": self._on_event,
            "home": self.home,
        }

    def variables_for_a_command(self) -> dict[str, str]:
        return self.world.variables_for_a_command(self.artifacts)

    def open_store(self, location: str) -> Store:
        location = store_location(location)
        if location.startswith("gs://"):
            objects = GcsObjects(location, lambda: self.identity.credentials, self.runtime.clock)
            return BucketStore(location, objects, self.runtime)
        if "://" in location:
            raise UsageError(f"--state {location}: expected a directory or gs://BUCKET/PREFIX.")
        return LocalStore(Path(location))

    def named_project(self) -> str | None:
        """Return the project of the option or the variable, without looking for credentials."""
        name = os.environ.get("GOOGLE_CLOUD_PROJECT")
        return self.project or (check_project(name, "GOOGLE_CLOUD_PROJECT") if name else None)

    def default_project(self, *, offline: bool = False) -> str | None:
        """Return the project of the option, the variable or the credentials."""
        _setting(self.project, "project", "GOOGLE_CLOUD_PROJECT")
        return self.named_project() or ("PROJECT" if offline else self.identity.project)

    def kubeconfig(self, run_id: str) -> Path:
        return self.home / "kubeconfigs" / f"{run_id}.yaml"

    def projects_of(self, spec: Spec, *, offline: bool = False) -> dict[str, str]:
        """Return each profile's project. One that is not known yet is a placeholder."""
        if spec.boskos and self.project:
            raise UsageError("--project cannot stand beside boskos, which leases the project.")
        default = "LEASED-PROJECT" if spec.boskos else self.project or spec.project
        if not default and not all(profile.project for profile in spec.up):
            default = self.default_project(offline=offline)
            if not default:
                raise UsageError(
                    "No project is named. Set `project` in the spec, pass --project, "
                    "or set GOOGLE_CLOUD_PROJECT."
                )
        return {profile.name: profile.project or default or "" for profile in spec.up}

    def wait_for_events(self) -> None:
        """Wait until the log and the callback have had every event, unless they have stalled."""
        self._events.drain(_STALLED_AFTER_A_SIGNAL if self.cancellation.requested else _STALLED)

    def _deliver(self, event: Event) -> None:
        level = logging.WARNING if event.kind in ("warning", "failed") else logging.INFO
        log.log(level, "%s", event.message, extra={"event": event})
        try:
            if self._on_event:
                with usual_signals():
                    self._on_event(event)
        except BaseException:
            # Whatever a callback raises, pytest's outcomes included, must not stop a cleanup.
            log.exception("on_event raised, and the run goes on")

    def _connect(self) -> Transport:
        from provisioner.gke.google_transport import GoogleTransport

        with self._lock:
            self._transport = self._transport or GoogleTransport(self.identity, self.runtime.clock)
            return self._transport

    def _connect_kube(self, server: str, authority: str | None) -> Kube:
        from provisioner.health import Kube

        def token(rejected: str | None, timeout: float) -> str:
            if rejected:
                return self.identity.renew(rejected, timeout)
            return self.identity.token(timeout=timeout)

        return Kube.connect(server, authority, token)


def _setting(given: StrPath | None, name: str, variable: str) -> str | None:
    """An empty value mostly comes of a slip, and the default would lead to other clusters."""
    if given == "":
        raise UsageError(f"`{name}` is empty. Give it a value, or leave it out.")
    value = os.environ.get(variable) if given is None else os.fspath(given)
    if value == "":
        raise UsageError(f"{variable} is set, but empty. Give it a value, or unset it.")
    return value


def _plain_http(method: str, url: str, timeout: float) -> tuple[int, str]:
    from provisioner.resources.lease import http

    return http.send(method, url, timeout)


def artifacts_folder(given: StrPath | None, home: Path = Path(".provision")) -> Path:
    return absolute(given or os.environ.get("ARTIFACTS") or home / "artifacts")


def store_location(state: StrPath) -> str:
    """Return a `--state` in the one spelling that pointers record."""
    scheme, mark, rest = os.fspath(state).partition("://")
    return scheme + mark + rest.rstrip("/") if mark else os.path.normpath(absolute(scheme))


def named_run(run_id: str | None) -> str | None:
    """A bad id is refused, not mended: two mended ids could meet, and one job end the other's."""
    name = _setting(None, "run_id", "PROVISION_RUN_ID") if run_id is None else run_id
    if name is not None and not re.fullmatch(RUN_ID, name):
        raise UsageError(
            f"{name!r} is not a run id. It goes into a label, so use at most 63 lowercase letters, "
            "digits, - and _, starting with a letter or a digit."
        )
    # A spare's clusters keep its id for a moment after a job has claimed them.
    if name is not None and is_spare(name):
        raise UsageError(f"{name} is a spare, not a run. `provision spares drain` deletes spares.")
    return name


def check_project(name: str, source: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.:-]*", name):
        raise UsageError(f"{source}: {name!r} is not a project id, such as my-ci-project.")
    return name

"""Everything outside the process, passed in as one value so that tests can replace it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from provisioner.errors import UsageError
from provisioner.gke.client import Gke
from provisioner.gke.credentials import Identity
from provisioner.gke.endpoint import GOOGLE
from provisioner.gke.transport import Transport
from provisioner.results import Event, EventKind
from provisioner.runtime import Cancellation, Runtime
from provisioner.state.records import ResourceRecord, RunRecord
from provisioner.state.store import Store

if TYPE_CHECKING:
    from provisioner.health import Kube

# The user's commands get this variable, so that `extend` finds the ledger from any folder.
ENCLOSING_STATE = "PROVISION_RUN_STATE"


@dataclass(frozen=True)
class World:
    """The clock, threads, store, network and log of one command. Any thread may use it."""

    runtime: Runtime
    identity: Identity
    store: Store
    # Called late: a command with nothing to do needs neither credentials nor Google's client.
    transport: Callable[[], Transport]
    # Takes an API server's URL and its certificate authority.
    connect_kube: Callable[[str, str | None], Kube]
    # It returns at once, whatever happens to the log.
    emit: Callable[[Event], None]
    cancellation: Cancellation
    # Takes a method, a URL and a timeout, and returns the status and the text or raises NoReply.
    # It is for servers other than Google's, so it sends no credentials.
    plain_http: Callable[[str, str, float], tuple[int, str]]
    # The CI job or the user, as a label's value.
    owner: str | None = None
    # This is a CI job whose store is a folder, which no later command can be expected to see.
    state_ends_with_job: bool = False

    @property
    def endpoint(self) -> str:
        return self.identity.endpoint

    def gke(self, poll: float) -> Gke:
        return Gke(self.transport(), self.runtime, poll)

    def say(self, kind: EventKind, message: str, run_id: str | None = None) -> None:
        self.emit(Event(kind, message, self.runtime.now(), run_id))

    def variables_for_a_command(self, artifacts: Path | None) -> dict[str, str]:
        """Return what lets a `provision` inside a user's command reach the run, from any folder."""
        variables = {
            "ARTIFACTS": str(artifacts or ""),
            ENCLOSING_STATE: self.store.location,
            "PROVISION_ENDPOINT": "" if self.endpoint == GOOGLE else self.endpoint,
            "PROVISION_TOKEN_COMMAND": self.identity.token_command,
        }
        return {name: value for name, value in variables.items() if value}

    def say_of(self, kind: EventKind, run: RunRecord, record: ResourceRecord, message: str) -> None:
        where = run.id, record.profile, record.location, record.name
        self.emit(Event(kind, f"{record.name}: {message}", self.runtime.now(), *where))

    def check_endpoint(self, run_id: str, recorded: str) -> None:
        """A file never decides where credentials are sent."""
        if recorded != self.endpoint:
            raise UsageError(
                f"Run {run_id} was made at the endpoint {recorded}, and this command uses "
                f"{self.endpoint}. If you trust the first, pass it as --endpoint."
            )

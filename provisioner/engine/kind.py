"""What the engine needs to know about one kind of resource."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from provisioner.errors import Failure
from provisioner.policy.ownership import Found
from provisioner.state.records import Key, ResourceRecord, RunRecord

Record_contra = TypeVar("Record_contra", bound=ResourceRecord, contravariant=True)


@dataclass(frozen=True)
class Progress:
    """How far an operation has got."""

    name: str
    done: bool
    failure: Failure | None = None
    # The words that show a stockout while it is still running.
    evidence: str | None = None
    # The kind's own view of it, which the engine only passes on.
    details: Any = None


@dataclass(frozen=True)
class Listed:
    """What one listing shows under the names of some records."""

    found: Mapping[Key, Found]
    complete: bool


class ReadableKind(Protocol[Record_contra]):
    """The reads for one kind, which are all that a kind has whose records are not `ours`.

    Each call runs on a worker thread, is made once, and may raise CallError.
    """

    def get(self, record: Record_contra) -> Found | None:
        """Read what has the record's name, whoever owns it. Return None on the API's own 404."""


class Kind(ReadableKind[Record_contra], Protocol):
    """The calls for a kind that runs create.

    The engine does the rest for every kind alike: recording a create before it is sent, sending it
    again, polling, checking the token before a delete, and reporting.
    """

    def create(self, run: RunRecord, record: Record_contra) -> str | None:
        """Send the create, with the run's id and expiry and the record's token on it.

        Return its operation's name, or None if it missed `record.send_by` and so was not sent.
        """

    def list(self, project: str, records: Sequence[Record_contra]) -> Listed:
        """Read many of one project's resources in one call."""

    def operation(
        self, record: Record_contra, name: str | None, found: Found | None
    ) -> Progress | None:
        """Read an operation or, with no name, look for the create that lost its reply.

        `found` is the resource as it was just read, which may say more about a failure.
        """

    def delete(self, run: RunRecord, record: Record_contra, found: Found) -> str:
        """Send the delete of what was just read and proven ours. Return its operation's name."""


class CancellableKind(Kind[Record_contra], Protocol):
    """A kind whose records have `create_can_be_cancelled`."""

    def cancel(self, run: RunRecord, record: Record_contra, found: Found) -> None:
        """Ask Google to stop the create that `record.operation` names."""

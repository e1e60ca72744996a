"""What the client needs of a transport: it sends a call, and returns JSON or raises."""

from __future__ import annotations

from typing import Any, Literal, Protocol

Json = dict[str, Any]
Call = Literal[
    "clusters.create",
    "clusters.get",
    "clusters.list",
    "clusters.delete",
    "clusters.setResourceLabels",
    "nodePools.create",
    "nodePools.get",
    "nodePools.delete",
    "nodePools.update",
    "nodePools.setSize",
    "nodePools.setAutoscaling",
    "operations.cancel",
    "operations.get",
    "operations.list",
    "serverConfig.get",
    "compute.get",
    "compute.post",
    "compute.delete",
    "projects.testIamPermissions",
    "serviceAccounts.testIamPermissions",
]


class ErrorReply(Exception):
    """The server answered with an HTTP error."""

    def __init__(self, status: int, body: Json | str, retry_after: float | None = None) -> None:
        super().__init__(status)
        self.status = status
        self.body = body
        self.retry_after = retry_after


class NoReply(Exception):
    """No usable answer came. Unless `sent` is false, the call may have taken effect."""

    def __init__(self, message: str, *, sent: bool = True) -> None:
        super().__init__(message)
        self.sent = sent


class Transport(Protocol):
    def authenticate(self) -> None:
        """Do whatever could delay the next call, such as getting a token."""

    def ask_time(self, timeout: float) -> None:
        """Get any reply, for its `Date`, or raise NoReply. Every reply's goes to the clock."""

    def send(self, call: Call, resource: str, body: Json | None, timeout: float) -> Json:
        """Make one call, all within `timeout`. `resource` starts with `projects/`.

        Only a 401, which has no effect, makes it send the call again, with a new token.
        """

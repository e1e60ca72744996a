"""What is recorded of a resource of any kind. Only facts are stored, and its state is derived."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import Field

from provisioner.errors import Failure

# These become parts of URLs, so a ledger may not smuggle a path or a query into them.
Segment = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:-]*$")]
# A resource's project, location, name and token.
Key = tuple[str, str, str, str]
Doom = Literal["redundant", "rollback", "interrupted", "down"]
# Why an attempt, or one try of a node pool, was started.
Cause = Literal["first", "failover", "evidence", "hedge", "repeat", "freed", "spare"]
ClusterState = Literal[
    "planned",  # It is recorded, and no create has been sent.
    "creating",  # A create may have been sent, and has not ended.
    "running",
    "ready",  # It has passed readiness, or readiness is off.
    "failed",  # Its create or its checks failed, and it is kept.
    "delete_pending",  # It is to be deleted, and Google has not accepted a delete.
    "deleting",
    "disowned",  # It has lost our token, and is not deleted unless that comes back.
    "gone",  # It is confirmed gone, or was never created.
]

_USABLE = ("RUNNING", "RECONCILING", "DEGRADED")


@dataclass(frozen=True, kw_only=True)
class ResourceRecord:
    """The facts that the engine keeps about one thing that a run has, whatever its kind."""

    kind: ClassVar[str]
    # If not, the run only uses it: it is read, and is never created, changed or deleted.
    ours: ClassVar[bool] = True
    # It is polled this many times in each `timing.poll`.
    reads_per_poll: ClassVar[int] = 1
    # Its create can fail before it shows, and it then still appears, in ERROR.
    may_show_after_failing: ClassVar[bool] = False
    # Google may agree to stop its create.
    create_can_be_cancelled: ClassVar[bool] = False
    # Its create is sent again for as long as it is refused as `busy`, since the work of others
    # on the same cluster may take half an hour.
    waits_while_busy: ClassVar[bool] = False

    profile: str
    project: Segment
    location: Segment
    name: Segment
    # The random proof of ownership, which the create request puts on the resource.
    token: Annotated[str, Field(min_length=1)]
    # 0 for one that was found by label, or left by a spare or an earlier run of the same id.
    attempt: int = 0
    # The token of the resource that this is created inside, once that runs. It goes with its
    # parent, whose delete never waits for it. A parent has no parent of its own.
    parent: str | None = None
    # The tokens of what must run before this is created (`needs`) and before it is ready (`uses`).
    # None of those is deleted until this has gone.
    needs: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()

    sends: int = 0
    # When the latest create was recorded, and the time after which it is not sent. An earlier
    # create's times are not kept, since the latest may be the one that made the resource.
    sent_at: float | None = None
    send_by: float | None = None
    # The sends that got no reply, and those that got a 409. They are listed by number, so that
    # recording an answer twice changes nothing.
    unanswered: tuple[int, ...] = ()
    conflicts: tuple[int, ...] = ()
    # The create operation, and when it was seen to end.
    operation: Segment | None = None
    ended_at: float | None = None

    # As last read with our token on the resource. `status` is None until then.
    id: str | None = None
    status: str | None = None
    version: str | None = None
    disowned: bool = False

    # The words that show a stockout while the create is still running.
    evidence: str | None = None
    # It rests only on machines that are missing, and on no error.
    evidence_is_inferred: bool = False
    # Compute has since shown that there is no stockout, so no evidence counts any more.
    evidence_refuted: bool = False
    failure: Failure | None = None
    ready_at: float | None = None

    # Why it is to be deleted, once that has been decided.
    doom: Doom | None = None
    # Google has been asked to stop its create, and when that was accepted.
    cancel_sent: bool = False
    cancelled_at: float | None = None
    deleting: bool = False
    delete_operation: Segment | None = None
    delete_failure: Failure | None = None
    # The last accepted delete failed, which may leave the resource STOPPING for ever.
    delete_failed: bool = False
    gone_at: float | None = None

    @property
    def key(self) -> Key:
        return self.project, self.location, self.name, self.token

    @property
    def address(self) -> tuple[str, str, str]:
        return self.project, self.location, self.name

    @property
    def prerequisites(self) -> tuple[str, ...]:
        """The tokens of all that must run before its create is sent."""
        return (self.parent, *self.needs) if self.parent else self.needs

    @property
    def delete_is_checked_late(self) -> bool:
        """Whether Google accepts its delete even while it is in use, and fails that later."""
        return False

    @property
    def random_name(self) -> bool:
        """Whether nobody else could have chosen the name."""
        return True

    @property
    def seen(self) -> bool:
        return self.status is not None

    @property
    def gone(self) -> bool:
        return self.gone_at is not None

    @property
    def wanted(self) -> bool:
        return self.doom is None and self.gone_at is None

    @property
    def may_exist(self) -> bool:
        sent = self.seen or self.operation or self.unanswered or self.conflicts
        return bool(sent) and not self.gone

    @property
    def another_send_may_land(self) -> bool:
        return self.sends > 1 and bool(self.unanswered)

    @property
    def creating(self) -> bool:
        return self.may_exist and self.ended_at is None and self.status in (None, "PROVISIONING")

    @property
    def may_cancel(self) -> bool:
        possible = self.create_can_be_cancelled and self.operation is not None
        return possible and self.creating and not self.cancel_sent

    @property
    def running(self) -> bool:
        return self.ended_at is not None and self.status in _USABLE and not self.gone

    @property
    def state(self) -> ClusterState:
        if self.gone:
            return "gone"
        if self.disowned:
            return "disowned"
        if self.deleting:
            return "deleting"
        if self.doom:
            return "delete_pending"
        if self.failure:
            return "failed"
        if self.ready_at is not None:
            return "ready"
        if self.running:
            return "running"
        return "creating" if self.sends else "planned"


Record = TypeVar("Record", bound=ResourceRecord)

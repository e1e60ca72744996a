"""What callers get back: frozen views of a run, events, and the exceptions that carry them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from provisioner.errors import REPEATABLE, ErrorClass, Failure, ProvisionError
from provisioner.gke.classification import advice
from provisioner.state.records import (
    ClusterRecord,
    ClusterState,
    Lease,
    NetworkPart,
    RunRecord,
    RunState,
)

EventKind = Literal[
    "started",
    "notice",
    "warning",
    "attempt_started",
    "attempt_suspected",
    "attempt_failed",
    "attempt_won",
    "cluster",
    "resource",
    "progress",
    "heartbeat",
    "ready",
    "failed",
]


@dataclass(frozen=True)
class Event:
    """One thing that happened. `message` says it in full; the other fields are for programs."""

    kind: EventKind
    message: str
    time: float
    run_id: str | None = None
    profile: str | None = None
    location: str | None = None
    cluster: str | None = None
    state: ClusterState | None = None
    error_class: ErrorClass | None = None

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Cluster:
    """One cluster of a run. `context` names it in the kubeconfig, wherever it ended up."""

    profile: str
    name: str
    project: str
    location: str
    context: str
    version: str | None
    state: ClusterState
    kubeconfig: Path | None = field(default=None, repr=False)
    # These four are None until GKE has shown them. The first two are names, not paths.
    network: str | None = None
    subnetwork: str | None = None
    pod_range: str | None = None
    id: str | None = None

    @classmethod
    def of(cls, record: ClusterRecord, kubeconfig: Path | None = None) -> Cluster:
        where = record.project, record.location, record.context
        known = record.profile, record.name, *where, record.version, record.state, kubeconfig
        at = record.placement
        return cls(*known, at.network, at.subnetwork, at.pod_range, record.id)

    def api_client(self) -> Any:
        """Return a new `kubernetes.client.ApiClient` for this cluster."""
        from provisioner import health

        return health.api_client(kubeconfig_of(self), self.context)


def kubeconfig_of(cluster: Cluster) -> Path:
    if cluster.kubeconfig is None:
        raise ProvisionError(f"{cluster.name} was not handed over, so it is in no kubeconfig.")
    return cluster.kubeconfig


@dataclass(frozen=True)
class NetworkResource:
    """A network, subnet, router or firewall rule that a run has created."""

    kind: NetworkPart
    name: str
    project: str
    # A region, or "global".
    location: str
    state: ClusterState


@dataclass(frozen=True)
class Attempt:
    """One try of a profile in one location, and how it ended."""

    profile: str
    location: str
    # "won", "failed", "abandoned" or, while it is a candidate, None.
    outcome: str | None
    error_class: ErrorClass | None
    message: str | None
    started_at: float
    ended_at: float | None
    clusters: tuple[str, ...]
    # Its clusters were a spare's, so its times say nothing of how long a create takes.
    from_spare: bool = False


@dataclass(frozen=True)
class Run:
    """A run at the moment when this was returned. `clusters` are those that are wanted."""

    id: str
    state: RunState
    clusters: tuple[Cluster, ...]
    attempts: tuple[Attempt, ...]
    # Clusters that are not wanted, and whose delete GKE has not accepted yet.
    pending_cleanup: tuple[Cluster, ...]
    # Accepted, but not yet confirmed gone.
    deleting: tuple[Cluster, ...]
    kubeconfig: Path | None
    started_at: float
    expires_at: int | None
    lease: Lease | None = field(default=None, kw_only=True)
    # All that may exist, wanted or not.
    networks: tuple[NetworkResource, ...] = ()
    # The id of the spare that its clusters came from, if they did.
    spare: str | None = None
    # Why some deletes will fail again, whoever sends them, until somebody removes the cause.
    blocked_deletes: tuple[str, ...] = field(default=(), kw_only=True)

    @classmethod
    def of(cls, run: RunRecord, kubeconfig: Path | None = None) -> Run:
        order = {profile.name: index for index, profile in enumerate(run.profiles)}
        live = [record for record in run.clusters if record.may_exist]
        # Length before text puts NAME-10 after NAME-9.
        live.sort(key=lambda c: (order.get(c.profile, 0), c.profile, len(c.context), c.context))
        unwanted = [record for record in live if record.doom or record.deleting]
        return cls(
            run.id,
            run.state,
            tuple(Cluster.of(record, kubeconfig) for record in live if record not in unwanted),
            tuple(_attempts(run)),
            tuple(Cluster.of(record) for record in unwanted if not record.deleting),
            tuple(Cluster.of(record) for record in unwanted if record.deleting),
            kubeconfig,
            run.started_at,
            run.expires_at,
            tuple(
                NetworkResource(one.part, one.name, one.project, one.location, one.state)
                for one in run.networks
                if one.may_exist
            ),
            lease=run.lease,
            spare=run.spare.id if run.spare and run.served_by_spare else None,
            blocked_deletes=tuple(_blocked_deletes(run)),
        )

    @property
    def env(self) -> dict[str, str]:
        """The variables that lead kubectl, and testers written for kubetest2, to the clusters."""
        return {**tester_env(self.clusters), "GKE_RUN_ID": self.id}


def _blocked_deletes(run: RunRecord) -> Iterator[str]:
    for record in (one for one in run.resources if one.doom and one.may_exist):
        failure = record.delete_failure
        if record.disowned:
            yield f"{record.name}: It has lost its token, so only you can delete it."
        elif failure and failure.error_class not in REPEATABLE:
            yield f"{record.name}: {failure.message}"


def _attempts(run: RunRecord) -> list[Attempt]:
    found = []
    for attempt in run.attempts:
        records = run.clusters_of(attempt)
        # An attempt that was abandoned has its clusters' final errors, if any came later.
        failure = attempt.failure or next((c.failure for c in records if c.failure), None)
        found.append(
            Attempt(
                attempt.profile,
                attempt.location,
                "failed" if attempt.outcome == "deferred" else attempt.outcome,
                failure.error_class if failure else None,
                failure.message if failure else None,
                attempt.started_at,
                attempt.ended_at,
                tuple(record.name for record in records),
                attempt.cause == "spare",
            )
        )
    return found


def tester_env(clusters: Sequence[Cluster]) -> dict[str, str]:
    """Return KUBECONFIG, and kubetest2's comma-separated lists."""
    files = dict.fromkeys(str(cluster.kubeconfig) for cluster in clusters if cluster.kubeconfig)
    return {
        "KUBECONFIG": os.pathsep.join(files),
        "GKE_CLUSTER_PROJECTS": ",".join(cluster.project for cluster in clusters),
        "GKE_CLUSTER_NAMES": ",".join(cluster.name for cluster in clusters),
        "GKE_CLUSTER_LOCATIONS": ",".join(cluster.location for cluster in clusters),
        "GKE_CLUSTER_CONTEXTS": ",".join(cluster.context for cluster in clusters),
        "GKE_CLUSTER_VERSIONS": ",".join(cluster.version or "" for cluster in clusters),
        "GKE_CLUSTER_NETWORKS": ",".join(cluster.network or "" for cluster in clusters),
        "GKE_CLUSTER_SUBNETWORKS": ",".join(cluster.subnetwork or "" for cluster in clusters),
        "GKE_CLUSTER_POD_RANGES": ",".join(cluster.pod_range or "" for cluster in clusters),
        "GKE_CLUSTER_IDS": ",".join(cluster.id or "" for cluster in clusters),
    }


@dataclass(frozen=True)
class Removal:
    """Something that `down` or the janitor set out to delete, and how far that got."""

    run_id: str
    profile: str
    name: str
    project: str
    location: str
    context: str
    age: float
    reason: str
    state: ClusterState
    error: str | None
    # "cluster", or one of the kinds of `NetworkResource`.
    kind: str = "cluster"


LeftoverState = Literal["reported", "delete_pending", "deleted"]


@dataclass(frozen=True)
class Leftover:
    """Something in Compute that has outlived a cluster, and what became of it."""

    run_id: str
    # The name of the cluster, or of the run's own network.
    left_by: str
    # Its collection in Compute's API, such as `disks` or `forwardingRules`.
    kind: str
    name: str
    project: str
    # A zone, a region or `global`.
    location: str
    # It is certainly the cluster's, and nothing else uses it. `reason` says why, or why not.
    proven: bool
    reason: str
    state: LeftoverState
    # The gcloud command that deletes it.
    command: str
    error: str | None


@dataclass(frozen=True)
class Cleanup:
    """What `down` or the janitor did. It is `ok` if nothing remains and all could be read."""

    clusters: tuple[Removal, ...] = ()
    # Those of `clusters` and `networks` that did not get as far as was asked.
    remaining: tuple[Removal, ...] = ()
    # Ledgers and projects that could not be read, so that what they hold is unknown.
    problems: tuple[str, ...] = ()
    # Networks, subnets, routers and firewall rules.
    networks: tuple[Removal, ...] = field(default=(), kw_only=True)
    # Those that could not be deleted as asked are also among the `problems`.
    leftovers: tuple[Leftover, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.remaining and not self.problems


SpareState = Literal[
    "reserved", "creating", "stockout", "ready", "busy", "failed", "too_old", "claimed", "deleting"
]


@dataclass(frozen=True)
class Spare:
    """A spec's clusters, ordered before the job that gets them."""

    id: str
    state: SpareState
    clusters: tuple[str, ...]
    locations: tuple[str, ...]
    ordered_at: float
    # When it reaches its stock's `max_age`.
    kept_until: float
    claimed_by: str | None


@dataclass(frozen=True)
class Stock:
    """The spares of one spec. Durations are in seconds."""

    id: str
    profiles: tuple[str, ...]
    count: int
    max_age: float
    ttl: float | None
    spares: tuple[Spare, ...]


@dataclass(frozen=True)
class Stocks:
    """The stocks in a state store."""

    stocks: tuple[Stock, ...]
    # Records and projects that could not be read, so that what they hold is unknown.
    problems: tuple[str, ...]


class UpError(ProvisionError):
    """A run failed. `run` says what was tried, and what is left."""

    def __init__(self, message: str, error_class: ErrorClass, run: Run) -> None:
        super().__init__(message, error_class)
        self.run = run
        self.attempts = run.attempts


class ExhaustedError(UpError):
    """Out of locations or out of time: worth running again later."""

    exit_code = 3


_WHY = {"deleting": "It is still being deleted.", "delete_pending": "Its delete was not accepted."}


class CleanupError(ProvisionError):
    """Something is not confirmed gone. `cleanup` says what."""

    exit_code = 4

    def __init__(self, cleanup: Cleanup) -> None:
        lines = [
            f"{c.name} in {c.location} is not confirmed gone: {c.error or _WHY.get(c.state)}"
            for c in cleanup.remaining
        ]
        super().__init__("\n".join([*lines, *cleanup.problems]))
        self.cleanup = cleanup


def up_error(run: RunRecord) -> UpError:
    failure = run.failure or Failure("interrupted", f"Run {run.id} was taken down meanwhile.")
    hint = "" if run.exhausted else advice(failure)
    kind = ExhaustedError if run.exhausted else UpError
    return kind(f"{failure.message}\n{hint}".strip(), failure.error_class, Run.of(run))

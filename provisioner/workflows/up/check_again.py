"""What Up does with a run that was handed over before: check it, and hand it over again.

Somebody may be using its clusters, so this has no means of deleting, and the run stays `ready`.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from provisioner.durations import format_duration
from provisioner.engine.world import World
from provisioner.errors import Failure
from provisioner.gke.resources import GkeCluster
from provisioner.health.readiness import GIVE_UP_POLLS
from provisioner.policy.outcomes import INTERRUPTED, Ending, move_expiry
from provisioner.resources import kinds
from provisioner.resources.cluster.commands import ClusterTask
from provisioner.resources.cluster.diagnostics import save_diagnostics
from provisioner.spec import Spec
from provisioner.state.records import BaseClusterRecord, RunRecord
from provisioner.workflows.check import all_or_first_failure, read_afresh, survey
from provisioner.workflows.start import Started, UpOptions
from provisioner.workflows.up.hand_over import HAND_OVER_GRACE, hand_over

Clusters = Mapping[BaseClusterRecord, GkeCluster]


def check_again(world: World, spec: Spec, started: Started, options: UpOptions) -> Ending | None:
    """Return how Up must end, or None if the run is still ready."""
    run = started.ledger.run
    failure = _check_and_hand_over(world, spec, started, options)
    if failure is None:
        return None
    if world.cancellation.requested:
        return Ending("interrupted", INTERRUPTED)
    message, now = failure.message, world.runtime.now()
    if timed_out := failure.error_class == "timeout" or now >= started.deadline(spec):
        limit = "ttl" if run.expired(now) else "timeout"
        message = f"Not ready after {format_duration(now - started.began)} (`{limit}`): {message}"
    way_out = f"To start afresh, first end the run with `provision down --run-id {run.id}`."
    error_class = "timeout" if timed_out else failure.error_class
    return Ending("failed", Failure(error_class, f"{message}\n{way_out}"), exhausted=timed_out)


def _check_and_hand_over(
    world: World, spec: Spec, started: Started, options: UpOptions
) -> Failure | None:
    run, deadline = started.ledger.run, started.deadline(spec)
    clusters = _read_all(world, run, deadline)
    if isinstance(clusters, Failure):
        return clusters
    if options.readiness and (
        failure := _survey_all(world, spec, run, clusters, options, deadline)
    ):
        return failure
    by_context = {record.context: cluster for record, cluster in clusters.items()}
    expires_at = started.expiry(spec, options)
    job = partial(hand_over, world, run, by_context, options.kubeconfig, expires_at, deadline)
    result = all_or_first_failure(world, [job], deadline + HAND_OVER_GRACE, "GKE")
    if isinstance(result, Failure):
        return result
    if new_expiry := result[0].new_expiry:
        started.ledger.remember(partial(move_expiry, new=new_expiry))
    return None


def _read_all(world: World, run: RunRecord, deadline: float) -> Clusters | Failure:
    """Read the winners, their pools and the parts of their network, and return the winners."""
    won = {attempt.number for attempt in run.attempts if attempt.outcome == "won"}
    order = [profile.name for profile in run.profiles]
    winners = [record for record in run.all_clusters if record.attempt in won]
    winners.sort(key=lambda one: (order.index(one.profile), len(one.context), one.context))
    pools = (pool for one in winners for pool in run.pools_of(one) if pool.won and not pool.doom)
    records = *winners, *pools, *(part for part in run.networks if part.wanted)
    poll, calls = run.timing.poll, kinds(world, run.timing.poll)
    read = partial(read_afresh, world, poll=poll, until=deadline)
    jobs = [partial(read, calls[one.kind], run, one) for one in records]
    if isinstance(reads := all_or_first_failure(world, jobs, deadline, "Google"), Failure):
        return reads
    return {
        record: reading.details
        for record, reading in reads
        if isinstance(record, BaseClusterRecord)
    }


def _survey_all(
    world: World,
    spec: Spec,
    run: RunRecord,
    clusters: Clusters,
    options: UpOptions,
    deadline: float,
) -> Failure | None:
    profiles = {profile.name: profile for profile in spec.up}
    tasks = {record: ClusterTask(world.runtime) for record in clusters}
    failed: dict[BaseClusterRecord, Failure] = {}

    def cancel() -> None:
        for task in tasks.values():
            task.cancel()

    def check(record: BaseClusterRecord) -> Failure | None:
        failure = survey(
            world,
            run,
            record,
            clusters[record],
            profiles[record.profile],
            tasks[record],
            timeout=deadline - world.runtime.now(),
            wait_for_gke_until=deadline - GIVE_UP_POLLS * run.timing.poll,
        )
        if failure and failure != INTERRUPTED:
            failed[record] = failure
            cancel()
        return failure

    jobs = [partial(check, record) for record in clusters]
    result = all_or_first_failure(world, jobs, deadline + HAND_OVER_GRACE, "An API server")
    cancel()
    for record, failure in list(failed.items()):
        if options.artifacts:
            save_diagnostics(world, run, record, clusters[record], failure, options.artifacts)
    return result if isinstance(result, Failure) else None

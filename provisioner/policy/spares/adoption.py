"""How a claimed spare's clusters enter the ledger of the job that claimed it.

Each change is an edit of that ledger, which may be repeated or meet a newer run. Whichever comes
first puts all the clusters in, and the later ones change nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from provisioner.errors import Failure
from provisioner.policy.outcomes import take_down
from provisioner.policy.pools import choices_of
from provisioner.policy.spares.offers import Offer
from provisioner.state.records import AttemptRecord, ClusterRecord, RunRecord, SpareUse
from provisioner.state.spares import Claim, SpareRecord

# The check of a claimed spare gives its failure, or the records of its healthy clusters. None means
# that it was not checked, so Up will do that.
CheckResult = Failure | Sequence[ClusterRecord] | None


def claim_of(run: RunRecord) -> Claim:
    return Claim(run.id, run.started_at)


def is_own(job: RunRecord, claim: Claim | None) -> bool:
    """Whether the job made the claim, or a run of its id did whose ledger the job has taken over.

    A run whose ledger was lost is not among those, since it may still be using its spare.
    """
    if claim is None or claim.run_id != job.id:
        return False
    since = job.first_started_at
    earlier = since is not None and since <= claim.started_at < job.started_at
    return earlier or claim == claim_of(job)


def has_recorded(job: RunRecord, spare: SpareRecord) -> bool:
    """Whether the job's ledger has the spare's clusters, so that the slot may forget them."""
    keys = {record.key for record in job.clusters}
    return all(record.key in keys for record in spare.run.clusters if not record.gone)


def adopt(job: RunRecord, offer: Offer, now: float, check: CheckResult) -> RunRecord:
    """Add the spare's clusters as the job's attempts, which have won if they have passed."""
    spare, failure = offer.spare, check if isinstance(check, Failure) else None
    passed = {} if isinstance(check, Failure) else {record.key: record for record in check or ()}
    if has_recorded(job, spare) or not can_use_a_spare(job):
        return take_for_deletion(job, spare)
    for pick in offer.picks:
        group, number = pick.group, len(job.attempts) + 1
        where = group.profile.name, group.contexts, pick.route_index, pick.clusters[0].location
        choices = choices_of(group.pools[pick.route_index])
        attempt = AttemptRecord(number, *where, "spare", now, choices=choices)
        clusters = tuple(
            replace(
                passed.get(record.key, record),
                profile=attempt.profile,
                context=context,
                attempt=number,
                ready_at=now if passed else None,
                failure=failure,
            )
            for context, record in zip(group.contexts, pick.clusters, strict=True)
        )
        if passed and not job.entry_of(attempt).pools:
            attempt = replace(attempt, outcome="won", ended_at=now)
        job = replace(job, attempts=(*job.attempts, attempt)).adding(clusters)
    places = (place for profile in offer.stock.profiles for place in profile.places)
    labels = tuple(sorted({key for place in places for key in place.labels}))
    job = replace(job, spare=SpareUse(spare.id, spare.run.expires_at, labels))
    job = take_for_deletion(job, spare)
    for profile in job.profiles:
        job = take_down(job, now, profile.name) if profile.down else job
    return job


def take_for_deletion(job: RunRecord, spare: SpareRecord) -> RunRecord:
    """Add those of the spare's clusters that the job lacks, as doomed."""
    keys = {record.key for record in job.clusters}
    doomed = [
        replace(record, attempt=0, doom=record.doom or "redundant")
        for record in spare.run.clusters
        if not record.gone and record.key not in keys
    ]
    if spare.claim == claim_of(job):
        pairs = zip(spare.run.profiles, job.profiles, strict=True)
        names = {theirs.name: ours.name for theirs, ours in pairs}
        doomed = [replace(record, profile=names[record.profile]) for record in doomed]
    else:
        # An earlier run may have used and deleted them, and chosen to keep what they left behind.
        doomed = [replace(record, leftovers="ignore") for record in doomed]
    return job.adding(doomed)


def can_use_a_spare(job: RunRecord) -> bool:
    """Whether the run has tried nothing so far but spares that have failed."""
    tried_in_vain = (
        attempt.cause == "spare" and any(record.failure for record in job.clusters_of(attempt))
        for attempt in job.attempts
    )
    return job.state == "creating" and all(tried_in_vain)

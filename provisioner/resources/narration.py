"""Turns each change to a ledger into events, so that the log agrees with the ledger."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from provisioner.durations import format_duration
from provisioner.errors import Failure
from provisioner.policy.failover.attempts import stockout_evidence
from provisioner.policy.routes.stockout_notes import found_empty
from provisioner.results import Event, EventKind
from provisioner.state.choice import Choice, request_in_words
from provisioner.state.records import (
    GLOBAL,
    AttemptRecord,
    BaseClusterRecord,
    Cause,
    ClusterRecord,
    NetworkRecord,
    PoolRecord,
    ResourceRecord,
    RunRecord,
)
from provisioner.state.records.causes import explained
from provisioner.text import single_line

_WHY: dict[Cause, str] = {
    "first": "",
    "failover": "",
    "evidence": ", while the suspected attempt goes on",
    "hedge": ", as a hedge",
    "repeat": " again, after a passing fault",
    "freed": " once more, after waiting for what may have been in its way",
    "spare": ", with a spare",
}


def narrate(before: RunRecord, after: RunRecord, now: float) -> Iterator[Event]:
    earlier = {record.key: record for record in before.resources}
    outcomes = {attempt.number: attempt.outcome for attempt in before.attempts}
    changed = [(earlier.get(c.key), c) for c in after.resources if earlier.get(c.key) != c]
    suspected = {record.attempt for record in before.clusters if record.evidence}

    def about(kind: EventKind, attempt: AttemptRecord, text: str) -> Event:
        error_class = attempt.failure.error_class if attempt.failure else None
        name = attempt.group[0] if len(attempt.group) == 1 else attempt.profile
        where = after.id, attempt.profile, attempt.location
        return Event(kind, f"{name}: {text}", now, *where, error_class=error_class)

    def resources(*, usable: bool) -> Iterator[Event]:
        for old, new in changed:
            if (new.state in ("running", "ready")) == usable:
                yield from _resource_events(after, old, new, outcomes.get(new.attempt), now)

    yield from resources(usable=True)
    for old, new in changed:
        if isinstance(new, PoolRecord) and _is_being_chosen(new, before, after):
            yield from _pool_events(after, old, new, now)
    for attempt in after.attempts:
        watched = attempt.outcome is None and attempt.number not in suspected
        if watched and (evidence := stockout_evidence(after, attempt)):
            where, _ = _what_is_missing(evidence, attempt.location, attempt.choices)
            text = f"{where} shows a stockout: {single_line(evidence)}"
            yield about("attempt_suspected", attempt, text)
        if attempt.number not in outcomes:
            count = len(after.profile(attempt.profile).route)
            position = f"{attempt.route_index + 1} of {count}"
            usual = next(a.choices for a in after.attempts if a.group == attempt.group)
            what = request_in_words(attempt.location, attempt.choices or (), usual or ())
            existing = (one.name for one in after.clusters_of(attempt) if not one.ours)
            what = " in ".join([*existing, what])
            text = f"trying {what} ({position}){_WHY[attempt.cause]}"
            yield about("attempt_started", attempt, text)
        if attempt.outcome != outcomes.get(attempt.number):
            took = format_duration(now - attempt.started_at)
            if attempt.outcome == "won":
                yield about("attempt_won", attempt, f"up in {attempt.location} after {took}")
            elif attempt.failure:
                yield about("attempt_failed", attempt, _failed(attempt, attempt.failure, took))
    for pause in (one for one in after.pauses if one not in before.pauses):
        last = next(one for one in reversed(after.attempts) if one.group == pause.group)
        text = (
            f"every choice is empty, so going round again in {format_duration(pause.until - now)}"
        )
        yield about("notice", last, f"{text} (`retry_for`)")
    if after.state == "failed" and before.state == "creating" and after.failure:
        yield from _rollback_warning(after, after.failure, now)
    yield from resources(usable=False)


def _rollback_warning(run: RunRecord, failure: Failure, now: float) -> Iterator[Event]:
    """Say it now: the rollback may take minutes, and the job may be killed before it ends."""
    # A run that is kept, or may be in use, still wants its clusters.
    rolled_back = not any(record.wanted for record in run.clusters)
    if rolled_back and any(record.creating for record in run.resources):
        grace = format_duration(run.timing.cleanup_grace)
        text = f"rolling back, and waiting for creates until they are {grace} old"
        message = f"{text}: {single_line(failure.message)}"
        yield Event("warning", message, now, run.id, error_class=failure.error_class)


def heartbeat(records: Sequence[ResourceRecord], waited: float) -> str:
    clusters = [record for record in records if isinstance(record, ClusterRecord)]
    counts = Counter((state_in_words(record), record.location) for record in clusters)
    parts = [f"{count} {state} in {location}" for (state, location), count in counts.items()]
    others = (record for record in records if not isinstance(record, ClusterRecord))
    busy = [record for record in others if record.state in ("creating", "deleting")]
    parts += [f"{record.name} {record.state}" for record in busy]
    listed = ", ".join(parts[:6]) + (", and more" if len(parts) > 6 else "")
    return f"still at work after {format_duration(waited)}" + (f": {listed}" if listed else "")


def state_in_words(record: ResourceRecord) -> str:
    short = record.state == "creating" and record.evidence
    return "creating (stockout)" if short else record.state.replace("_", " ")


def _failed(attempt: AttemptRecord, failure: Failure, took: str) -> str:
    what = f"{attempt.location} failed"
    if failure.error_class == "stockout" and attempt.failed_pool:
        what = f"{attempt.location} has no machines for pool {attempt.failed_pool}"
    elif failure.error_class == "stockout":
        where, machines = _what_is_missing(failure.message, attempt.location, attempt.choices)
        what = f"{where} is out of {machines}"
    text = f"{what} ({failure.error_class} after {took})"
    if attempt.outcome == "deferred":
        text += ", perhaps through clusters that are going, and gets another try after them"
    return text if failure.error_class == "stockout" else f"{text}: {single_line(failure.message)}"


def _what_is_missing(
    stockout: str, location: str, choices: Sequence[Choice] | None
) -> tuple[str, str]:
    """Return the zones, or the region, and the machines that a stockout is about."""
    empty = found_empty(stockout, location, choices or ())
    machines = next(iter(empty.values())) if empty and choices else "machines"
    return " and ".join(empty) or location, machines


def _is_being_chosen(pool: PoolRecord, *runs: RunRecord) -> bool:
    return any(pool.attempt in r.open_attempts or pool.addition in r.open_additions for r in runs)


def _pool_events(
    run: RunRecord, old: ResourceRecord | None, new: PoolRecord, now: float
) -> Iterator[Event]:
    """Tell of a pool's tries as of a cluster's attempts, until one of them has won."""
    cluster = run.by_token[new.prerequisites[0]]
    context = cluster.context if isinstance(cluster, BaseClusterRecord) else new.profile
    choice, took = new.choice.in_words(new.location), format_duration(now - new.started_at)

    def event(kind: EventKind, text: str, failure: Failure | None = None) -> Event:
        where = run.id, new.profile, new.location, new.cluster
        error_class = failure.error_class if failure else None
        return Event(kind, f"{context}: pool {new.pool}: {text}", now, *where, None, error_class)

    if old is None:
        position = f"{new.route_index + 1} of {len(run.route_of(new).entries)}"
        yield event("pool", f"trying {choice} ({position}){_WHY[new.cause]}")
    elif old.doom:
        return
    elif new.won and old.ready_at is None:
        yield event("pool", f"up on {choice} after {took}")
    elif new.failure and not old.failure:
        failure = explained(new.failure, new)
        how = f"({failure.error_class} after {took})"
        where, machines = _what_is_missing(failure.message, new.location, [new.choice])
        text = f"{choice} failed {how}: {single_line(failure.message)}"
        if failure.error_class == "stockout":
            text = f"{where} is out of {machines} {how}"
        yield event("pool", text, failure)
    elif new.evidence and not old.evidence:
        text = f"{choice} shows a stockout: {single_line(new.evidence)}"
        yield event("pool", text, Failure("stockout", new.evidence))


def _resource_events(
    run: RunRecord, old: ResourceRecord | None, new: ResourceRecord, outcome: str | None, now: float
) -> Iterator[Event]:
    def event(kind: EventKind, text: str, failure: Failure | None = None) -> Event:
        where = run.id, new.profile, new.location, new.name, new.state
        error_class = failure.error_class if failure else None
        return Event(kind, f"{new.name}: {text}", now, *where, error_class)

    if not new.ours:
        if new.seen and not (old and old.seen):
            yield event("cluster", f"exists, with the status {new.status}")
        return
    given_up = outcome not in (None, "won") or (isinstance(old, PoolRecord) and old.doom)
    if old and new.failure and not old.failure and given_up and not new.cancelled_at:
        failure = explained(new.failure, new)
        text = f"already given up, it ended with {failure.error_class}"
        expected = failure.error_class == "stockout"
        text = text if expected else f"{text}: {single_line(failure.message)}"
        yield event("notice" if expected else "warning", text, failure)
    if new.state == "creating" and new.evidence and not (old and old.evidence):
        yield event("progress", "short of machines", Failure("stockout", new.evidence))
    if old and old.evidence and new.evidence_refuted:
        yield event("notice", "no longer shows a stockout")
    if old and old.deleting and not new.deleting and new.delete_failure and not new.gone:
        yield event("warning", f"its delete failed: {single_line(new.delete_failure.message)}")
    if new.state == (old.state if old else "planned") or (new.gone and not new.sends + new.seen):
        return
    inside = new.cluster if isinstance(new, PoolRecord) else new.location
    texts = {
        "creating": "creating" if inside == GLOBAL else f"creating in {inside}",
        "running": f"running {new.version or ''}".strip(),
        "delete_pending": f"to be deleted{_when(new)}",
        "disowned": "has lost its provision-token label, so it will not be deleted",
        "gone": "gone" if new.seen or new.operation else "was never created",
    }
    kind: EventKind = "cluster" if isinstance(new, ClusterRecord) else "resource"
    yield event(kind, texts.get(new.state, new.state))


def _when(record: ResourceRecord) -> str:
    if not record.creating:
        return ""
    known = record.seen or record.operation
    maker = "Compute" if isinstance(record, NetworkRecord) else "GKE"
    if known:
        return f" once {maker} has created it"
    return " if it exists: its create may yet take effect"

"""Begins a run's ledger, or picks up the one that is there."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from provisioner.engine.world import World
from provisioner.errors import UsageError
from provisioner.gke.client import CallError
from provisioner.policy.outcomes import as_time, doom, expiry_after, latest_expired_label
from provisioner.policy.ownership import owner_of
from provisioner.policy.update.plan import plan
from provisioner.policy.update.refusals import why_not_updatable
from provisioner.resources import kinds
from provisioner.spec import Spec
from provisioner.spec.digests import key_digests
from provisioner.state.ledger import Ledger
from provisioner.state.records import (
    Key,
    Lease,
    ResourceRecord,
    RunRecord,
    TimingRecord,
)
from provisioner.state.store import LONGEST_TERM, Hold
from provisioner.workflows.routes import plan_routes

CREATE_FIRST = "Name a ready run with --run-id, or leave out --update to create one."


@dataclass(frozen=True)
class UpOptions:
    keep_on_failure: bool = False
    wait_cleanup: bool = False
    readiness: bool = True
    # The caller goes on once the run is ready, and redundant clusters are deleted meanwhile.
    clean_up_in_background: bool = False
    kubeconfig: Path | None = None
    artifacts: Path | None = None
    # A resumed run gets a whole TTL again, unless more than this share of one is left.
    renew_below: float = 1.0
    # The run is ready already, and its pools are to be brought to the spec.
    update: bool = False


@dataclass(frozen=True)
class Started:
    """A run that this process holds, and that has a ledger."""

    ledger: Ledger
    hold: Hold
    resumed: bool
    # When the spec's `timeout` began to run.
    began: float
    # The clusters that this process has already seen pass readiness.
    checked: frozenset[Key] = frozenset()
    # It is a spare, which a job may claim at any moment. So only a stored rollback is acted on.
    claimable: bool = False

    def deadline(self, spec: Spec) -> float:
        """Return when Up gives up, which is no later than the run's expiry."""
        return min(self.began + spec.timeout, as_time(self.ledger.run.expires_at))

    def expiry(self, spec: Spec, options: UpOptions) -> int | None:
        """Return the expiry that the run is to have at its hand-over."""
        stored = self.ledger.run.expires_at
        is_short = as_time(stored) - self.began <= options.renew_below * (spec.ttl or math.inf)
        return expiry_after(spec.ttl, self.began) if self.resumed and is_short else stored


def hold_run(world: World, run_id: str, spec: Spec) -> Hold:
    return world.store.hold(run_id, hold_term(spec.timing.poll))


def hold_term(poll: float) -> float:
    return min(max(6 * poll, 6), LONGEST_TERM)


def resumable(run: RunRecord, now: float) -> bool:
    intact = not any(profile.down for profile in run.profiles)
    return run.state in ("creating", "ready") and intact and not run.expired(now)


def find_resumable(
    world: World, run_id: str, spec: Spec, projects: Mapping[str, str], *, may_resume: bool
) -> Ledger | None:
    """Return the ledger to resume, or None if the id is free for a new run. Else refuse."""
    now, ledger = world.runtime.now(), Ledger.open(world.store, run_id)
    if ledger is None or (run := ledger.run).finished(now):
        return None
    world.check_endpoint(run_id, run.endpoint)
    if not (run.state == "ready" or resumable(run, now)) or _nothing_to_keep(world, run):
        return None
    way_out = f"End it with `provision down --run-id {run_id}`, or choose another --run-id."
    if not resumable(run, now):
        raise UsageError(
            f"Run {run_id} cannot be resumed, and its clusters may be in use. {way_out}"
        )
    if not may_resume:
        raise UsageError(f"Run {run_id} is still up, and only `up` resumes a run. {way_out}")
    update = f"change its pools in place, with `provision up --update --run-id {run_id} SPEC`."
    if change := spec_change(run, spec, projects):
        changed = f"The spec has changed since run {run_id} began, {change}."
        hint = "" if _why_not_updatable(run, spec, projects) else f"\nOr {update}"
        raise UsageError(f"{changed} {way_out}{hint}")
    if run.updated and not all(one.has_the_specs_pools for one in plan(run, spec)):
        stopped = f"An update of run {run_id} did not finish, so its pools are not this spec's."
        raise UsageError(f"{stopped} First {update}")
    return ledger


def find_updatable(world: World, run_id: str, spec: Spec, projects: Mapping[str, str]) -> Ledger:
    """Return the ledger of a run that an update can bring to the spec. Else refuse."""
    ledger, refused = Ledger.open(world.store, run_id), f"Run {run_id} cannot be updated."
    if ledger is None:
        raise UsageError(f"{world.store.location} has no run {run_id} to update. {CREATE_FIRST}")
    world.check_endpoint(run_id, ledger.run.endpoint)
    if not resumable(ledger.run, world.runtime.now()):
        raise UsageError(f"{refused} It has expired, failed or been taken down.")
    if reason := _why_not_updatable(ledger.run, spec, projects):
        raise UsageError(f"{refused} {reason}")
    return ledger


def _why_not_updatable(run: RunRecord, spec: Spec, projects: Mapping[str, str]) -> str | None:
    unchanged = spec_change(run, spec, projects) is None
    return why_not_updatable(run, spec, [] if unchanged else _changed_keys(run, spec, projects))


def _changed_keys(run: RunRecord, spec: Spec, projects: Mapping[str, str]) -> list[str]:
    stored = (run.spec_keys or {}).items()
    return sorted({key for key, _ in stored ^ key_digests(spec, projects, run.id).items()})


def spec_change(run: RunRecord, spec: Spec, projects: Mapping[str, str]) -> str | None:
    """Say how the spec differs from the one that the run began with, if it does."""
    if run.spec_keys is None:
        same = run.spec_digest == _run_digest(run.id, spec, projects)
        return None if same else "or its project has"
    keys = _changed_keys(run, spec, projects)
    if "up" in keys:
        return f"when its profiles were {', '.join(profile.name for profile in run.profiles)}"
    return f"in {', '.join(keys)}" if keys else None


def begin_run(
    world: World,
    run_id: str,
    spec: Spec,
    projects: Mapping[str, str],
    before_writing: Callable[[RunRecord], None],
    lease: Lease | None = None,
    stocks: tuple[str, ...] = (),
) -> Ledger:
    now = world.runtime.now()
    new = RunRecord(
        id=run_id,
        endpoint=world.endpoint,
        spec_digest=_run_digest(run_id, spec, projects),
        spec_keys=key_digests(spec, projects, run_id),
        started_at=now,
        expires_at=expiry_after(spec.ttl, now),
        timing=TimingRecord(spec.timing.poll, spec.timing.settle, spec.timing.cleanup_grace),
        state="creating",
        profiles=plan_routes(world, spec, projects),
        attempts=(),
        resources=(),
        lease=lease,
        leftovers=spec.leftovers,
        stocks=stocks,
    )

    def begin(stored: RunRecord) -> RunRecord:
        if (stored.started_at, stored.spec_digest) == (now, new.spec_digest):
            return stored
        run = new.adding(_left_behind(stored))
        if stored.stocks:
            # It may have claimed a spare, and been stopped before it could record that.
            named = tuple(sorted({*stocks, *stored.stocks}))
            since = stored.first_started_at or stored.started_at
            run = replace(run, stocks=named, first_started_at=since)
        return doom(run, "redundant", lambda record: True)

    before_writing(new)
    ledger = Ledger(world.store, new)
    ledger.update(begin)
    return ledger


def _left_behind(earlier: RunRecord) -> list[ResourceRecord]:
    """Return the records of an earlier run of the id that must stay until they are dealt with."""
    uncleared = {one.key for one in earlier.clusters if earlier.needs_clearing(one)}
    pinned = earlier.with_clusters(lambda one: replace(one, leftovers=earlier.leftovers_of(one)))
    return [replace(r, attempt=0) for r in pinned.resources if not r.gone or r.key in uncleared]


def _run_digest(run_id: str, spec: Spec, projects: Mapping[str, str]) -> str:
    # Salted with the id, so that a published ledger is no lookup key for a spec's secrets.
    content = f"{run_id} {spec.digest} {sorted(projects.items())}"
    return hashlib.sha256(content.encode()).hexdigest()


def _nothing_to_keep(world: World, run: RunRecord) -> bool:
    """Whether each cluster and visiting pool has been deleted from outside, or has expired."""
    wanted: list[ResourceRecord] = [record for record in run.expiring if record.wanted]
    for cluster in (one for one in run.existing_clusters if one.wanted):
        # Until it has a pool in use, only the cluster itself stands for the run's stay there.
        if not any(pool.won for pool in run.pools_of(cluster)):
            wanted.append(cluster)
    all_seen = bool(wanted) and all(record.seen for record in wanted)
    return (all_seen or run.state == "ready") and not any(map(partial(_lives, world, run), wanted))


def _lives(world: World, run: RunRecord, record: ResourceRecord) -> bool:
    """It may be in use unless a read shows otherwise, since its label may have moved on."""
    now, timing = world.runtime.now(), run.timing
    read = partial(kinds(world, timing.poll)[record.kind].get, record)
    try:
        found = world.gke(timing.poll).retry(read, tries=2)
    except CallError:
        return True
    if found is None or found.status == "STOPPING":
        return False
    if not record.ours:
        return record.id == found.id and not run.expired(now)
    if owner_of(record, found, timing.settle) != "ours":
        return False
    label = found.expires_at
    return not run.expired(now) or label is None or label > latest_expired_label(run, now)

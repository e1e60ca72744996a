"""Where a pool that is created on its own stands: what it has tried, and what is left."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from provisioner.durations import format_duration
from provisioner.errors import REPEATABLE, Failure
from provisioner.gke.classification import zones_with_capacity
from provisioner.policy.failover.failures import (
    failure_of,
    is_specific_to_the_location,
    is_worth_repeating,
    named,
)
from provisioner.policy.failover.groups import Group
from provisioner.policy.failover.obstacles import own_clusters_in_the_way
from provisioner.policy.failover.quota import needs_no_less
from provisioner.policy.pools import Pool
from provisioner.state.records import (
    AttemptRecord,
    PoolRecord,
    PoolRoute,
    ResourceRecord,
    RunRecord,
)
from provisioner.state.records.causes import evidence_of, explained

# A create that is refused as busy after so many sends is probably behind the pool's stuck one.
_SENDS_WHEN_BLOCKED = 4


@dataclass(frozen=True)
class PoolTries:
    """One pool of one cluster, as one version of the run has it."""

    run: RunRecord
    group: Group
    attempt: AttemptRecord
    cluster: ResourceRecord
    route: PoolRoute
    # What each entry of the route asks for.
    choices: Sequence[Pool]
    # The number of the update's addition that the tries belong to, or 0 during Up.
    addition: int = 0

    @cached_property
    def all(self) -> list[PoolRecord]:
        own = self.route.pool, self.attempt.number, self.addition
        tries = self.run.pools_of(self.cluster)
        return [one for one in tries if (one.pool, one.attempt, one.addition) == own]

    @cached_property
    def winner(self) -> PoolRecord | None:
        ready = (one for one in self.all if one.won)
        return min(ready, key=lambda one: (one.ready_at, one.route_index), default=None)

    @cached_property
    def latest(self) -> dict[int, PoolRecord]:
        """The last try of each choice, by its index in the route."""
        return {one.route_index: one for one in self.all}

    @cached_property
    def candidates(self) -> list[PoolRecord]:
        return [one for one in self.all if not failure_of(one)]

    @cached_property
    def untried(self) -> list[int]:
        """The indexes of the choices that are left in this round, with the next one first."""
        done = {index: one for index, one in self.latest.items() if not self._is_due_again(one)}
        errors = ((index, one.failure) for index, one in done.items() if one.failure)
        over_quota = [self.choices[i] for i, f in errors if f.error_class.startswith("quota_")]
        left = [
            index
            for index, choice in enumerate(self.choices)
            if index not in done and not any(needs_no_less([choice], [one]) for one in over_quota)
        ]
        # A zone that Compute says has this machine goes first.
        for index in left:
            entry = self.route.entries[index]
            if entry.variant != self.route.entries[left[0]].variant:
                break
            if entry.zone in self._zones_with_capacity(entry.variant, done):
                return [index, *(other for other in left if other != index)]
        return left

    @property
    def starving(self) -> bool:
        """Whether it has nothing left but creates that show a stockout, if it has even those."""
        if self.winner or not self.all or any(map(self.may_repeat, self.latest.values())):
            return False
        hopeful = [one for one in self.candidates if not self.group.suspects(evidence_of(one))]
        if hopeful:
            blocked = (o.last_busy_send >= _SENDS_WHEN_BLOCKED and not o.operation for o in hopeful)
            return all(blocked) and len(hopeful) < len(self.candidates)
        return not self.untried and (bool(self.candidates) or not self.deferred)

    @property
    def deferred(self) -> list[PoolRecord]:
        """The tries that are made once more, since the run itself may have been in their way."""
        return [one for one in self.latest.values() if self.in_the_way_of(one)]

    def failure(self, record: PoolRecord) -> Failure | None:
        failure = failure_of(record)
        return failure and explained(failure, record)

    def may_repeat(self, record: PoolRecord) -> bool:
        again = (o.cause == "repeat" and o.route_index == record.route_index for o in self.all)
        return is_worth_repeating(record.failure, sum(again))

    def in_the_way_of(self, record: PoolRecord) -> list[ResourceRecord]:
        """Return the run's redundant resources that may have held what this try was refused."""
        if not (record.failure and record.failure.contended) or record.cause == "freed":
            return []
        pools = (
            one
            for one in self.run.pools
            if (one.doom or one in self.all) and one.started_at < record.started_at
            if one.project == record.project and (one.seen or one.operation)
        )
        clusters = own_clusters_in_the_way(self.run, self.attempt, record.failure)
        since = record.started_at
        return [one for one in (*pools, *clusters) if (one.gone_at or since) >= since]

    def stops_at(self, record: PoolRecord) -> Failure | None:
        """Return the try's failure if that is one after which the pool may not move on."""
        if not (failure := self.failure(record)):
            return None
        moves_on = self.group.retries(failure) or self.may_repeat(record)
        # Without a race this choice might never have been tried, and `any` means only the zones
        # that offer the machine.
        raced = record.cause in ("evidence", "hedge") and is_specific_to_the_location(failure)
        any_zone = self.route.entries[record.route_index].zone is not None
        not_offered = any_zone and failure.error_class == "unsupported_location"
        passed_over = moves_on or raced or not_offered or self.in_the_way_of(record)
        return None if passed_over and not record.won else failure

    def fatal_failure(self) -> Failure | None:
        for record in [self.winner] if self.winner else self.latest.values():
            if failure := self.stops_at(record):
                # The pool has had its own repeats and waits, so its cluster gets none.
                final = failure.final or failure.error_class in REPEATABLE
                return replace(named(record, failure), contended=False, final=final)
        return None

    def out_of_choices(self) -> Failure | None:
        if self.candidates or not self.starving:
            return None
        lines, failures = [f"pool {self.route.pool} is out of choices:"], []
        for index, choice in enumerate(self.choices):
            if (one := self.latest.get(index)) and (failure := self.failure(one)):
                failures.append(failure)
                took = format_duration((one.ended_at or one.started_at) - one.started_at)
                why = f"{failure.error_class} after {took}: {failure.message}"
            else:
                why = "skipped, since it shares a quota that ran out"
            lines.append(f"    {choice.choice.in_words(self.cluster.location)}: {why}")
        decisive = max(reversed(failures), key=self.group.retries)
        return Failure(decisive.error_class, "\n".join(lines))

    def _is_due_again(self, record: PoolRecord) -> bool:
        going = record.deleting or not record.may_exist
        return going and self.group.is_from_an_earlier_round(
            self.failure(record), record.started_at
        )

    def _zones_with_capacity(self, variant: int, done: dict[int, PoolRecord]) -> set[str]:
        alike = (one for index, one in done.items() if self.route.entries[index].variant == variant)
        texts = (t for one in alike for t in (one.evidence, one.failure and one.failure.message))
        return {zone for text in texts if text for zone in zones_with_capacity(text)}


def pools_in(run: RunRecord, group: Group, attempt: AttemptRecord) -> list[PoolTries]:
    """Return each pool that one of the attempt's clusters is to get once it runs."""
    routes = run.entry_of(attempt).pools
    return [
        PoolTries(run, group, attempt, cluster, route, choices)
        for cluster in (run.clusters_of(attempt) if routes else ())
        for route, choices in zip(routes, group.separate[attempt.route_index], strict=True)
    ]

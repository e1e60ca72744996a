"""Decides whether the instance groups of a create show a stockout, or show that there is none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from provisioner.durations import format_duration
from provisioner.errors import REPEATABLE
from provisioner.gke.classification import classify
from provisioner.gke.instance_groups import GroupReading, Machines
from provisioner.gke.resources import GkePool
from provisioner.policy.observations import Refuted, Suspected
from provisioner.policy.pools import Pool, pools_of
from provisioner.spec import tpu_chips
from provisioner.state.records import ResourceRecord

_POLLS_WITHOUT_A_MACHINE = 48
_USUAL_POLL = 5.0


def patience(poll: float, *, local_endpoint: bool) -> float:
    """Return how long a group without accelerators may gain no machine before that is evidence.

    Polling faster does not make Compute faster, and each false alarm costs a cluster. Only a local
    server that is polled several times a second is taken to run ahead of real time.
    """
    sped_up = local_endpoint and poll < 1
    return _POLLS_WITHOUT_A_MACHINE * (poll if sped_up else max(poll, _USUAL_POLL))


@dataclass(frozen=True)
class Delivery:
    """How far Compute has got with one group, over all the readings so far."""

    most_delivered: int = 0
    # When the group will be evidence, unless it gains a machine. None if it waits for none.
    overdue_at: float | None = None

    def after(self, machines: Machines, now: float, wait: float) -> Delivery:
        most = max(self.most_delivered, machines.delivered)
        # Machines that a group has had, and now makes again, are no sign of an empty zone.
        if not machines.missing or most >= machines.wanted:
            return Delivery(most)
        restart = self.overdue_at is None or most > self.most_delivered
        return Delivery(most, now + wait) if restart else self


class Deliveries:
    """Follows the instance groups of one create. Waits count from what this process has read."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._groups: dict[str, Delivery] = {}

    def overdue_between(self, start: float, end: float) -> bool:
        return any(start < (one.overdue_at or start) <= end for one in self._groups.values())

    def judge(
        self,
        record: ResourceRecord,
        pools: Sequence[GkePool],
        readings: Mapping[str, GroupReading],
        now: float,
    ) -> Suspected | Refuted | None:
        """Take a reading of each group of the record's pools, and return what they show."""
        asked = list(zip(pools, pools_of({"nodePools": [p.json for p in pools]}), strict=True))
        shortfalls = [
            shortfall
            for pool, request in asked
            for group in pool.instance_groups
            if (shortfall := self._follow(group, request, readings[group], now))
        ]
        if errors := [error for one in readings.values() for error in one.errors or ()]:
            failure = classify({"items": errors}, names=(record.name,))
            if failure.error_class == "stockout":
                return Suspected(failure.message)
            # The machines are missing for another reason, which GKE will report.
            lasting = failure.error_class not in REPEATABLE
            return Refuted() if lasting and record.evidence_is_inferred else None
        if any(one.errors is None for one in readings.values()):
            return None
        if shortfalls:
            return Suspected(f"Compute lists no error, but {'; '.join(shortfalls)}.", inferred=True)
        delivered = any(one.most_delivered for one in self._groups.values())
        complete = all(_lacks_nothing(pool, request, readings) for pool, request in asked)
        return Refuted() if record.evidence and delivered and complete else None

    def _follow(self, group: str, request: Pool, reading: GroupReading, now: float) -> str | None:
        """Note the group's progress, and say what it lacks if it is overdue."""
        machines, choice = reading.machines, request.choice
        if machines is None:
            return None
        wait = self._patience * (2 if request.cards or tpu_chips(choice.machine_type) else 1)
        delivery = self._groups.get(group, Delivery()).after(machines, now, wait)
        self._groups[group] = delivery
        queued = choice.purchase == "flex_start"
        if queued or delivery.overdue_at is None or now < delivery.overdue_at:
            return None
        # The stockout board reads the zone from these words.
        zone = _zone_of(group)
        return (
            f"{machines.missing} of {machines.wanted} {choice.machine} machines are missing in "
            f"{zone}, and none has come for {format_duration(now - delivery.overdue_at + wait)}"
        )


def still_missing(readings: Mapping[str, GroupReading]) -> str | None:
    """Say which machines never came, if GKE has given up on them and Compute lists no error."""
    shortfalls = [
        f"{one.machines.missing} of {one.machines.wanted} machines are missing in {_zone_of(group)}"
        for group, one in readings.items()
        if one.machines and one.machines.missing
    ]
    if not shortfalls or any(one.errors != [] for one in readings.values()):
        return None
    return f"Compute lists no error, but {'; '.join(shortfalls)}."


def _zone_of(group: str) -> str:
    return group.split("/")[-3]


def _lacks_nothing(pool: GkePool, request: Pool, readings: Mapping[str, GroupReading]) -> bool:
    """GKE may name a pool's groups late, and may leave their target at 0 for a while."""
    counts = [readings[group].machines for group in pool.instance_groups]
    if request.nodes and len(counts) < max(len(request.choice.zones), 1):
        return False
    return all(one and not one.missing and (one.wanted or not request.nodes) for one in counts)

"""Reads a pool's instance groups, of which Compute keeps one in each of the pool's zones."""

from __future__ import annotations

from dataclasses import dataclass

from provisioner.gke.client import CallError, Gke, unexpected_reply
from provisioner.gke.transport import Json


@dataclass(frozen=True)
class Machines:
    """A group's counts. A machine that is being restarted or recreated is in `wanted` alone."""

    wanted: int
    missing: int
    running: int

    @property
    def delivered(self) -> int:
        return max(self.wanted - self.missing, 0)

    @property
    def all_run(self) -> bool:
        return self.running >= self.wanted > 0


@dataclass(frozen=True)
class GroupReading:
    """What Compute says of one group. A part that could not be read is None."""

    machines: Machines | None
    errors: list[Json] | None
    problem: CallError | None = None


def read_group(gke: Gke, group: str) -> GroupReading:
    """Make one call for a group whose machines all run, since its errors are then past ones."""
    machines = problem = None
    try:
        machines = _machines(gke.send("compute.get", group))
    except CallError as error:
        problem = error
    if machines and machines.all_run:
        return GroupReading(machines, [])
    try:
        return GroupReading(machines, gke.instance_errors(group), problem)
    except CallError as error:
        return GroupReading(machines, None, error)


def _machines(group: Json) -> Machines:
    actions = group.get("currentActions")
    if not isinstance(actions, dict):
        raise unexpected_reply()

    def count(holder: Json, *names: str) -> int:
        numbers = [holder.get(name, 0) for name in names]
        if not all(isinstance(number, int) and number >= 0 for number in numbers):
            raise unexpected_reply()
        return int(sum(numbers))

    return Machines(
        wanted=count(group, "targetSize"),
        missing=count(actions, "creating", "creatingWithoutRetries"),
        running=count(actions, "none", "verifying"),
    )

"""Checks that Boskos knows the spec's type of project, without leasing one."""

from __future__ import annotations

from collections.abc import Iterator

from provisioner.doctor.verdict import Verdict, failed, passed, unchecked
from provisioner.engine.world import World
from provisioner.resources.lease.client import BoskosClient, counts_nothing
from provisioner.spec import Boskos

_TIMEOUT = 10.0


def check_boskos(world: World, boskos: Boskos) -> Iterator[Verdict]:
    reply = BoskosClient(world, boskos.url).metric(boskos.type, _TIMEOUT)
    if isinstance(by_state := reply.field("current"), dict):
        yield passed(f"It has {boskos.type}, with {by_state.get('free', 0)} free now.")
    elif counts_nothing(reply):
        yield failed(f"{boskos.url} has no type {boskos.type}.", "Check `type` under `boskos`.")
    elif reply.passing:
        fix = "Run this where the job runs, since Boskos is often inside the CI's cluster."
        yield unchecked(f"{boskos.url}: {reply}.", fix)
    else:
        problem = f"{boskos.url} did not count its {boskos.type} projects ({reply})."
        yield failed(problem, "Check `url` and `type` under `boskos`.")

"""Fills, lists and drains the stocks of spares in a workspace's store."""

from __future__ import annotations

from provisioner.engine.google_time import set_clock
from provisioner.errors import ProvisionError
from provisioner.policy.spares.match import stock_id
from provisioner.results import Cleanup, Stocks
from provisioner.runs.waiting import interrupted, run_and_wait
from provisioner.runs.workspace import Workspace
from provisioner.spec import Spec
from provisioner.state.store import missing_store
from provisioner.workflows.spares import fill, listing
from provisioner.workflows.start import UpOptions


def fill_stock(
    workspace: Workspace, spec: Spec, count: int, max_age: float, *, readiness: bool = True
) -> tuple[Stocks, ProvisionError | None]:
    """Return the stock as `fill` leaves it, and the first failure if a spare has had one."""
    fill.check_request(spec, count, max_age)
    world, options = workspace.world, UpOptions(readiness=readiness, artifacts=workspace.artifacts)

    def work() -> tuple[Stocks, ProvisionError | None]:
        projects = workspace.projects_of(spec)
        world.transport().authenticate()
        set_clock(world, spec.timing.poll, world.runtime.now() + spec.timeout)
        name, errors = fill.fill(world, spec, projects, count, max_age, options)
        if world.cancellation.requested:
            stay = "What was ordered stays in stock, and `provision spares drain` deletes it."
            raise ProvisionError(f"{interrupted()} {stay}", "interrupted")
        for further in list(dict.fromkeys(map(str, errors)))[1:]:
            world.say("warning", further)
        return listing.list_stocks(world, name.__eq__), errors[0] if errors else None

    return run_and_wait(workspace, work)


def list_stocks(workspace: Workspace) -> Stocks:
    def work() -> Stocks:
        found = listing.list_stocks(world := workspace.world)
        if not (found.stocks or found.problems) and (missing := missing_store(world.store)):
            world.say("warning", missing)
        return found

    return run_and_wait(workspace, work)


def drain_stocks(
    workspace: Workspace, spec: Spec | None, *, wait: bool = True, timeout: float
) -> Cleanup:
    world = workspace.world

    def work() -> Cleanup:
        name = None
        if spec:
            name = stock_id(spec, projects := workspace.projects_of(spec), world.endpoint)
            for line in listing.other_stocks(world, spec, projects, "this leaves"):
                world.say("notice", line)
        cleanup = fill.drain(world, name, "gone" if wait else "now", timeout)
        missing = cleanup == Cleanup() and missing_store(world.store)
        return Cleanup(problems=(missing,)) if missing else cleanup

    return run_and_wait(workspace, work)

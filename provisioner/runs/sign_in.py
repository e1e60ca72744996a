"""Gets a session its token and its projects, and keeps the token fresh."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.runs.workspace import Workspace
from provisioner.spec import Spec, lint

_CHECK_EVERY = 20.0


def sign_in(workspace: Workspace, spec: Spec) -> dict[str, str]:
    """Get a token, say as whom and with what warnings, and return each profile's project."""
    world, projects = workspace.world, workspace.projects_of(spec)
    world.transport().authenticate()
    who = f" as {world.identity.principal}" if world.identity.principal else ""
    named = "from Boskos" if spec.boskos else ", ".join(sorted(set(projects.values())))
    world.say("started", f"project {named}{who}")
    for notice in spec.notices:
        world.say("notice", notice)
    for finding in lint(spec):
        world.say("warning", f"{finding.message} [{finding.id}]")
    return projects


def keep_token_fresh(world: World) -> Callable[[], None] | None:
    """Renew the token ahead of time, since a signal leaves none. Return how to stop that."""

    def renew() -> None:
        with contextlib.suppress(ProvisionError):
            world.identity.token(lasting=3 * _CHECK_EVERY)

    return None if world.identity.anonymous else world.runtime.repeat(renew, _CHECK_EVERY)

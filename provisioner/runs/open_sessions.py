"""The sessions that this process has made through the Python API, so that none is forgotten."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from dataclasses import dataclass
from typing import Any

import psutil

from provisioner.errors import ProvisionError, UsageError
from provisioner.results import CleanupError, Run
from provisioner.runs.session import Session
from provisioner.spec import Spec


@dataclass(frozen=True)
class Origin:
    """What `down` needs beside a run's id."""

    settings: dict[str, Any]
    spec: Spec | None


# By a run's id and then its store, since each store may have a run of that id.
_origins: dict[str, dict[str, Origin]] = {}
_open: dict[Session, None] = {}
_IMPORTED_BY = os.getpid()

# A forked child must not delete its parent's clusters when it leaves a block or exits.
os.register_at_fork(after_in_child=_open.clear)


def bring_up(session: Session) -> Run:
    """Run the session's Up. Unless `close` comes first, it is closed when the process exits."""
    _open[session] = None
    try:
        return session.up()
    except BaseException:
        # A failed Up has rolled back, but Ctrl-C may come just as the clusters are handed over.
        cancel(session)
        raise
    finally:
        if run := session.run:
            settings = session.workspace.settings()
            _origins.setdefault(run.id, {})[settings["state"]] = Origin(settings, session.spec)


def close(session: Session, *, failed: bool = False) -> None:
    if session in _open:
        try:
            session.close(failed=failed)
        except CleanupError as error:
            # At exit, or after an error of the caller's own, nothing else would say this.
            session.workspace.world.say("warning", str(error))
            session.workspace.wait_for_events()
            raise
        finally:
            _open.pop(session, None)


def cancel(session: Session) -> None:
    """Close within the few seconds that a signal leaves, and raise nothing."""
    session.workspace.cancellation.request()
    with contextlib.suppress(ProvisionError):
        close(session)


def origin_of(run_id: str, store: str | None) -> Origin:
    """Return how this process made the run. `store` is the location that the caller named."""
    origins = _origins.get(run_id, {})
    if store:
        return origins.get(store, Origin({}, None))
    live = [location for location in origins if sessions_of(run_id, location)]
    if len(live) > 1:
        raise UsageError(f"Run {run_id} is up in {' and in '.join(live)}. Pass `state`.")
    return origins[(live or [*origins])[-1]] if origins else Origin({}, None)


def sessions_of(run_id: str, store: str) -> list[Session]:
    ours = (session for session in tuple(_open) if session.workspace.world.store.location == store)
    return [session for session in ours if (run := session.run) and run.id == run_id]


def end_earlier_cleanup(update: Session, run_id: str | None) -> None:
    """End the cleanup of this process's earlier `up` of the run, which holds it meanwhile."""
    store = update.workspace.world.store.location
    for session in (one for one in tuple(_open) if one.is_of_up and one.was_handed_over):
        run, same_file = session.run, update.spec_file and session.spec_file == update.spec_file
        meant = run and run.id == run_id if run_id else same_file
        if meant and session.workspace.world.store.location == store:
            session.end_cleanup()
            close(session)


def may_exit_without_notice() -> bool:
    """Whether this is a child process, which usually ends without running `atexit` functions."""
    multiprocessing = sys.modules.get("multiprocessing")
    started_by_it = multiprocessing is not None and multiprocessing.parent_process() is not None
    return started_by_it or os.getpid() != _IMPORTED_BY or _same_command_as_parent()


def _same_command_as_parent() -> bool:
    """This shows a fork that came before the import of this module."""
    try:
        return psutil.Process(os.getppid()).cmdline() == psutil.Process().cmdline()
    except psutil.Error:
        return False


def abandon(endpoint: str) -> None:
    """Stop all work at an endpoint that is about to vanish, along with its clusters."""
    for session in tuple(_open):
        if session.workspace.identity.endpoint == endpoint:
            session.keep = "always"
            session.end_cleanup()
            cancel(session)


@atexit.register
def _close_all() -> None:
    """Send the deletes of redundant clusters, and of blocks that were entered but never left."""
    try:
        for session in sorted(_open, key=lambda session: session.keep == "always"):
            with contextlib.suppress(ProvisionError):
                close(session)
    except KeyboardInterrupt:
        for session in tuple(_open):
            cancel(session)

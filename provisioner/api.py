"""The Python API. It prints nothing, logs to `provisioner`, and may be used from any thread."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, get_args

from provisioner import health
from provisioner.durations import parse_duration
from provisioner.errors import ProvisionError, UsageError
from provisioner.files import absolute
from provisioner.results import Cleanup, CleanupError, Cluster, Event, Run, Stocks, kubeconfig_of
from provisioner.runs import open_sessions, operations, spares
from provisioner.runs.session import Keep, Session, SpecSource, UpOptions
from provisioner.runs.signals import Response, responding
from provisioner.runs.waiting import is_cancellation
from provisioner.runs.workspace import (
    StrPath,
    Workspace,
    check_project,
    log,
    named_run,
    store_location,
)
from provisioner.spec import load_spec

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Options(TypedDict, total=False):
    """They mean what the command's options of the same names mean, and have the same defaults."""

    state: StrPath | None
    endpoint: str | None
    project: str | None
    token_command: str | None
    artifacts: StrPath | None
    on_event: Callable[[Event], object] | None


def up(
    spec: SpecSource,
    *,
    run_id: str | None = None,
    kubeconfig: StrPath | None = None,
    readiness: bool = True,
    keep_on_failure: bool = False,
    update: bool = False,
    **options: Unpack[Options],
) -> Run:
    """Create the spec's clusters, and return as soon as they are ready.

    Redundant clusters are deleted in the background. The others stay until `down`.
    With `update`, bring the pools of a run that is ready to the spec instead.
    """
    # A child process may end at any moment after this returns, so it does its cleanup first.
    in_background = not open_sessions.may_exit_without_notice()
    path = absolute(kubeconfig) if kubeconfig else None
    how = UpOptions(keep_on_failure, False, readiness, in_background, path, update=update)
    session = Session(_workspace(options), spec, how, run_id=run_id)
    if update:
        open_sessions.end_earlier_cleanup(session, run_id)
    with _cancelled_by_signals(session):
        return open_sessions.bring_up(session)


@contextlib.contextmanager
def clusters(
    spec: SpecSource,
    *,
    run_id: str | None = None,
    kubeconfig: StrPath | None = None,
    readiness: bool = True,
    keep: Keep = "never",
    **options: Unpack[Options],
) -> Iterator[Run]:
    """Bring the spec's clusters up for the block, and take them down however it ends."""
    if keep not in get_args(Keep):
        raise UsageError(f"keep is {keep!r}. It must be one of {', '.join(get_args(Keep))}.")
    how = UpOptions(readiness=readiness, kubeconfig=absolute(kubeconfig) if kubeconfig else None)
    session = Session(_workspace(options), spec, how, run_id=run_id, keep=keep)
    with _cancelled_by_signals(session):
        run = open_sessions.bring_up(session)
        try:
            yield run
        except BaseException as error:
            if is_cancellation(error):
                open_sessions.cancel(session)
            passed = isinstance(error, GeneratorExit | SystemExit) and not getattr(error, "code", 0)
            # The block's own exception matters more than the cleanup's, which is logged.
            with contextlib.suppress(ProvisionError):
                open_sessions.close(session, failed=not passed)
            raise
        open_sessions.close(session)


def down(
    run_id: str,
    *,
    profile: str | None = None,
    spec: SpecSource | None = None,
    wait: bool = True,
    timeout: float | str = "45m",
    **options: Unpack[Options],
) -> Cleanup:
    """Delete a run's clusters and confirm it, or raise CleanupError.

    A run that this process brought up needs no options: it is found where it was made.
    """
    if not isinstance(run_id, str):
        raise UsageError(f"down takes a run's id, such as `run.id`, not {type(run_id).__name__}.")
    named_run(run_id)
    state = options.get("state")
    origin = open_sessions.origin_of(run_id, store_location(state) if state else None)
    workspace, limit = _workspace(options, origin.settings), _seconds("timeout", timeout)
    loaded = origin.spec if spec is None else load_spec(spec)
    store = workspace.world.store.location
    sessions = open_sessions.sessions_of(run_id, store) if profile is None else []
    for session in sessions:
        session.end_cleanup()
    cleanup = _checked(
        operations.down_runs(
            workspace, run_id, profile=profile, spec=loaded, wait=wait, timeout=limit
        )
        or Cleanup()
    )
    for session in sessions:
        session.keep = "always"
        open_sessions.close(session)
    return cleanup


def janitor(
    *,
    scan: str | Sequence[str] = (),
    dry_run: bool = False,
    wait: bool = True,
    timeout: float | str = "45m",
    **options: Unpack[Options],
) -> Cleanup:
    """Delete what is pending or expired. At the end, raise CleanupError if any is left."""
    workspace, limit = _workspace(options), _seconds("timeout", timeout)
    projects = [check_project(name, "scan") for name in ([scan] if isinstance(scan, str) else scan)]
    return _checked(
        operations.sweep(workspace, scan=projects, dry_run=dry_run, wait=wait, timeout=limit)
    )


def fill_spares(
    spec: SpecSource,
    *,
    count: int,
    max_age: float | str = "4h",
    readiness: bool = True,
    **options: Unpack[Options],
) -> Stocks:
    """Keep `count` spares of the spec, and return once they are ready. Idle spares are billed."""
    workspace, age = _workspace(options), _seconds("max_age", max_age)
    found, error = spares.fill_stock(workspace, load_spec(spec), count, age, readiness=readiness)
    if error:
        raise error
    return found


def list_spares(**options: Unpack[Options]) -> Stocks:
    """Return the state store's stocks, with their spares as GKE has them now."""
    return spares.list_stocks(_workspace(options))


def drain_spares(
    spec: SpecSource | None = None,
    *,
    wait: bool = True,
    timeout: float | str = "45m",
    **options: Unpack[Options],
) -> Cleanup:
    """Delete the unclaimed spares of the spec, or of every stock, or raise CleanupError."""
    workspace, limit = _workspace(options), _seconds("timeout", timeout)
    loaded = None if spec is None else load_spec(spec)
    return _checked(spares.drain_stocks(workspace, loaded, wait=wait, timeout=limit))


def wait(
    kubeconfig: StrPath | Cluster | None = None,
    *,
    context: str | None = None,
    namespace: str | Sequence[str] = (),
    selector: str | None = None,
    timeout: float | str = "10m",
    poll: float | str = "1s",
) -> None:
    """Return once the cluster's nodes and workloads are ready, or raise NotReadyError."""
    if isinstance(kubeconfig, Cluster):
        context, kubeconfig = kubeconfig.context, kubeconfig_of(kubeconfig)
    expectation = health.Expectation(namespace, selector)
    limit, pause = _seconds("timeout", timeout), _seconds("poll", poll)
    health.await_context(kubeconfig, context, expectation, limit, pause, log.info, log.warning)


def _workspace(options: Options, defaults: Mapping[str, Any] | None = None) -> Workspace:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {name: value for name, value in options.items() if value is not None}
    settings: dict[str, Any] = {**(defaults or {}), **given}
    return Workspace(**settings)


def _cancelled_by_signals(session: Session) -> contextlib.AbstractContextManager[None]:
    return responding(
        Response("library", session.workspace.cancellation, partial(open_sessions.cancel, session))
    )


def _checked(cleanup: Cleanup) -> Cleanup:
    if not cleanup.ok:
        raise CleanupError(cleanup)
    return cleanup


def _seconds(name: str, value: float | str) -> float:
    try:
        return parse_duration(value if isinstance(value, str) else f"{value:f}s")
    except (ValueError, TypeError):
        raise UsageError(f"{name} is {value!r}. Give seconds, or text such as '10m'.") from None

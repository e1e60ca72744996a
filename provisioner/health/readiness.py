"""Surveys a cluster until it is steadily healthy, cannot recover, or has used up its time."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from provisioner.health.checks.expectation import Expectation
from provisioner.health.checks.survey import Survey
from provisioner.health.client.kube import Kube
from provisioner.health.verdict import GRACE_SECONDS, SurveyHistory

STEADY_POLLS = 3
# Faults that rarely go away, such as a refusal or a crash loop, end the wait after this many polls.
GIVE_UP_POLLS = 12
_SINGLE_SURVEY_SECONDS = 30.0
# A credential plugin gets this long to start and answer, however short the timeout is.
_SHORTEST_LOGIN_SECONDS = 3.0

STILL_RECONCILING = (
    "the cluster is healthy, but GKE is still running an operation on it. Until that ends, its"
    " nodes or its API server may restart, and GKE may refuse to change or delete it."
)


def await_ready(
    kube: Kube,
    expectation: Expectation,
    *,
    timeout: float,
    poll: float,
    passes: int = STEADY_POLLS,
    calm_passes: int | None = None,
    sleep: Callable[[float], None] = time.sleep,
    clock: Callable[[], float] = time.monotonic,
    is_reconciling: Callable[[], bool] | None = None,
    wait_for_gke_until: float | None = math.inf,
    on_progress: Callable[[str], None] = lambda line: None,
    on_warning: Callable[[str], None] | None = None,
    started: float | None = None,
) -> None:
    """Return once `passes` surveys in a row meet the expectation, or raise `NotReadyError`.

    The error's class is `bringup` where the cluster is at fault, `network` or `permission` where
    this machine is, and `invalid` where the nodes differ from the spec. A zero `timeout` means
    one survey. It counts from `started`, where the caller has spent some of it on logging in.

    With `calm_passes`, so many surveys half a poll apart are enough, as long as no pod has ever
    restarted and nothing that was healthy has relapsed.

    `is_reconciling` asks GKE whether it is running an operation on the cluster. A healthy cluster
    waits for that to end, but only gets a warning at the timeout or at `wait_for_gke_until`.
    If that is None, it neither waits nor warns. Warnings go to `on_warning`, or else to
    `on_progress`.
    """
    end = (clock() if started is None else started) + timeout
    survey_end = end + (GRACE_SECONDS if timeout else _SINGLE_SURVEY_SECONDS)
    kube = replace(kube, clock=clock, deadline=survey_end + GRACE_SECONDS)
    history = SurveyHistory(
        kube, timeout, GIVE_UP_POLLS * poll, passes, is_reconciling, calm_passes
    )
    shown = None
    while True:
        history.add(Survey(replace(kube, deadline=survey_end), expectation, history.restarts))
        out_of_time = clock() >= end
        if history.is_ready(out_of_time=out_of_time) and (
            out_of_time
            or wait_for_gke_until is None
            or not history.ask_gke()
            or clock() >= wait_for_gke_until
        ):
            break
        if (line := history.progress()) != shown:
            on_progress(shown := line)
        sleep(max(min(poll / 2 if history.is_calm() else poll, end - clock()), 0))
    warn = on_warning or on_progress
    if history.warning:
        warn(history.warning)
    if history.reconciling and wait_for_gke_until is not None:
        warn(STILL_RECONCILING)


def await_context(
    kubeconfig: str | os.PathLike[str] | None,
    context: str | None,
    expectation: Expectation,
    timeout: float,
    poll: float,
    on_progress: Callable[[str], None],
    on_warning: Callable[[str], None] | None = None,
) -> None:
    """Log in to a kubeconfig's context and wait for its cluster, both within `timeout`."""
    wait = partial(await_ready, timeout=timeout, poll=poll, started=time.monotonic())
    login = max(timeout or _SINGLE_SURVEY_SECONDS, _SHORTEST_LOGIN_SECONDS)
    with Kube.from_kubeconfig(kubeconfig, context, login) as kube:
        wait(kube, expectation, on_progress=on_progress, on_warning=on_warning)

"""Decides from the surveys of one wait whether to pass, to fail or to go on waiting."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from provisioner.durations import format_duration
from provisioner.errors import NotReadyError, ProvisionError
from provisioner.health.checks.problems import Outlook, Problem, Ref
from provisioner.health.checks.survey import Survey
from provisioner.health.client.kube import Kube
from provisioner.health.client.transport import KubeError
from provisioner.health.diagnostics.messages import PROGRESS_WIDTH, failure_message, progress_line
from provisioner.health.redaction import one_line
from provisioner.text import counted

# Once the API server has failed this many polls in a row, what it last showed is out of date.
_STALE_AFTER_POLLS = 3
# The last survey gets this long after the timeout, and so do the logs that explain a failure.
GRACE_SECONDS = 1.0

_NO_CONNECTION = ("unreachable", "untrusted", "credentials")
_ADVICE = {
    "unreachable": (
        "Check that the cluster exists and that this machine may reach it: a private endpoint,"
        " authorized networks, a firewall or a proxy can each be in the way."
    ),
    "untrusted": "Check the cluster's CA certificate, and whether a proxy intercepts TLS.",
    "credentials": "Check that the credentials still work.",
    "denied": (
        "Check that the credentials are current, and grant their principal"
        " roles/container.developer (outside GKE: get and list on nodes, namespaces,"
        " service accounts, pods and their logs, events and workloads)."
    ),
}


@dataclass
class SurveyHistory:
    """What the surveys of one wait add up to. Times are readings of `kube.clock`."""

    kube: Kube
    timeout: float
    give_up_after: float
    passes: int
    is_reconciling: Callable[[], bool] | None
    calm_passes: int | None = None
    polls: int = 0
    failed_polls: int = 0
    healthy_polls: int = 0
    connected: bool = False
    # This is GKE's latest answer.
    reconciling: bool = False
    # These describe the latest survey, if it failed.
    error: KubeError | None = None
    error_since: float = 0.0
    # These describe the latest survey that finished.
    last_answered_poll: int = 0
    survey_seconds: float = 0.0
    problems: Sequence[Problem] = ()
    warning: str | None = None
    restarts: Mapping[Ref, int] = field(default_factory=dict)
    stuck_since: Mapping[Ref, float] = field(default_factory=dict)
    # These problems appeared after the cluster had last been healthy.
    relapse: Sequence[Problem] = ()

    def add(self, survey: Survey) -> None:
        now = self.kube.clock()
        try:
            survey.take()
        except KubeError as error:
            # A survey that the deadline left too little time for says nothing about the server.
            cut_short = self.kube.clock() >= survey.kube.deadline
            began_late = survey.kube.deadline - now <= 2 * (self.survey_seconds + GRACE_SECONDS)
            if not (cut_short and (self.error or (self.polls and began_late))):
                self._record_error(error, now, survey.answered)
            return
        self.polls += 1
        self.error, self.connected = None, True
        self.last_answered_poll, self.survey_seconds = self.polls, self.kube.clock() - now
        self.problems, self.warning, self.restarts = (
            survey.problems,
            survey.warning,
            survey.restarts,
        )
        # A crash loop passes through other states, so only a recovery resets its time.
        self.stuck_since = {
            problem.ref: self.stuck_since.get(problem.ref, now)
            for problem in self.problems
            if problem.outlook == Outlook.STUCK or problem.ref in self.stuck_since
        }
        if self.problems and self.healthy_polls:
            self.relapse = self.problems
        self.healthy_polls = 0 if self.problems else self.healthy_polls + 1

    def _record_error(self, error: KubeError, now: float, answered: bool) -> None:
        self.polls += 1
        self.failed_polls += 1
        self.connected |= answered or error.fault not in _NO_CONNECTION
        taken_away_by_gke = error.fault == "unreachable" and self.ask_gke()
        if taken_away_by_gke or not self.error or self.error.fault != error.fault:
            self.error_since = now
        self.error = error

    def ask_gke(self) -> bool:
        """Return whether GKE is reconciling. While it cannot be asked, its last answer stands."""
        if self.is_reconciling:
            with suppress(ProvisionError):
                self.reconciling = self.is_reconciling()
        return self.reconciling

    def is_ready(self, *, out_of_time: bool) -> bool:
        """Return whether the cluster is ready. Raise once there is no point in waiting."""
        now = self.kube.clock()
        if self.error:
            # Unless GKE says otherwise, a server that takes no connection may still be starting.
            may_start = self.error.fault == "unreachable" and not self.is_reconciling
            if out_of_time or (now - self.error_since >= self.give_up_after and not may_start):
                self._raise_if_this_machine_is_at_fault(self.error)
        elif lost := self._lasting_problems(now):
            others = len(self.problems) - len(lost)
            notes = [f"Still waiting for {counted(others, 'other')}."] if others else []
            raise self._failure("cannot become ready", lost, notes)
        elif self.healthy_polls >= self._passes_needed() and not self.problems:
            return True
        if not out_of_time:
            return False
        after = f"after {format_duration(self.timeout)}"
        # Problems that were seen before the API server fell silent may have gone since.
        if self.problems and self.polls - self.last_answered_poll < _STALE_AFTER_POLLS:
            raise self._failure(f"not ready {after}", self.problems)
        if self.error:
            cause = "GKE is still reconciling the cluster, and " if self.reconciling else ""
            raise NotReadyError(f"not ready {after}: {cause}{self._api_trouble()}")
        if self.relapse:
            raise self._failure(f"healthy now but not steady {after}", self.relapse)
        return True

    def is_calm(self) -> bool:
        """Whether a shorter watch will do. A restart count tells of the pod's whole life."""
        troubled = self.failed_polls or self.relapse or any(self.restarts.values())
        return self.calm_passes is not None and not (troubled or self.reconciling)

    def _passes_needed(self) -> int:
        if self.calm_passes is None or not self.is_calm():
            return self.passes
        # A problem that has only just gone needs a second look.
        return max(self.calm_passes, 2 if self.polls > self.healthy_polls else 1)

    def progress(self) -> str:
        if self.reconciling and self.error and self.error.fault == "unreachable":
            return "waiting for the API server: GKE is reconciling the cluster"
        if self.error:
            return f"waiting for the API server: {one_line(self.error, limit=PROGRESS_WIDTH)}"
        if self.reconciling and not self.problems:
            return "healthy; waiting for GKE to finish an operation on the cluster"
        return progress_line(self.problems)

    def _lasting_problems(self, now: float) -> list[Problem]:
        """Return the problems that more waiting would not mend."""
        hopeless = [each for each in self.problems if each.outlook == Outlook.HOPELESS]
        stuck = [
            each
            for each in self.problems
            if each.outlook == Outlook.STUCK
            and now - self.stuck_since[each.ref] >= self.give_up_after
        ]
        # An upgrade or a repair adds nodes and disturbs pods for as long as it runs.
        return hopeless if stuck and not hopeless and self.ask_gke() else hopeless + stuck

    def _raise_if_this_machine_is_at_fault(self, error: KubeError) -> None:
        server, advice = self.kube.server, _ADVICE.get(error.fault)
        if error.fault in ("denied", "credentials"):
            raise NotReadyError(f"no access to {server}: {error}. {advice}", "permission")
        if not self.connected and not self.reconciling:
            if "refused" in str(error).lower():
                advice = "Nothing listens there. Check that the cluster is running at that address."
            raise NotReadyError(f"cannot connect to {server}: {error}. {advice}", "network")

    def _failure(
        self, verdict: str, problems: Sequence[Problem], notes: Sequence[str] = ()
    ) -> NotReadyError:
        if mismatches := [problem for problem in problems if problem.mismatch]:
            message = failure_message(self.kube, "differs from the spec", mismatches)
            return NotReadyError(message, "invalid")
        if self.failed_polls:
            notes = [*notes, f"Also, {self._api_trouble()}"]
        return NotReadyError(failure_message(self.kube, verdict, problems, notes))

    def _api_trouble(self) -> str:
        latest = f", the last with: {self.error}" if self.error else "."
        return f"the API server failed {self.failed_polls} of {counted(self.polls, 'poll')}{latest}"

"""`retry_for`: a group that has found every choice empty pauses, and then tries them again."""

from __future__ import annotations

import math
from dataclasses import replace

from provisioner.errors import Failure
from provisioner.policy.failover.groups import Group
from provisioner.state.records import Pause, RunRecord

POLLS_PER_PAUSE = 24


def may_go_round(run: RunRecord, group: Group, failure: Failure | None, now: float) -> bool:
    """Whether the choice that failed like this may be tried in a later round."""
    empty = failure is not None and failure.error_class == "stockout" and group.retries(failure)
    return empty and now < _last_round_ends(run, group)


def in_current_round(run: RunRecord, group: Group, now: float) -> Group:
    """Return the group with `round_began` set, unless it is pausing or `retry_for` has passed."""
    going = now < _last_round_ends(run, group) and not is_pausing(run, group, now)
    began = _pause_ends(run, group) if going else -math.inf
    return group if began == group.round_began else replace(group, round_began=began)


def is_pausing(run: RunRecord, group: Group, now: float) -> bool:
    return now < _pause_ends(run, group)


def pause(run: RunRecord, group: Group, now: float) -> RunRecord:
    new = Pause(group.contexts, now + POLLS_PER_PAUSE * run.timing.poll)
    return replace(run, pauses=(*(one for one in run.pauses if one.group != new.group), new))


def _pause_ends(run: RunRecord, group: Group) -> float:
    return next((one.until for one in run.pauses if one.group == group.contexts), -math.inf)


def _last_round_ends(run: RunRecord, group: Group) -> float:
    return run.started_at + (group.profile.retry_for or -math.inf)

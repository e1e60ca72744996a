"""Never one that is in use. Most of these put back a fault that the product once had."""

from tests.guarantees.breaks import HARMS, SIMULATION, SWEEP, Break

_CHECK = "    failure = _check_and_hand_over(world, spec, started, options)\n"
_OVERWRITE = """    from dataclasses import replace
    started.ledger.update(lambda stored: replace(stored, state="creating"))
"""

_BREAKS = [
    (
        "a repeated up does not roll back",
        "policy/outcomes.py",
        'if run.state not in ("creating", "ready"):\n        return run\n',
        'if run.state not in ("creating", "ready"):\n        return run\n'
        '    if run.state == "ready":\n'
        '        return roll_back(replace(run, state="creating"), ending, 0)\n',
    ),
    (
        "`creating` never overwrites `ready`",
        "workflows/up/check_again.py",
        _CHECK,
        _OVERWRITE + _CHECK,
    ),
    (
        "a holder that is cut off does not roll back from memory",
        "workflows/up/giving_up.py",
        'run.state == "creating" and self.may_decide() and not may_be_in_use',
        'run.state == "creating"',
    ),
]

BREAKS = [
    *(Break(*one, tests) for one in _BREAKS for tests in (HARMS, SIMULATION)),
    Break(
        "a bare down leaves a live session's run",
        "runs/which_run.py",
        "if workspace.pointers.owned(pointer.run_id):",
        "if False:",
        f"{SWEEP}::test_a_bare_down_leaves_the_run_of_a_live_session",
    ),
    Break(
        "a pointer does not lead to a later run of its id",
        "state/pointers.py",
        "run.started_at <= self.written_at",
        "True",
        "tests/cli/test_which_run.py",
    ),
    Break(
        "by label, a pointer leads only to its own run's tokens",
        "resources/by_label.py",
        'token.endswith(token_endings or "")',
        "True",
        "tests/runs/test_same_id.py",
    ),
    Break(
        "an extend outlasts the relabel of one that was killed",
        "resources/cluster/relabel.py",
        "if other.updates(change.record.name) and",
        "if False and",
        "tests/workflows/test_extend.py",
    ),
    Break(
        "the clock is set by Google's replies",
        "clock.py",
        "if not least <= self._google_offset <= most:",
        "if False:",
        "tests/faults/test_wrong_clocks.py",
    ),
    Break(
        "the janitor learns Google's time first",
        "runs/operations.py",
        "if scan or _may_have_open_runs(world):",
        "if False:",
        "tests/faults/test_wrong_clocks.py",
    ),
]

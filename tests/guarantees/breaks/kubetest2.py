"""Safeguards that keep a `--down` in a call of its own away from another job's clusters."""

from tests.guarantees.breaks import Break

_TESTS = "tests/kubetest2/test_earlier.py"
_LOCATION = f"{_TESTS}::test_without_a_ledger_only_the_run_in_the_named_location_goes"

BREAKS = [
    Break(
        "without a ledger, kubetest2's down keeps to the locations that it names",
        "kubetest2/earlier.py",
        "self._names_any_of([one.location]) and (not names or one.name in names)",
        "True",
        _LOCATION,
    ),
    Break(
        "the run that fits is the only one of its id that goes",
        "runs/find_runs.py",
        "if endings:",
        "if False:",
        _LOCATION,
    ),
    Break(
        "of two runs that fit, neither goes",
        "kubetest2/earlier.py",
        "len(fitting) > 1",
        "False",
        f"{_TESTS}::test_two_runs_that_fit_are_both_left_unless_a_pointer_tells_them_apart",
    ),
    Break(
        "of two runs with a cluster of that name, neither goes",
        "kubetest2/earlier.py",
        "len({one.run_id for one in running}) > 1",
        "False",
        f"{_TESTS}::test_a_name_that_two_legs_use_needs_its_location",
    ),
    Break(
        "a name leads only to a cluster of the same owner",
        "kubetest2/earlier.py",
        "one.owner == self._workspace.world.owner",
        "True",
        f"{_TESTS}::test_a_named_cluster_of_another_job_is_left_and_fails_the_call",
    ),
]

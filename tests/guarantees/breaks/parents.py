"""The safeguards of resources that have a parent, and of attempts that are closed."""

from tests.guarantees.breaks import Break

TESTS = "tests/engine/test_parents.py"

BREAKS = [
    Break(
        "A child is left to its parent's delete",
        "engine/loop.py",
        "due = blocks or not self._should_delete(run, parent, now)",
        "pass",
        f"{TESTS}::test_a_child_stays_while_its_parents_label_has_not_expired",
    ),
    Break(
        "A closed attempt gets no send",
        "policy/sends.py",
        " or not serves_an_open_attempt(run, record)",
        "",
        f"{TESTS}::test_nothing_is_sent_for_a_run_that_has_ended_or_a_closed_attempt",
    ),
]

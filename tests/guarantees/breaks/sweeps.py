"""An Up's sweep and a janitor's rollback take only what nobody can be using."""

from tests.guarantees.breaks import Break

SWEEP, SWEEP_TESTS = "workflows/background_sweep.py", "tests/workflows/test_background_sweep.py"
ROLLBACK, ROLLBACK_TESTS = "workflows/abandoned.py", "tests/workflows/test_abandoned.py"


def _sweep(safeguard, old, new):
    return Break(f"sweep: {safeguard}", SWEEP, old, new, SWEEP_TESTS)


BREAKS = [
    _sweep("the owner", "one.labels.get(labels.OWNER) == world.owner", "True"),
    _sweep("the owner of each cluster", "record.token in self._owned and run", "run"),
    _sweep("the owner of a network", "part.owner == world.owner if", "True if"),
    _sweep("a ledger's later expiry", "return not ledger or all(", "return True or all("),
    _sweep(
        "an unread ledger",
        '{ledger}")\n            return False',
        '{ledger}")\n            return True',
    ),
    _sweep(
        "its own run",
        "self._own if run_id == self._own.run.id",
        "None if run_id == self._own.run.id",
    ),
    _sweep("a leased project", "if not own.run.lease:", "if True:"),
    Break(
        "rollback: kept", "policy/outcomes.py", " and not run.keep_on_failure", "", ROLLBACK_TESTS
    ),
    Break("rollback: kept since", ROLLBACK, " and not stored.keep_on_failure", "", ROLLBACK_TESTS),
    Break(
        "rollback: the hold",
        ROLLBACK,
        "    except HeldError:\n        return None",
        "    except HeldError:\n        return edit",
        ROLLBACK_TESTS,
    ),
    Break(
        "rollback: handed over",
        ROLLBACK,
        "if not may_be_rolled_back(latest):",
        "if False:",
        ROLLBACK_TESTS,
    ),
]

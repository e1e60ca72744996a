"""Nothing else delays a delete, and a leak is bounded."""

from tests.guarantees.breaks import KILLS, SWEEP, Break

_SESSION = f"{SWEEP}::test_a_session_whose_store_hangs_during_its_tests_still_deletes_at_once"

BREAKS = [
    Break(
        "of two signals together, one is handled",
        "runs/signals.py",
        "if not interrupts_the_handler:",
        "if len(_arrived) == 1:",
        "tests/runs/test_signal_order.py",
    ),
    Break(
        "a new pointer is not pruned by its id's old ledger",
        "runs/pointers.py",
        "ledger is None or ledger.run.started_at < pointer.started_at",
        "ledger is None",
        f"{KILLS}[up is pruned beside]",
    ),
    Break(
        "a new pointer is not pruned in place of the old one",
        "state/pointers.py",
        "pointer in self.read() and not",
        "not",
        f"{KILLS}[up overtakes a pruning]",
    ),
    Break(
        "down in one store does not close a block of another",
        "runs/open_sessions.py",
        "if session.workspace.world.store.location == store)",
        ")",
        "tests/runs/test_same_id.py",
    ),
    Break(
        "after a signal, deletes do not wait for the store",
        "engine/writer.py",
        "_LONGEST_WAIT, _WAIT_AFTER_A_SIGNAL = 1.5, 0.1",
        "_LONGEST_WAIT, _WAIT_AFTER_A_SIGNAL = 60, 60",
        f"{_SESSION}[True]",
    ),
    Break(
        "at a session's end, deletes do not wait for the store",
        "engine/writer.py",
        "_LONGEST_WAIT, _WAIT_AFTER_A_SIGNAL = 1.5, 0.1",
        "_LONGEST_WAIT, _WAIT_AFTER_A_SIGNAL = 60, 0.1",
        _SESSION,
    ),
    Break(
        "a closed session takes its run down",
        "runs/session.py",
        'self.kept = self.keep == "always" or',
        "self.kept = True or",
        _SESSION,
    ),
    Break(
        "a holder that is cut off ends",
        "engine/loop.py",
        "() if assume is _unchanged else self._narrated",
        "()",
        f"{SWEEP}::test_an_up_that_is_cut_off_around_its_hand_over_ends",
    ),
]

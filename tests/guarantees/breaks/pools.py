"""The safeguards of pools that are created on their own, and of missing machines as evidence."""

from tests.guarantees.breaks import Break

TESTS = "tests/guarantees/pools/test_pools.py"
SEEDS = f"{TESTS}::test_more_seeds_break_no_promise_and_meet_each_kind_of_trouble"

BREAKS = [
    Break(
        "A pool is proven ours by its own token",
        "resources/pool/kind.py",
        "token=pool.labels.get(labels.TOKEN),",
        "token=record.token,",
        SEEDS,
    ),
    Break(
        "A pool moves on only after an error that allows it",
        "policy/failover/pool_tries.py",
        "moves_on = self.group.retries(failure) or self.may_repeat(record)",
        "moves_on = True",
        SEEDS,
    ),
    Break(
        "The winner's rivals are deleted",
        "policy/failover/next_pool_try.py",
        "if one is not pool.winner and one.wanted}",
        "if False}",
        SEEDS,
    ),
    Break(
        "The next choice waits for a sign of a stockout",
        "policy/failover/next_pool_try.py",
        "if not group.may_start_beside([one.started_at for one in unsuspected], now):",
        "if False:",
        SEEDS,
    ),
    Break(
        "A pool is checked before it wins",
        "policy/up.py",
        "ready_unchecked_pools(run, snapshot.unchecked, now)",
        "ready_unchecked_pools(run, {one.name for one in run.profiles}, now)",
        "tests/resources/readiness/test_pools.py",
    ),
    Break(
        "A claimed spare has the job's labels before a pool can block them",
        "policy/sends.py",
        " or busy.intersection(record.prerequisites):",
        ":",
        "tests/workflows/spares/test_pools.py",
    ),
]

"""The safeguards of `up --update`."""

from tests.guarantees.breaks import Break

CHANGES, FAILURES = (f"tests/workflows/update/test_{name}.py" for name in ("changes", "failures"))

BREAKS = [
    Break(
        "A pool with workloads is not deleted",
        "resources/pool/workloads.py",
        "    if pods:",
        "    if False:",
        f"{FAILURES}::test_the_janitor_spares_a_drained_pool_that_has_workloads_again",
    ),
    Break(
        "An old pool stops autoscaling before its drain",
        "workflows/update/draining.py",
        "for pool in (pool for pool in pools if scaling[pool.key]):",
        "for pool in ():",
        f"{CHANGES}::test_an_old_pools_autoscaler_is_off_before_its_first_node_is_cordoned",
    ),
    Break(
        "A failed update puts the old pools back",
        "workflows/update/steps.py",
        "if not update.taken_over:",
        "if False:",
        f"{FAILURES}::test_a_signal_in_the_drain_uncordons_within_its_time",
    ),
    Break(
        "An update stops for down",
        "workflows/update/context.py",
        "if not is_whole(self.run):",
        "if False:",
        f"{FAILURES}::test_down_wins",
    ),
]

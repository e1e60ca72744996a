"""The safeguards of clusters that somebody else keeps, and of the pools that visit them."""

from tests.guarantees.breaks import Break

EXPIRY, UP = (
    "tests/workflows/existing/test_expiry.py",
    "tests/workflows/existing/test_up_and_down.py",
)

BREAKS = [
    Break(
        "an expired run keeps its use of a cluster while it has pools there",
        "policy/deletes.py",
        "all(pool.gone for pool in run.pools_of(record))",
        "True",
        EXPIRY,
    ),
    Break(
        "by label, a pool's name must fit its token",
        "resources/existing/by_label.py",
        " and pool.name == unique_pool_name(in_spec, token)",
        "",
        EXPIRY,
    ),
    Break(
        "by label, a visited cluster is not the visitor's",
        "resources/by_label.py",
        "and one.address in visited",
        "and False",
        UP,
    ),
    Break(
        "an Up sweeps only its owner's pools",
        "workflows/background_sweep.py",
        " if one.labels.get(labels.OWNER) == world.owner",
        "",
        EXPIRY,
    ),
    Break(
        "extend moves a visiting pool's expiry",
        "resources/pool/relabel.py",
        "if (labels.expiry(pool.node_labels) or 0) >= as_time(self._expires_at):",
        "if True:",
        EXPIRY,
    ),
]

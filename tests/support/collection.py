"""A pytest plugin that shares the cost of collection among xdist's workers.

Most of that cost is compiling the tests and rewriting their assertions. Each worker goes through
the files in an order of its own, and so finds most of them in the cache that others have filled.
"""

import os
import random

import pytest

WORKER = os.environ.get("PYTEST_XDIST_WORKER")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if WORKER and isinstance(collector, pytest.Directory):
        random.Random(f"{WORKER}/{collector.nodeid}").shuffle(report.result)
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """xdist needs every worker to end with the same order."""
    if WORKER:
        items.sort(key=lambda item: item.path)

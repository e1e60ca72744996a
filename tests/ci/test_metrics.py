"""The janitor's Prometheus metrics."""

import re
from pathlib import Path

import pytest

from provisioner.ci.metrics import janitor_metrics
from provisioner.results import Cleanup, Removal

GAUGE = r"# HELP (provision_janitor_(\w+)) [^\\\n]+\n# TYPE \1 gauge\n\1 (\d+)\n"


def gauges(text):
    assert re.sub(GAUGE, "", text) == ""
    return {name: int(value) for _, name, value in re.findall(GAUGE, text)}


@pytest.fixture
def sweep(cloud, provision):
    labels = {"provision-run": "old", "provision-token": "t", "provision-expires": "1"}
    cloud.add_cluster("ci-project", "us-central1-a", "leaked", labels=labels)

    def sweep(*options):
        options = "--scan", "ci-project", "--poll", "0.02s", "--metrics", "m.prom", *options
        return provision("janitor", *options).code

    return sweep


def test_each_gauge_counts_its_own_thing():
    def removal(age, state):
        return Removal("run", "app", "name", "p", "zone", "app", age, "expired", state, None)

    left = removal(70.5, "deleting"), removal(30, "delete_pending")
    cleanup = Cleanup((removal(900, "gone"), *left), left, ("a", "b", "c"))
    assert gauges(janitor_metrics(cleanup, 1234.5)) == {
        "last_run_timestamp_seconds": 1234,
        "success": 0,
        "clusters_deleted": 1,
        "clusters_remaining": 2,
        "pools_deleted": 0,
        "pools_remaining": 0,
        "oldest_remaining_seconds": 70,
        "problems": 3,
    }


@pytest.mark.parametrize(
    ("forbidden", "code", "expected"),
    [
        (None, 0, {"success": 1, "clusters_deleted": 1}),
        ("clusters.delete", 4, {"success": 0, "clusters_remaining": 1}),
        ("clusters.list", 4, {"success": 0, "problems": 1}),
    ],
)
def test_a_sweep_writes_them_however_it_goes(cloud, sweep, forbidden, code, expected):
    if forbidden:
        cloud.fault(forbidden, status=403)
    assert sweep() == code
    assert gauges(Path("m.prom").read_text()).items() >= expected.items()


def test_a_sweep_that_cannot_start_is_no_success(sweep):
    assert sweep("--state", "s3://elsewhere") == 2
    assert gauges(Path("m.prom").read_text())["success"] == 0


def test_a_dry_run_does_not_silence_the_alert(sweep):
    assert sweep("--dry-run") == 0
    assert not Path("m.prom").exists()

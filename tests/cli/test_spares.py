"""`provision spares`, and the jobs that claim from it, on a served emulator in real time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import provisioner
from tests.support.runs import A, C

pytestmark = pytest.mark.slow

MESH, DB = {"name": "mesh", "count": 2}, {"name": "db", "zone": C, "retry_locations": A}
NAMES = "GKE_CLUSTER_NAMES"
# A busy machine could use up the seconds that a job gives the store, GKE and the replacement. So
# the tests of one job wait longer, and workflows/spares/test_time_limits.py has the real limits.
PATIENT = {
    "provisioner.workflows.spares.claim._STORE_BUDGET": 100,
    "provisioner.workflows.spares.claim._GKE_TIMEOUT": 100,
    "provisioner.workflows.spares.restock._LONGEST_STAY": 100,
}
# It forks once the imports are done, so that all the jobs look at the stock together.
BURST = """
import json, os, sys
import google.cloud.container_v1, google.cloud.storage, provisioner.api
from provisioner import cli

gate, opener = os.pipe()
for number in range(32):
    if os.fork() == 0:
        os.mkdir(f"job-{number}")
        os.chdir(f"job-{number}")
        sys.stdout, sys.stderr = open("up.json", "w"), open("log", "w")
        sys.argv = ["provision", "up", "../spec.yaml", "--json"]
        os.close(opener)
        os.read(gate, 1)
        cli.main()
os.close(opener)
print(json.dumps([os.wait()[1] for _ in range(32)]))
"""


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    for name, seconds in PATIENT.items():
        monkeypatch.setattr(name, seconds)


@pytest.fixture(params=["directory", "bucket"])
def store(request, cloud, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", os.environ["PROVISION_ENDPOINT"])
    state = "gs://fleet/ci" if request.param == "bucket" else str(Path("state").absolute())
    monkeypatch.setenv("PROVISION_STATE", state)


def in_stock(provision):
    [stock] = provision("spares", "list", "--json").json["stocks"]
    waiting = (one for one in stock["spares"] if one["state"] not in ("claimed", "deleting"))
    return {spare["id"]: spare for spare in waiting}


def claim_with_up(provision):
    up = provision("up", "spec.yaml", "--json").json
    assert f"{up['run_id']}: claimed {up['spare']}\n" in provision("status").out
    return up["spare"], [cluster["name"] for cluster in up["clusters"]]


def claim_with_run(provision):
    run = provision("run", "spec.yaml", "--json", "--", "sh", "-c", f"echo ${NAMES} > names")
    assert run.code == 0
    return run.json["spare"], Path("names").read_text().strip().split(",")


def claim_with_the_library(provision):
    with provisioner.clusters("spec.yaml") as run:
        return run.spare, [cluster.name for cluster in run.clusters]


@pytest.mark.parametrize("claim", [claim_with_up, claim_with_run, claim_with_the_library])
def test_a_job_claims_every_profile_and_nothing_is_left(cloud, store, write_spec, provision, claim):
    write_spec({**MESH, "readiness": {"timeout": "1m"}}, DB, top={"timing": {"poll": "0.5s"}})
    fill = provision("spares", "fill", "spec.yaml", "--count", 1, "--json")
    assert (fill.code, fill.json["error"], fill.json["problems"]) == (0, None, [])
    [stock] = fill.json["stocks"]
    [spare] = stock["spares"]
    assert (stock["profiles"], stock["count"], stock["max_age"]) == (["mesh", "db"], 1, 4 * 3600)
    assert (spare["state"], spare["locations"]) == ("ready", [A, C])

    claimed, names = claim(provision)
    assert (claimed, names) == (spare["id"], spare["clusters"])
    [replacement] = in_stock(provision).values()
    assert len(cloud.history) == 6

    drain = provision("spares", "drain", "--json")
    assert (drain.code, drain.json["remaining"]) == (0, [])
    assert sorted(one["name"] for one in drain.json["clusters"]) == sorted(replacement["clusters"])
    if claim is claim_with_up:
        assert sorted(cluster.name for cluster in cloud.clusters()) == sorted(names)
    assert provision("down").code == 0
    assert (cloud.clusters(), provision("spares", "list", "--json").json["stocks"]) == ([], [])


def test_the_library_fills_lists_and_drains(cloud, store, write_spec):
    [stock] = provisioner.fill_spares("spec.yaml", count=2, max_age="1h").stocks
    assert [spare.kept_until - spare.ordered_at for spare in stock.spares] == [3600, 3600]
    assert provisioner.list_spares().stocks == (stock,)
    assert len(provisioner.drain_spares("spec.yaml").clusters) == 2
    assert cloud.clusters() == []


def test_the_list_fits_80_columns(cloud, write_spec, provision):
    zones = [f"northamerica-northeast1-{letter}" for letter in "abc"]
    write_spec(*({"name": f"service-{zone[-1]}", "zone": zone} for zone in zones))
    provision("spares", "fill", "spec.yaml", "--count", 1)
    shown = provision("spares", "list").out
    assert [zone for zone in zones if zone not in shown] == []
    assert max(map(len, shown.splitlines())) <= 80


def test_the_reports_and_history_say_that_a_spare_was_used(cloud, provision, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary")
    provision("spares", "fill", "spec.yaml", "--count", 1)
    spare = provision("up", "spec.yaml", "--json").json["spare"]
    reports = Path(".provision/artifacts")
    assert json.loads((reports / "metadata.json").read_text())["gke-spare"] == spare
    assert f'app in {A}, with a spare"' in (reports / "junit_runner.xml").read_text()
    assert "| won, with a spare |" in Path("summary").read_text("utf-8")
    assert provision("history", "--json").json["spare_share"] == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--count 51", "from 0 to 50"),
        ("--count 1 --max-age 0", "more than 0"),
        ("--count 1 --max-age 4", "Give a unit"),
        ("--count 1 --state gs://", "expected gs://BUCKET"),
    ],
)
def test_a_bad_option_orders_nothing(cloud, provision, options, words):
    fill = provision("spares", "fill", "spec.yaml", *options.split())
    assert (fill.code, words in fill.err, cloud.history) == (2, True, [])


def test_32_processes_get_32_clusters_and_leave_a_stock_of_8(
    serve, write_spec, provision, monkeypatch
):
    """How many jobs get a spare within the shipped limits depends on the machine's load."""
    cloud = serve(storage={"write_limit": True})
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", os.environ["PROVISION_ENDPOINT"])
    monkeypatch.setenv("PROVISION_STATE", "gs://fleet/ci")
    # This poll gives each job's hold the longest term, so that no slow process loses it.
    write_spec(top={"timing": {"poll": "10s"}})
    assert provision("spares", "fill", "spec.yaml", "--count", 8).code == 0

    command = [sys.executable, "-c", BURST]
    statuses = json.loads(subprocess.check_output(command, timeout=600))
    assert statuses == [0] * 32, [log.read_text() for log in Path().glob("job-*/log")]
    jobs = [json.loads(path.read_text()) for path in Path().glob("job-*/up.json")]
    names = {job["clusters"][0]["name"] for job in jobs}
    claimed = [job["spare"] for job in jobs if job["spare"]]
    assert (len(names), len(set(claimed))) == (32, len(claimed))

    left = in_stock(provision)
    assert len(left) == 8
    assert not left.keys() & set(claimed)
    # The janitor takes any spare whose claim came too late for its job.
    assert [provision("spares", "drain").code, provision("janitor").code] == [0, 0]
    assert {cluster.name for cluster in cloud.clusters()} == names


def test_drain_with_an_unset_variable_for_its_spec_drains_nothing(provision):
    assert provision("spares", "drain", "").code == 2

"""`up --update` through the command and the API."""

import pytest

import provisioner

pytestmark = pytest.mark.slow

STEP = (
    "replace pool default-pool: create a pool with 3 nodes in each zone, wait until it is ready,"
    " then drain and delete default-pool"
)


def test_a_dry_run_shows_the_steps_and_calls_nothing(cloud, provision, write_spec):
    run_id = provision("up", "spec.yaml", "--json").json["run_id"]
    dry_run = "up", "--update", "--dry-run", "spec.yaml"
    assert provision(*dry_run).out == f"The pools of run {run_id} are as the spec says.\n"
    write_spec(disk_size_gb=500, node_pools=[{"name": "extra", "num_nodes": 1}])
    calls = len(cloud.requests)
    assert (
        provision(*dry_run).out == f"app: {STEP}\napp: add pool extra, with 1 node in each zone\n"
    )
    step = {"context": "app", "action": "replace", "pool": "default-pool", "description": STEP}
    assert provision(*dry_run, "--json").json["steps"][0] == step
    assert len(cloud.requests) == calls


def test_the_spec_files_run_is_updated(cloud, provision, write_spec):
    first = provision("up", "spec.yaml", "--json").json
    write_spec(node_pools=[{"name": "extra"}])
    refused = provision("up", "spec.yaml")
    assert (refused.code, "--update" in refused.err) == (2, True)
    updated = provision("up", "--update", "spec.yaml", "--json").json
    assert (updated["run_id"], updated["kubeconfig"]) == (first["run_id"], first["kubeconfig"])
    assert [pool["name"] for pool in updated["clusters"][0]["pools"]] == ["default-pool", "extra"]
    assert [provision(*one).code for one in (["up", "spec.yaml"], ["status"], ["down"])] == [0] * 3


@pytest.mark.parametrize("more", [(), ("--dry-run",)])
def test_with_no_run_nothing_is_created(cloud, provision, more):
    result = provision("up", "--update", "spec.yaml", *more)
    assert (result.code, cloud.clusters()) == (2, [])
    assert "This folder has no run of that spec file to update." in result.err


def test_a_program_updates_the_run_that_it_brought_up(cloud, write_spec):
    run = provisioner.up("spec.yaml")
    for size in (4, 5):
        write_spec(num_nodes=size)
        assert provisioner.up("spec.yaml", update=True).id == run.id
        assert [pool.nodes for pool in cloud.clusters()[0].pools] == [size]
    assert provisioner.down(run.id).ok


def test_a_block_keeps_its_run_from_an_update(cloud, write_spec):
    with provisioner.clusters("spec.yaml") as run:
        write_spec(num_nodes=4)
        with pytest.raises(provisioner.UsageError, match=f"A live process holds run {run.id}"):
            provisioner.up("spec.yaml", update=True)
        assert [(one.status, one.pools[0].nodes) for one in cloud.clusters()] == [("RUNNING", 3)]

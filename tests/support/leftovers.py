"""A cluster that leaves things behind among a stranger's, and what must become of each."""

from concurrent.futures import Future

from provisioner.engine.deadlines import wait_for
from provisioner.runs.session import Session, UpOptions
from provisioner.spec import load_spec
from tests.support.virtual import PROJECT

# No proof is known for the rest of these, or they are in use. A snapshot's disk is proven.
_KEPT_ROLES = ("attached_disk", "gateway", "route")


def spec(leftovers="delete", *, ttl="6h", **profile):
    usual = {"name": "app", "location": "us-central1-a"}
    keys = {"project": PROJECT, "leftovers": leftovers, "ttl": ttl, "timing": {"poll": "20s"}}
    return load_spec({**keys, "up": [usual | profile]})


def deletable(sim):
    """Return what the emulator knows that our clusters made, and that can be proven and deleted."""
    return {
        one.path
        for one in sim.cloud.compute_resources(gone=True)
        if one.made_by == "cluster"
        and one.role not in ("", *_KEPT_ROLES)
        and one.collection != "snapshots"
    }


def deleted(sim):
    return {one.path for one in sim.cloud.compute_resources(gone=True) if one.deleted_by_client}


def run_job(sim, spec, run_id="run", *, folder="job", readiness=False):
    """Start what `run` and pytest do, with tests that take a minute unless a signal comes."""

    def work(world):
        workspace = process.workspace(folder)
        workspace.artifacts = None
        how = UpOptions(readiness=readiness)
        session = Session(workspace, spec, how, run_id=run_id, keep="never")
        session.up()
        wait_for(world, Future(), world.runtime.now() + 60, after_signal=0)
        process.tests_ended_at = sim.now
        session.close()

    process = sim.start(work)
    return process

"""A simulated bucket that no janitor has tidied for a long time."""

from dataclasses import replace

from provisioner.state.ledger_format import encode
from tests.support.virtual import spec


def crowd(sim, finished):
    """Leave so many finished ledgers, and an expired run whose name is listed after them all."""
    sim.up(spec(), "done").wait()
    sim.down("done").wait()
    model = sim.ledger("done")
    for number in range(1, finished):
        data = encode(replace(model, id=f"done-{number}"))
        sim.objects[f"runs/done-{number}.json"] = data, next(sim.generations)
    sim.up(spec(ttl="1h", timeout="1h"), "expired").wait()
    sim.pass_time(3600)


def slow_bucket(process, seconds):
    """Make each of the process's calls to the bucket take this much longer."""
    calls = "before read", "before write", "before list"
    process.step = lambda what: what.startswith(calls) and process.runtime.sleep(seconds)
    return process

"""The oracle's judge of the deletes that nobody asked for: an Up's sweep, a janitor's rollback."""

import math

from tests.guarantees.stored import records_of

OWNER, TOKEN = "provision-owner", "provision-token"


def is_a_sweep(process, token):
    """Whether an Up deletes a cluster that its own run has no record of."""
    return process.role == "up" and all(c.token != token for c in process.session.record.clusters)


def judge_sweep(oracle, process, path, labels, *, expired):
    oracle.counts["deletes by an Up's sweep"] += 1
    owned = process.world.owner is not None and labels.get(OWNER) == process.world.owner
    oracle.require(owned, "sweep", f"{path} is another owner's")
    oracle.require(expired, "sweep", f"{path} has not expired")


def judge_rollback(oracle, earlier, ledger):
    """Call it for each write of a ledger, before the oracle has taken that in."""
    writer, run_id = oracle.writer, ledger["id"]
    if writer is None or writer.role != "janitor" or ledger["state"] == earlier.get("state"):
        return
    if "state" not in earlier:
        return  # It writes a lost ledger again, from memory.
    over = earlier["state"] not in ("creating", "ready")
    retired = over and all(one["state"] == "gone" for one in earlier["resources"])
    if retired and ledger["started_at"] < earlier["started_at"] and ledger["state"] != "creating":
        return  # Likewise, once a later run of that id has come and gone.
    oracle.counts["rollbacks by a janitor"] += 1
    run, now = (run_id, ledger["started_at"]), oracle.clock.now

    def require(holds, but):
        oracle.require(holds, "rollback", f"a janitor ended run {run_id}, but {but}")

    ended = (earlier["state"], ledger["state"]) == ("creating", "failed")
    require(ended and run not in oracle.in_use.stored_ready, "it was not creating")
    holder, until = oracle.in_use.leases.get(run_id, (None, -math.inf))
    require(holder is writer and until > now, "it did not hold the run")
    require(not earlier["keep_on_failure"], "it was to be kept")
    refused = any(made.refusal for made in oracle.creates.values() if made.run == run)
    unwell = (one for one in oracle.made_by(run) if oracle.troubles(one) or one.status != "RUNNING")
    asked = {(one["location"], one["name"]): one["token"] for one in records_of(earlier, "cluster")}
    taken = any(
        (one.location, one.name) in asked and one.labels.get(TOKEN) not in asked.values()
        for one in oracle.cloud.history
        if (one.gone_at or math.inf) > ledger["started_at"]
    )
    require(refused or taken or any(unwell) or oracle.has_a_failed_pool(run), "nothing had failed")

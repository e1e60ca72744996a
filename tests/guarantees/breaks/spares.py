"""One job for each spare, and one record for each cluster."""

from tests.guarantees.breaks import Break

TESTS = "tests/guarantees/spares/test_spares.py"
SIMULATION = f"{TESTS}::test_no_seed_breaks_a_promise_although_every_race_occurs"
CLAIMS = "tests/workflows/spares/test_claim.py"

BREAKS = [
    Break(
        "a claim needs a spare that is still in stock",
        "policy/spares/slots.py",
        "    if spare is None or not spare.in_stock:\n        return slot\n    return reserve(",
        "    if spare is None:\n        return slot\n    return reserve(",
        SIMULATION,
    ),
    Break(
        "a claim is a write with a precondition",
        "state/bucket.py",
        "self._objects.put(name, new, generation)",
        # With no precondition, a write that meets the limit of one a second is sent again as it is.
        "self._retry(lambda: self._objects.put(name, new, self._objects.get(name)[1]))",
        SIMULATION,
    ),
    Break(
        "a claim counts only if the slot names this job",
        "workflows/spares/claim.py",
        " and offer.spare.claim == claim:",
        ":",
        SIMULATION,
    ),
    Break(
        "a slot forgets a spare only once the job's ledger has it",
        "workflows/spares/move_to_run.py",
        "gained := not has_recorded(job.stored, spare)",
        "gained := False",
        SIMULATION,
    ),
    Break(
        "a run takes over only the claims of runs whose ledger it has continued",
        "policy/spares/adoption.py",
        "since is not None and since <= claim.started_at < job.started_at",
        "claim.started_at < job.started_at",
        "tests/workflows/spares/test_same_id.py",
    ),
    Break(
        "a spare's expiry covers max-age and the TTL",
        "policy/spares/slots.py",
        "expiry_after(stock.ttl, now + stock.max_age)",
        "expiry_after(stock.ttl, now)",
        SIMULATION,
    ),
    Break(
        "whoever orders a spare stops once it is claimed",
        "state/spare_ledger.py",
        " and found.claim == known.claim",
        "",
        CLAIMS,
    ),
    Break(
        "a job does not answer for a create that the spare's orderer sent",
        "engine/sender.py",
        "if record.attempt and record.sends",
        "if record.sends",
        CLAIMS,
    ),
]

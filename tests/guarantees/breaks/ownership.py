"""Recorded before it exists, and never a stranger's."""

from tests.guarantees.breaks import KILLS, SIMULATION, Break

BREAKS = [
    Break(
        "write-ahead: a send is recorded",
        "policy/sends.py",
        "sends=send,\n            unanswered=(*record.unanswered, send),",
        "sends=send,",
        KILLS,
    ),
    Break(
        "write-ahead: no store, no create",
        "engine/loop.py",
        "            self._refresh(ledger, assume)\n        if self.world",
        "            self._refresh(ledger, decide or assume)\n        if self.world",
        SIMULATION,
    ),
    Break(
        "send-by",
        "gke/client.py",
        "self._runtime.now() + self._runtime.clock.lag > send_by",
        "False",
        SIMULATION,
    ),
    Break("token check", "policy/ownership.py", "found.token == record.token", "True", SIMULATION),
    Break(
        "id check",
        "policy/ownership.py",
        "record.id != found.id",
        "False",
        "tests/engine/test_existence.py",
    ),
    Break(
        "settle", "policy/ownership.py", "at >= (record.send_by or 0) + settle", "True", SIMULATION
    ),
    Break(
        "janitor's recheck of expiry",
        "policy/deletes.py",
        "(found.expires_at or 0) > latest_expired_label(run, now)",
        "False",
        "tests/workflows/test_janitor.py",
    ),
]

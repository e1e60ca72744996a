"""Sends the creates that the ledger has recorded, and sends them again after a passing fault."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from provisioner.engine.loop import Loop
from provisioner.engine.workers import Lane
from provisioner.errors import MAX_TRIES
from provisioner.gke.client import CallError
from provisioner.policy.dependencies import serves_an_open_attempt
from provisioner.policy.observations import Accepted, Failed, Refused
from provisioner.policy.sends import SendState, collided, needs_send, send_at, stagger
from provisioner.state.records import Key, ResourceRecord, RunRecord

CREATES = Lane("create", 16)


class Sender:
    """Holds the only call to create. It sends nothing that is not in the stored ledger."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._states = {key: SendState(one.record.sends) for key, one in loop.tracked.items()}
        # When the last resend after a collision is to go.
        self._last_turn = 0.0

    def snapshot(self) -> dict[Key, SendState]:
        """Return what `policy.sends` needs in order to record the next sends."""
        return {
            one.key: replace(self._state(one.key), missed_at=one.calls.missed_at)
            for one in self._loop.live()
            if needs_send(one.record)
        }

    def act(self) -> None:
        loop = self._loop
        for one in loop.live():
            run, record, sending = one.ledger.run, one.record, self._state(one.key)
            # A record of no attempt came from another run, and so did its sends.
            if record.attempt and record.sends > sending.started:
                self._states[one.key] = replace(sending, started=record.sends, in_flight=True)
                send = partial(self._send, run, record)
                loop.workers.start(CREATES, one.key, send, partial(self._answered, record))
            elif needs_send(record):
                loop.wake_at(send_at(run, record, sending))

    def _state(self, key: Key) -> SendState:
        return self._states.get(key) or SendState()

    def _send(self, run: RunRecord, record: ResourceRecord) -> str | CallError | None:
        loop = self._loop
        # This job may have waited for a thread while the run moved on.
        latest = loop.tracked[record.key]
        wanted = latest.record.wanted and serves_an_open_attempt(latest.ledger.run, record)
        if not wanted or loop.world.cancellation.requested:
            return None
        try:
            return loop.own_kind(record).create(run, record)
        except CallError as error:
            return error

    def _answered(self, sent: ResourceRecord, reply: str | CallError | None) -> None:
        loop, key = self._loop, sent.key
        self._states[key] = replace(self._state(key), in_flight=False, answered_at=loop.now())
        if isinstance(reply, CallError):
            self._failed(key, sent.sends, reply)
        else:
            loop.observe(key, [Accepted(reply, sent.sends) if reply else Refused(sent.sends)])

    def _failed(self, key: Key, send: int, error: CallError) -> None:
        loop, failures = self._loop, self._state(key).failures + 1
        conflict = error.error_class == "already_exists"
        if error.refused or conflict:
            loop.observe(key, [Refused(send, conflict, error.failure.is_busy)])
        if conflict or not error.refused:
            loop.read_soon.add(key)
        if loop.tracked[key].record.seen:
            return
        again = (error.repeatable or conflict) and not error.failure.final
        patient = error.failure.is_busy and loop.tracked[key].record.waits_while_busy
        if not again or (failures >= MAX_TRIES and not patient):
            loop.observe(key, [Failed(replace(error.failure, final=again or error.failure.final))])
            return
        not_before = loop.now() + loop.delay(failures, error.retry_after)
        if collided(error.failure):
            turn = self._last_turn + stagger(loop.poll, len(self._states))
            not_before = self._last_turn = max(not_before, turn)
        # A long wait on a busy cluster leaves some tries for other passing faults.
        counted = min(failures, MAX_TRIES // 2) if patient else failures
        self._states[key] = replace(self._state(key), failures=counted, not_before=not_before)
        if counted == failures:
            loop.say("notice", key, f"the create met {error.error_class}: {error}")

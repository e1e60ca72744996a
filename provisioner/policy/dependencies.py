"""What a resource waits for before it is created or is ready, and what is still needed."""

from __future__ import annotations

from collections.abc import Iterable

from provisioner.state.records import NetworkRecord, PoolRecord, ResourceRecord, RunRecord


def needs_are_running(run: RunRecord, record: ResourceRecord) -> bool:
    """Whether its create may be sent."""
    return _all_running(run, record.prerequisites)


def uses_are_running(run: RunRecord, record: ResourceRecord) -> bool:
    """Whether it may be checked for readiness."""
    return _all_running(run, record.uses)


def dependencies_of(run: RunRecord, records: Iterable[ResourceRecord]) -> list[ResourceRecord]:
    """Return all that these wait for, directly or not, as far as the ledger has it."""
    found: dict[str, ResourceRecord] = {}
    for record in (to_visit := list(records)):
        for token in record.prerequisites + record.uses:
            if token not in found and token in run.by_token:
                found[token] = run.by_token[token]
                to_visit.append(found[token])
    return list(found.values())


def serves_an_open_attempt(run: RunRecord, record: ResourceRecord) -> bool:
    """Whether its create is to be sent and polled. Later attempts reuse an earlier one's subnet."""
    if isinstance(record, PoolRecord) and record.addition:
        return record.addition in run.open_additions
    if record.attempt in run.open_attempts:
        return True
    users = (one for one in run.resources if one.attempt in run.open_attempts)
    return any(one.token == record.token for one in dependencies_of(run, users))


def needed_tokens(run: RunRecord) -> set[str]:
    """Return the tokens of what is depended on. A network part is never wanted for its own sake."""
    users = (one for one in run.resources if one.wanted and not isinstance(one, NetworkRecord))
    return {one.token for one in dependencies_of(run, users)}


def _all_running(run: RunRecord, tokens: Iterable[str]) -> bool:
    named = (run.by_token.get(token) for token in tokens)
    return all(one is not None and one.running and not one.failure for one in named)

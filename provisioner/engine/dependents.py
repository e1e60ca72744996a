"""Says what must be gone before a resource can be deleted."""

from __future__ import annotations

from collections import defaultdict

from provisioner.engine.loop import Loop, Tracked
from provisioner.state.records import Key


class Dependents:
    """An index of the loop's records as they stand, so it is good for one turn only."""

    def __init__(self, loop: Loop) -> None:
        self._by_token: defaultdict[str, list[Tracked]] = defaultdict(list)
        for one in loop.live():
            record, parent = one.record, one.ledger.run.parent_of(one.record)
            # What goes with its parent has no delete of its own, so others wait for the parent's.
            user = loop.tracked[parent.key] if parent and not one.should_delete else one
            for token in record.needs + record.uses:
                if token != record.parent:
                    self._by_token[token].append(user)

    def of(self, one: Tracked) -> list[Tracked]:
        """Return all that is not gone and that depends on this resource, directly or not."""
        found: dict[Key, Tracked] = {}
        unvisited = [one]
        while unvisited:
            for other in self._by_token.get(unvisited.pop().record.token, ()):
                if other.key not in found:
                    found[other.key] = other
                    unvisited.append(other)
        return list(found.values())

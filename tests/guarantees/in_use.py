"""The oracle's judge of who may delete a cluster or a pool that somebody may be using.

It goes by the stored ledgers, the leases that the bucket confirmed, and the commands that were run.
"""

import math

from tests.guarantees.stored import records_of

# A lease is in doubt this long before it lapses, since clocks differ.
LEASE_MARGIN = 10


class InUse:
    """A run is given as its id and its start, since an id may be used again."""

    def __init__(self, clock):
        self._clock = clock
        # The process that first stored each run as ready.
        self.stored_ready = {}
        # The tokens that a ready ledger has wanted, and that nobody entitled has given up since.
        self.tokens = set()
        # When a pointer was last written, by its folder and its run's id.
        self.pointers = {}
        # The process that wrote each id's last lease, and when that lease ends.
        self.leases = {}

    def stored(self, ledger, writer):
        run, records = (ledger["id"], ledger["started_at"]), records_of(ledger, "cluster", "pool")
        if ledger["state"] == "ready" and run not in self.stored_ready:
            self.stored_ready[run] = writer
            self.tokens.update(one["token"] for one in records if not one["doom"])
        expired = (ledger["expires_at"] or math.inf) <= self._clock.now
        for record in records:
            if record["doom"] and (expired or self.entitled(writer, run, record["profile"])):
                self.tokens.discard(record["token"])

    def entitled(self, process, run, profile):
        """Whether the process is a `down` that means the run, or its session at its end."""
        if process is None or process.role == "janitor":
            return False
        if process.role == "up":
            return process.closing and self.stored_ready.get(run) is process
        return process.profile in (None, profile) and self.means(process, run)

    def means(self, process, run):
        """Whether a command names the run, or has no id and finds the run in its folder."""
        if process.run_id:
            return process.run_id == run[0]
        maker = self.stored_ready.get(run)
        hidden = maker and maker.using and not maker.runtime.dead and maker.folder == process.folder
        return self.pointers.get((process.folder, run[0]), -math.inf) >= run[1] and not hidden

    def excuses_roll_back(self, process, run, since):
        """Whether the run was handed over, or the process was unsure of its hold since a time."""
        covered = since
        for confirmed_at, until in process.leases:
            if confirmed_at <= covered:
                covered = max(covered, until - LEASE_MARGIN)
        return run in self.stored_ready or covered <= self._clock.now

    def holds_lease(self, process):
        holder, until = self.leases[process.run_id]
        return holder is process and until > self._clock.now

    def taken_over(self, process):
        return self.leases.get(process.run_id, (process,))[0] is not process

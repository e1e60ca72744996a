"""Judges runs with leases by the wire, the cloud's own records and the stored JSON alone."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from tests.guarantees.watched import Violation
from tests.support.virtual import Sim

STRANGER = "someone-else"


@dataclass
class Seen:
    """What one job has said to Boskos, and heard."""

    owners: set = field(default_factory=set)
    request_ids: set = field(default_factory=set)
    # Every project that Boskos gave it, and the one that it was told of.
    granted: list = field(default_factory=list)
    project: str | None = None
    accepted_at: float = 0
    refused_at: float | None = None
    releasing: bool = False


class LeaseWorld(Sim):
    """A `Sim` whose every call passes the oracle. Violations are raised by `judge`."""

    def __init__(self, seed, **scenario):
        super().__init__(seed, **scenario)
        self.seen, self.counts, self.violations = defaultdict(Seen), Counter(), []
        self.processes, self.jobs = [], {}
        # Whether GKE and the store always answer, so that nothing excuses an unsent delete.
        self.calm = True
        self._handle, self.cloud.handle, self._caller = self.cloud.handle, self._watch, None

    def new_process(self):
        process = super().new_process()
        reach = process.reach

        def noted(what):
            reach(what)
            self._caller = process

        process.reach = noted
        self.processes.append(process)
        return process

    def require(self, condition, message):
        if not condition:
            self.violations.append(message)

    def stored(self, run_id):
        found = [self.objects.get(f"{folder}/{run_id}.json") for folder in ("runs", "finished")]
        return next((json.loads(one[0]) for one in found if one), None)

    def ours(self):
        return [
            one for one in self.cloud.clusters() if one.labels.get("provision-run") in self.jobs
        ]

    def _watch(self, method, path, body=None, headers=None):
        process, url = self._caller, urlsplit(path)
        query, route = dict(parse_qsl(url.query)), url.path.rpartition("/")[2]
        if url.path.startswith("/boskos/"):
            self.counts[route] += 1
            return self._boskos(process, route, query, lambda: self._handle(method, path))
        if method == "POST" and route == "clusters":
            self._create(process, url.path.split("/")[3])
        elif method == "DELETE":
            self.counts["delete"] += 1
            self.require(route != STRANGER, "a stranger's cluster was deleted")
        return self._handle(method, path, body, headers)

    def _create(self, process, project):
        self.counts["create"] += 1
        seen, ledger = self.seen[process], self.stored(process.run_id) or {}
        self.require(project == seen.project, f"a create in {project}, which was not leased")
        self.require(not seen.releasing, "a create after the release")
        late = seen.refused_at and self.now > seen.refused_at + 10
        self.require(not late, "a create after the lease was known to be lost")
        lease = ledger.get("lease") or {}
        recorded = lease.get("owner") in seen.owners
        self.require(recorded, "a create before the lease was in the ledger")

    def _boskos(self, process, route, query, send):
        seen = self.seen[process]
        self.require(process.role != "janitor", "the janitor called Boskos")
        if route == "release":
            self._release(process, query)
        before = {one.name: one.owner for one in self.cloud.boskos_projects()}
        reply = send()
        heard = not reply.dropped and reply.delay < 1
        if route == "acquire":
            seen.owners.add(query["owner"])
            seen.request_ids.add(query["request_id"])
            self.require(len(seen.owners) == len(seen.request_ids) == 1, "an acquire changed ids")
            self.require(seen.project is None, "an acquire after a project was given")
            owners = {one.name: one.owner for one in self.cloud.boskos_projects()}
            seen.granted += [
                n for n, owner in owners.items() if before[n] != owner == query["owner"]
            ]
            self.require(len(seen.granted) <= 2, "one job took more than two projects")
            if heard and reply.status == 200 and isinstance(reply.body, dict):
                seen.project, seen.accepted_at = reply.body["name"], self.now
        elif route == "update" and heard and not seen.releasing:
            if reply.status in (401, 404, 409):
                seen.refused_at = seen.refused_at or self.now
            elif reply.status == 200 and not reply.body:
                seen.accepted_at = self.now
        return reply

    def _release(self, process, query):
        self.require(query["dest"] == "dirty", "a project was released without being cleaned")
        job = next(one for one in self.jobs.values() if query["owner"] in self.seen[one].owners)
        self.require(job.run_id == process.run_id, "another run's project was released")
        if process is job:
            self.seen[job].releasing = True
            self.require(not job.ready_at or job.tests_ended_at, "a release during the tests")
        mine = [one for one in self.ours() if one.labels["provision-run"] == job.run_id]
        # A cluster whose create has only just ended may have been creating at the last read.
        running = [one for one in mine if one.status == "RUNNING" and job.ready_at]
        self.require(not (self.calm and running), "a release before the deletes were sent")

    def judge_job(self, job):
        """Call this once the job has ended by itself."""
        seen, ended = self.seen[job], job.tests_ended_at
        if seen.project and ended and not job.taken_down:
            self.require(ended < seen.accepted_at + 26 * 60, "tests outlived 25 silent minutes")
        if seen.refused_at and not job.taken_down:
            self.require(job.error, "a job passed although its lease was lost")
            self.require((ended or 0) < seen.refused_at + 10, "tests outlived a lost lease")
        signalled_at = self.now - job.world.cancellation.elapsed()
        self.require(job.ended_at < signalled_at + 4, "a job outlived a signal by 4 s")
        # After a signal, a store that hangs may use up the time.
        if seen.project and (self.calm or signalled_at > job.ended_at):
            self.require(seen.releasing or job.taken_down, "a job ended without a release")

    def judge(self):
        owners = [owner for job in self.jobs.values() for owner in self.seen[job].owners]
        self.require(len(owners) == len(set(owners)), "two jobs shared an owner")
        if self.violations:
            raise Violation("; ".join(dict.fromkeys(self.violations)))

    def judge_the_end(self):
        """Call this once every job has ended, `down` or the janitor has run, and the reaper."""
        held = [one.name for one in self.cloud.boskos_projects() if one.owner not in ("", STRANGER)]
        self.require(not held, f"still leased: {held}")
        states = {one.name: one.state for one in self.cloud.boskos_projects()}
        for cluster in self.ours():
            left = self.stored(cluster.labels["provision-run"])["lease"]
            to_clean = cluster.name in left["left_to_boskos"] and states[cluster.project] != "free"
            self.require(to_clean, f"{cluster.name} is left, and nobody answers for it")
        unfinished = [name for name in self.objects if name.startswith("runs/")]
        self.require(not unfinished, f"still open: {unfinished}")
        self.judge()

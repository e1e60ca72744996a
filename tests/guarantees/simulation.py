"""The seeded simulation: `python -m tests.guarantees.simulation --seeds 10000`, or `--seed N`."""

import argparse
import gc
import hashlib
import itertools
import multiprocessing
import re
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from tests.guarantees.clocks import give_wrong_clocks
from tests.guarantees.oracle import token_of
from tests.guarantees.story import Story
from tests.guarantees.watched import Violation, Watched
from tests.support.virtual_time import EPOCH


@dataclass
class Outcome:
    failure: str | None
    # The things that happened at least once, and how many of each act the oracle judged.
    happened: set
    counts: Counter
    trace: list

    @property
    def digest(self):
        return hashlib.sha256("\n".join(self.trace).encode()).hexdigest()


@dataclass(frozen=True)
class Simulation:
    """Plays a story for each seed. A story has `play()`, `happened`, and `sim` with `counts`."""

    # The module whose command line replays a seed.
    module: str
    # It is called as `story(seed, world)`.
    story: type
    world: type = Watched
    # Given the world after a story, it says which kinds of trouble the product met there.
    observe: Callable | None = None

    def simulate(self, seed, *, traced=False):
        story, failure = self.story(seed, self.world), None
        sim = story.sim
        give_wrong_clocks(story, seed)
        try:
            with sim:
                story.play()
        except Exception as error:
            what = str(error) if isinstance(error, Violation) else traceback.format_exc()
            failure = f"{what}\nReplay: python -m {self.module} --seed {seed}"
        met = self.observe(sim) if self.observe else {}
        happened = story.happened | {what for what, did in met.items() if did}
        return Outcome(failure, happened, sim.counts, _trace(sim) if traced else [])

    def main(self):
        parser = argparse.ArgumentParser(prog=f"python -m {self.module}")
        parser.add_argument("--seeds", type=int, default=1000, help="how many seeds to run")
        parser.add_argument("--first", type=int, default=0, help="the first of them")
        parser.add_argument("--seed", type=int, help="replay this one, and print all that happens")
        parser.add_argument("--jobs", type=int, help="how many processes (default: one a core)")
        options = parser.parse_args()
        if options.seed is None:
            return self._run_all(range(options.first, options.first + options.seeds), options.jobs)
        outcome = self.simulate(options.seed, traced=True)
        print(*outcome.trace, f"digest {outcome.digest}", outcome.failure or "ok", sep="\n")
        return bool(outcome.failure)

    def _run_all(self, seeds, jobs):
        began, happened, counts, failures = time.monotonic(), Counter(), Counter(), 0
        with multiprocessing.Pool(jobs, collect_less_often) as pool:
            for outcome in pool.imap_unordered(self.simulate, seeds, chunksize=10):
                happened.update(outcome.happened)
                counts += outcome.counts
                if outcome.failure:
                    failures += 1
                    print(outcome.failure, end="\n\n", flush=True)
        for title, table in (("Seeds with", happened), ("Judged", counts)):
            print(f"{title}:", *(f"{n:9,} {what}" for what, n in table.most_common()), sep="\n")
        took = time.monotonic() - began
        print(f"{len(seeds):,} seeds, {failures} with a violation, {took:.0f} s")
        return failures > 0


def collect_less_often():
    """A seed makes many objects that live until its end, and the modules' own never die."""
    gc.freeze()
    gc.set_threshold(50_000)


def observed(sim):
    ours, requests = sim.oracle.ours(sim.cloud.history), sim.cloud.requests
    said = "\n".join(message for process in sim.processes for message in process.said())
    statuses = {(request.call, request.status) for request in requests}
    ups = [process for process in sim.processes if process.role == "up"]
    downs = [process for process in sim.processes if process.role == "down"]
    ready = sim.oracle.in_use.stored_ready
    runs = [process.result for process in ups if process.result]
    failures = [one.failure for run in runs for one in run.clusters if one.failure]
    causes = {attempt.cause for run in runs for attempt in run.attempts}
    sent_at = {token: create.at for token, create in sim.oracle.creates.items()}
    return {
        "run became ready": any(run.state == "ready" for run in runs),
        "failover": "failover" in causes,
        "race on evidence": "evidence" in causes,
        "missing machines": any("machines are missing" in one.message for one in failures),
        "hedge": "hedge" in causes,
        "own quota waited out": "freed" in causes,
        "taken name waited out": "failed (already_exists" in said and "freed" in causes,
        "create landed twice": len(ours) > len(set(map(token_of, ours))),
        "TTL passed during a resume's relabel": "keeps its expiry" in said,
        "resume": any(p.result and p.result.started_at < p.started_at for p in ups),
        "run id used again": len({c.run for c in sim.oracle.creates.values()})
        > len({c.run[0] for c in sim.oracle.creates.values()}),
        "kept on failure": any(
            run.state == "failed" and any(c.wanted for c in run.clusters) for run in runs
        ),
        "no run id": any(re.match(r"\d{8}-", run.id) for run in runs),
        "resume by a pointer": re.search(r"resuming run \d{8}-", said),
        "pointer pruned": any(process.pruned for process in ups),
        "down by pointers": any(not p.run_id and p.result and p.result.clusters for p in downs),
        "session closed": any(p.closing and p.ready_at and p.result for p in ups),
        "session kept": any(p.result and p.session and p.session.kept and p.ready_at for p in ups),
        "repeated up failed": "To start afresh" in str([run.failure for run in runs]),
        "holder did not roll back": "may have been resumed elsewhere" in said,
        "lost run was taken over": any(
            p.result and ready.get((p.result.id, p.result.started_at), p) is not p
            for p in ups
            if "may have been resumed elsewhere" in str(p.said("warning"))
        ),
        "swept by an Up": sim.counts["deletes by an Up's sweep"],
        "rolled back by a janitor": sim.counts["rollbacks by a janitor"],
        "extend": ("clusters.setResourceLabels", 200) in statuses,
        "create got no answer": ("clusters.create", 0) in statuses,
        "delete got no answer": ("clusters.delete", 0) in statuses,
        "create landed late": any(one.created_at > sent_at[token_of(one)] + 45 for one in ours),
        "cluster showed late": any(one.visible_at > one.created_at for one in ours),
        "409": ("clusters.create", 409) in statuses,
        "429": any(status == 429 for _, status in statuses),
        "5xx": any(status >= 500 for _, status in statuses),
        "garbage": "not the API's JSON" in said,
        "busy cluster refused a delete": ("clusters.delete", 400) in statuses,
        "accepted delete failed": "its delete failed" in said,
        "store given up on": "Going on from memory" in said,
    }


def _trace(sim):
    requests = (
        (r.at, f"{r.call} {r.path.split('/', 5)[-1]} {r.status}") for r in sim.cloud.requests
    )
    events = (
        (event.time, f"[{process.role} {number} {process.run_id or ''}] {event.message}")
        for number, process in enumerate(sim.processes)
        for event in process.events
    )
    lines = sorted(itertools.chain(requests, events), key=lambda line: line[0])
    # The scratch folder has another name in each replay.
    return [f"{at - EPOCH:9.2f} {line}".replace(f"{sim.folders}/", "") for at, line in lines]


CLUSTERS = Simulation("tests.guarantees.simulation", Story, observe=observed)
simulate = CLUSTERS.simulate

if __name__ == "__main__":
    sys.exit(CLUSTERS.main())

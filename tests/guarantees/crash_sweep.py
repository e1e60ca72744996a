"""Stops each command at each of its steps: `python -m tests.guarantees.crash_sweep`.

A step is the instant before or after a call to GKE, Compute or the store, or a change to a pointer.
A call that is killed after it has taken effect has lost its reply.
"""

import argparse
import json
import multiprocessing
import sys
import time
import traceback
from collections import Counter
from functools import partial
from typing import NamedTuple

from tests.guarantees.harm import cut_off, sicken
from tests.guarantees.oracle import EXPIRES, RUN, token_of
from tests.guarantees.scenes import DURATIONS, FOLDER, SCENES, TTL
from tests.guarantees.simulation import collect_less_often
from tests.guarantees.watched import Violation, Watched, WatchedProcess
from tests.support.runs import A
from tests.support.virtual import PROJECT


def signal_and_hang(process):
    cut_off(process, hanging=True)
    process.signal()


HARMS = {
    "kill": WatchedProcess.kill,
    "signal": WatchedProcess.signal,
    "signal, store hangs": signal_and_hang,
    # The command goes on running beside its recovery.
    "cut off": partial(cut_off, hanging=False),
}
# `down` has no id and follows the pointers. `labels` is the same with the store wiped, and `scan`
# is the janitor with the folder wiped too.
RECOVERIES = ("down", "resume", "janitor", "scan", "labels")


class Case(NamedTuple):
    scene: str
    recovery: str
    # The step at which the command is harmed, and then its first recovery killed. 0 is never.
    first: int = 0
    second: int = 0
    harm: str = "kill"


def harm_at(process, step, harm="kill", beside=None):
    """Run a process until that step or its end. Return how much it had changed by each step."""
    sim, changes = process.sim, []

    def count(what):
        # A lease is renewed all the time, and each renewal is like the one before.
        if not ("holds/" in what and process.leases) and not (step and len(changes) == step):
            counts = sim.oracle.counts
            done = counts["ledger writes"] + counts["creates"] + counts["deletes"]
            changes.append(done + counts["pointer writes"])
            if len(changes) == step:
                HARMS[harm](process)

    process.step = count
    if beside:
        beside(process)
    goes_on = harm == "cut off"
    sim.clock.run(lambda: process.runtime.dead or (goes_on and len(changes) == step))
    if goes_on:
        # By then its lease has lapsed.
        sim.pass_time(65)
    return changes


def turning_points(changes):
    """Return the first step and each after a change. Kills between them differ only in time."""
    return [n + 1 for n, count in enumerate(changes) if n == 0 or count != changes[n - 1]]


def launch(sim, command, scene):
    how, source = {"folder": FOLDER, "readiness": scene.readiness}, scene.spec
    if isinstance(source, dict):
        source = sim.folders / "spec.json"
        source.parent.mkdir(exist_ok=True)
        source.write_text(json.dumps(scene.spec))
    if command in ("up", "resume", "failing up"):
        process = sim.up(source, scene.run_id, **how)
        if command == "failing up":
            sicken(process)
        return process
    if command == "job":
        return sim.job(source, scene.run_id, **how)
    if command in ("down", "labels"):
        return sim.down(None, folder=FOLDER)
    return sim.janitor(scan=[PROJECT] * (command == "scan"), poll=60)


def play(case):
    """Return what `harm_at` says of the command, and of its first recovery."""
    scene = SCENES[case.scene]
    with Watched(durations=DURATIONS, late_visibility=10) as sim:
        sim.cloud.add_cluster(PROJECT, A, "app-0", {RUN: "run", EXPIRES: "1"})
        scene.arrange(sim)
        first = harm_at(launch(sim, scene.command, scene), case.first, case.harm, scene.beside)
        if scene.beside:
            sim.finish_processes()
        second = recover(sim, scene, case)
        sim.finish_processes()
        sim.oracle.nothing_is_left()
        sim.pass_time(TTL)
        sim.oracle.nothing_is_left()
        strangers = [one for one in sim.cloud.history if token_of(one) not in sim.oracle.creates]
        assert {one.status for one in strangers} == {"RUNNING"}
    return first, second


def recover(sim, scene, case):
    if case.recovery in ("scan", "labels"):
        sim.lose_the_state(folders=case.recovery == "scan")
    # Labels lead only to what exists, so `labels` waits for the creates that are on their way.
    sim.pass_time({"janitor": TTL + 1, "scan": TTL + 1, "labels": 180}.get(case.recovery, 0))
    recovery = launch(sim, case.recovery, scene)
    changes = harm_at(recovery, case.second)
    result = (launch(sim, case.recovery, scene) if recovery.killed else recovery).wait()
    if case.recovery in ("resume", "failing up"):
        assert result.state == (scene.ends if case.recovery == "resume" else "failed"), result
        # A holder that was cut off gives up only now, when the run is in use.
        sim.finish_processes()
        result = sim.down(result.id, folder="another machine").wait()
        assert not sim.down(None, folder=FOLDER).wait().remaining
    if case.recovery == "janitor" and not sim.oracle.ledgers:
        # The command was stopped before its first write, so the janitor has nothing to look at.
        (problem,) = result.problems
        assert problem.startswith("There is no state"), result
        return changes
    # By labels alone, the stranger that has the run's id may be one of ours that lost its token.
    assert {*result.remaining, *result.problems} <= {"app-0 has no provision-token label."}, result
    return changes


def attempt(case):
    """Return the case, the changes that its recovery made, and what went wrong."""
    try:
        return case, play(case)[1], None
    except Exception as error:
        what = str(error) if isinstance(error, Violation) else traceback.format_exc()
        return case, [], f"{what}\nReplay: play({case!r})"


def recoveries(name, harm="kill"):
    """Return the ways in which a scene is recovered from after a harm."""
    scene = SCENES[name]
    if harm == "cut off":
        return {"up": ["resume"] * (not scene.beside), "job": ["janitor"]}.get(scene.command, [])
    failing = ["failing up"] * (name == "up is repeated")
    if harm != "kill" or scene.beside:
        return failing or ["down"]
    return failing + [way for way in RECOVERIES if way != "resume" or scene.command == "up"]


def unharmed(scene):
    return play(Case(scene, "down"))[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scene", action="append", choices=SCENES, help="only this one")
    began, scenes = time.monotonic(), parser.parse_args().scene or SCENES
    changes = {scene: unharmed(scene) for scene in scenes}
    once = [
        Case(scene, way, step + 1, harm=harm)
        for scene in scenes
        for harm in HARMS
        for way in recoveries(scene, harm)
        for step in range(len(changes[scene]))
    ]
    with multiprocessing.Pool(initializer=collect_less_often) as pool:
        results = pool.map(attempt, once, chunksize=20)
        twice = [
            case._replace(second=step)
            for case, recovery, _ in results
            if case.harm == "kill" and case.first in turning_points(changes[case.scene])
            for step in turning_points(recovery)
        ]
        results += pool.map(attempt, twice, chunksize=20)
    failures = [failure for _, _, failure in results if failure]
    for failure in failures[:20]:
        print(failure, end="\n\n")
    runs = Counter((c.scene, "two kills" if c.second else c.harm) for c, _, _ in results)
    print(f"{'':26}{'steps':>6}", *(columns := [*HARMS, "two kills"]), sep="   ")
    for scene in scenes:
        cells = (f"{runs[scene, column]:{len(column) + 3},}" for column in columns)
        print(f"{scene:26}{len(changes[scene]):6}", *cells, sep="")
    print(f"{len(results):,} runs, {len(failures)} failed, {time.monotonic() - began:.0f} s")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())

"""What one seed of the simulation does: a few jobs and janitors on a bad day, then the cleanup."""

import json
import random
import zlib
from dataclasses import dataclass, replace
from functools import partial

from provisioner.errors import UsageError
from provisioner.state.bucket import Unavailable
from tests.guarantees.harm import cut_off, sicken
from tests.guarantees.leftovers import Workloads
from tests.guarantees.meddler import Meddler
from tests.guarantees.oracle import TOKEN, token_of
from tests.guarantees.weather import ZONES, draw_scenario
from tests.support.virtual import PROJECT

HOUR = 3600
FOLDERS = ["one", "two"]


@dataclass(frozen=True)
class Job:
    spec: dict
    # With None, `up` chooses the id, and only the folder's pointers lead to the run.
    run_id: str | None
    folder: str
    options: dict


def _owned(process):
    """Each folder stands for one CI job, which runs again and again."""
    process.world = replace(process.world, owner=process.folder)
    return process


class Story:
    def __init__(self, seed, world):
        self.dice = dice = random.Random(f"story/{seed}")
        self.settle = dice.choice([120, 120, 120, 480])
        scenario, weather = draw_scenario(dice, self.settle)
        self.readiness = self.chance(0.25)
        unhealthy = dice.sample(ZONES, dice.choice([0, 1])) if self.readiness else []
        scenario["kubernetes"] = {"locations": {zone: {"nodes_ready": False} for zone in unhealthy}}
        self.sim = sim = world(seed, **scenario)
        sim.oracle.weather, sim.oracle.unhealthy = weather, set(unhealthy)
        self.calm = self.lost = False
        self.happened = {"readiness on"} if self.readiness else set()
        self.exact_names = []
        self.flakiness = dice.choice([0, 0, 0.03, 0.15])
        outage = sim.now + dice.uniform(0, 900)
        self.outage = outage, outage + dice.choice([0, 0, 0, 30, 400])
        self.workloads = Workloads(self, seed)

    def play(self):
        dice, sim = self.dice, self.sim
        for number in range(dice.choice([1, 2, 2, 3])):
            self._plan_job(f"job-{number}")
        # By the time that this one starts, a short TTL has passed.
        if self.chance(0.3):
            self._plan_job("late", after=dice.uniform(700, 1800))
        for _ in range(dice.randint(0, 3)):
            self.at(dice.uniform(0, 2400), self._janitor)
        Meddler(self).plan(self.exact_names)
        if self.chance(0.1):
            self.at(dice.uniform(0, 900), self._lose_the_state)
        sim.pass_time(HOUR)
        self.calm = True
        sim.cloud.recover()
        sim.finish_processes()
        sim.oracle.labels_cover_ledgers()
        cleanup_began = sim.now
        self._clean_up()
        self.workloads.judge(cleanup_began)

    def chance(self, probability):
        return self.dice.random() < probability

    def at(self, delay, action):
        self.sim.clock.at(self.sim.now + delay, lambda: self.calm or action())

    def _plan_job(self, name, after=0):
        dice, start = self.dice, after + self.dice.uniform(0, 300)
        options = {"keep_on_failure": self.chance(0.2), "wait_cleanup": self.chance(0.1)}
        run_id = name if self.chance(0.75) else None
        job = Job(self._draw_spec(), run_id, dice.choice(FOLDERS), options)
        self.at(start, partial(self._session if self.chance(0.3) else self._up, job))
        if self.chance(0.3):
            again = replace(job, folder=dice.choice(FOLDERS))
            again = replace(again, spec=self._draw_spec()) if self.chance(0.2) else again
            begin = self._session if self.chance(0.2) else self._up
            self.at(start + dice.uniform(0, 1500), partial(begin, again))
        for _ in range(dice.choice([0, 0, 1, 1, 2])):
            soon = dice.choice([5, 400, 1500, 1500])
            self.at(start + dice.uniform(0, soon), partial(self._down, job))
        if run_id and self.chance(0.3):
            self.at(start + dice.uniform(200, 1200), partial(self._extend, run_id))

    def _draw_spec(self):
        dice, profiles = self.dice, []
        for name in ["app", "db"][: dice.choice([1, 1, 1, 2])]:
            first, *others = dice.sample(ZONES, dice.randint(2, 3))
            profile = {"name": name, "location": first, "retry_locations": others, "num_nodes": 1}
            # Nine or more clusters are polled through listings.
            profile["count"] = 9 if self.chance(0.01) else dice.choice([1, 1, 2])
            profile["colocate"] = self.chance(0.8)
            if self.chance(0.25):
                profile["retry_on"] = ["stockout", "bringup", "quota_location", "network"]
            if self.chance(0.25):
                profile["hedge_after"] = dice.choice(["0s", "2m", "5m"])
            if self.chance(0.3):
                profile["exact_name"] = True
                suffix = "-0" if profile["count"] > 1 else ""
                self.exact_names += [(zone, name + suffix) for zone in (first, *others)]
            profile["readiness"] = {"timeout": "3m"}
            profiles.append(profile)
        timing = {"poll": dice.choice(["45s", "60s"]), "settle": f"{self.settle}s"}
        timing["cleanup_grace"] = dice.choice(["3m", "6m"])
        ttl, timeout = dice.choice([("12m", "10m"), ("25m", "20m"), ("3h", "20m"), ("3h", "20m")])
        return {
            "project": PROJECT,
            "ttl": ttl,
            "timeout": timeout,
            "timing": timing,
            "up": profiles,
        }

    def _up(self, job, *, repeats=2):
        """Start `up`. Once it has handed over, it may be run again."""
        sim, source = self.sim, job.spec
        if job.run_id is None:
            # Only a spec in a file is resumed without an id.
            source = sim.folders / f"{zlib.crc32(json.dumps(job.spec).encode())}.json"
            source.parent.mkdir(exist_ok=True)
            source.write_text(json.dumps(job.spec))
        how = {"folder": job.folder, "readiness": self.readiness, **job.options}
        process = _owned(sim.up(source, job.run_id, **how))
        repeat = partial(self._up, job, repeats=repeats - 1)
        judge = process.check

        def check(run):
            judge(run)
            handed_over = (run.id, run.started_at) in sim.oracle.in_use.stored_ready
            if handed_over and repeats and self.chance(0.5):
                self.at(self.dice.uniform(0, 120), repeat)

        process.check = check
        if self.readiness and self.chance(0.5):
            sicken(process)
        resume = partial(self._up, job, repeats=repeats) if self.chance(0.6) else None
        self._harass(process, resume, brief=repeats < 2)
        self._perhaps_cut_off(process, job)

    def _session(self, job):
        dice = self.dice
        tests = {"lasting": dice.uniform(0, 300), "failed": self.chance(0.3)}
        if self.chance(0.15):
            tests["gives_up_after"] = dice.uniform(0, 400)
        keep = dice.choice(["never", "never", "on-failure", "always"])
        how = {"folder": job.folder, "keep": keep, "readiness": self.readiness, **tests}
        process = _owned(self.sim.job(job.spec, job.run_id, **how))
        self._harass(process)
        self._perhaps_cut_off(process, job)

    def _perhaps_cut_off(self, process, job):
        """The process alone loses the bucket, and another `up` of its run may take over."""

        def begin():
            if not process.runtime.dead:
                self.happened.add("cut off from the bucket")
                lasting = self.dice.choice([30, 200, HOUR])
                cut_off(process, hanging=self.chance(0.5), lasting=lasting)
                if self.chance(0.6):
                    self.at(self.dice.uniform(0, 120), partial(self._up, job))

        if self.chance(0.15):
            self.at(self.dice.uniform(0, 400), begin)

    def _down(self, job):
        run_id = job.run_id if self.chance(0.6) else None
        if any(p.role == "up" and p.folder == job.folder for p in self._living()):
            self.happened.add("down beside a live up")
        options = self.dice.choice([{}, {}, {}, {"until": "now"}, {"profile": "app"}])
        self._harass(self.sim.down(run_id, folder=job.folder, **options))

    def _extend(self, run_id):
        if self.sim.ledger(run_id):
            self._harass(self.sim.extend(self.dice.choice([300, 1800]), run_id))
            if self.chance(0.4):
                self.at(self.dice.uniform(0, 90), partial(self._extend, run_id))

    def _janitor(self):
        if any(process.role == "janitor" for process in self._living()):
            self.happened.add("two janitors at once")
        scan, until = [PROJECT] * self.chance(0.5), self.dice.choice(["gone", "now"])
        self._harass(self.sim.janitor(scan=scan, until=until, poll=60))
        if self.chance(0.25):
            self.at(self.dice.uniform(0, 2), self._janitor)

    def _living(self):
        return [process for process in self.sim.processes if not process.runtime.dead]

    def _harass(self, process, afterwards=None, *, brief=False):
        """Give a process a bad store, and perhaps a kill or a signal: early, if it is `brief`."""
        dice, fate = self.dice, self.dice.random()
        steps_left = int(dice.expovariate(1 / (15 if brief else 70))) if fate < 0.25 else -1

        def end(how):
            if not process.runtime.dead:
                self.happened.add(how)
                if brief and process.said("started"):
                    self.happened.add(f"repeated up ended by a {how.split()[0]}")
                if how == "signal with a hanging store":
                    cut_off(process, hanging=True)
                process.kill() if how == "kill" else process.signal()
                if afterwards:
                    self.at(dice.uniform(5, 300), afterwards)
                if how == "kill" and process.role == "up" and self.chance(0.5):
                    self.at(dice.uniform(0, 400), self._janitor)

        def step(what):
            nonlocal steps_left
            steps_left -= 1
            if steps_left == -1:
                end("kill")
            elif not self.calm and "." not in what.split()[1]:
                self._spoil(process, what)

        process.step = step
        if 0.25 <= fate < 0.45:
            how = dice.choice(["signal", "signal", "signal with a hanging store"])
            self.at(dice.uniform(0, 1 if brief else dice.choice([3, 400, 600])), partial(end, how))

    def _spoil(self, process, what):
        if what == "before authenticate":
            if self.chance(self.flakiness):
                self.happened.add("create held up beyond its send-by time")
                process.runtime.sleep(150)
        elif self.outage[0] <= self.sim.now < self.outage[1]:
            self.happened.add("store outage")
            raise Unavailable("The bucket is down.", "transient")
        elif self.chance(self.flakiness):
            if what.startswith("after write"):
                self.happened.add("store write lost its reply")
            raise Unavailable("The bucket did not answer.", "transient")

    def _lose_the_state(self):
        self.happened.add("ledgers lost")
        self.lost = True
        self.sim.lose_the_state(folders=self.chance(0.5))

    def _clean_up(self):
        """End by `down` at once, or by the janitor after the TTL. Either must be enough."""
        sim, oracle = self.sim, self.sim.oracle
        by_down = not self.lost and self.chance(0.5)
        if by_down and self.chance(0.5):
            self.happened.add("cleanup by pointers alone")
            downs = [{"run_id": None, "folder": folder} for folder in FOLDERS]
        else:
            downs = [{"run_id": run_id, "folder": "elsewhere"} for run_id in oracle.ledgers]

        def remove():
            if by_down:
                return [one for how in downs for one in self._left_by_down(how)]
            return sim.janitor(scan=[PROJECT] * self.lost, poll=60).wait().remaining

        sim.pass_time(0 if by_down else 24 * HOUR)
        if not by_down and self.chance(0.3):
            self._run_again()
        reported = {(one.location, one.name) for one in remove()}
        if stripped := [
            one for one in oracle.ours(sim.cloud.clusters()) if TOKEN not in one.labels
        ]:
            for one in stripped:
                named = self.lost or (one.location, one.name) in reported
                oracle.require(named, "visible", f"{one.name} is left without a word")
                sim.cloud.set_labels(PROJECT, one.location, one.name, one.body["resourceLabels"])
            sim.pass_time(0 if by_down else HOUR)
            reported = {(one.location, one.name) for one in remove()}
        # A stranger that takes an exact name before ours was ever read may be reported as ours.
        strangers = (one for one in sim.cloud.clusters() if token_of(one) not in oracle.creates)
        reported -= {(one.location, one.name) for one in strangers}
        oracle.require(not reported, "no leak", f"the cleanup did not finish: {sorted(reported)}")
        sim.pass_time(HOUR)
        oracle.nothing_is_left()

    def _run_again(self):
        """Each owner's next job must be enough for the clusters, with no janitor."""
        self.happened.add("cleanup by the next jobs")
        sim, earlier = self.sim, self.sim.oracle.ours(self.sim.cloud.clusters())
        profile = {"name": "next", "location": "europe-west1-b", "num_nodes": 1}
        spec = {"project": PROJECT, "timing": {"poll": "60s"}, "up": [profile]}
        for folder in FOLDERS:
            _owned(sim.job(spec, f"next-{folder}", folder=folder, lasting=900)).wait()
        for one in earlier:
            swept = one.gone_at or TOKEN not in one.labels
            sim.oracle.require(swept, "no leak", f"{one.name} outlived its owner's next job")

    def _left_by_down(self, how):
        try:
            return self.sim.down(**how).wait().remaining
        except UsageError as error:
            if "left no pointer here" not in str(error):
                raise
            return ()

"""The simulation of networks: `python -m tests.guarantees.networks.simulation --seeds 10000`."""

import random
import sys

from tests.guarantees.networks.world import NetworkWorld
from tests.guarantees.simulation import Simulation, observed
from tests.guarantees.weather import FAULTS
from tests.support.networks import PORTS, WEBHOOKS, Neighbour, link, made, strangers_rule
from tests.support.runs import A, B, C
from tests.support.virtual import PROJECT, spec

TTL, SETTLE, POLL = 1800, 130, 60
DURATIONS = {"create": [90, 150], "delete": [30, 90], "slow_stockout": [400, 500]}
CALLS = ["*.insert", "*.insert", "*.delete", "*Operations.get", "firewalls.*", "subnetworks.*"]
LEFTOVERS = ["gateway", "l4", "legacy_internal_l4", "neg"]
OPERATIONS = ["networks.insert", "subnetworks.insert", "routers.insert", "firewalls.insert"]


def draw_scenario(dice):
    kinds = [{}, {}, {"refused": True}, {"kind": "slow_stockout", "conditions_show": True}]
    failing = dice.sample(
        [*OPERATIONS, "*.delete", "networks.delete"], dice.choice([0, 0, 0, 1, 2])
    )
    scenario = {
        "durations": DURATIONS,
        "failures": [{"location": z, **dice.choice(kinds)} for z in (A, B) if dice.random() < 0.5],
        "faults": [
            {"call": dice.choice(CALLS), "probability": 0.4, "times": dice.choice([2, 6]), **fault}
            for fault in dice.sample(FAULTS, dice.choice([0, 1, 2]))
        ],
        "compute": {
            "failures": [{"call": call, "times": dice.randint(1, 2)} for call in failing],
            "page_size": dice.choice([2, 500]),
            "concurrent_operations": dice.choice([None, None, 2]),
        },
    }
    if dice.random() < 0.1:
        scenario["quota"] = {"project": {"ROUTERS": dice.randint(0, 1)}}
    return scenario


def draw_spec(dice):
    def profile(name):
        own = dice.random() < 0.8
        locations = dice.choice([[A, C], [A, B], [A, C, B], [C, A]])
        return {
            "name": name,
            "location": locations[0],
            "retry_locations": locations[1:],
            "count": dice.choice([1, 1, 1, 2]),
            "colocate": dice.random() < 0.7,
            "create_network": own,
            "nat": own and dice.random() < 0.5,
            "create_subnetwork": own and dice.random() < 0.15,
            "firewall": dice.choice([[], [PORTS], [WEBHOOKS]] if own else [[PORTS], [WEBHOOKS]]),
            "hedge_after": dice.choice([None, None, None, 80]),
        }

    profiles = map(profile, dice.choice([["app"]] * 5 + [["app", "db"]]))
    return spec(*profiles, ttl=TTL, timeout=1200, timing={"poll": POLL, "settle": SETTLE})


class Story:
    """One job with a network or rules, what befalls it, and then the cleanup that must work."""

    def __init__(self, seed, world):
        self._dice = dice = random.Random(f"networks/{seed}")
        self.sim, self._spec = world(seed, **draw_scenario(dice)), draw_spec(dice)
        self.happened, self._blockers = set(), []
        self._others = others = random.Random(f"plumbing/{seed}")
        if others.random() < 0.25:
            self.happened.add("clusters leave load balancers")
            self.sim.cloud.leave_behind(kinds=others.sample(LEFTOVERS, 2), lookalikes=[])

    def play(self):
        sim, dice = self.sim, self._dice
        self._job = (sim.up if dice.random() < 0.6 else sim.job)(self._spec)
        events = [self._kill, self._kill, self._signal, self._up_again, self._down, self._janitor]
        events += [self._extend, self._lose_the_ledger, self._copy, self._replace, self._move_in]
        for event in dice.sample(events, dice.randint(0, 3)):
            sim.pass_time(dice.uniform(0, dice.choice([100, 400, 700])))
            event()
        sim.finish_processes()
        self._clean_up()
        sim.oracle.nothing_is_left()
        said = "\n".join(line for process in sim.processes for line in process.said())
        words = {"a part failed": "Internal error", "a part's delete failed": "its delete failed"}
        self.happened |= {what for what, text in words.items() if text in said}
        if len({one.scope for one in sim.oracle.parts(gone=True)}) > 2:
            self.happened.add("parts in two regions")

    def _clean_up(self):
        sim, lost = self.sim, "ledger lost" in self.happened
        if self._blockers and lost:
            sim.pass_time(3 * TTL)
            sim.janitor(scan=[PROJECT], poll=POLL).wait()
        elif self._blockers:
            sim.down().wait()
        for path in self._blockers:
            sim.cloud.remove_compute_resource(path)
        by_janitor = lost or self._dice.random() < 0.3
        sim.pass_time(3 * TTL if by_janitor else 0)
        # A command that meets a fault may fail, but one that succeeds must have left nothing.
        for _ in range(8):
            process = sim.janitor(scan=[PROJECT], poll=POLL) if by_janitor else sim.down()
            if process.wait().ok and not any("not looked for" in m for m in process.said()):
                return

    def _kill(self):
        self._job.kill()

    def _signal(self):
        if not self._job.runtime.dead:
            self._job.signal()

    def _up_again(self):
        self._kill()
        self.sim.pass_time(self._dice.choice([0, 130]))
        self._job = self.sim.up(self._spec)

    def _down(self):
        self.sim.down(until=self._dice.choice(["gone", "now"]))

    def _janitor(self):
        self.sim.janitor(scan=[PROJECT], poll=POLL)

    def _extend(self):
        """Go past the expiry in the descriptions, where a janitor may have only those to go by."""
        sim = self.sim
        sim.finish_processes()
        sim.extend(TTL)
        sim.finish_processes()
        if self._dice.random() < 0.5:
            self._lose_the_ledger()
        sim.pass_time(max(self._job.started_at + TTL + 60 - sim.now, 0))
        self._janitor()

    def _lose_the_ledger(self):
        self.happened.add("ledger lost")
        self.sim.lose_the_state(folders=self._dice.random() < 0.5)

    def _copy(self):
        for number, one in enumerate(made(self.sim, "firewalls")):
            self.happened.add("a stranger copied a rule")
            name = f"provision-firewall-{number:012}"
            strangers_rule(self.sim, name, description=one.body["description"])

    def _replace(self):
        """A stranger's rule takes the place of one that a ledger knows by its id."""
        self.sim.finish_processes()
        for one in made(self.sim, "firewalls")[:1]:
            self.happened.add("a stranger replaced a rule")
            self.sim.cloud.remove_compute_resource(one.path)
            strangers_rule(self.sim, one.name, description="Theirs.")
            self._blockers.append(one.path)

    def _move_in(self):
        """Others put plumbing into our network, and perhaps something that must keep it there."""
        if not made(self.sim, "networks"):
            return
        neighbour, dice = Neighbour(self.sim), self._others
        plumbing = [neighbour.rule("theirs")]
        plumbing += neighbour.balancer("shop") if dice.random() < 0.6 else []
        plumbing += neighbour.plumbing() if neighbour.subnet and dice.random() < 0.6 else []
        self.sim.oracle.plumbing |= dict.fromkeys(plumbing, neighbour.network.path)
        self.happened.add("others' plumbing in our network")
        if dice.random() < 0.3:
            self.happened.add("a VM in our network")
            self._blockers.append(neighbour.vm("bastion").path)
        if dice.random() < 0.3:
            self.happened.add("a load balancer serves two networks")
            far = neighbour.add("networkEndpointGroups", "far", network="default")
            self._blockers += [one.path for one in neighbour.balancer("both", groups=[link(far)])]


NETWORKS = Simulation("tests.guarantees.networks.simulation", Story, NetworkWorld, observed)

if __name__ == "__main__":
    sys.exit(NETWORKS.main())

"""Asks the questions in turn, on a real cluster and on the emulator, and sets out the answers."""

import logging
from dataclasses import dataclass, field
from functools import partial

from provisioner.emulator import Cloud
from provisioner.emulator.kubernetes.nodes import nodes
from provisioner.emulator.scenario.model import Health
from provisioner.gke.client import CallError, Gke
from provisioner.gke.resources import Address
from provisioner.gke.transport import ErrorReply
from provisioner.runtime import Runtime
from tests.live.pools import questions, stockouts
from tests.live.pools.probe import Probe
from tests.live.unknowns import NOT_SEEN
from tests.support.routes import ROUTES

_USUAL = (
    *(questions.creating, questions.overlapping, questions.placing, questions.changing),
    *(questions.flex_start, questions.gpus),
)
_STARVED = (stockouts.starved_create, stockouts.starved_resize, stockouts.flex_start_resize)


@dataclass
class Survey:
    answers: dict = field(default_factory=dict)
    # The class of the error that cut a topic short, by the topic's name.
    stopped: dict = field(default_factory=dict)

    def ask(self, probe, scarce=None):
        """Ask every question. A topic's pools are deleted before the next one begins."""
        topics = {one.__name__: one for one in _USUAL}
        if scarce:
            topics |= {one.__name__: partial(one, machine=scarce) for one in _STARVED}
        for name, topic in (topics | {"emptying": questions.emptying}).items():
            probe.wait_until_idle()
            try:
                for question, answer in topic(probe):
                    self.answers[question] = answer
            except CallError as error:
                logging.exception("The questions on %s were cut short.", name)
                self.stopped[name] = error.error_class
            probe.remove_added_pools()

    @property
    def failed(self):
        """A project may well lack the quota or the machines for some topics."""
        return bool(set(self.stopped.values()) - {"quota_location", "quota_project", "stockout"})

    def lines(self, defaults):
        """Yield each answer beside the emulator's."""
        for question, default in defaults.answers.items():
            answer = self.answers.get(question, NOT_SEEN)
            differs = answer not in (default, NOT_SEEN) and not question.startswith("Time")
            yield f"{question}: {answer} [{default}]{'  DIFFERS' if differs else ''}"
        for name, error_class in self.stopped.items():
            yield f"The questions on {name} were cut short: {error_class}"


class InMemory(Runtime):
    """An emulator with one cluster, as a transport and a clock. Sleeping takes no real time."""

    def __init__(self, zone, scenario):
        super().__init__()
        self._now = 0.0
        self.cloud = Cloud(scenario, clock=self.now)
        at = Address("emulated", zone, "pools")
        read_nodes = partial(nodes, self.cloud.add_cluster(*at), Health())
        self.probe = Probe(Gke(self, self, poll=5), self, at, read_nodes, poll=5)

    def now(self):
        return self._now

    def sleep(self, seconds):
        self._now += seconds
        self.cloud.advance()

    def send(self, call, resource, body, timeout):
        method, path = ROUTES[call]
        reply = self.cloud.handle(method, path.format(resource), body)
        if reply.status >= 400:
            raise ErrorReply(reply.status, reply.body)
        return reply.body


def emulator_defaults(zone, scarce=None):
    """Return the answers of an emulator whose only fault is a stockout of the scarce machine."""
    scarce = scarce or "a3-highgpu-8g"
    scenario = {
        "failures": [{"kind": "slow_stockout", "pool": "scarce"}],
        "zones": {zone: {"machine_types": ["*", scarce]}},
    }
    (survey := Survey()).ask(InMemory(zone, scenario).probe, scarce)
    return survey

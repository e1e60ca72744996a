"""A watched world with clusters that somebody else keeps, and pools that look like ours."""

from dataclasses import replace

from tests.guarantees.existing.oracle import VisitOracle
from tests.guarantees.oracle import EXPIRES, RUN, TOKEN
from tests.guarantees.pools.oracle import NAME_IN_SPEC
from tests.guarantees.pools.weather import EAST, WEST
from tests.guarantees.pools.world import PoolTap, PoolWorld
from tests.guarantees.unasked import OWNER
from tests.support.routes import ROUTES
from tests.support.virtual import PROJECT

SHARED = {"shared": WEST[0], "shared-east": EAST[0]}
LONG_AGO, FAR_OFF = "1000", "9999999999"


class VisitTap(PoolTap):
    def deliver(self, call, resource, body, timeout):
        if ROUTES[call][0] != "GET":
            self._oracle.writing(call, resource)
        if call == "nodePools.update":
            self._oracle.updating_pool(resource, body)
        return super().deliver(call, resource, body, timeout)


class VisitWorld(PoolWorld):
    oracle_type, tap_type = VisitOracle, VisitTap

    def add_shared(self, name, labels=None):
        self.cloud.add_cluster(PROJECT, SHARED[name], name, labels)

    def add_stranger(self, cluster, body):
        if not cluster.pool(body["name"]):
            pool = self.cloud.add_pool(PROJECT, cluster.location, cluster.name, body)
            self.oracle.strangers.append(pool)

    def add_look_alikes(self, cluster, run_id, owner):
        """Each lacks just one of the marks of an expired pool of this run and owner."""
        ours = {RUN: run_id, OWNER: owner}
        nodes = {RUN: run_id, NAME_IN_SPEC: "gpu", EXPIRES: LONG_AGO}
        for name, labels, node_labels in (
            ("gpu-aaaaaaaa", ours, nodes),
            ("gpu-bbbbbbbb", ours | {TOKEN: "0" * 32}, nodes),
            ("old-gpu-cccccccc", ours | {TOKEN: "c" * 32}, nodes),
            ("gpu-dddddddd", {OWNER: owner, TOKEN: "d" * 32}, nodes),
            # The rest are another run's, whose expiry is unreadable, misplaced or far off.
            ("gpu-eeeeeeee", ours | {RUN: "far", TOKEN: "e" * 32}, nodes | {EXPIRES: "soon"}),
            ("gpu-ffffffff", ours | {RUN: "far", TOKEN: "f" * 32}, nodes | {EXPIRES: FAR_OFF}),
            (
                "gpu-11111111",
                ours | {RUN: "far", TOKEN: "1" * 32, EXPIRES: LONG_AGO},
                {NAME_IN_SPEC: "gpu"},
            ),
        ):
            config = {"machineType": "e2-small", "resourceLabels": labels, "labels": node_labels}
            self.add_stranger(cluster, {"name": name, "initialNodeCount": 1, "config": config})


def of_another_run(owner):
    """Return the labels of a cluster that a run has made, and that outlives the story."""
    return {RUN: "keeper", TOKEN: "9" * 32, EXPIRES: FAR_OFF, OWNER: owner}


def owned_by(owner, process):
    process.world = replace(process.world, owner=owner)
    return process

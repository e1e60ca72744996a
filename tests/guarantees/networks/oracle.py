"""Judges what happens to networks, subnets, routers and firewall rules.

It imports nothing from the product. It knows the emulator's truth, the wire and the stored JSON.
"""

import json
import math
from ipaddress import IPv4Network
from itertools import combinations

from tests.guarantees.oracle import FRESH, RUN, TOKEN, Oracle, expiry_of
from tests.guarantees.stored import records_of


class NetworkOracle(Oracle):
    """Adds the promises about network parts to those about clusters."""

    def __init__(self, cloud, clock):
        super().__init__(cloud, clock)
        # By path: the ownership that was sent, when a ledger called it gone, and if it doomed it.
        self.sent, self.parts_called_gone, self.doomed_parts = {}, {}, set()
        self._recorded, self._without_nat = {}, set()
        # By path: the clusters that were doomed before it was first sent, and so never need it.
        self._given_up = {}
        # What the story has put there that is to go with a network of ours, and that network.
        self.plumbing = {}

    def parts(self, *, gone=False):
        return [one for one in self.cloud.compute_resources(gone=gone) if one.made_by == "client"]

    def stored(self, name, data):
        super().stored(name, data)
        if not name.startswith("runs/"):
            return
        ledger = json.loads(data)
        records = {_path(record): record for record in records_of(ledger, "network")}
        for path in self._recorded.get(name, {}).keys() - records.keys():
            self.require(path in self.parts_called_gone, "visible", f"{path} was dropped")
        self._recorded[name] = records
        for path, record in records.items():
            if record["doom"]:
                self.doomed_parts.add(path)
            if record["gone_at"] is not None:
                self.parts_called_gone.setdefault(path, self.clock.now)

    def forget_ledgers(self):
        self._recorded.clear()

    def creating_part(self, collection, body):
        self.counts["creates of parts"] += 1
        path, own = f"{collection}/{body['name']}", json.loads(body["description"])
        record = self._recorded.get(f"runs/{own[RUN]}.json", {}).get(path)
        recorded = record and record["token"] == own[TOKEN] and record["sends"]
        self.require(recorded, "write-ahead", f"{path} was sent before it was recorded")
        self.require(not recorded or self.clock.now <= record["send_by"], "send-by", path)
        self.require(expiry_of(own) <= self.ledgers[own[RUN]]["expires_at"], "write-ahead", path)
        if "network" in body and not body["network"].endswith("/default"):
            needed = body["network"]
            self.require(self._has_existed(needed), "order", f"{path} came before {needed}")
        self.sent[path] = own
        self._given_up.setdefault(path, set(self.doomed))

    def creating(self, process, location, body):
        super().creating(process, location, body)
        if not any(p.nat and body["name"].startswith(p.name) for p in process.spec.up):
            self._without_nat.add(body["name"])
        for name in filter(None, (body.get("network"), body.get("subnetwork"))):
            self.require(self._has_existed(name), "order", f"{body['name']} came before {name}")

    def deleting_part(self, process, path, read):
        """`read` is when the process last read the path, and what it was told."""
        at, shown = read or (0, None)
        ever = self.cloud.compute_resources(gone=True)
        others = [one for one in ever if one.path == path and one.made_by != "client"]
        if others and shown and shown["id"] == others[-1].body["id"]:
            self.require(self.clock.now <= at + FRESH, "token check", f"{path} is deleted")
            self._deleting_anothers(process, others[-1])
            return
        self.counts["deletes of parts"] += 1
        made = [one for one in self.parts(gone=True) if one.path == path]
        ours = shown and shown["id"] in [one.body["id"] for one in made]
        self.require(ours and self.clock.now <= at + FRESH, "token check", f"{path} is deleted")
        if not ours:
            return
        for cluster in self.cloud.clusters():
            indifferent = "/routers/" in path and cluster.name in self._without_nat
            indifferent |= cluster.labels.get(TOKEN) in self._given_up[path]
            indifferent |= self._overtook_down(process, cluster)
            in_use = _uses(cluster, made[-1]) and not indifferent
            self.require(not in_use, "in use", f"{cluster.name} uses {path}")
        self._check_due(process, path)

    def _deleting_anothers(self, process, one):
        """A cluster's leftover goes once that cluster has. The rest goes only as plumbing."""
        self.counts["deletes of plumbing and leftovers"] += 1
        network = self.plumbing.get(one)
        if one.made_by == "cluster":
            (maker,) = [c for c in self.cloud.history if c.id == one.cluster_id]
            self.require(maker.gone_at is not None, "in use", f"{maker.name} uses {one.path}")
            # Only its endpoint group proves a Gateway to be a cluster's.
            if not one.name.startswith("gkegw1-"):
                return
            network = maker.addresses.network
        self.require(network in self.sent, "stranger", f"{one.path} is deleted")
        if network not in self.sent:
            return
        self._check_due(process, network)
        for cluster in self.cloud.clusters():
            inside = cluster.addresses.network == network
            in_use = inside and not self._overtook_down(process, cluster)
            self.require(not in_use, "in use", f"{cluster.name} uses {one.path}")
        for vm in self.cloud.compute_resources():
            # A VM that arrives after the listing is one of the stated limits.
            listed = vm.created_at < getattr(process, "listed_vms_at", math.inf)
            in_use = vm.collection == "instances" and network in str(vm.body) and listed
            self.require(not in_use, "in use", f"{vm.name} uses {one.path}")

    def _check_due(self, process, path):
        if process.role == "janitor":
            due = path in self.doomed_parts or expiry_of(self.sent[path]) <= self.clock.now
            self.require(due, "janitor", f"{path} is neither pending nor expired")
        else:
            self.require(self.sent[path][RUN] == process.run_id, "token check", f"{path}'s run")

    def up_ended(self, process, run, keep):
        super().up_ended(process, run, keep)
        if run.state != "ready" or self.clock.now >= run.expires_at:
            return
        profiles = {profile.name: profile for profile in process.spec.up}
        wanted = {record.name: profiles[record.profile] for record in run.clusters if record.wanted}
        for cluster in self.cloud.clusters():
            if (profile := wanted.get(cluster.name)) and cluster.status != "STOPPING":
                own = [one for one in self.parts() if _uses(cluster, one)]
                rules = sum("targetTags" in one.body for one in own)
                nats = sum(bool(one.body.get("nats")) for one in own)
                whole = rules == len(profile.firewall) and nats >= profile.nat
                self.require(whole, "ready", f"{cluster.name} has {rules} rules and {nats} NATs")

    def down_succeeded(self, run):
        super().down_succeeded(run)
        for path in self._recorded.get(f"runs/{run[0]}.json", ()):
            if self.ledgers[run[0]]["started_at"] == run[1]:
                self.parts_called_gone.setdefault(path, self.clock.now)

    def audit(self):
        super().audit()
        for one in self.cloud.compute_resources(gone=True):
            if one.made_by != "client":
                allowed = one.made_by == "cluster" or one in self.plumbing
                self.require(allowed or not one.deleted_by_client, "stranger", f"{one.path} went")
            elif (claimed := self.parts_called_gone.get(one.path)) is not None:
                truly = one.gone_at is not None and one.gone_at <= claimed
                self.require(truly, "settle", f"{one.path} was called gone too early")
        # Once the block of pod ranges is full, GKE picks them.
        given = [one for one in self.ours(self.cloud.history) if _pods(one)]
        for one, other in combinations(given, 2):
            network = one.body.get("network")
            if network and network == other.body.get("network") and one.name != other.name:
                overlap = _pods(one).overlaps(_pods(other))
                self.require(not overlap, "ranges", f"{one.name} overlaps {other.name}")

    def nothing_is_left(self):
        super().nothing_is_left()
        for one in self.parts():
            self.require(False, "no leak", f"{one.path} is left")
        for one in self.plumbing:
            # Nothing leads to these once their users have gone, which is one of the stated limits.
            unlinked = one.collection == "healthChecks" or one.name.endswith("-404")
            self.require(one.gone_at or unlinked, "no leak", f"{one.path} is left")

    def _check_move(self, profile, new):
        """A part's failure is a further reason to move, so the clusters' simulation judges this."""

    def _overtook_down(self, process, cluster):
        """A live `up` created it after `down` began, and the store has not taken down's mark yet.

        `down` does not wait for a slow store, so it cannot know of this cluster, which must go too.
        """
        unmarked = self.ledgers.get(process.run_id, {}).get("state") == "creating"
        return process.role == "down" and unmarked and cluster.created_at > process.started_at

    def _has_existed(self, name):
        return any(f"/{one.path}".endswith(f"/{name}") for one in self.parts(gone=True))


def _path(record):
    collection = {"subnet": "subnetwork"}.get(record["part"], record["part"]) + "s"
    scope = "global" if record["location"] == "global" else f"regions/{record['location']}"
    return f"projects/{record['project']}/{scope}/{collection}/{record['name']}"


def _pods(cluster):
    block = cluster.body.get("ipAllocationPolicy", {}).get("clusterIpv4CidrBlock", "")
    return IPv4Network(block) if block[:1].isdigit() else None


def _uses(cluster, part):
    if tags := part.body.get("targetTags"):
        return any(
            tag in pool["config"].get("tags", ()) for tag in tags for pool in _pools(cluster)
        )
    if part.collection == "subnetworks":
        return cluster.addresses.subnet == part.path
    inside = part.body.get("network", part.path).endswith(cluster.addresses.network)
    nearby = part.scope == "global" or cluster.location.startswith(part.scope.partition("/")[2])
    return inside and nearby


def _pools(cluster):
    return cluster.body.get("nodePools", ())

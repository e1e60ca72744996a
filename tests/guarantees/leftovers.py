"""Has a story's clusters leave volumes and load balancers, and judges what becomes of those.

The specs leave `leftovers` at its default. The judge knows the emulator's truth, and what each
process was told by Kubernetes. Each excuse here is a limit in docs/guarantees.md.
"""

import json
import random
from dataclasses import replace

from provisioner.emulator.gke.control_planes import unserved_endpoint
from tests.guarantees.oracle import token_of

LOOKALIKES = ["same_name", "old_disk", "static_volume", "user_rule", "reserved_address"]
POLICY = "persistentVolumeReclaimPolicy"
BEFORE_A_DELETE = 5


class Workloads:
    def __init__(self, story, seed):
        self._story, self._sim, self._oracle = story, story.sim, story.sim.oracle
        dice = random.Random(f"leftovers/{seed}")
        # For each disk, the processes that read its volume and the policy that they saw, in order.
        self._reads = {}
        if dice.random() < 0.7:
            return
        kinds = ["disk", "retained_disk", dice.choice(["legacy_l4", "l4"])]
        labels = dice.choice(["cluster_id", "inherited"])
        self._sim.cloud.leave_behind(
            kinds=kinds, lookalikes=dice.sample(LOOKALIKES, 2), disk_labels=labels, times=3
        )
        if dice.random() < 0.4:
            story.at(dice.uniform(200, 900), self._retain_every_volume)
        self._new_process, self._sim.new_process = self._sim.new_process, self._tapped_process

    def judge(self, calm_since):
        """Call this once the cleanup, which began at `calm_since`, has ended."""
        sim, require = self._sim, self._oracle.require
        ours = {cluster.id: cluster for cluster in self._oracle.ours(sim.cloud.history)}
        said = "\n".join(message for process in sim.processes for message in process.said())
        for one in sim.cloud.compute_resources(gone=True):
            cluster, is_disk = ours.get(one.cluster_id), one.collection == "disks"
            if one.deleted_by_client:
                self._story.happened.add("disk deleted" if is_disk else "load balancer deleted")
                self._oracle.counts["deletes of leftovers"] += 1
                require(cluster, "stranger", f"{one.path} was deleted")
                after = not cluster or (cluster.gone_at and cluster.gone_at <= one.gone_at)
                require(after, "in use", f"{one.path} went before its cluster")
                allowed = not is_disk or "Delete" in self._policies_last_seen(one.name)
                require(allowed, "data", f"{one.path} was deleted")
            elif cluster and one.role and not one.gone_at:
                # Leftovers need a ledger or their cluster.
                if self._story.lost and (cluster.delete_accepted_at or 0) < calm_since:
                    continue
                # It went before any ledger had its id, and so before anybody could use it.
                unknown = cluster.id not in self._oracle.stored_ids
                if unknown and token_of(cluster) not in self._oracle.in_use.tokens:
                    continue
                # Nobody is given the second cluster of a create that landed twice.
                if cluster is not next(
                    c for c in ours.values() if token_of(c) == token_of(cluster)
                ):
                    continue
                kept = is_disk and self._policies_last_seen(one.name) != {"Delete"}
                self._story.happened.add("disk kept")
                require(kept, "no leak", f"{one.path} is left")
                require(f"delete {one.name}" in said, "visible", f"{one.path} was never named")

    def _policies_last_seen(self, disk):
        """Return each policy that may count as the last one seen. None stands for no read.

        A read is sure to count only if it came just before the delete, and could be stored.
        """
        possible = {None}
        for process, policy, cluster, at in self._reads.get(disk, ()):
            hindered = process.killed or process.store_calls.troubled_since(0)
            last = 0 <= (cluster.delete_accepted_at or 0) - at < BEFORE_A_DELETE
            # Up deletes these with no read, and may drop the one that readiness began.
            unused = self._oracle.doomed.get(token_of(cluster)) in ("redundant", "interrupted")
            stored = last and not (hindered or unused or self._story.lost)
            possible = {policy} if stored else possible | {policy}
        return possible

    def _retain_every_volume(self):
        for cluster in self._sim.cloud.clusters():
            for volume in cluster.kubernetes_objects.get("persistentvolumes", ()):
                self._story.happened.add("reclaim policy changed")
                volume["spec"][POLICY] = "Retain"

    def _tapped_process(self):
        process = self._new_process()
        connect = process.world.connect_kube

        def connect_kube(server, authority):
            kube, history = connect(server, authority), self._sim.cloud.history
            (cluster,) = (one for one in history if server == f"https://{unserved_endpoint(one)}")

            def transport(target, timeout):
                status, body = kube.transport(target, timeout)
                for volume in json.loads(body)["items"] if "persistentvolumes" in target else ():
                    disk = volume["spec"]["csi"]["volumeHandle"].rpartition("/")[2]
                    read = process, volume["spec"][POLICY], cluster, self._sim.now
                    self._reads.setdefault(disk, []).append(read)
                return status, body

            return replace(kube, transport=transport)

        process.world = replace(process.world, connect_kube=connect_kube)
        return process

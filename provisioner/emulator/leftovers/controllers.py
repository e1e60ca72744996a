"""Applies the scenario's `leftovers` when a cluster becomes ready, and detaches disks after it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from provisioner.emulator.compute.inventory import Inventory
from provisioner.emulator.gke.records import Cluster
from provisioner.emulator.leftovers import disks, ingress, services
from provisioner.emulator.leftovers.maker import Maker
from provisioner.emulator.locations import region_of
from provisioner.emulator.scenario.compute import LeftoverKind, Lookalike
from provisioner.emulator.scenario.model import Scenario
from provisioner.emulator.scenario.rules import Rules
from provisioner.emulator.wire import LINK


class Controllers:
    """Stands in for the controllers of every cluster, and for the strangers who share a project."""

    def __init__(self, scenario: Scenario, inventory: Inventory) -> None:
        self.rules = Rules(scenario.leftovers, f"{scenario.seed}/leftovers")
        self._inventory = inventory

    def cluster_ready(self, cluster: Cluster) -> None:
        rule = self.rules.take(cluster.matches)
        if rule is None:
            return
        maker = Maker(self._inventory, cluster, rule)
        # The look-alikes come first, since some of the cluster's resources refer to them.
        for lookalike in dict.fromkeys(rule.lookalikes):
            _LOOKALIKES[lookalike](replace(maker, role=lookalike, stranger=True))
        for kind in dict.fromkeys(rule.kinds):
            _KINDS[kind](replace(maker, role=kind))

    def cluster_gone(self, cluster: Cluster) -> None:
        for volume in cluster.kubernetes_objects.get("persistentvolumes", ()):
            disk = self._inventory.by_path.get(volume["spec"]["csi"]["volumeHandle"])
            if disk and disk.body.get("users") == [LINK + cluster.first_instance]:
                self._inventory.update(disk, {"users": None})


def _firewall(maker: Maker) -> None:
    name = maker.cluster.addresses.node_tag.removesuffix("node") + "mcsd"
    maker.add_firewall(name, [maker.cluster.addresses.pods], "0-65535", "")


def _route(maker: Maker) -> None:
    cluster = maker.cluster
    maker.add(
        "global",
        "routes",
        f"{cluster.addresses.node_tag.removesuffix('-node')[:26]}-{maker.identity.uid('route')}",
        description="k8s-node-route",
        destRange=f"{cluster.addresses.pods.partition('/')[0]}/24",
        nextHopInstance=LINK + cluster.first_instance,
        **maker.network,
    )


def _user_rule(maker: Maker) -> None:
    name = f"allow-debugging-{maker.identity.hex('rule', 6)}"
    maker.add_firewall(name, ["203.0.113.0/24"], "22", "")


def _same_name(maker: Maker) -> None:
    """Leave what a stranger's cluster of the same name and location left, in `default`."""
    ours, other_id = maker.cluster, maker.identity.hex("same name", 64)
    root, region = f"projects/{ours.project}", region_of(ours.location)
    addresses = replace(
        ours.addresses,
        network=f"{root}/global/networks/default",
        subnet=f"{root}/regions/{region}/subnetworks/default",
        node_tag=ours.addresses.node_tag.replace(ours.id[:8], other_id[:8]),
    )
    theirs = replace(
        ours,
        id=other_id,
        labels={},
        addresses=addresses,
        kubernetes_objects={},
        gone_at=ours.created_at,
    )
    for kind in dict.fromkeys(maker.rule.kinds):
        _KINDS[kind](replace(maker, cluster=theirs))


_KINDS: dict[LeftoverKind, Callable[[Maker], None]] = {
    "disk": disks.disk,
    "regional_disk": disks.regional_disk,
    "retained_disk": disks.retained_disk,
    "attached_disk": disks.attached_disk,
    "snapshot": disks.snapshot,
    "legacy_l4": services.legacy_l4,
    "legacy_internal_l4": services.legacy_internal_l4,
    "l4": services.l4,
    "dual_stack_l4": services.dual_stack_l4,
    "neg": services.neg,
    "ingress": ingress.ingress,
    "gateway": ingress.gateway,
    "firewall": _firewall,
    "route": _route,
}
_LOOKALIKES: dict[Lookalike, Callable[[Maker], None]] = {
    "same_name": _same_name,
    "old_disk": disks.old_disk,
    "static_volume": disks.static_volume,
    "user_rule": _user_rule,
    "reserved_address": services.reserved_address,
    "certificate": ingress.certificate,
}

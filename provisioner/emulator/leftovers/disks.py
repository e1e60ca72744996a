"""Makes the disks and snapshots of the CSI driver, and a stranger's disks that resemble them."""

from __future__ import annotations

from provisioner.emulator.leftovers.maker import NAMESPACE, Maker
from provisioner.emulator.locations import region_of, zones_of
from provisioner.emulator.wire import LINK, Json

_DRIVER = "pd.csi.storage.gke.io"
_MONTH = 30 * 24 * 3600


def disk(maker: Maker) -> None:
    _provision(maker, "data", maker.zone)


def regional_disk(maker: Maker) -> None:
    zones = zones_of(region_of(maker.cluster.location))[:2]
    replicas = [maker.link(f"zones/{zone}") for zone in zones]
    _provision(maker, "replicated", maker.region, replicaZones=replicas)


def retained_disk(maker: Maker) -> None:
    _provision(maker, "archive", maker.zone, "Retain")


def attached_disk(maker: Maker) -> None:
    """Make a disk of the cluster's that someone has since attached to a VM of their own."""
    _provision(maker, "rescued", maker.zone, users=[maker.link(f"{maker.zone}/instances/rescue")])


def snapshot(maker: Maker) -> None:
    source = _provision(maker, "data", maker.zone)
    created_for = "kubernetes.io/created-for/volumesnapshot"
    maker.add(
        "global",
        "snapshots",
        f"snapshot-{maker.identity.uid('snapshot')}",
        description={f"{created_for}/name": "backup", f"{created_for}/namespace": NAMESPACE},
        sourceDisk=source,
        sourceDiskId=maker.inventory.get(source.removeprefix(LINK)).body["id"],
        status="READY",
    )


def old_disk(maker: Maker) -> None:
    """Make a disk that another cluster provisioned long ago, and that this one has mounted."""
    name = f"pvc-{maker.identity.uid('old')}"
    fields = {"labels": _inherited_labels(maker), "description": _description(name, "data")}
    _add_volume(maker, "old", _add_disk(maker, maker.zone, name, _MONTH, fields))


def static_volume(maker: Maker) -> None:
    """Make a disk that a person created after the cluster, and named in a PersistentVolume."""
    name = f"dataset-{maker.identity.hex('static', 6)}"
    link = _add_disk(maker, maker.zone, name, 0, {"labels": _inherited_labels(maker)})
    _add_volume(maker, "dataset", link)


def _provision(
    maker: Maker, claim: str, scope: str, reclaim: str = "Delete", /, **fields: object
) -> str:
    name = f"pvc-{maker.identity.uid(f'claims/{claim}')}"
    link = maker.link(f"{scope}/disks/{name}")
    if link.removeprefix(LINK) in maker.inventory.by_path:
        return link
    labels = {"goog-gke-volume": ""}
    if maker.rule.disk_labels != "none":
        labels = _inherited_labels(maker)
    if maker.rule.disk_labels == "cluster_id":
        labels["cluster-id-gke-io"] = maker.identity.base32
    body = {"labels": labels, "description": _description(name, claim), **fields}
    _add_disk(maker, scope, name, 0, body)
    _add_volume(maker, name, link, claim, reclaim)
    return link


def _add_disk(maker: Maker, scope: str, name: str, age: float, fields: Json) -> str:
    disk_type = maker.link(f"{scope}/diskTypes/pd-balanced")
    body: Json = {"sizeGb": "10", "status": "READY", "type": disk_type}
    if maker.cluster.gone_at is None:
        body["users"] = [LINK + maker.cluster.first_instance]
    return maker.add(scope, "disks", name, age, **body | fields)


def _add_volume(
    maker: Maker, name: str, disk_link: str, claim: str | None = None, reclaim: str = "Retain"
) -> None:
    """Add a PersistentVolume, which is a static one unless it was provisioned for a claim."""
    metadata: Json = {"name": name, "uid": maker.identity.uid(f"volumes/{name}")}
    if claim:
        metadata["annotations"] = {"pv.kubernetes.io/provisioned-by": _DRIVER}
    spec = {
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": _DRIVER, "volumeHandle": disk_link.removeprefix(LINK)},
        "claimRef": {"namespace": NAMESPACE, "name": claim or name},
        "persistentVolumeReclaimPolicy": reclaim,
    }
    volume = {"metadata": metadata, "spec": spec, "status": {"phase": "Bound"}}
    maker.add_object("persistentvolumes", volume)


def _description(volume: str, claim: str) -> Json:
    return {
        "kubernetes.io/created-for/pv/name": volume,
        "kubernetes.io/created-for/pvc/name": claim,
        "kubernetes.io/created-for/pvc/namespace": NAMESPACE,
        "storage.gke.io/created-by": _DRIVER,
    }


def _inherited_labels(maker: Maker) -> dict[str, str]:
    """Return the labels that a disk gains from the node to which it is attached."""
    cluster = maker.cluster
    return {
        **cluster.labels,
        "goog-gke-volume": "",
        "goog-gke-cluster-id-base32": maker.identity.base32,
        "goog-k8s-cluster-name": cluster.name,
        "goog-k8s-cluster-location": cluster.location,
        "goog-k8s-node-pool-name": cluster.pools[0].name if cluster.pools else "default-pool",
    }

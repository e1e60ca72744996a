"""What a ledger holds of a living cluster, to tell its leftovers from a stranger's afterwards."""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Contents:
    """The volumes and load balancers that one read of a cluster showed."""

    read_at: float
    # The disks that it had provisioned, each as `zones/ZONE/disks/NAME` or the regional form.
    disks: tuple[str, ...] = ()
    # The names of the disks whose PersistentVolumes all had the reclaim policy `Delete`.
    disposable_disks: tuple[str, ...] = ()
    has_load_balancers: bool = False


@dataclass(frozen=True)
class ClusterIdentity:
    """Any part may be unknown. Only `static_disks` counts against a proof."""

    # From GKE: the cluster's network as a path in Compute, and its `createTime`.
    network: str | None = None
    created_at: float | None = None

    # From Kubernetes. Its controllers put these into the names of what they make.
    kube_system_uid: str | None = None
    ingress_uids: tuple[str, ...] = ()
    service_uids: tuple[str, ...] = ()
    # The disks that its PersistentVolumes named, by whether a person wrote the volume.
    static_disks: tuple[str, ...] = ()
    dynamic_disks: tuple[str, ...] = ()
    contents: Contents | None = None

    @property
    def leaves_something(self) -> bool:
        """Whether the cluster held volumes or load balancers when it was last read."""
        return bool(self.contents and (self.contents.disks or self.contents.has_load_balancers))

    def without_policies(self) -> ClusterIdentity:
        """Return the same read, with no disk known to be disposable."""
        return replace(self, contents=self.contents and replace(self.contents, disposable_disks=()))

    def merged(self, other: ClusterIdentity | None) -> ClusterIdentity:
        """Keep every identifier, since a deleted Service may still have left something.

        Only the latest contents count: people save a disk by changing its volume's reclaim policy.
        """
        other = other or self
        reads = [one.contents for one in (self, other) if one.contents]
        return ClusterIdentity(
            self.network or other.network,
            self.created_at or other.created_at,
            self.kube_system_uid or other.kube_system_uid,
            tuple(sorted({*self.ingress_uids, *other.ingress_uids})),
            tuple(sorted({*self.service_uids, *other.service_uids})),
            tuple(sorted({*self.static_disks, *other.static_disks})),
            tuple(sorted({*self.dynamic_disks, *other.dynamic_disks})),
            max(reads, key=lambda contents: contents.read_at, default=None),
        )

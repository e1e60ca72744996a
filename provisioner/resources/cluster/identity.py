"""Reads from a living cluster what will prove its leftovers. A failed read only proves less."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from provisioner.engine.deadlines import side_by_side
from provisioner.engine.world import World
from provisioner.gke.compute import path_of
from provisioner.gke.resources import GkeCluster
from provisioner.gke.transport import Json
from provisioner.health import Kube, KubeError
from provisioner.nested import dig
from provisioner.policy.observations import Identified, Observation
from provisioner.runtime import Runtime
from provisioner.state.identity import ClusterIdentity, Contents

# A delete may be held back for five seconds, which must also cover writing the ledger.
NOTE_TIMEOUT = 3.4
_BACKGROUND_TIMEOUT = 15.0
_UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_DISK_NAME = "pvc-[-a-z0-9]{1,59}"
_DISK_PATH = f"(zones|regions)/[a-z][-a-z0-9]{{0,62}}/disks/{_DISK_NAME}"
# Lists of disks that only add to a report are cut to this length, to keep the ledger small.
_MAX_REPORTED_DISKS = 200
# GKE annotates each Service that has endpoint groups, as those behind a Gateway have.
_HAS_ENDPOINT_GROUPS = "cloud.google.com/neg-status"

_READS: dict[str, Callable[[Kube], Iterable[Json]]] = {
    "volumes": lambda kube: kube.items("persistentvolumes"),
    "services": lambda kube: kube.items("services"),
    "ingresses": lambda kube: kube.get("/apis/networking.k8s.io/v1/ingresses", limit=1)["items"],
    "kube-system": lambda kube: [kube.get("/api/v1/namespaces/kube-system")],
    "ingress-uid": lambda kube: [kube.get("/api/v1/namespaces/kube-system/configmaps/ingress-uid")],
}


def identity_in(cluster: GkeCluster) -> ClusterIdentity:
    """Return the part that GKE's own description of the cluster holds."""
    network = dig(cluster.json, "networkConfig", "network")
    return ClusterIdentity(path_of(network) if network else None, cluster.created_at)


def read_identity(
    world: World, cluster: GkeCluster, until: float, *, volumes_first: bool = False
) -> ClusterIdentity:
    """Make the reads side by side, since a delete waits for them.

    With `volumes_first` the others wait for that one, so an unreachable server is tried only once.
    """
    identity, runtime, began = identity_in(cluster), world.runtime, world.runtime.now()
    if not cluster.api_server:
        return identity
    # Whatever the cluster answers, that must fail neither its Up nor its delete.
    with contextlib.suppress(Exception), world.connect_kube(*cluster.api_server) as kube:
        answers = _read_all(runtime, kube.within(until - began), volumes_first)
        identity = _with_answers(identity, answers, began)
    return identity


def note_meanwhile(world: World, cluster: GkeCluster) -> Callable[[], list[Observation]]:
    """Start reading, and return a call that gives the result so far without waiting for more."""
    reading = world.runtime.in_background(
        partial(read_identity, world, cluster, world.runtime.now() + _BACKGROUND_TIMEOUT)
    )
    return lambda: [Identified(reading.result() if reading.done() else identity_in(cluster))]


def _read_all(runtime: Runtime, kube: Kube, volumes_first: bool) -> dict[str, list[Json]]:
    """Return the answers by name. One read may be forbidden or slow while the others work."""
    answers: dict[str, list[Json]] = {}

    def read(name: str) -> bool:
        """Return whether the server could be reached."""
        try:
            answers[name] = list(_READS[name](kube) or ())
        except Exception as error:
            return not (isinstance(error, KubeError) and error.fault == "unreachable")
        return True

    if volumes_first and not read("volumes"):
        return answers
    others = (name for name in _READS if not (volumes_first and name == "volumes"))
    jobs = ((partial(read, name), lambda _: None) for name in others)
    side_by_side(runtime, jobs, threads=len(_READS))
    return answers


def _with_answers(
    identity: ClusterIdentity, answers: Mapping[str, Sequence[Json]], read_at: float
) -> ClusterIdentity:
    namespaces = (dig(one, "metadata", "uid") for one in answers.get("kube-system", ()))
    configs, services = answers.get("ingress-uid", ()), answers.get("services", ())
    ingress_uids = (dig(one, "data", key) for one in configs for key in ("uid", "provider-uid"))
    balanced = [one for one in services if dig(one, "spec", "type") == "LoadBalancer"]
    grouped = any(dig(one, "metadata", "annotations", _HAS_ENDPOINT_GROUPS) for one in services)
    volumes = answers.get("volumes", ())
    dynamic = [one for one in volumes if _is_provisioned(one)]
    disposable = set(_disk_names(one for one in dynamic if _has_policy_delete(one)))
    static = _disk_names(one for one in volumes if not _is_provisioned(one))
    disposable -= {*static, *_disk_names(one for one in dynamic if not _has_policy_delete(one))}
    paths = _matching(_DISK_PATH, (_handle(one).split("/", 2)[-1] for one in dynamic))
    contents = Contents(
        read_at,
        paths[:_MAX_REPORTED_DISKS],
        tuple(sorted(disposable)),
        has_load_balancers=bool(balanced or grouped or answers.get("ingresses")),
    )
    return replace(
        identity,
        kube_system_uid=next(iter(_matching(_UUID, namespaces)), None),
        ingress_uids=_matching("[0-9a-f]{16}", ingress_uids),
        service_uids=_matching(_UUID, (dig(one, "metadata", "uid") for one in balanced)),
        static_disks=static,
        dynamic_disks=_disk_names(dynamic)[:_MAX_REPORTED_DISKS],
        contents=contents if answers.keys() & {"volumes", "services"} else None,
    )


def _handle(volume: Json) -> str:
    spec = volume.get("spec")
    return str(dig(spec, "csi", "volumeHandle") or dig(spec, "gcePersistentDisk", "pdName"))


def _disk_names(volumes: Iterable[Json]) -> tuple[str, ...]:
    return _matching(_DISK_NAME, (_handle(one).rpartition("/")[2] for one in volumes))


def _is_provisioned(volume: Json) -> bool:
    """A volume copied from another cluster keeps its annotation, but not its claim's UID."""
    claim = dig(volume, "spec", "claimRef", "uid")
    for_its_claim = not claim or _handle(volume).rpartition("/")[2] == f"pvc-{claim}"
    annotation = dig(volume, "metadata", "annotations", "pv.kubernetes.io/provisioned-by")
    return bool(annotation) and for_its_claim


def _has_policy_delete(volume: Json) -> bool:
    return bool(dig(volume, "spec", "persistentVolumeReclaimPolicy") == "Delete")


def _matching(pattern: str, values: Iterable[Any]) -> tuple[str, ...]:
    """Whoever used the cluster could write these, so only the controllers' own forms count."""
    return tuple(one for one in values if isinstance(one, str) and re.fullmatch(pattern, one))

"""Imports the flags of `kubetest2 gke`. Only flags that are meant for gcloud need gcloud."""

from __future__ import annotations

import re
from collections.abc import Callable

from provisioner.errors import UsageError
from provisioner.importing import Imported
from provisioner.importing.gcloud.importer import import_gcloud
from provisioner.importing.gcloud.lines import creates_a_cluster, read_line
from provisioner.importing.kubetest2.flags import Flags, Line
from provisioner.importing.kubetest2.pools import further_pools
from provisioner.importing.writing import STAND_IN_PROJECT
from provisioner.spec.request.fields import Json
from provisioner.spec.values.scalars import DNS_LABEL

_LIMITED: Json = {"authorized_networks": []}
_ACCESS_LEVELS = {
    "unrestricted": {},
    "limited": _LIMITED,
    "no": _LIMITED | {"private_endpoint": True},
}
_ONE_PROJECT = "several projects need Shared VPC, which is not set up. Name one project."


def import_kubetest2(line: Line, network_exists: Callable[[str, str], bool] | None) -> Imported:
    """Return the spec of the clusters. The flags for phases, tests and folders play no part.

    `network_exists` takes a project and a name. Without it, a named network is taken to be new.
    """
    flags, refused = line.flags, list(line.refused)
    locations, top = _locations(flags), _project(flags, refused)
    from_gcloud = _gcloud_keys(flags, locations[0])
    refused += from_gcloud.not_carried
    notices = list(from_gcloud.notices)
    keys = _cluster_keys(flags, from_gcloud.document)
    is_new = _is_new_network(flags, keys, network_exists)
    if is_new and network_exists is None:
        notices.append(
            f"--network={flags.network} became create_network, which makes one for each run. "
            f"If that network exists already, write `network: {flags.network}` in its place."
        )
    keys |= _network_keys(flags, is_new, refused, notices)
    if pools := further_pools(flags, refused):
        keys["node_pools"] = [*keys.get("node_pools", ()), *pools]
    if flags.retryable_error_patterns:
        keys["retry_patterns"] = flags.retryable_error_patterns
    profiles = _profiles(flags, locations)
    if len(profiles) == 1:
        return Imported({**top, "up": [profiles[0] | keys]}, tuple(refused), tuple(notices))
    if len(locations) > 1:
        notices.append("Clusters with a name or a master range of their own fail over separately.")
    defaults = {"defaults": keys} if keys else {}
    return Imported({**top, **defaults, "up": profiles}, tuple(refused), tuple(notices))


def _locations(flags: Flags) -> list[str]:
    if bool(flags.zone) == bool(flags.region):
        raise UsageError("Give either --zone or --region.")
    return flags.zone or flags.region


def _project(flags: Flags, refused: list[str]) -> Json:
    if flags.project:
        refused += [f"--project: {_ONE_PROJECT}"] if len(flags.project) > 1 else []
        return {"project": flags.project[0]}
    if flags.projects_requested not in ([], ["1"]):
        refused.append(f"--projects-requested: {_ONE_PROJECT}")
    if len(flags.boskos_resource_type) > 1:
        refused.append(f"--boskos-resource-type: {_ONE_PROJECT}")
    kind = {"type": flags.boskos_resource_type[0]} if flags.boskos_resource_type else {}
    wait = f"{flags.boskos_acquire_timeout_seconds}s"
    return {"boskos": {"url": flags.boskos_location, **kind, "wait": wait}}


def _gcloud_keys(flags: Flags, location: str) -> Imported:
    """Return, as the document, the keys that the flags for gcloud stand for."""
    if not (flags.create_command or flags.gcloud_extra_flags.strip()):
        return Imported({})
    # kubetest2 splits these at spaces, with no quoting.
    command = flags.create_command.split() or [
        *flags.gcloud_command_group.split(),
        *("container", "clusters", "create-auto" if flags.autopilot else "create"),
        *flags.gcloud_extra_flags.split(),
    ]
    # These are the flags of kubetest2's own on which gcloud's reading of the others depends.
    own = [f"--{'zone' if flags.zone else 'region'}={location}"]
    own += [f"--project={project}" for project in flags.project[:1]]
    if "create-auto" not in command:
        own.append(f"--num-nodes={flags.num_nodes}")
        own += ["--enable-ip-alias"] if flags.private_cluster_access_level else []
    if flags.private_cluster_access_level in ("limited", "no"):
        own.append("--enable-master-authorized-networks")
    if not creates_a_cluster(command):
        raise UsageError("--create-command must be gcloud's `container clusters create[-auto]`.")
    imported = import_gcloud([read_line(["gcloud", *command, *own, "kt2"], {})])
    profile = imported.document["up"][0]
    keys = {key: value for key, value in profile.items() if key not in ("name", "location")}
    refused = imported.not_carried
    if STAND_IN_PROJECT in str(keys):
        refused += ("--gcloud-extra-flags: one needs the project's id before it is leased.",)
    return Imported(keys, refused, imported.notices)


def _cluster_keys(flags: Flags, from_gcloud: Json) -> Json:
    """As in kubetest2, its own flags win over those for gcloud, and Autopilot ignores some."""
    autopilot = flags.autopilot or from_gcloud.get("autopilot")
    own: Json = {
        "autopilot": autopilot,
        "version": flags.cluster_version or flags.version,
        "release_channel": flags.release_channel.lower(),
    }
    if not autopilot:
        if not flags.num_nodes:
            raise UsageError("--num-nodes must be more than 0.")
        own["machine_type"] = flags.machine_type
        # What gcloud was asked for includes the count.
        own["num_nodes"] = not from_gcloud and flags.num_nodes != 3 and flags.num_nodes
        own["image_type"] = flags.image_type.lower()
        own["workload_identity"] = flags.enable_workload_identity
    own = {key: value for key, value in own.items() if value}
    private: Json = {}
    if level := flags.private_cluster_access_level:
        if level not in _ACCESS_LEVELS:
            raise UsageError("--private-cluster-access-level is no, limited or unrestricted.")
        subnet = {} if "subnetwork" in from_gcloud else {"create_subnetwork": True}
        private = {"private_nodes": True, **subnet, **_ACCESS_LEVELS[level]}
    return own | private | from_gcloud | own


def _is_new_network(flags: Flags, keys: Json, exists: Callable[[str, str], bool] | None) -> bool:
    is_plain_name = re.fullmatch(DNS_LABEL, flags.network)
    if flags.network == "default" or not is_plain_name or "subnetwork" in keys:
        return False
    # Boskos wipes a project before it leases it again.
    return not (flags.project and exists and exists(flags.project[0], flags.network))


def _network_keys(flags: Flags, is_new: bool, refused: list[str], notices: list[str]) -> Json:
    if flags.create_nat and not is_new:
        refused.append("--create-nat: NAT is only added to a network that the run creates.")
    if is_new and not flags.remove_network:
        refused.append("--remove-network: a network that the run creates is always removed.")
    # On this network kubetest2 makes no firewall rule either.
    if flags.network in ("default", ""):
        return {}
    keys: Json = {"create_network": True} if is_new else {"network": flags.network}
    keys |= {"nat": True} if flags.create_nat and is_new else {}
    if allowed := flags.firewall_rule_allow:
        keys["firewall"] = [{"allow": allowed.split(","), "source_ranges": ["0.0.0.0/0"]}]
        notices.append(f"--firewall-rule-allow opens {allowed} on the nodes to every address.")
    else:
        notices.append(
            "kubetest2 would open SSH, HTTP and the node ports to every address. "
            "No port is opened here, unless --firewall-rule-allow names it."
        )
    return keys


def _profiles(flags: Flags, locations: list[str]) -> list[Json]:
    """Return one profile for all the clusters, unless each has a name or a range of its own."""
    # With several projects, a name ends in its project's index.
    names = [name.partition(":")[0] for name in flags.cluster_name]
    count = len(names) or flags.num_clusters
    ranges = flags.private_cluster_master_ip_range if flags.private_cluster_access_level else []
    if ranges and len(ranges) != count * len(locations):
        raise UsageError(
            f"--private-cluster-master-ip-range needs {count * len(locations)} ranges, one for "
            f"each cluster in each location, and has {len(ranges)}."
        )

    def profile(name: str, own_ranges: list[str]) -> Json:
        places: list[Json] = [{"location": location} for location in locations]
        for place, master_range in zip(places, own_ranges, strict=False):
            place["master_range"] = master_range
        further = {"retry_locations": places[1:] if ranges else locations[1:]} if places[1:] else {}
        return {"name": name, **places[0], **further, **({"exact_name": True} if names else {})}

    if not names and (count == 1 or not ranges):
        return [profile("kt2", ranges) | ({} if count == 1 else {"count": count})]
    each = names or [f"kt2-{index}" for index in range(count)]
    return [profile(name, ranges[index::count]) for index, name in enumerate(each)]

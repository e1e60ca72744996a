"""Checks that an existing cluster is there, and could be used."""

from __future__ import annotations

from collections.abc import Iterator

from provisioner.doctor.reads import Reads
from provisioner.doctor.sites import Site
from provisioner.doctor.verdict import Verdict, failed, from_error, passed, unchecked
from provisioner.gke.client import CallError
from provisioner.gke.resources import Address
from provisioner.policy.existing import CHECK_THE_NAME, no_such_cluster
from provisioner.resources.existing.kind import status_of, why_unusable


def check_cluster(reads: Reads, site: Site, name: str) -> Iterator[Verdict]:
    try:
        cluster = reads.cluster(Address(site.project, site.location, name))
    except CallError as error:
        yield from_error("unchecked" if error.repeatable else "failed", error)
        return
    if cluster is None:
        yield failed(no_such_cluster(site.project, site.location, name), CHECK_THE_NAME)
    elif failure := why_unusable(cluster):
        yield failed(failure.message, "Name another cluster in `existing_cluster`.")
    elif (status := status_of(cluster)) == "PROVISIONING":
        yield unchecked(f"{name} is still being created, which `up` would wait for.")
    else:
        yield passed(f"{name} has the status {status}, and the version {cluster.version}.")

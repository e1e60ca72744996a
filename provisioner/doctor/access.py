"""Checks the credentials, the state store, Boskos and the APIs."""

from __future__ import annotations

from collections.abc import Iterator

from provisioner.doctor.reads import Reads
from provisioner.doctor.verdict import Verdict, failed, from_error, passed, unchecked
from provisioner.engine.world import World
from provisioner.errors import ProvisionError
from provisioner.gke.classification import is_api_disabled
from provisioner.gke.client import CallError
from provisioner.gke.credentials import Identity
from provisioner.resources.lease.client import BoskosClient, counts_nothing
from provisioner.spec import Boskos
from provisioner.state.ledger import open_run_ids
from provisioner.state.local import LocalStore
from provisioner.state.store import Store, StoreError

_BOSKOS_TIMEOUT = 10.0
_ANOTHER_STORE = "Mend that, or choose another place with --state."
_GRANT_ON_BUCKET = "Grant roles/storage.objectUser on the bucket."


def check_credentials(identity: Identity) -> Iterator[Verdict]:
    if identity.anonymous:
        yield passed(f"{identity.endpoint} is local and needs none.")
        return
    try:
        identity.token()
    except ProvisionError as error:
        yield from_error("failed" if error.error_class == "permission" else "unchecked", error)
        return
    source = "the token command" if identity.token_command else "the default credentials"
    account = f", as {identity.principal}" if identity.principal else ""
    yield passed(f"Got a token from {source}{account}.")


def check_store(store: Store) -> Iterator[Verdict]:
    local = isinstance(store, LocalStore)
    fix = _ANOTHER_STORE if local else _GRANT_ON_BUCKET
    try:
        open_run_ids(store)
        problem = store.why_unwritable()
    except StoreError as error:
        # The store's own message ends with the same advice.
        problem = str(error).removesuffix(fix).strip()
        if error.error_class == "not_found":
            fix = "Create the bucket, or name another with --state."
        elif not local and error.error_class != "permission":
            yield unchecked(problem)
            return
    yield failed(problem, fix) if problem else passed(f"{store.location} may be written.")


def check_boskos(world: World, boskos: Boskos) -> Iterator[Verdict]:
    """Check that Boskos knows the spec's type of project, without leasing one."""
    reply = BoskosClient(world, boskos.url).metric(boskos.type, _BOSKOS_TIMEOUT)
    if isinstance(by_state := reply.field("current"), dict):
        yield passed(f"It has {boskos.type}, with {by_state.get('free', 0)} free now.")
    elif counts_nothing(reply):
        yield failed(f"{boskos.url} has no type {boskos.type}.", "Check `type` under `boskos`.")
    elif reply.passing:
        fix = "Run this where the job runs, since Boskos is often inside the CI's cluster."
        yield unchecked(f"{boskos.url}: {reply}.", fix)
    else:
        problem = f"{boskos.url} did not count its {boskos.type} projects ({reply})."
        yield failed(problem, "Check `url` and `type` under `boskos`.")


def check_apis(reads: Reads, project: str, *, needs_compute: bool) -> Iterator[Verdict]:
    """Each API is judged by a call to it, since a run makes the same calls."""
    try:
        reads.clusters(project)
        yield passed("Kubernetes Engine answers.")
    except CallError as error:
        # The check of permissions reports a missing role.
        refused = error.error_class in ("permission", "not_found", "invalid")
        yield from_error("failed" if refused and not lacks_role(error) else "unchecked", error)
    if needs_compute:
        try:
            reads.compute_list(project, "global/networks", "default")
            yield passed("Compute Engine answers.")
        except CallError as error:
            yield from_error("failed" if is_api_disabled(error.failure) else "unchecked", error)


def lacks_role(error: CallError) -> bool:
    return error.error_class == "permission" and "container.clusters.list" in str(error)

"""Checks that the caller has the permissions that a spec needs, and names the roles to grant."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from provisioner.doctor.access import lacks_role
from provisioner.doctor.permission_needs import Need
from provisioner.doctor.reads import Reads
from provisioner.doctor.sites import Site
from provisioner.doctor.verdict import Verdict, failed, from_error, passed, unchecked
from provisioner.gke.client import CallError
from provisioner.nested import dig

_ACT_AS = "iam.serviceAccounts.actAs"
_NAMED_PERMISSIONS = 4


def check_permissions(reads: Reads, project: str, needs: Sequence[Need]) -> Iterator[Verdict]:
    try:
        held = reads.held_on_project(project, {name for one in needs for name in one.permissions})
    except CallError as error:
        yield from_error("unchecked", error)
        yield from _refusal_by_gke(reads, project, needs)
        return
    missing = {need: [name for name in need.permissions if name not in held] for need in needs}
    unmet = [need for need in needs if missing[need]]
    for need in (need for need in unmet if need.required):
        problem = f"The caller lacks {_some(missing[need])}, for {need.purpose}."
        yield failed(problem, f"Grant the caller `{need.role}` on {project}.")
    if not any(need.required for need in unmet):
        required = {name for need in needs if need.required for name in need.permissions}
        optional = "".join(
            f" It lacks the optional {need.role}, for {need.purpose}." for need in unmet
        )
        yield passed(f"The caller has all {len(required)} that this spec needs.{optional}")


def _refusal_by_gke(reads: Reads, project: str, needs: Sequence[Need]) -> Iterator[Verdict]:
    """Resource Manager's API is often disabled, but a refused listing shows a missing role too."""
    try:
        if any("container.clusters.list" in need.permissions for need in needs):
            reads.clusters(project)
    except CallError as error:
        if lacks_role(error):
            yield from_error("failed", error)


def check_node_accounts(reads: Reads, project: str, sites: Sequence[Site]) -> Iterator[Verdict]:
    """The role is usually granted on the account, so its absence on the project proves nothing."""
    try:
        if reads.held_on_project(project, [_ACT_AS]):
            yield passed("The caller may use the nodes' service account.")
            return
    except CallError:
        pass  # The account's own policy is read through another API, which may answer.
    for account in sorted({account for site in sites for account in _accounts(site)}):
        try:
            yield _check_account(reads, project, account)
        except CallError as error:
            verdict = from_error("failed" if error.not_found else "unchecked", error)
            fix = "Name an account that exists in `service_account`."
            problem = f"{_ACT_AS} on the nodes' account ({account}): {error}"
            yield Verdict(verdict.status, problem, fix if error.not_found else verdict.fix)


def _check_account(reads: Reads, project: str, account: str) -> Verdict:
    if account == "default":
        account = (reads.compute(f"projects/{project}") or {}).get("defaultServiceAccount", "")
    if not account:
        return unchecked("Compute does not say which is the default service account.")
    if reads.held_on_account(account, [_ACT_AS]):
        return passed(f"The caller may use {account}.")
    fix = "Grant the caller `roles/iam.serviceAccountUser` on that account."
    return failed(f"The caller lacks {_ACT_AS} on {account}, which the nodes run as.", fix)


def _accounts(site: Site) -> list[str]:
    automatic = dig(site.body, "autoscaling", "autoprovisioningNodePoolDefaults") or {}
    configs = [pool.config for pool in site.pools] or [automatic]
    return [config.get("serviceAccount") or "default" for config in configs]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED_PERMISSIONS
    return ", ".join(names[:_NAMED_PERMISSIONS]) + f" and {more} more" * (more > 0)

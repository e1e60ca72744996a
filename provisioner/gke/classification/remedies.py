"""Says what to do about a failure."""

from __future__ import annotations

import re

from provisioner.errors import ErrorClass, Failure
from provisioner.gke.classification.capacity import is_cluster_limit, is_full_reservation

_BY_CLASS: dict[ErrorClass, str] = {
    "stockout": "Add locations to `retry_locations`, best in another region, or choose another "
    "machine type. Capacity also comes back by itself, so a later run may work.",
    "unsupported_location": "Check the location's name and that it offers this hardware. To skip "
    "the locations that do not, add `unsupported_location` to `retry_on`.",
    "bringup": "To try the next location after this, set `retry_on: [stockout, bringup]`. That is "
    "not the default because a broken bring-up may be the bug that the job exists to find.",
    "permission": "Check the project, and that the caller has `roles/container.clusterAdmin` on "
    "it and `roles/iam.serviceAccountUser` on the nodes' service account.",
    "transient": "This is usually brief, so run again. If it lasts, see "
    "https://status.cloud.google.com.",
    "rate_limit": "Run fewer jobs at once in this project, or raise `timing.poll`.",
    "busy": "Another operation holds the resource; try again when it has ended. "
    "`gcloud container operations list` shows GKE's.",
    "already_exists": "Choose another name, or drop `exact_name` so that each cluster gets a "
    "unique one.",
}
# The first pattern found in the message gives the advice.
_BY_TEXT: dict[ErrorClass, dict[str, str]] = {
    "unsupported_location": {
        r"\bversion \S+ is not on offer": "Change `version` or `release_channel`. "
        "`gcloud container get-server-config` lists each channel's versions.",
    },
    "permission": {
        r"\bbilling (to|must|is|account)|enable billing|BILLING_DISABLED": "Link the project to "
        "a billing account: `gcloud billing projects link PROJECT --billing-account ACCOUNT`.",
        r"organization's policy|VPC Service Controls|vpcServiceControls": "A VPC Service Controls "
        "perimeter refuses this caller. Run from inside it, or ask for an ingress rule.",
        r"vmExternalIpAccess": "An organization policy forbids external IP addresses. Use private "
        "nodes, or ask for an exception for this project.",
        r"constraints/|org(anization)? polic": "An organization policy forbids this. Change the "
        "spec to comply, or ask an organization policy administrator for an exception.",
        r"serviceAccountUser|actAs|access to service account": "Grant the caller "
        "`roles/iam.serviceAccountUser` on the nodes' service account.",
        r"hostServiceAgent": "Grant this project's GKE service agent "
        "`roles/container.hostServiceAgentUser` in the Shared VPC host project.",
        r"compute\.subnetworks\.use": "Grant `roles/compute.networkUser` on the subnetwork to this "
        "project's GKE service agent and Google APIs service agent.",
        r"KMS[ _]key|cloudkms\.": "Check that the Cloud KMS key is enabled and that the service "
        "agent has `roles/cloudkms.cryptoKeyEncrypterDecrypter` on it.",
        r"PERMISSIONS_ERROR": "Google's own service agents lack a permission. Restore "
        "`roles/editor` for PROJECT_NUMBER@cloudservices.gserviceaccount.com, and "
        "`roles/container.serviceAgent` for the GKE service agent.",
        r"Engine service account|Google Compute Engine: Required|GKE_SERVICE_ACCOUNT": "Check the "
        "location's name, and that service-PROJECT_NUMBER@container-engine-robot.iam."
        "gserviceaccount.com has `roles/container.serviceAgent` on the project.",
        r"\bcontainer\.(clusters|operations)\.": "Grant the caller `roles/container.clusterAdmin` "
        "on the project, and check that the project is the one you meant.",
        r"\bcompute\.firewalls\.(create|delete|get)": "Grant the caller "
        "`roles/compute.securityAdmin` on the project that has the network.",
        r"\bcompute\.((sub)?networks|routers)\.(create|delete|update)": "Grant the caller "
        "`roles/compute.networkAdmin` on the project.",
        r"\bcompute\.disks\.delete": "Grant the caller `roles/compute.storageAdmin` on the "
        "project.",
        r"\bcompute\.\w*(Addresses|ForwardingRules|Proxies|UrlMaps|Certificates|BackendServices"
        r"|TargetPools|HealthChecks|Groups)\.delete": "Grant the caller "
        "`roles/compute.loadBalancerAdmin` on the project.",
        r"\bcompute\.\w+\.(get|list)": "Grant the caller `roles/compute.viewer` on the project.",
        r"serviceusage\.services\.use": "Grant the caller "
        "`roles/serviceusage.serviceUsageConsumer` on the credentials' quota project.",
        r"authentication scopes|SCOPE_INSUFFICIENT": "Use credentials with the `cloud-platform` "
        "scope. On a VM, that is one of the instance's access scopes.",
        r"credentials?\b|invalid_grant|reauthentication|UNAUTHENTICATED|TOKEN_EXPIRED|HTTP 401": (
            "The credentials are missing or have expired. Run `gcloud auth application-default "
            "login`, set GOOGLE_APPLICATION_CREDENTIALS, or pass `--token-command`."
        ),
        r"\baccount\b.{0,200}(not exist|be found|not found|disabled|deleted)": "Restore or enable "
        "that service account, or name another one in `service_account`.",
        r"\bprojects?\b.{0,100}(not found|not exist|deleted)": "Check the project's id, and that "
        "the caller has access to it.",
    },
    "invalid": {
        r"No available resources in specified reservation": "The reservation is for other "
        "machines. Give the pool its machine type, accelerators and zone.",
        r"\bversion\b.{0,100}(unsupported|must be)|no valid versions": "Give a minor version, or "
        "`latest`: patch versions are withdrawn often. "
        "`gcloud container get-server-config --location LOCATION` lists them.",
    },
    "unknown": {
        r"is already being used by": "Remove what still uses that resource, then delete again.",
    },
}
_API_DISABLED = re.compile(
    r"API (?:has not been|is not) (?:used|enabled)|should enable service|SERVICE_DISABLED"
)
# Readiness words these, and includes the advice that fits a cluster's own API server.
_ABOUT_THE_API_SERVER = re.compile(
    r": (cannot connect|no access) to https://|: differs from the spec: "
)
# GKE names the type, or just its series, as in "E2 machines".
_DEFAULT_MACHINE = re.compile(r"(?<![\w-])e2(?:-medium)?(?![\w-])", re.IGNORECASE)
_API = re.compile(r"(?:/api/|service:)([a-z]{1,40}\.googleapis\.com)")
_API_PROJECT = re.compile(r"[?&]project=([a-z0-9][a-z0-9:.-]{0,80}[a-z0-9])")
_FILLED_BY_LEFTOVERS = re.compile(r"FIREWALLS|ADDRESSES|\b(DISKS|SSD)_TOTAL_GB")
_QUOTA = re.compile(r"""(?:[Qq]uota|resource:?) ["']([A-Z][A-Z0-9_]{1,80})["']""")


def advice(failure: Failure) -> str:
    """A few sentences, or "" where the message already says it all."""
    remedy = _remedy(failure)
    refused = failure.error_class in ("invalid", "unsupported_location", "permission")
    if refused and _DEFAULT_MACHINE.search(failure.message):
        return f"A pool is e2-medium unless it sets `machine_type`. {remedy}".strip()
    return remedy


def _remedy(failure: Failure) -> str:
    error_class, message = failure.error_class, failure.message
    if error_class == "stockout" and is_full_reservation(message):
        return (
            "The reservation is full. Free or enlarge it, or add an entry to `retry_locations` "
            "with `reservation: none`."
        )
    if _ABOUT_THE_API_SERVER.search(message):
        return ""
    if error_class in ("permission", "transient") and "--token-command (" in message:
        return "Run the token command by hand: it must print one access token and exit with 0."
    if error_class == "transient" and "Could not get a token" in message:
        return "Check that the token command, or Google's token server, answers from here."
    if is_api_disabled(failure):
        return _enable_api(message)
    if error_class in ("quota_location", "quota_project"):
        return _quota(failure)
    if error_class == "network":
        return _network(failure)
    if error_class == "unknown" and failure.symptom:
        return (
            "GKE gives no cause, but Compute may: `gcloud compute instance-groups managed "
            "list-errors GROUP`. To move on after this error, match it in `retry_patterns`."
        )
    for pattern, text in _BY_TEXT.get(error_class, {}).items():
        if re.search(pattern, message, re.IGNORECASE):
            return text
    return _BY_CLASS.get(error_class, "")


def is_api_disabled(failure: Failure) -> bool:
    return failure.error_class == "permission" and bool(_API_DISABLED.search(failure.message))


def _enable_api(message: str) -> str:
    api, project = _API.search(message), _API_PROJECT.search(message)
    default = "compute" if "Compute Engine API" in message else "container"
    service = api[1] if api else f"{default}.googleapis.com"
    option = f" --project {project[1]}" if project else ""
    return f"Run `gcloud services enable {service}{option}`, then allow it a few minutes."


def _quota(failure: Failure) -> str:
    names = " and ".join(dict.fromkeys(_QUOTA.findall(failure.message)))
    remedy = (
        f"Raise the {names + ' ' if names else ''}quota, ask for less, or free some: "
        "`provision janitor` deletes expired clusters."
    )
    if _FILLED_BY_LEFTOVERS.search(names):
        remedy += (
            " Look for what deleted clusters have left, such as retained disks, which only "
            "`leftovers: delete` removes."
        )
    if failure.error_class == "quota_project":
        return f"{remedy} It covers the whole project, so no other location would help."
    other = "location" if is_cluster_limit(failure) else "region"
    return f"{remedy} To try another {other} instead, add `quota_location` to `retry_on`."


def _network(failure: Failure) -> str:
    if failure.final:
        return "Check `network` and its set-up. A network is global, so no other location helps."
    if failure.contended:
        return (
            "Give the cluster a free or a smaller IP range, or delete the clusters that hold it. "
            "Where locations have ranges of their own, add `network` to `retry_on`."
        )
    return (
        "Check that the subnetwork and its ranges exist in this region. An entry of "
        "`retry_locations` can name its own `subnetwork`."
    )


def with_advice(failure: Failure) -> str:
    """The service's words and what to do about them, on one line."""
    return f"{failure.message.rstrip('. ')}. {advice(failure)}".strip()

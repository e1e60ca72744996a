"""Names the CI job or the user that a run's clusters are made for."""

from __future__ import annotations

import getpass
import hashlib
import os
from collections.abc import Mapping

from provisioner.spec.values.names import MAX_LABEL_VALUE, label_value
from provisioner.state.pointers import current_build

# For each kind of runner, the variables that name a job. All must be set.
_JOB_VARIABLES = (
    ("GITHUB_REPOSITORY", "GITHUB_JOB"),
    ("CI_PROJECT_NAME", "CI_JOB_NAME"),
    ("BUILDKITE_PIPELINE_SLUG",),
    ("CIRCLE_PROJECT_REPONAME", "CIRCLE_JOB"),
    ("BUILD_DEFINITIONNAME",),
    # Prow and Jenkins both set this one.
    ("JOB_NAME",),
)


def current_owner(env: Mapping[str, str]) -> str | None:
    """Return a valid label value. An empty PROVISION_OWNER asks for none."""
    name = env["PROVISION_OWNER"] if "PROVISION_OWNER" in env else _job(env) or _user()
    owner = label_value(name).strip("-")
    if name and not owner:
        # A name in another script has no letter that a label allows, but its runs need sweeping.
        return hashlib.sha256(os.fsencode(name)).hexdigest()[:8]
    if len(owner) > MAX_LABEL_VALUE:
        # Jobs whose long names differ only at the end must not share an owner.
        digest = hashlib.sha256(owner.encode()).hexdigest()[:8]
        return f"{owner[: MAX_LABEL_VALUE - len(digest) - 1]}-{digest}"
    return owner or None


def is_ci_job(env: Mapping[str, str]) -> bool:
    says_so = env.get("CI", "").lower() not in ("", "0", "false")
    return says_so or bool(_job(env) or current_build(env))


def _job(env: Mapping[str, str]) -> str | None:
    for names in _JOB_VARIABLES:
        if all(env.get(name) for name in names):
            # A project's repositories mostly share their organisation, so it is left out.
            return "-".join(
                env[name].rpartition("/")[2] if name == "GITHUB_REPOSITORY" else env[name]
                for name in names
            )
    return None


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return ""

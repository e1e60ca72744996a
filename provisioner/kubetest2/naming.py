"""kubetest2's run id and folders, and the run of ours that they stand for."""

from __future__ import annotations

import hashlib
import os
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

from provisioner.errors import UsageError
from provisioner.files import absolute
from provisioner.importing.kubetest2.flags import Flags
from provisioner.state.records import RUN_ID


@dataclass(frozen=True)
class Names:
    """What one call of the command is known by."""

    # kubetest2's id, which testers see.
    run_id: str
    artifacts: Path
    run_dir: Path
    # The id of our ledger and labels.
    own_id: str
    # Where no id was given, `own_id` starts with this in every call with the same clusters.
    prefix: str | None

    @classmethod
    def of(cls, flags: Flags) -> Names:
        env = os.environ.get
        given = flags.run_id or env("PROW_JOB_ID")
        run_id = given or str(uuid.uuid4())
        if "/" in run_id or run_id in (".", ".."):
            raise UsageError(f"--run-id: {run_id!r} cannot be the name of a folder.")
        artifacts = absolute(flags.artifacts or env("ARTIFACTS") or "_artifacts")
        base = absolute(flags.rundir or env("KUBETEST2_RUN_DIR") or "_rundir")
        run_dir = (artifacts / "_rundir" if flags.rundir_in_artifacts else base) / run_id
        clusters = sorted(flags.cluster_name)
        if not given:
            prefix = f"kt2-{_digest(*flags.project, *clusters)}-"
            return cls(run_id, artifacts, run_dir, prefix + run_id, prefix)
        if re.fullmatch(RUN_ID, given) and not clusters:
            return cls(run_id, artifacts, run_dir, given, None)
        # The digest keeps apart ids that are mended alike, and a job's clusters of other names.
        mended = re.sub("[^a-z0-9]+", "-", given.lower()).strip("-")[:46] or "kt2"
        return cls(run_id, artifacts, run_dir, f"{mended}-{_digest(given, *clusters)}", None)


def _digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

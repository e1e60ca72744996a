"""`setup` and `teardown` see their own run, whatever an enclosing or earlier one has exported."""

import os
from pathlib import Path

import pytest

EARLIER = ("GKE_RUN_ID", "PROVISION_RUN_ID", "PROVISION_RUN_STATE", "PROVISION_ENDPOINT")
EARLIER += ("ARTIFACTS", "KUBECONFIG", "GKE_CLUSTER_NAMES", "GKE_CLUSTER_IDS")


@pytest.mark.parametrize("inherited", [(), EARLIER], ids=["first run", "after another"])
def test_the_commands_get_this_runs_variables(cloud, write_spec, provision, monkeypatch, inherited):
    endpoint = os.environ["PROVISION_ENDPOINT"]
    for name in inherited:
        monkeypatch.setenv(name, "of-another-run")
    write_spec(**{step: [["sh", "-c", f"env > {step}"]] for step in ("setup", "teardown")})
    flags = "--run-id=job", "--state=state", "--artifacts=out", f"--endpoint={endpoint}"
    assert provision("run", "spec.yaml", *flags, "--", "true").code == 0

    own = {
        "GKE_RUN_ID=job",
        f"PROVISION_RUN_STATE={Path('state').absolute()}",
        f"PROVISION_ENDPOINT={endpoint}",
        f"ARTIFACTS={Path('out').absolute()}",
    }
    for step in ("setup", "teardown"):
        lines = set(Path(step).read_text().splitlines())
        assert own - lines == set()
        assert [line for line in lines if line.endswith("=of-another-run")] == []

"""The example of an update keeps its Deployment within its budget."""

import re
import runpy

import pytest

from provisioner.emulator.kubernetes.api import KubernetesApi
from tests.examples.pages import ROOT
from tests.support.workloads import PATHS

pytestmark = pytest.mark.examples


def test_no_fewer_pods_are_ready_than_the_budget_demands(monkeypatch, capsys):
    example = runpy.run_path(str(ROOT / "examples/update/larger_disks.py"))
    handle, ready = KubernetesApi.handle, []

    def count_after_each_request(api, method, target, body, headers):
        reply = handle(api, method, target, body, headers)
        if ready or method == "PATCH":  # The first cordon.
            web = handle(api, "GET", f"{PATHS['Deployment']}/web", b"", headers).body
            ready.append(web["status"].get("readyReplicas", 0))
        return reply

    monkeypatch.setattr(KubernetesApi, "handle", count_after_each_request)
    example["main"]()
    assert (min(ready), ready[-1]) == (example["LEAST_READY"], example["REPLICAS"])
    assert re.findall(r"has (\d+) nodes of (\d+) GB", capsys.readouterr().out) == [("3", "500")]

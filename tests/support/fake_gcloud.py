"""A stand-in for gcloud, for tests that cannot count on the real one."""

import json
import os
import sys
from pathlib import Path

from provisioner.spec.request.fields import scope_urls

SCRIPT = """#!{python}
import json, os, sys, urllib.error, urllib.request
here, words = os.path.dirname(__file__), sys.argv[1:]
json.dump({{"arguments": words, "env": dict(os.environ)}}, open(here + "/called.json", "w"))
script = json.load(open(here + "/script.json"))
for word in words:
    if word in script["refusals"]:
        sys.exit(script["refusals"][word])
flags = dict(word.split("=", 1) for word in words if "=" in word)
project = flags.get("--project", os.environ["CLOUDSDK_CORE_PROJECT"])
location = flags.get("--zone") or flags.get("--region") or os.environ["CLOUDSDK_COMPUTE_ZONE"]
url = os.environ["CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER"]
url += f"v1/projects/{{project}}/locations/{{location}}/clusters"
body = {{"cluster": script["cluster"]}}
if "node-pools" in words:
    cluster = flags.get("--cluster") or os.environ.get("CLOUDSDK_CONTAINER_CLUSTER")
    url += f"/{{cluster or sys.exit('The required property [cluster] is not set.')}}/nodePools"
    name = words[words.index("create") + 1]
    body = {{"nodePool": script["cluster"]["nodePools"][0] | {{"name": name}}}}
try:
    urllib.request.urlopen(url, json.dumps(body).replace("PROJECT_ID", project).encode())
except urllib.error.HTTPError:
    sys.exit(1)
"""


def recorded(config=(), pool=(), **cluster):
    """Return what gcloud 588 sends for a bare `create`, with these fields added."""
    usual = {
        "name": "default-pool",
        "config": {"oauthScopes": scope_urls(["gke-default"]), **dict(config)},
        "initialNodeCount": 3,
        "management": {"autoRepair": True, "autoUpgrade": True},
        "upgradeSettings": {"maxSurge": 1},
    }
    return {"name": "app", "nodePools": [usual | dict(pool)], **cluster}


def install(monkeypatch, cluster, refusals=()):
    """Put on PATH a gcloud that sends `cluster`, or a pool like its first one.

    Return a function that gives its last call.
    """
    (folder := Path("fake-gcloud").absolute()).mkdir()
    (folder / "gcloud").write_text(SCRIPT.format(python=sys.executable))
    (folder / "gcloud").chmod(0o755)
    script = {"cluster": cluster, "refusals": dict(refusals)}
    (folder / "script.json").write_text(json.dumps(script))
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    return lambda: json.loads((folder / "called.json").read_text())

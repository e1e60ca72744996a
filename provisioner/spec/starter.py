"""Holds the spec that `provision init` writes."""

from provisioner.spec.profile import Defaults

_BODY = """\
ttl: 6h  # After this, `provision janitor` may delete the clusters.
# leftovers: delete  # Also delete the disks that a cluster leaves with the reclaim policy Retain.

up:
- name: test  # A prefix: each cluster gets a unique name.
  location: us-central1-a
  # Where to go when a location is out of machines, in order.
  retry_locations: [us-central1-b, us-east1-c, us-west1-b]
  machine_type: e2-standard-2
  num_nodes: 2
  disk_size_gb: 50  # A new project may have only 250 GB of SSD quota in a region.
  # count: 2
  # release_channel: regular
  # version: latest
"""


def starter_spec(project: str | None) -> str:
    """Return a spec that is valid as it stands, or raise SpecError for a bad project id."""
    if project is None:
        return f"# project: my-project  # Else --project, or GOOGLE_CLOUD_PROJECT.\n{_BODY}"
    return f"project: {Defaults(project=project).project}\n{_BODY}"

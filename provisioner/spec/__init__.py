"""Reads a spec into validated, frozen profiles, and builds their create requests."""

from provisioner.spec.boskos import Boskos
from provisioner.spec.commands import Command, Readiness
from provisioner.spec.places import Place, expand_places
from provisioner.spec.profile import Profile
from provisioner.spec.request.body import POOL_LABEL, cluster_body, pool_body
from provisioner.spec.request.versions import Release, choose_release
from provisioner.spec.root import Spec, Timing, load_spec
from provisioner.spec.schema import json_schema
from provisioner.spec.settings.cluster import Settings
from provisioner.spec.settings.firewall import CONTROL_PLANE
from provisioner.spec.settings.nodes import NodePool, NodeSettings
from provisioner.spec.settings.variants import SeparatePool, in_zone
from provisioner.spec.starter import starter_spec
from provisioner.spec.values.locations import is_zone, known_zones, region_of
from provisioner.spec.values.machines import GPUS, TPUS, implied_gpus, tpu_chips
from provisioner.spec.warnings.checks import Finding, lint

__all__ = [
    "CONTROL_PLANE",
    "GPUS",
    "POOL_LABEL",
    "TPUS",
    "Boskos",
    "Command",
    "Finding",
    "NodePool",
    "NodeSettings",
    "Place",
    "Profile",
    "Readiness",
    "Release",
    "SeparatePool",
    "Settings",
    "Spec",
    "Timing",
    "choose_release",
    "cluster_body",
    "expand_places",
    "implied_gpus",
    "in_zone",
    "is_zone",
    "json_schema",
    "known_zones",
    "lint",
    "load_spec",
    "pool_body",
    "region_of",
    "starter_spec",
    "tpu_chips",
]

"""Reads a spec into validated, frozen profiles, and builds their create requests."""

from provisioner.spec.boskos import Boskos
from provisioner.spec.commands import Command, Readiness
from provisioner.spec.profile import Place, Profile, expand_places
from provisioner.spec.request.body import cluster_body
from provisioner.spec.request.versions import Release, choose_release
from provisioner.spec.root import Spec, Timing, load_spec
from provisioner.spec.schema import json_schema
from provisioner.spec.settings.cluster import Settings
from provisioner.spec.settings.firewall import CONTROL_PLANE
from provisioner.spec.settings.nodes import NodePool
from provisioner.spec.starter import starter_spec
from provisioner.spec.values.locations import is_zone, known_zones, region_of
from provisioner.spec.warnings.checks import Finding, lint

__all__ = [
    "CONTROL_PLANE",
    "Boskos",
    "Command",
    "Finding",
    "NodePool",
    "Place",
    "Profile",
    "Readiness",
    "Release",
    "Settings",
    "Spec",
    "Timing",
    "choose_release",
    "cluster_body",
    "expand_places",
    "is_zone",
    "json_schema",
    "known_zones",
    "lint",
    "load_spec",
    "region_of",
    "starter_spec",
]

"""What `fallbacks`, `any` and `existing_cluster` make of a profile."""

import pytest

from provisioner.spec import Profile, in_zone, lint, pool_body
from tests.spec.writing import load, one, profile, request


def pool_variants(pool):
    (place,) = profile(f"node_pools: {{name: p, {pool}}}").places
    arguments = {"zone": None, "zones": 1, "version": None}
    return [pool_body(place.settings, nodes, **arguments) for nodes in place.pools[0].variants]


def test_every_location_is_tried_with_one_machine_before_the_next_machine():
    places = profile(
        "machine_type: n2-standard-8",
        "fallbacks: n2d-standard-8, e2-standard-8",
        "retry_locations: [us-east1-b, {zone: us-west1-a, machine_type: n2d-standard-8}]",
    ).places
    assert [(p.entry, p.variant, p.settings.machine_type) for p in places] == [
        *((0, 0, "n2-standard-8"), (1, 0, "n2-standard-8"), (2, 0, "n2d-standard-8")),
        # The last entry's own machine is not tried again as its fallback.
        *((0, 1, "n2d-standard-8"), (1, 1, "n2d-standard-8")),
        *((0, 2, "e2-standard-8"), (1, 2, "e2-standard-8"), (2, 2, "e2-standard-8")),
    ]
    assert len({(p.variant, p.overrides) for p in places}) == len({p.overrides for p in places})
    assert not any(place.settings.fallbacks for place in places)


def test_a_fallback_lies_over_its_pool_and_not_over_the_one_before():
    configs = [
        body["config"]
        for body in pool_variants(
            "spot: yes, node_labels: a=b, fallbacks: [{spot: no, node_labels: c=d}, n2-standard-2]"
        )
    ]
    assert [(one["machineType"], one["spot"], one["labels"]) for one in configs] == [
        ("e2-medium", True, {"a": "b", "provision-pool": "p"}),
        ("e2-medium", False, {"a": "b", "c": "d", "provision-pool": "p"}),
        ("n2-standard-2", True, {"a": "b", "provision-pool": "p"}),
    ]


def test_a_machine_with_gpus_of_its_own_keeps_only_the_pools_driver():
    bodies = pool_variants(
        "machine_type: n1-standard-4, accelerators: {type: nvidia-tesla-t4, "
        "gpu_driver_version: latest}, fallbacks: [n1-standard-8, g2-standard-24]"
    )
    gpus = [gpu for body in bodies for gpu in body["config"]["accelerators"]]
    assert [(gpu["acceleratorType"], gpu["acceleratorCount"]) for gpu in gpus] == [
        *(("nvidia-tesla-t4", 1), ("nvidia-tesla-t4", 1), ("nvidia-l4", 2))
    ]
    assert {gpu["gpuDriverInstallationConfig"]["gpuDriverVersion"] for gpu in gpus} == {"LATEST"}


def test_implied_gpus_are_not_inherited_and_each_machine_gets_its_own_disk():
    bodies = pool_variants("machine_type: g2-standard-8, fallbacks: [a2-highgpu-2g, n4-standard-8]")
    assert [(b["config"].get("accelerators"), b["config"].get("diskType")) for b in bodies] == [
        ([{"acceleratorType": "nvidia-l4", "acceleratorCount": 1}], "pd-balanced"),
        ([{"acceleratorType": "nvidia-tesla-a100", "acceleratorCount": 2}], "pd-balanced"),
        (None, None),
    ]


@pytest.mark.parametrize(
    ("keys", "separate"),
    [
        ("spot: yes", False),
        ("flex_start: yes", False),
        ("node_locations: any", True),
        ("fallbacks: n2-standard-2", True),
        ("existing_cluster: shared", True),
        ("retry_locations: {zone: us-east1-b, node_pools: {name: a, node_locations: any}}", True),
    ],
)
def test_one_pool_with_choices_takes_every_further_pool_out_of_the_create(keys, separate):
    for place in profile("node_pools: {name: a}", keys).places:
        assert [pool.name for pool in place.pools] == ["a"] * separate
        assert len(request(place.settings)["nodePools"]) == 2 - separate


def test_a_pool_on_its_own_inherits_what_one_in_the_create_does():
    keys = (
        "service_account: a@b.c",
        "tags: t",
        "labels: k=v",
        "spot: yes",
        "node_pools: {name: a}",
    )
    inline = request(profile(*keys).places[0].settings)["nodePools"][1]
    (place,) = profile(*keys, "node_locations: any").places
    alone = pool_body(place.settings, *place.pools[0].variants, zone="z", zones=1, version=None)
    assert (alone.pop("locations"), alone["config"].pop("labels")) == (
        ["z"],
        {"provision-pool": "a"},
    )
    assert alone == inline


@pytest.mark.parametrize(
    ("location", "zone", "of_the_cluster", "of_the_pool"),
    [
        ("us-central1", "us-central1-b", ["us-central1-b"], None),
        ("us-central1-a", "us-central1-a", None, None),
        ("us-central1-a", "us-central1-b", None, ["us-central1-b"]),
    ],
)
def test_any_becomes_one_zone(location, zone, of_the_cluster, of_the_pool):
    (place,) = profile("node_locations: ANY", location=location).places
    assert request(place.settings) == request(profile(location=location).places[0].settings)
    body = request(in_zone(place.settings, location, zone), location=location)
    assert (body.get("locations"), body["nodePools"][0].get("locations")) == (
        *(of_the_cluster, of_the_pool),
    )


def test_an_existing_cluster_takes_from_defaults_only_what_reaches_its_pools():
    spec = load(
        "defaults: {count: 2, version: latest, machine_type: n2-standard-4, service_account: a@b.c,"
        " create_network: yes, retry_locations: us-west1-a, fallbacks: e2-standard-4}\n"
        + one("existing_cluster: shared", "node_pools: {name: a, num_nodes: 1}")
    )
    (place,) = spec.up[0].places
    assert (spec.up[0].count, lint(spec)) == (1, ())
    assert place.settings.content() == {"existing_cluster": "shared", "service_account": "a@b.c"}


@pytest.mark.parametrize(
    ("top", "retry_for", "minutes", "warnings"),
    [
        ("", "1h", 90, []),
        ("", "3h", 210, []),
        ("timeout: 2h\n", "3h", 120, ["retry-cut-short"]),
        ("ttl: 2h\n", "3h", 210, ["retry-cut-short"]),
    ],
)
def test_the_default_timeout_leaves_room_for_retry_for(top, retry_for, minutes, warnings):
    spec = load(f"{top}defaults: {{retry_for: {retry_for}}}\n{one()}")
    assert (spec.timeout, [finding.id for finding in lint(spec)]) == (minutes * 60, warnings)


def test_each_fallback_gets_a_pools_warnings_once():
    slow = "{disk_type: pd-standard, disk_size_gb: 50}"
    pool = f"node_pools: {{name: a, node_locations: any, fallbacks: [{slow}]}}"
    spec = load(one("node_locations: any", f"fallbacks: [{slow}]", pool, location="us-central1"))
    assert sorted(finding.message.split(": ")[1] for finding in lint(spec)) == [
        "up[0].fallbacks[0].disk_size_gb",
        "up[0].node_pools.fallbacks[0].disk_size_gb",
    ]


def test_python_takes_the_same_keys():
    keys = {
        "node_locations": "any",
        "fallbacks": ["n2-standard-2", {"spot": True}],
        "retry_for": 60,
    }
    assert Profile(name="test", location="us-central1-a", **keys) == profile(
        "node_locations: any", "fallbacks: [n2-standard-2, {spot: yes}]", "retry_for: 1m"
    )

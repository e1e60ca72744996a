import pytest
import yaml

from provisioner.importing.writing import read_back, spec_text
from tests.support.virtual import Sim

ZONE = {"location": "us-central1-a"}
REGION = {"location": "us-central1"}
SUBNETS = "projects/ci-project/regions/us-central1/subnetworks"
NAMED = {"create_subnetwork": True, "cluster": {"ipAllocationPolicy": {"subnetworkName": "ci"}}}
KEY = {"config": {"bootDiskKmsKey": "projects/p/locations/us-central1/keyRings/r/cryptoKeys/k"}}


def uncommented(keys):
    text = spec_text({"project": "ci-project", "up": [{"name": "app", **keys}]})
    assert "retry_locations" not in yaml.safe_load(text)["up"][0]
    return read_back(text.replace("# retry_locations", "retry_locations"))


@pytest.mark.parametrize("location", ["us-east1-b", "europe-west4", "me-west1-a"])
def test_a_plain_profile_gets_two_other_regions(location):
    places = uncommented({"location": location}).up[0].places
    assert len({place.location for place in places}) == len(places) >= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        ZONE | {"node_locations": ["us-central1-a"]},
        ZONE | {"node_locations": ["us-central1-a", "us-central1-b"]},
        REGION | {"node_locations": ["us-central1-a", "us-central1-b"]},
        ZONE | {"subnetwork": f"{SUBNETS}/default"},
        REGION | {"subnetwork": f"{SUBNETS}/default"},
        ZONE | NAMED,
        REGION | NAMED,
        ZONE | {"pod_range": "10.8.0.0/20", "create_subnetwork": "10.9.0.0/24"},
        ZONE | {"private_nodes": True, "master_range": "172.16.0.0/28"},
        ZONE | {"private_nodes": True, "master_range": "172.16.0.0/28", "create_subnetwork": True},
    ],
)
def test_the_last_location_is_reached_when_the_others_are_out_of_machines(keys):
    spec = uncommented(keys)
    places = spec.up[0].places
    assert {len(one.settings.node_locations) for one in places} == {
        len(keys.get("node_locations", ()))
    }
    assert not any(one.settings.fixed_ranges for one in places[1:])
    with Sim() as sim:
        for place in places[:-1]:
            sim.cloud.stockout(place.location)
        run = sim.up(spec).wait()
        assert run.state == "ready", run.failure
        assert [one.location for one in run.clusters if one.wanted] == [places[-1].location]


@pytest.mark.parametrize(
    "keys", [{"subnetwork": "ci"}, {"subnetwork": f"{SUBNETS}/ci"}, {"node_pool": KEY}]
)
def test_what_only_one_region_has_keeps_the_cluster_there(keys):
    zones = [place.location for place in uncommented(ZONE | keys).up[0].places]
    assert zones == ["us-central1-a", "us-central1-b", "us-central1-c"]
    assert len(uncommented(REGION | keys).up[0].places) == 1


GPU = {"name": "gpu", "machine_type": "g2-standard-4", "num_nodes": 1}


def test_each_pool_is_kept_and_gets_zones_and_a_reservation_that_hold_elsewhere():
    pinned = GPU | {"node_locations": ["us-central1-a"], "reservation": "ours"}
    spread = {"name": "wide", "node_locations": ["us-central1-a", "us-central1-b"]}
    last = (
        uncommented(REGION | {"node_pools": [pinned, spread, {"name": "plain"}]}).up[0].places[-1]
    )
    gpu, wide, plain = (pool.variants[0] for pool in last.pools)
    assert (gpu.machine_type, gpu.any_zone, gpu.reservation) == ("g2-standard-4", True, "any")
    assert (wide.node_locations, plain.name) == (("us-west1-a", "us-west1-b"), "plain")


@pytest.mark.parametrize(
    ("keys", "pool", "suggested"),
    [
        (ZONE, GPU, True),
        (REGION, GPU | {"node_locations": ["us-central1-a"]}, True),
        (REGION, GPU, False),
        (ZONE, GPU | {"reservation": "ours"}, False),
        (ZONE, {"name": "cpu", "machine_type": "n2-standard-4"}, False),
    ],
)
def test_any_zone_is_suggested_for_accelerators_that_are_in_one_zone(keys, pool, suggested):
    text = spec_text({"up": [{"name": "app", **keys, "node_pools": [pool]}]})
    assert ("node_locations: any" in text.partition("\n  node_pools:")[2]) == suggested
    read_back(text.replace("# node_locations", "node_locations"))


def test_a_reservation_is_not_asked_for_outside_its_zone():
    places = uncommented(ZONE | {"reservation": "ours"}).up[0].places
    assert [place.settings.reservation for place in places] == ["ours", "any", "any", "any"]

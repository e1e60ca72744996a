"""The fields that implied GPUs, `flex_start` and `tpu_topology` set."""

import pytest

from provisioner.policy.pools import requested_pools
from tests.spec.writing import body, profile

L4 = [{"acceleratorType": "nvidia-l4", "acceleratorCount": 2}]


def pool(*lines):
    return body(*lines)["nodePools"][0]


@pytest.mark.parametrize(
    ("key", "sent"),
    [
        ("", None),
        ("node_locations: any", L4),
        ("fallbacks: {spot: yes}", L4),
        ("flex_start: 1", L4),
    ],
)
def test_implied_gpus_are_sent_only_beside_the_keys_for_choosing_machines(key, sent):
    assert pool("machine_type: g2-standard-24", key)["config"].get("accelerators") == sent


def test_a_machine_has_one_name_whether_or_not_its_gpus_are_written():
    for key in ("", "accelerators: type=nvidia-l4,count=2"):
        (place,) = profile("machine_type: g2-standard-24", key).places
        (read,) = requested_pools(place.settings, place.location)
        assert (read.choice.supply, read.cards) == ("g2-standard-24+nvidia-l4", {"nvidia-l4": 2})


@pytest.mark.parametrize(
    ("lines", "bounds"),
    [
        (["num_nodes: 2"], {"minNodeCount": 0, "maxNodeCount": 2}),
        (
            ["num_nodes: 2", "autoscaling: {total_max: 5}"],
            {"totalMinNodeCount": 0, "totalMaxNodeCount": 5},
        ),
        (
            ["machine_type: ct6e-standard-4t", "tpu_topology: 4x8"],
            {"minNodeCount": 0, "maxNodeCount": 8},
        ),
    ],
)
def test_flex_start_is_an_empty_pool_that_may_grow_to_the_size_asked_for(lines, bounds):
    sent = pool("flex_start: yes", *lines)
    assert (sent["initialNodeCount"], sent["config"]["flexStart"]) == (0, True)
    assert sent["autoscaling"] == {"enabled": True, "locationPolicy": "ANY", **bounds}
    assert sent["config"]["reservationAffinity"] == {"consumeReservationType": "NO_RESERVATION"}


@pytest.mark.parametrize(
    ("machine", "topology", "nodes"),
    [
        ("ct5lp-hightpu-4t", "4x4", 4),
        ("ct5p-hightpu-4t", "2x2x2", 2),
        ("ct6e-standard-8t", "2x4", 1),
        ("tpu7x-standard-4t", "2x2x1", 1),
    ],
)
def test_a_topology_sets_the_node_count_and_places_a_slice_of_several(machine, topology, nodes):
    sent = pool(f"machine_type: {machine}", f"tpu_topology: {topology}")
    placement = {"type": "COMPACT", "tpuTopology": topology} if nodes > 1 else None
    assert (sent["initialNodeCount"], sent.get("placementPolicy")) == (nodes, placement)
    assert "accelerators" not in sent["config"]

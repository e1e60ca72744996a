import pytest

from provisioner.health import lost_nodes
from provisioner.resources.cluster.expectation import expectation_of
from tests.support.kube_cluster import refusal
from tests.support.kube_objects import event, node, requested

# The tests began at one o'clock on the day that the nodes joined.
SINCE, EARLIER, LATER = 1577840400, "2020-01-01T00:30:00Z", "2020-01-01T01:30:00Z"
SCALING = {"autoscaling": {"enabled": True}}
SCALE_DOWN = [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]


def losses(cluster, nodes=2, **pool):
    pools = expectation_of(requested(nodes, **pool), zones=1).pools
    return lost_nodes(cluster.kube, pools, SINCE)


def new(name, **keys):
    joined = node(name, changed=LATER, **keys)
    joined["metadata"]["creationTimestamp"] = LATER
    return joined


def told(name, reason, at=LATER):
    return event(node(name), reason, "", at=at, type="Normal")


@pytest.mark.parametrize(
    ("change", "loss"),
    [
        (node("b", ready=False), "node b is NotReady (KubeletNotReady: PLEG is not healthy)"),
        (node("b", changed=LATER), "node b was NotReady for a while"),
        (new("b"), "node b is new in a pool of fixed size"),
        (told("b", "Rebooted"), "node b was rebooted"),
        (told("c", "RemovingNode"), "node c was removed"),
    ],
)
def test_each_way_of_losing_a_node_is_seen(cluster, change, loss):
    cluster.put(change)
    assert losses(cluster) == [loss]


def test_a_missing_node_is_seen_without_events(cluster):
    cluster.intercept = {"/api/v1/events": refusal(403, "forbidden")}.get
    assert losses(cluster, nodes=3) == ["pool default-pool has 2 of its 3 nodes"]


def test_trouble_from_before_the_tests_is_no_loss(cluster):
    cluster.put(node("b", changed=EARLIER), told("b", "NodeNotReady", at=EARLIER))
    assert losses(cluster) == []


def test_autoscaling_is_no_loss(cluster):
    cluster.put(new("c", ready=False), node("b", ready=False, taints=SCALE_DOWN))
    cluster.put(told("d", "ScaleDown"), told("d", "NodeNotReady"), told("d", "RemovingNode"))
    assert losses(cluster, nodes=5, **SCALING) == []

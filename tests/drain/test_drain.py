"""The drain, on the emulator's Kubernetes API and a clock that only the drain moves."""

import json
from dataclasses import replace

import pytest

from provisioner.drain import Drain, DrainError
from provisioner.emulator import Cloud
from provisioner.emulator.gke.control_planes import unserved_endpoint
from provisioner.errors import ProvisionError
from provisioner.health import KubeError
from tests.support.virtual_kube import Kubectl, virtual_kube
from tests.support.workloads import bare_pod, budget, deployment


class Killed(BaseException):
    pass


class Scene:
    """A cluster with the pools `old` and `new`, each of two nodes."""

    def __init__(self):
        self.time, self.lines, self.evicted = 1e9, [], []
        self.on_sleep = lambda: None
        cloud = Cloud({}, self.now)
        pools = [
            {"name": name, "initialNodeCount": 2, "config": {"labels": {name: "yes"}}}
            for name in ("old", "new")
        ]
        body = {"cluster": {"name": "c", "nodePools": pools}}
        cloud.handle("POST", "/v1/projects/p/locations/us-central1-a/clusters", body)
        self.time += 3600
        (cluster,) = cloud.clusters()
        self.kubectl = Kubectl(cloud, cluster)
        self.kube = virtual_kube(cloud, self, f"https://{unserved_endpoint(cluster)}")
        self.old = [name for name in self.kubectl.nodes() if "-old-" in name]

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds

    def start(self, *manifests):
        self.kubectl.create(*manifests)
        self.time += 60

    def drain(self):
        def sleep(seconds):
            self.sleep(seconds)
            self.on_sleep()

        def write(method, path, body, timeout):
            status, reply = self.kube.writer(method, path, body, timeout)
            if method == "POST" and status == 201:
                self.evicted.append(path.split("/")[-2])
            return status, reply

        kube = replace(self.kube, writer=write)
        how = {"sleep": sleep, "clock": self.now, "on_progress": self.lines.append}
        return Drain(kube, ["old"], until=self.time + 600, poll=5, **how)

    def failure(self, **options):
        with pytest.raises(DrainError) as raised:
            self.drain().run(**options)
        assert self.kubectl.cordoned() == []
        return str(raised.value)


@pytest.fixture
def scene():
    return Scene()


def test_nodes_are_emptied_in_turn_within_the_budget(scene):
    scene.start(deployment(replicas=12), budget(minAvailable=11))
    ready = []
    scene.on_sleep = lambda: ready.append(scene.kubectl.ready())
    scene.drain().run()
    assert (min(ready), scene.kubectl.ready()) == (11, 12)
    assert (scene.kubectl.pools_in_use(), scene.kubectl.cordoned()) == ({"new"}, scene.old)
    assert [line for line in scene.lines if line.startswith("draining")] == [
        f"draining {scene.old[0]} (1 of 2): 4 Pods",
        f"draining {scene.old[1]} (2 of 2): 4 Pods",
    ]
    assert not [name for name in scene.evicted if name.startswith("fluentbit")]


def test_with_no_budget_a_node_still_waits_for_the_replacements_of_the_one_before(scene):
    scene.start(deployment(replicas=8))
    ready = []
    scene.on_sleep = lambda: ready.append(scene.kubectl.ready())
    scene.drain().run()
    assert (min(ready), scene.kubectl.ready()) == (6, 8)


def test_the_pod_and_the_budget_that_hold_it_up_are_named(scene):
    scene.start(deployment(replicas=4), budget("strict", maxUnavailable=0))
    held = (
        "waiting for pod default/web-6c7d8f9b5-00001, which may not be evicted yet:"
        " The disruption budget strict needs 4 healthy pods and has 4 currently"
    )
    assert scene.failure() == f"the time ran out while {held}"
    assert (scene.lines.count(held), scene.kubectl.ready()) == (1, 4)


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (bare_pod(nodeSelector={"old": "yes"}), "no controller would bring back pod default/debug"),
        (deployment(nodeSelector={"old": "yes"}), "no other node has the labels and taints"),
        (
            deployment(nodeSelector={"cloud.google.com/gke-nodepool": "old"}),
            "can run only in the old pool",
        ),
    ],
)
def test_a_pod_that_would_be_lost_stops_it_before_any_eviction(scene, manifest, words):
    scene.start(manifest)
    assert words in scene.failure()
    assert scene.evicted == []


def test_a_replacement_that_cannot_start_is_explained_and_returns_to_the_old_nodes(scene):
    scene.start(deployment(replicas=2, nodeSelector={"old": "yes"}))
    message = scene.failure(other_pools_grow=True)
    assert "replicaset default/web-6c7d8f9b5, which has 1 of its 2 Pods ready (pod " in message
    assert "2 node(s) were unschedulable" in message
    scene.time += 60
    assert scene.kubectl.ready() == 2


def test_two_budgets_on_one_pod_fail_at_once(scene):
    scene.start(deployment(replicas=4), budget("a", minAvailable=1), budget("b", minAvailable=1))
    began = scene.time
    assert "several disruption budgets select it" in scene.failure()
    assert scene.time < began + 5


def test_a_pod_that_tolerates_the_cordon_is_never_taken_for_gone(scene):
    scene.start(deployment(tolerations=[{"operator": "Exists"}]))
    assert "came back to the cordoned nodes" in scene.failure()


def test_mirror_and_finished_pods_are_passed_over(scene):
    mirror = bare_pod("kube-proxy", nodeName=scene.old[0])
    mirror["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "abc"}
    scene.start(mirror)
    asked, read = [], scene.kube.transport
    scene.kube = replace(scene.kube, transport=lambda *a: asked.append(a[0]) or read(*a))
    scene.drain().run()
    assert "kube-proxy" not in scene.evicted
    assert all("Succeeded" in one and "Failed" in one for one in asked if "/pods?" in one)


def test_a_stop_uncordons_only_what_the_drain_cordoned(scene):
    scene.kubectl.cordon(scene.old[1])

    def stop():
        if scene.evicted:
            raise ProvisionError("stopped", "interrupted")

    scene.on_sleep = stop
    with pytest.raises(ProvisionError, match="stopped"):
        scene.drain().run()
    assert scene.kubectl.cordoned() == [scene.old[1]]
    assert "provision-cordoned" not in json.dumps(scene.kubectl.nodes())


def test_after_a_kill_the_next_drain_still_waits_for_the_replacements(scene):
    scene.start(deployment(replicas=1, nodeSelector={"old": "yes"}))

    def kill():
        if any(name.startswith("web") for name in scene.evicted):
            raise Killed

    scene.on_sleep = kill
    with pytest.raises(Killed):
        scene.drain().run(other_pools_grow=True)
    assert scene.kubectl.cordoned() == scene.old
    scene.time, scene.on_sleep = scene.time + 60, lambda: None
    assert "has 0 of its 1 Pods ready" in scene.failure(other_pools_grow=True)


def test_lost_replies_are_waited_out_and_a_refusal_is_not(scene):
    scene.start(deployment(replicas=4))
    write, sent = scene.kube.writer, []

    def lossy(*request):
        reply = write(*request)
        sent.append(request)
        if len(sent) % 2:
            raise KubeError("the connection was dropped", "dropped")
        return reply

    scene.kube = replace(scene.kube, writer=lambda *request: (403, b'{"message": "forbidden"}'))
    assert scene.failure().endswith("HTTP 403: forbidden")
    scene.kube = replace(scene.kube, writer=lossy)
    scene.drain().run()
    assert (scene.kubectl.pools_in_use(), scene.kubectl.ready()) == ({"new"}, 4)


def test_a_shrink_is_held_up_by_a_budget_and_evicts_nothing(scene):
    scene.start(deployment(replicas=4), budget("strict", minAvailable="100%"))
    with pytest.raises(DrainError, match="The disruption budget strict needs 4"):
        scene.drain().prepare_to_shrink(to=1)
    assert scene.drain().prepare_to_shrink(to=2) == {}
    scene.kubectl.delete("PodDisruptionBudget", "strict")
    assert 4 in scene.drain().prepare_to_shrink(to=1).values()
    assert (scene.kubectl.ready(), scene.kubectl.cordoned()) == (4, [])

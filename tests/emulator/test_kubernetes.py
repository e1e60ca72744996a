import base64
import socket
import ssl
import threading
from pathlib import Path

import pytest
import requests
from kubernetes import client as k8s

ZONE = "us-central1-a"
DNS = {"controlPlaneEndpointsConfig": {"dnsEndpointConfig": {"allowExternalTraffic": True}}}


def create(emulator, name="c", location=ZONE, **fields):
    path = f"/v1/projects/p/locations/{location}/clusters"
    pools = fields.pop("nodePools", [{"name": "a", "initialNodeCount": 2}])
    emulator.cloud.handle("POST", path, {"cluster": {"name": name, "nodePools": pools, **fields}})
    return emulator.cloud.handle("GET", f"{path}/{name}").body


def authority(cluster):
    return base64.b64decode(cluster["masterAuth"]["clusterCaCertificate"]).decode()


def connect(cluster, token="any"):
    Path("ca.pem").write_text(authority(cluster))
    settings = k8s.Configuration(host=f"https://{cluster['endpoint']}")
    settings.ssl_ca_cert, settings.retries = "ca.pem", 0
    return k8s.ApiClient(settings, *(("Authorization", f"Bearer {token}") if token else ()))


def dial(cluster):
    host, port = cluster["endpoint"].split(":")
    return socket.create_connection((host, int(port)))


def test_the_certificate_passes_strict_verification(serve):
    cluster = create(serve())
    context = ssl.create_default_context(cadata=authority(cluster))
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with context.wrap_socket(dial(cluster), server_hostname="127.0.0.1") as tls:
        tls.sendall(b"GET /readyz HTTP/1.1\r\nAuthorization: Bearer x\r\n\r\n")
        assert tls.recv(12) == b"HTTP/1.1 200"


@pytest.mark.slow
def test_a_token_is_needed(serve):
    with pytest.raises(k8s.ApiException, match="401"):
        k8s.CoreV1Api(connect(create(serve()), token=None)).list_node()


def test_nodes_are_as_their_pools_say(serve):
    config = {"machineType": "n2-standard-8", "taints": [{"key": "k", "value": "v", "effect": 3}]}
    pool = {"name": "big", "initialNodeCount": 1, "config": config}
    limit = {"maxPodsPerNode": "32"}
    cluster = create(serve(), "c", "us-east1", nodePools=[pool], defaultMaxPodsConstraint=limit)
    api = connect(cluster)
    nodes = k8s.CoreV1Api(api).list_node(label_selector="cloud.google.com/gke-nodepool=big").items
    zones = [node.metadata.labels["topology.kubernetes.io/zone"] for node in nodes]
    assert zones == ["us-east1-b", "us-east1-c", "us-east1-d"]
    status = nodes[0].status
    assert (status.capacity["cpu"], status.capacity["pods"]) == ("8", "32")
    assert [(taint.key, taint.effect) for taint in nodes[0].spec.taints] == [("k", "NoExecute")]
    version = k8s.VersionApi(api).get_code().git_version
    assert status.node_info.kubelet_version == version == f"v{cluster['currentMasterVersion']}"


@pytest.mark.slow
def test_system_workloads_are_healthy(serve):
    api = connect(create(serve()))
    core, apps = k8s.CoreV1Api(api), k8s.AppsV1Api(api)
    assert core.read_namespaced_service_account("default", "default").metadata.name == "default"
    deployments = apps.list_namespaced_deployment("kube-system").items
    sets = apps.list_replica_set_for_all_namespaces().items
    assert [one.status.ready_replicas for one in deployments + sets] == [2, 1, 2, 1]
    assert apps.list_daemon_set_for_all_namespaces().items[0].status.number_ready == 2
    assert apps.list_stateful_set_for_all_namespaces().items == []
    assert k8s.BatchV1Api(api).list_job_for_all_namespaces().items == []
    assert core.list_pod_for_all_namespaces(field_selector="status.phase!=Running").items == []
    assert core.list_namespaced_pod("default").items == []


def test_lists_are_paged(serve):
    pods = k8s.CoreV1Api(connect(create(serve()))).list_pod_for_all_namespaces
    first = pods(limit=3)
    second = pods(limit=3, _continue=first.metadata._continue)
    assert (len(first.items), second.metadata._continue) == (3, None)
    assert first.items + second.items == pods().items


def test_autopilot_has_no_nodes_and_so_pending_pods(serve):
    core = k8s.CoreV1Api(connect(create(serve(), "c", "us-east1", autopilot={"enabled": True})))
    assert core.list_node().items == []
    assert {pod.status.phase for pod in core.list_pod_for_all_namespaces().items} == {"Pending"}


def test_namespaces_belong_to_one_cluster(serve):
    emulator = serve()
    here, there = (k8s.CoreV1Api(connect(create(emulator, name))) for name in "ab")
    name = here.create_namespace({"metadata": {"generateName": "test-"}}).metadata.name
    assert here.read_namespaced_service_account("default", name).metadata.namespace == name
    assert name not in [one.metadata.name for one in there.list_namespace().items]
    with pytest.raises(k8s.ApiException, match="AlreadyExists"):
        here.create_namespace({"metadata": {"name": name}})
    here.delete_namespace(name)
    with pytest.raises(k8s.ApiException, match="NotFound"):
        here.read_namespace(name)


def test_nodes_can_be_wrong_in_one_location(serve):
    emulator = serve(kubernetes={"locations": {ZONE: {"nodes_ready": False, "max_pods": 8}}})
    seen = []
    for location in (ZONE, "us-east1-b"):
        node = k8s.CoreV1Api(connect(create(emulator, "c", location))).list_node().items[0]
        seen.append((node.status.conditions[0].status, node.status.capacity["pods"]))
    assert seen == [("False", "8"), ("True", "110")]


def test_a_crash_loop_has_a_reason_an_event_and_a_log(serve):
    core = k8s.CoreV1Api(
        connect(create(serve(kubernetes={"locations": {"*": {"crash_loop": True}}})))
    )
    (event,) = core.list_event_for_all_namespaces(field_selector="type=Warning").items
    where = event.involved_object.name, "kube-system"
    (container,) = core.read_namespaced_pod(*where).status.container_statuses
    assert container.state.waiting.reason == "CrashLoopBackOff"
    assert core.read_namespaced_pod_log(*where, tail_lines=1).startswith("panic")


def test_an_endpoint_can_refuse_connections(serve):
    cluster = create(serve(kubernetes={"locations": {ZONE: {"refuse_connections": True}}}))
    with pytest.raises(ConnectionRefusedError):
        dial(cluster)


def test_clusters_cost_no_thread_and_their_ports_close_with_them(serve):
    emulator = serve()
    threads = threading.active_count()
    clusters = [create(emulator, f"c{index}") for index in range(100)]
    assert threading.active_count() <= threads
    emulator.cloud.remove_cluster("p", ZONE, "c0")
    with pytest.raises(ConnectionRefusedError):
        dial(clusters[0])
    assert len(k8s.CoreV1Api(connect(clusters[99])).list_node().items) == 2


def test_a_real_api_server_can_be_handed_out(serve):
    Path("real.pem").write_text("real")
    cluster = create(serve(kubernetes={"endpoint": "127.0.0.1:6443", "ca_file": "real.pem"}))
    assert (cluster["endpoint"], authority(cluster)) == ("127.0.0.1:6443", "real")


@pytest.mark.parametrize("offered", [False, True])
def test_the_dns_endpoint_is_handed_out_only_where_the_scenario_offers_it(serve, offered):
    cluster = create(serve(kubernetes={"dns_endpoint": offered}), **DNS)
    by_name = cluster["controlPlaneEndpointsConfig"]["dnsEndpointConfig"]
    assert by_name.get("endpoint") == (cluster["endpoint"] if offered else None)


def test_kubectls_tables_and_protobuf_are_understood(serve):
    cluster = create(serve(kubernetes={"locations": {"*": {"crash_loop": True}}}))
    Path("ca.pem").write_text(authority(cluster))

    def call(method, plural, body=None):
        url = f"https://{cluster['endpoint']}/api/v1/{plural}"
        headers = {"Authorization": "Bearer x", "Accept": "application/json;as=Table"}
        return requests.request(method, url, data=body, headers=headers, verify="ca.pem").json()

    assert call("GET", "nodes")["rows"][0]["cells"][1] == "Ready"
    assert call("GET", "pods")["rows"][-1]["cells"][1:] == ["0/1", "CrashLoopBackOff", "6"]
    namespace = b"k8s\0\n\x0f\n\x02v1\x12\tNamespace\x12\x08\n\x06\n\x04mesh"
    assert call("POST", "namespaces", namespace)["metadata"]["name"] == "mesh"
    assert call("POST", "namespaces", namespace[:12])["reason"] == "BadRequest"


def test_the_official_client_reads_what_identifies_a_clusters_leftovers(serve):
    emulator = serve(leftovers=[{"kinds": ["disk", "legacy_l4"], "lookalikes": []}])
    core = k8s.CoreV1Api(connect(create(emulator)))
    identity = emulator.clusters()[0].identity
    assert core.read_namespace("kube-system").metadata.uid == identity.kube_system_uid
    config = core.read_namespaced_config_map("ingress-uid", "kube-system")
    assert config.data["uid"] == identity.ingress_uid
    (service,) = core.list_service_for_all_namespaces().items
    (volume,) = core.list_persistent_volume().items
    assert (service.spec.type, "/disks/pvc-" in volume.spec.csi.volume_handle) == (
        "LoadBalancer",
        True,
    )

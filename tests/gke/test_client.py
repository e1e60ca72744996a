"""The edge with Google's client library: whatever it raises must come out classified."""

import json

import pytest
import requests
import responses

from provisioner.gke.client import CallError, Gke, TooLate
from provisioner.gke.credentials import Identity
from provisioner.gke.google_transport import GoogleTransport
from provisioner.gke.resources import Address, GkeCluster
from provisioner.runtime import Runtime

ENDPOINT = "http://127.0.0.1:1"
AT = Address("p", "us-central1-a", "c")
CLUSTER = f"{ENDPOINT}/v1/{AT.path}"
CREATE = f"{ENDPOINT}/v1/{AT.parent}/clusters"


@pytest.fixture
def gke():
    return Gke(GoogleTransport(Identity(ENDPOINT), Runtime().clock), Runtime(), poll=0.001)


@pytest.fixture(autouse=True)
def wire():
    with responses.RequestsMock(assert_all_requests_are_fired=False) as mock:
        yield mock


def error(status, message):
    return {"status": status, "json": {"error": {"code": status, "message": message}}}


def create(gke, send_by=float("inf")):
    return gke.create(AT, {"name": "c", "releaseChannel": {"channel": "RAPID"}}, send_by, ())


@pytest.mark.parametrize(
    ("reply", "error_class", "refused"),
    [
        (error(403, "Insufficient regional quota to satisfy request"), "quota_location", True),
        (error(409, "Already exists: projects/p/zones/z/clusters/c."), "already_exists", False),
        (error(429, "Too many requests"), "rate_limit", True),
        (error(503, "The service is currently unavailable"), "transient", False),
        (error(401, "Request had invalid authentication credentials."), "permission", True),
        ({"status": 400, "json": {"error": "text"}}, "invalid", True),
        ({"status": 502, "body": "<html><title>Bad gateway</title>"}, "transient", False),
        ({"status": 500, "json": [1]}, "transient", False),
        ({"body": "<html>Sign in</html>"}, "transient", False),
        ({"json": {}}, "transient", False),
        ({"json": []}, "transient", False),
        ({"body": requests.ConnectionError("reset")}, "transient", False),
        ({"body": requests.ReadTimeout("slow")}, "transient", False),
        ({"body": requests.exceptions.ChunkedEncodingError("cut")}, "transient", False),
        ({"body": requests.exceptions.ContentDecodingError("gzip")}, "transient", False),
    ],
)
def test_a_failed_create_is_classified_and_sent_once(gke, wire, reply, error_class, refused):
    wire.post(CREATE, **reply)
    with pytest.raises(CallError) as caught:
        create(gke)
    assert (caught.value.error_class, caught.value.refused) == (error_class, refused)
    assert len(wire.calls) == 1


def test_a_connection_that_was_never_made_created_nothing(gke, wire):
    wire.add_passthru(ENDPOINT)
    with pytest.raises(CallError) as caught:
        create(gke)
    assert (caught.value.error_class, caught.value.refused) == ("transient", True)


def test_a_create_is_never_sent_after_its_time(gke, wire):
    with pytest.raises(TooLate):
        create(gke, send_by=1)
    assert not wire.calls


def test_the_request_reaches_the_wire(gke, wire):
    wire.post(CREATE, json={"name": "operation-1"})
    assert create(gke).name == "operation-1"
    assert json.loads(wire.calls[0].request.body)["cluster"]["releaseChannel"] == {"channel": 1}


def test_only_the_api_s_own_404_means_absent(gke, wire):
    wire.get(CLUSTER, **error(404, f"Not found: {AT.path}."))
    assert gke.cluster(AT) is None
    wire.replace("GET", CLUSTER, status=404, body="<html><title>Not Found</title></html>")
    with pytest.raises(CallError):
        gke.cluster(AT)


def test_a_reply_about_another_cluster_is_not_believed(gke, wire):
    wire.get(CLUSTER, json={"name": "other"})
    with pytest.raises(CallError, match="not what was asked for"):
        gke.cluster(AT)


def test_an_operation_with_unknown_details_fields_and_enums_is_still_read(gke, wire):
    detail = {"@type": "type.googleapis.com/unheard.Of", "x": 1}
    failure = {"code": 8, "message": "no machines", "details": [detail]}
    reply = {"name": "op", "status": 3, "operationType": 999, "novel": 1, "error": failure}
    wire.get(f"{ENDPOINT}/v1/{AT.parent}/operations/op", json=reply)
    operation = gke.operation(AT, "op")
    assert (operation.done, operation.json["error"]["message"]) == (True, "no machines")


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("soon", None)])
def test_retry_after_is_passed_on(gke, wire, header, seconds):
    wire.get(CLUSTER, headers={"Retry-After": header}, **error(429, "Too many requests"))
    with pytest.raises(CallError) as caught:
        gke.cluster(AT)
    assert caught.value.retry_after == seconds


@pytest.mark.parametrize(("status", "tries"), [(503, 8), (403, 1)])
def test_retry_repeats_only_what_is_worth_it(gke, wire, status, tries):
    wire.get(CLUSTER, **error(status, "no"))
    with pytest.raises(CallError):
        gke.retry(lambda: gke.cluster(AT))
    assert len(wire.calls) == tries


def test_compute_s_errors_are_paged_and_asked_of_our_own_endpoint(gke, wire):
    group = "projects/p/zones/z/instanceGroupManagers/g"
    cluster = GkeCluster(AT, {"nodePools": [{"instanceGroupUrls": [f"https://x.invalid/{group}"]}]})
    url = f"{ENDPOINT}/compute/v1/{group}/listErrors"
    wire.get(f"{url}?pageToken=a%2Fb", json={"items": [{"n": 2}]})
    wire.get(url, json={"items": [{"n": 1}], "nextPageToken": "a/b"})
    assert gke.instance_errors(*cluster.pools[0].instance_groups) == [{"n": 1}, {"n": 2}]

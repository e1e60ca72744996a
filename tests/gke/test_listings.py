"""Listings skip the client's decoding, so what it would have refused must be refused here."""

import pytest
import responses

from provisioner.gke.client import CallError, Gke
from provisioner.gke.credentials import Identity
from provisioner.gke.google_transport import GoogleTransport
from provisioner.runtime import Runtime

ENDPOINT = "http://127.0.0.1:1"


def listing(**reply):
    with responses.RequestsMock() as wire:
        wire.get(f"{ENDPOINT}/v1/projects/p/locations/-/clusters", **reply)
        return Gke(
            GoogleTransport(Identity(ENDPOINT), Runtime().clock), Runtime(), poll=1
        ).clusters("p")


def test_a_listing_gives_its_clusters_and_missing_zones():
    cluster = {"name": "c", "location": "us-east1-b", "status": "RUNNING", "novel": 1}
    found = listing(json={"clusters": [cluster], "missingZones": ["us-east1-c"]})
    assert [(one.address.name, one.status) for one in found.clusters] == [("c", "RUNNING")]
    assert found.missing_zones == ("us-east1-c",)


@pytest.mark.parametrize(
    ("reply", "error_class"),
    [
        ({"body": "<html>Sign in</html>"}, "transient"),
        ({"json": [1]}, "transient"),
        ({"json": {"clusters": "none"}}, "transient"),
        ({"json": {"clusters": [None]}}, "transient"),
        ({"status": 429, "json": {"error": {"code": 429, "message": "Slow down"}}}, "rate_limit"),
    ],
)
def test_a_reply_that_is_no_listing_is_classified(reply, error_class):
    with pytest.raises(CallError) as caught:
        listing(**reply)
    assert caught.value.error_class == error_class

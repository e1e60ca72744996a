import json
from urllib.parse import urlencode

import pytest
import requests

from tests.emulator.virtual import VirtualCloud


def pool(*names, **settings):
    return VirtualCloud(boskos={"projects": {"gke-project": names}, **settings})


def call(cloud, route, method="POST", **query):
    return cloud.handle(method, f"/boskos/{route}?{urlencode(query)}")


def acquire(cloud, owner="me", **more):
    query = {"type": "gke-project", "state": "free", "dest": "busy", "owner": owner, **more}
    return call(cloud, "acquire", **query)


def heartbeat(cloud, **more):
    return call(cloud, "update", **{"name": "p", "owner": "me", "state": "busy", **more}).status


def states(cloud):
    return [(one.state, one.owner) for one in cloud.boskos_projects()]


def test_a_lease_answers_only_to_its_owner():
    cloud = pool("p")
    assert acquire(cloud).body["name"] == "p"
    wrong = [{}, {"owner": "other"}, {"name": "q"}, {"state": "free"}, {"owner": ""}]
    assert [heartbeat(cloud, **more) for more in wrong] == [200, 401, 404, 409, 400]
    releases = [call(cloud, "release", name="p", owner="me", dest="dirty") for _ in range(2)]
    assert ([one.status for one in releases], states(cloud)) == ([200, 401], [("dirty", "")])


def test_only_the_text_tells_an_unknown_type_from_an_empty_pool():
    cloud = pool()
    empty, unknown = acquire(cloud), acquire(cloud, type="typo")
    assert (empty.status, unknown.status) == (404, 404)
    assert (b"does not exist" in empty.body, b"does not exist" in unknown.body) == (False, True)


def test_repeating_a_lost_acquire_leases_a_second_project():
    cloud = pool("p", "q")
    cloud.fault("boskos.acquire", kind="drop", when="after", times=1)
    assert acquire(cloud, request_id="x").dropped
    assert acquire(cloud, request_id="x").body["name"] == "q"
    assert states(cloud) == [("busy", "me")] * 2


@pytest.mark.parametrize(("silence", "status"), [(30, 404), (31, 200)])
def test_a_request_id_keeps_its_place_for_thirty_seconds(silence, status):
    cloud = pool("p")
    cloud.set_boskos_project("p", "busy", "other")
    assert acquire(cloud, request_id="first").status == 404
    cloud.set_boskos_project("p", "free")
    cloud.wait(silence)
    assert acquire(cloud, request_id="second").status == status


def test_a_silent_lease_is_reaped_and_its_project_wiped():
    cloud = pool("p", clean_after="10m")
    acquire(cloud)
    cloud.make_network()
    cloud.create(network="net", subnetwork="sub")
    for _ in range(3):
        cloud.wait(29 * 60)
        assert heartbeat(cloud) == 200
    cloud.wait(31 * 60)
    assert (heartbeat(cloud), states(cloud), len(cloud.clusters())) == (401, [("dirty", "")], 1)
    cloud.wait(10 * 60)
    assert (states(cloud), cloud.clusters(), cloud.compute_resources()) == ([("free", "")], [], [])


def test_the_routes_for_operators():
    cloud = pool("p", "q")
    by_state = {"state": "free", "dest": "busy", "owner": "me"}
    assert json.loads(call(cloud, "acquirebystate", names="p", **by_state).body)[0]["name"] == "p"
    cloud.wait(60)
    assert call(cloud, "acquirebystate", names="p,q", **by_state).status == 404
    reset = call(cloud, "reset", type="gke-project", state="busy", dest="dirty", expire="30s")
    assert reset.body == {"p": "me"}
    counts = call(cloud, "metric", "GET", type="gke-project").body["current"]
    assert counts == {"dirty": 1, "busy": 1}
    unknown = call(cloud, "metric", "GET", type="typo")
    assert (unknown.status, unknown.body.startswith(b"no available resource")) == (404, True)


def test_any_other_path_answers_200_with_nothing(serve):
    url = f"{serve().endpoint}/boskos"
    other = requests.post(f"{url}/typo/acquire", timeout=5)
    assert (other.status_code, other.content) == (200, b"")
    assert requests.get(f"{url}/acquire", timeout=5).status_code == 405

import json
import pickle
from types import SimpleNamespace

import pytest
from kubernetes.client import ApiException

from provisioner.errors import ProvisionError
from provisioner.health import EventuallyError, await_value, eventually


@pytest.fixture(autouse=True)
def naps(monkeypatch):
    taken = []
    monkeypatch.setattr(
        await_value, "time", SimpleNamespace(sleep=taken.append, monotonic=lambda: sum(taken))
    )
    return taken


def reads(*outcomes):
    remaining = list(outcomes)

    def read():
        outcome = remaining.pop(0)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return read


@pytest.mark.parametrize(
    "missing", [None, "", "\n", b"", [], {}, KeyError("cpu"), IndexError(), ApiException(404)]
)
def test_a_missing_value_is_waited_for(missing, naps):
    assert eventually(reads(missing, missing, "4")) == "4"
    assert naps == [1, 1]


@pytest.mark.parametrize("value", [0, False, 0.0])
def test_zero_and_false_are_values(value):
    assert eventually(reads(value)) is value
    with pytest.raises(EventuallyError, match="expected 1, but read"):
        eventually(reads(value, 1), 1)


@pytest.mark.parametrize("empty", [None, "", []])
def test_an_empty_value_can_be_the_expected_one(empty):
    assert eventually(reads(empty), empty) == empty


def bad_request(message):
    error = ApiException(400)
    error.body = json.dumps({"kind": "Status", "message": message})
    return error


@pytest.mark.parametrize(
    "message",
    [
        'container "main" in pod "web" is waiting to start: ContainerCreating',
        'container "main" in pod "web" is not available',
        "pod web does not have a host assigned",
    ],
)
def test_the_log_of_a_container_that_has_not_started_is_waited_for(message):
    assert eventually(reads(bad_request(message), "Serving")) == "Serving"


@pytest.mark.parametrize(
    "error",
    [
        ApiException(403),
        bad_request("container mian is not valid for pod web"),
        AttributeError("typo"),
    ],
)
def test_other_errors_pass_through(error):
    with pytest.raises(type(error)):
        eventually(reads(error, "4"))


def test_a_timeout_says_what_the_last_read_did(naps):
    with pytest.raises(EventuallyError) as raised:
        eventually(lambda: {}["cpu"], "4", timeout="5s", poll=2)
    assert str(raised.value) == (
        "expected '4', but there was none after 5s: the last read raised KeyError('cpu')"
    )
    assert isinstance(raised.value.__cause__, KeyError)
    assert naps == [2, 2, 1]


def test_the_error_is_a_test_failure_that_survives_pickling():
    with pytest.raises(AssertionError) as raised:
        eventually(reads(2), 4)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, ProvisionError)
    assert (str(copy), copy.error_class) == ("expected 4, but read 2", "invalid")

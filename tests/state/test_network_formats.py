"""Never change a sample: add the next version's."""

import json

from provisioner.resources.network.description import ownership_of
from provisioner.state.ledger import decode, encode
from tests.state.test_formats import SAMPLES, holds_all_of, sample


def test_a_ledger_with_a_network_opens_whole():
    data = (SAMPLES / "ledger-v2-networks.json").read_bytes()
    run = decode(data, "sample")
    assert [part.part for part in run.with_tokens(run.clusters[0].needs)] == ["network", "subnet"]
    assert holds_all_of(json.loads(encode(run)), json.loads(data))


def test_the_first_description_still_says_whose_a_network_is():
    own = ownership_of(None, "ci-project", sample("description"))
    assert (own.run_id, own.project, own.expires_at) == ("sample", "ci-project", 1800003601)


def test_the_second_description_also_names_the_owner():
    own = ownership_of(
        None, "ci-project", json.loads((SAMPLES / "description-v2.json").read_text())
    )
    assert (own.run_id, own.expires_at, own.owner) == ("sample", 1800003601, "nightly")

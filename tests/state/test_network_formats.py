"""Never change a sample: add the next version's."""

import json

from provisioner.resources.network.description import ownership_of
from provisioner.state.ledger_format import decode
from tests.state.test_formats import SAMPLES, sample


def test_a_ledger_with_a_network_still_links_its_cluster_to_it():
    data = (SAMPLES / "ledger-v2-networks.json").read_bytes()
    run = decode(data, "sample")
    assert [run.by_token[token].part for token in run.clusters[0].needs] == ["network", "subnet"]


def test_the_first_description_still_says_whose_a_network_is():
    own = ownership_of(None, "ci-project", sample("description"))
    assert (own.run_id, own.project, own.expires_at) == ("sample", "ci-project", 1800003601)


def test_the_second_description_also_names_the_owner():
    own = ownership_of(
        None, "ci-project", json.loads((SAMPLES / "description-v2.json").read_text())
    )
    assert (own.run_id, own.expires_at, own.owner) == ("sample", 1800003601, "nightly")

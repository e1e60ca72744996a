import time

import pytest

import provisioner


@pytest.fixture
def kept(serve, provision, write_spec):
    """A laptop's run that was kept, and whose short TTL has passed."""
    cloud = serve({"create": "0.5s"})
    write_spec(file="short.yaml", top={"ttl": "3s", "timeout": "3s"})
    result = provision("run", "short.yaml", "--keep", "always", "--json", "--", "true")
    assert result.code == 0, result.err
    time.sleep(max(result.json["expires_at"] - time.time(), 0) + 1)
    return cloud.clusters()[0]


def test_a_later_run_deletes_a_kept_cluster_that_has_expired_and_says_so(kept, provision):
    result = provision("run", "spec.yaml", "--", "true")
    assert (result.code, bool(kept.delete_accepted_at)) == (0, True)
    assert f"Deleting {kept.name} in {kept.location}, which the earlier run" in result.err


@pytest.mark.slow
def test_so_does_the_library(kept):
    with provisioner.clusters("spec.yaml"):
        assert kept.delete_accepted_at

from pathlib import Path

import pytest

from provisioner.doctor.access import check_credentials, check_store
from provisioner.emulator import Emulator
from provisioner.gke.credentials import Identity
from provisioner.runtime import Runtime
from provisioner.state.bucket import BucketStore
from provisioner.state.gcs import GcsObjects
from provisioner.state.local import LocalStore


def test_a_folder_that_does_not_exist_yet_passes_and_is_not_made():
    (verdict,) = check_store(LocalStore(Path("a/b")))
    assert (verdict.status, Path("a").exists()) == ("passed", False)


@pytest.mark.parametrize("file", ["state", "state/locks"])
def test_a_file_in_place_of_a_folder_fails(file):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).touch()
    (verdict,) = check_store(LocalStore(Path("state")))
    assert (verdict.status, "--state" in verdict.message) == ("failed", False)
    assert "--state" in verdict.fix


@pytest.mark.slow
def test_a_bucket_is_judged_without_a_write(monkeypatch):
    with Emulator({"storage": {"missing_buckets": ["typo"]}}) as emulator:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", emulator.endpoint)

        def check(where):
            objects = GcsObjects(where, pytest.fail, (runtime := Runtime()).clock)
            (verdict,) = check_store(BucketStore(where, objects, runtime))
            return verdict.status, verdict.message, verdict.fix

        assert check("gs://state/team") == ("passed", "gs://state/team may be written.", None)
        assert check("gs://typo")[::2] == (
            "failed",
            "Create the bucket, or name another with --state.",
        )
        emulator.cloud.deny("storage.objects.delete")
        assert check("gs://state") == (
            "failed",
            "The caller lacks storage.objects.delete for gs://state.",
            "Grant roles/storage.objectUser on the bucket.",
        )
        assert "storage.objects.insert" not in {request.call for request in emulator.cloud.requests}


def test_a_token_is_never_shown():
    (verdict,) = check_credentials(Identity("http://127.0.0.1:1", "echo hunter2"))
    assert (verdict.status, verdict.message) == ("passed", "Got a token from the token command.")


def test_a_token_command_that_is_missing_fails_with_advice():
    (verdict,) = check_credentials(Identity("http://127.0.0.1:1", "no-such-program"))
    assert (verdict.status, "by hand" in verdict.fix) == ("failed", True)

"""The contract that both stores keep, and then what is peculiar to each."""

import contextlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from provisioner.clock import Clock
from provisioner.errors import UsageError
from provisioner.runtime import Runtime
from provisioner.state.bucket import Contended
from provisioner.state.gcs import GcsObjects
from provisioner.state.local import LocalStore
from provisioner.state.store import StoreError

NAME = "runs/a.json"


def put(store, name, data):
    store.update(name, lambda old: data)


def adding(word):
    return lambda old: None if word in (old or b"").split() else (old or b"") + b" " + word


def test_an_empty_store_has_nothing(store):
    assert (store.read(NAME), store.names("runs"), os.listdir()) == (None, [], [])


def test_a_change_gets_the_latest_content_whoever_wrote_it(store, open_store):
    store.update(NAME, adding(b"one"))
    open_store().update(NAME, adding(b"two"))
    store.update(NAME, adding(b"three"))
    assert open_store().read(NAME) == b" one two three"


def test_a_change_that_declines_or_raises_writes_nothing(store):
    store.update(NAME, lambda old: None)
    assert store.read(NAME) is None
    put(store, NAME, b"kept")
    with pytest.raises(ZeroDivisionError):
        store.update(NAME, lambda old: 1 / 0)
    store.update(NAME, adding(b"usable"))
    assert store.read(NAME) == b"kept usable"


def test_names_are_sorted_and_of_one_folder(store):
    for name in ("runs/b.json", "runs/a.json", "runs-old/c.json", "finished/d.json"):
        put(store, name, b"{}")
    assert store.names("runs") == ["a.json", "b.json"]


def test_a_move_happens_once_and_only_to_unchanged_content(store):
    put(store, NAME, b"new")
    store.move(NAME, "finished/a.json", b"old")
    assert (store.read(NAME), store.read("finished/a.json")) == (b"new", None)
    for content in (b"new", b"new", b"old"):
        store.move(NAME, "finished/a.json", content)
        assert (store.read(NAME), store.read("finished/a.json")) == (None, b"new")


def test_racing_threads_lose_no_write(open_store):
    words = [b"%d" % number for number in range(6)]
    all_have_read = threading.Barrier(len(words), timeout=0.3)

    def write(store, word):
        def change(old):
            # With no lock in the way, every writer starts from the same content.
            if old is None:
                with contextlib.suppress(threading.BrokenBarrierError):
                    all_have_read.wait()
            return adding(word)(old)

        store.update(NAME, change)

    with ThreadPoolExecutor(len(words)) as pool:
        list(pool.map(write, [open_store() for _ in words], words))
    assert sorted(open_store().read(NAME).split()) == words


@pytest.mark.slow
def test_racing_processes_lose_no_write(pytestconfig):
    script = (
        "import sys, pathlib, provisioner.state.local as local\n"
        "store = local.LocalStore(pathlib.Path(sys.argv[1]))\n"
        "print(flush=True), input()\n"
        "for _ in range(25): store.update('count', lambda old: (old or b'') + b'.')"
    )
    command = [sys.executable, "-c", script, os.path.abspath("state")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    writers = [subprocess.Popen(command, cwd=pytestconfig.rootpath, **pipes) for _ in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
    for writer in writers:
        writer.communicate(timeout=60)
    assert LocalStore(Path("state")).read("count") == b"." * 75


def test_a_directory_that_cannot_be_used_says_what_to_do():
    Path("state").write_text("a file")
    with pytest.raises(StoreError, match=r"Cannot (read|write) .*a\.json: .*--state"):
        put(LocalStore(Path("state")), NAME, b"{}")


def test_a_write_between_the_read_and_the_upload_is_kept(open_bucket, runtime):
    rival, seen = open_bucket(), []

    def change(old):
        if not seen:
            rival.update(NAME, adding(b"theirs"))
            runtime.sleep(2)  # So that the write limit does not do the precondition's work.
        seen.append(old)
        return adding(b"ours")(old)

    open_bucket().update(NAME, change)
    assert rival.read(NAME) == b" theirs ours"


def test_an_object_that_has_changed_is_not_deleted(open_bucket, runtime):
    store = open_bucket()
    objects = GcsObjects(store.location, pytest.fail, Runtime().clock)
    put(store, NAME, b"old")
    _, generation = objects.get(NAME)
    put(store, NAME, b"new")
    runtime.sleep(2)
    with pytest.raises(Contended):
        objects.delete(NAME, generation)
    assert store.read(NAME) == b"new"


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("kind", ["error", "drop", "garbage"])
def test_every_call_survives_a_spoiled_reply_and_takes_effect_once(cloud, open_bucket, kind, when):
    store = open_bucket()
    for call in ("get", "insert", "list", "delete"):
        cloud.fault(f"storage.objects.{call}", kind=kind, when=when, times=1)
    store.update(NAME, adding(b"once"))
    assert store.names("runs") == ["a.json"]
    store.move(NAME, "finished/a.json", b" once")
    assert (store.read(NAME), store.read("finished/a.json")) == (None, b" once")


def test_one_writer_keeps_within_a_write_a_second(cloud, open_bucket):
    store = open_bucket()
    for number in range(4):
        put(store, NAME, b"%d" % number)
    assert [r.status for r in cloud.requests if r.call == "storage.objects.insert"] == [200] * 4


def test_a_second_writer_waits_out_the_write_limit(cloud, open_bucket):
    cloud.fault("storage.objects.insert", status=429, times=8)
    put(open_bucket(), NAME, b"late")
    assert open_bucket().read(NAME) == b"late"


@pytest.mark.parametrize(
    ("status", "tries", "words"), [(503, 5, "Cannot read gs://"), (403, 1, "storage.objectUser")]
)
def test_an_unreadable_object_is_never_taken_for_missing(cloud, open_bucket, status, tries, words):
    cloud.fault("storage.objects.get", status=status)
    with pytest.raises(StoreError, match=words):
        open_bucket().read(NAME)
    assert sum(request.call == "storage.objects.get" for request in cloud.requests) == tries


def test_prefixes_keep_stores_apart(open_bucket):
    put(open_bucket("gs://state/one"), NAME, b"{}")
    assert [open_bucket(f"gs://state{p}").names("runs") for p in ("", "/on", "/one")] == [
        [],
        [],
        ["a.json"],
    ]


def test_a_wrong_bucket_is_named(open_bucket):
    with pytest.raises(StoreError, match=r"gs://typo/runs/a\.json: there is no such bucket"):
        put(open_bucket("gs://typo"), NAME, b"{}")
    with pytest.raises(UsageError, match="expected gs://BUCKET"):
        open_bucket("gs://")


def test_the_bucket_itself_is_never_read_since_our_role_forbids_it(open_bucket, cloud):
    store, before = open_bucket(), set(threading.enumerate())
    assert store.read(NAME) is None
    store.update(NAME, lambda old: b"{}")
    assert store.names("runs") == ["a.json"]
    # The client would make that call on a thread of its own.
    for thread in set(threading.enumerate()) - before:
        if "emulator" not in thread.name:
            thread.join(5)
    assert {one.call.rpartition(".")[0] for one in cloud.requests} == {"storage.objects"}


def test_a_buckets_replies_tell_the_time(cloud, runtime):
    clock = Clock(runtime.now() + 7 * 3600)
    GcsObjects("gs://state", pytest.fail, clock).get(NAME)
    assert clock.google_now() == pytest.approx(runtime.now(), abs=60)

"""The Python API, as a program that imports `provisioner` meets it."""

import dataclasses
import logging
import os
import pickle
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

import provisioner
from provisioner.emulator import Emulator
from provisioner.runs import open_sessions

A, B = "us-central1-a", "us-central1-b"


def spec(**profile):
    profile = {"name": "one", "zone": A, "readiness": False, **profile}
    return {"project": "demo", "timing": {"poll": "0.05s"}, "up": [profile]}


def standing(cloud):
    return [one.location for one in cloud.clusters() if one.delete_accepted_at is None]


def until(condition):
    provisioner.eventually(lambda: condition() or None, timeout=60, poll=0.02)


@pytest.fixture
def cloud(monkeypatch):
    with Emulator({"speed": 6000}) as emulator:
        monkeypatch.setenv("PROVISION_ENDPOINT", emulator.endpoint)
        yield emulator.cloud
        open_sessions.abandon(emulator.endpoint)


@pytest.fixture
def script(cloud):
    """Start a program. What it prints is the marker that it has got that far."""
    processes = []

    def start(text, **profile):
        Path("spec.yaml").write_text(yaml.safe_dump(spec(**profile)))
        source = "import os, signal, sys, threading, time, provisioner\n"
        source += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        command = [sys.executable, "-u", "-c", source + textwrap.dedent(text)]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("form", ["text", "path", "mapping", "objects"])
def test_a_spec_may_be_a_path_a_mapping_or_objects(cloud, form):
    Path("spec.yaml").write_text(yaml.safe_dump(spec()))
    profile = provisioner.Profile(name="one", location=A, readiness=False)
    source = {
        "text": "spec.yaml",
        "path": Path("spec.yaml"),
        "mapping": spec(),
        "objects": provisioner.Spec(project="demo", timing={"poll": "0.05s"}, up=[profile]),
    }[form]
    with provisioner.clusters(source) as run:
        assert [one.name for one in run.clusters] == [one.name for one in cloud.clusters()]
    assert standing(cloud) == []


@pytest.mark.slow
def test_results_are_frozen_and_lead_to_the_clusters(cloud):
    from kubernetes.client import CoreV1Api

    with provisioner.clusters(spec(num_nodes=2, readiness=True)) as run:
        [cluster] = run.clusters
        assert run.env["KUBECONFIG"] == str(run.kubeconfig)
        assert "KUBECONFIG" not in os.environ
        with cluster.api_client() as client:
            provisioner.eventually(lambda: len(CoreV1Api(client).list_node().items), 2)
        provisioner.wait(cluster, poll=0.02)
        with pytest.raises(provisioner.NotReadyError, match="absent"):
            provisioner.wait(run.kubeconfig, namespace="absent", timeout=0.1, poll=0.02)
    for result in (run, cluster, run.attempts[0]):
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.state = "changed"
    assert {pickle.loads(pickle.dumps(run))} == {run}
    assert not run.kubeconfig.exists()


def test_events_go_to_the_callback_and_the_log_and_nothing_is_printed(cloud, caplog, capfd):
    cloud.stockout(A)
    events = []
    caplog.set_level(logging.INFO, "provisioner")
    with provisioner.clusters(spec(retry_locations=B), on_event=events.append):
        pass
    [failed] = [event for event in events if event.kind == "attempt_failed"]
    assert (failed.location, failed.error_class) == (A, "stockout")
    assert [record.event for record in caplog.records if record.name == "provisioner"] == events
    assert capfd.readouterr() == ("", "")


def test_a_callback_that_raises_is_logged_and_stops_nothing(cloud, caplog):
    with provisioner.clusters(spec(), on_event=sys.exit):
        assert standing(cloud) == [A]
    assert standing(cloud) == []
    assert "on_event raised" in caplog.text


@pytest.mark.parametrize(
    ("kind", "raised", "attempts"),
    [
        ("stockout", provisioner.ExhaustedError, [(A, "stockout"), (B, "stockout")]),
        ("permission", provisioner.UpError, [(A, "permission")]),
    ],
)
def test_a_failure_carries_every_attempt_also_through_pickle(cloud, kind, raised, attempts):
    cloud.fail("us-*", kind)
    with pytest.raises(raised) as caught, provisioner.clusters(spec(retry_locations=B)):
        pass
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), str(error), error.error_class) == (raised, str(caught.value), kind)
    assert [(one.location, one.error_class) for one in error.attempts] == attempts
    assert standing(cloud) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: provisioner.up(spec(zoen=B)), "zoen: unknown key"),
        (lambda: provisioner.up("absent.yaml"), "no such file"),
        (lambda: provisioner.up(spec(), run_id="Not Valid"), "not a run id"),
        (lambda: provisioner.clusters(spec(), keep=True).__enter__(), "keep is True"),
        (lambda: provisioner.down(None), "takes a run's id"),
        (lambda: provisioner.down(""), "not a run id"),
        (lambda: provisioner.down("unheard-of"), "has no run unheard-of"),
        (lambda: provisioner.janitor(timeout=-1), "timeout is -1"),
        (lambda: provisioner.wait("absent"), "no such kubeconfig"),
    ],
)
def test_bad_input_is_a_usage_error_and_sends_nothing(cloud, call, message):
    with pytest.raises(provisioner.UsageError, match=message) as caught:
        call()
    assert vars(pickle.loads(pickle.dumps(caught.value))) == vars(caught.value)
    assert cloud.requests == []


def test_a_misspelt_option_is_a_type_error(cloud):
    with pytest.raises(TypeError, match="'endpiont'"):
        provisioner.up(spec(), endpiont="http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("keep", "ending", "kept"),
    [
        ("never", ValueError(), False),
        ("on-failure", ValueError(), True),
        ("on-failure", SystemExit(1), True),
        ("on-failure", SystemExit(0), False),
        ("on-failure", KeyboardInterrupt(), False),
        ("always", KeyboardInterrupt(), True),
    ],
    ids=repr,
)
def test_keep_decides_by_how_the_block_ends(cloud, keep, ending, kept):
    with pytest.raises(type(ending)), provisioner.clusters(spec(), keep=keep):
        raise ending
    assert standing(cloud) == [A] * kept


def test_a_failed_teardown_is_raised_unless_the_block_has_its_own_error(cloud, caplog):
    cloud.fault("clusters.delete", status=403)
    with pytest.raises(provisioner.CleanupError) as caught, provisioner.clusters(spec()) as run:
        pass
    [left] = pickle.loads(pickle.dumps(caught.value)).cleanup.remaining
    assert left.name == run.clusters[0].name

    with pytest.raises(KeyError), provisioner.clusters(spec()) as run:
        raise KeyError
    assert f"{run.clusters[0].name} in {A} is not confirmed gone" in caplog.text


@pytest.mark.slow
def test_down_needs_only_the_id_of_a_run_that_this_process_made(cloud, monkeypatch, tmp_path):
    options = {"endpoint": os.environ.pop("PROVISION_ENDPOINT"), "state": "elsewhere"}
    marker = tmp_path / "torn-down"
    ids = [provisioner.up(spec(teardown=[["touch", str(marker)]]), **options).id]
    with provisioner.clusters(spec(), keep="always", **options) as run:
        ids.append(run.id)
    with pytest.raises(provisioner.UpError) as caught:
        provisioner.up(spec(setup=[["false"]]), keep_on_failure=True, **options)
    ids.append(caught.value.run.id)

    monkeypatch.chdir(os.environ["HOME"])
    for run_id in ids:
        assert [one.state for one in provisioner.down(run_id).clusters] == ["gone"]
    assert cloud.clusters() == []
    assert marker.exists()
    assert provisioner.down(ids[0]) == provisioner.Cleanup()


def test_the_block_starts_before_a_loser_can_go_and_cleanup_goes_on_behind_it(cloud):
    cloud.stockout(A)
    cloud.fault("clusters.delete")
    with provisioner.clusters(spec(retry_locations=B)) as run:
        assert [one.location for one in run.pending_cleanup] == [A]
        cloud.recover()
        until(lambda: standing(cloud) == [B])


@pytest.mark.slow
def test_threads_get_runs_of_their_own(cloud):
    Path("spec.yaml").write_text(yaml.safe_dump(spec()))
    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(provisioner.up, ["spec.yaml"] * 6))
        assert len({run.kubeconfig for run in runs}) == len(cloud.clusters()) == 6
        list(pool.map(provisioner.down, [run.id for run in runs[1:]]))
    assert [one.name for one in cloud.clusters()] == [runs[0].clusters[0].name]


def test_the_janitor_deletes_only_what_has_expired(cloud):
    live = provisioner.up(spec()).clusters[0].name
    labels = {"provision-run": "old", "provision-token": "0" * 32, "provision-expires": "1"}
    cloud.add_cluster("demo", B, "expired", labels)
    cloud.add_cluster("demo", B, "stranger")
    found = provisioner.janitor(scan="demo", dry_run=True)
    assert ([one.name for one in found.clusters], len(standing(cloud))) == (["expired"], 3)
    provisioner.janitor(scan=["demo"], wait=False)
    assert {one.name for one in cloud.clusters() if not one.delete_accepted_at} == {
        live,
        "stranger",
    }


def test_overlapping_blocks_keep_the_handler_until_the_last_has_ended(cloud):
    first, second = provisioner.clusters(spec()), provisioner.clusters(spec())
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
    second.__exit__(None, None, None)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.slow
@pytest.mark.parametrize("entering", [True, False], ids=["entering", "in the block"])
@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 143), (signal.SIGHUP, 129)],
)
def test_a_signal_takes_the_clusters_down(cloud, script, entering, number, status):
    process = script(
        """
        def on_event(event):
            if "running setup" in event.message:
                print("entering")

        with provisioner.clusters("spec.yaml", on_event=on_event):
            print("inside")
            time.sleep(600)
        """,
        setup=[["sleep", "600"]] if entering else [],
    )
    assert process.stdout.readline() == ("entering\n" if entering else "inside\n")
    process.send_signal(number)
    assert process.wait(60) == status
    assert (len(cloud.history), standing(cloud)) == (1, [])


@pytest.mark.slow
def test_no_thread_of_ours_takes_a_signal_that_should_wake_the_main_thread(script):
    process = script("""
        from provisioner.emulator import Emulator

        numbers = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
        with Emulator(), provisioner.clusters("spec.yaml", token_command="echo token"):
            # With the main thread out of reach, a signal stays pending unless another takes it.
            signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
            for number in numbers:
                os.kill(os.getpid(), number)
            time.sleep(0.2)
            assert signal.sigpending() == numbers and threading.active_count() > 2
            for number in numbers:
                signal.sigwait([number])
    """)
    assert process.wait(60) == 0


@pytest.mark.slow
def test_callbacks_and_commands_get_the_programs_own_signal_mask(script):
    Path("note.py").write_text(
        textwrap.dedent("""
            import signal, sys

            def note(who):
                with open("masks", "a") as file:
                    print(who, *map(int, signal.pthread_sigmask(signal.SIG_BLOCK, [])), file=file)

            if __name__ == "__main__":
                note(sys.argv[1])
                print("t0ken")
        """)
    )
    process = script(
        """
        from note import note

        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGHUP])
        token_command = f"'{sys.executable}' note.py token"
        provisioner.up("spec.yaml", on_event=lambda _: note("event"), token_command=token_command)
        """,
        setup=[[sys.executable, "note.py", "setup"]],
    )
    assert process.wait(60) == 0
    masks = set(Path("masks").read_text().splitlines())
    assert masks == {f"{who} {signal.SIGHUP:d}" for who in ("event", "setup", "token")}


@pytest.mark.slow
def test_exiting_sends_the_deletes_that_are_due_even_with_no_new_threads(cloud, script):
    cloud.stockout(A, slow=True, after="2h", compute_shows=False)
    process = script(
        """
        block = {"project": "demo", "timing": {"poll": "0.05s"}}
        block["up"] = [{"name": "block", "zone": "us-east1-b", "readiness": False}]
        never_left = provisioner.clusters(block)
        never_left.__enter__()
        provisioner.up("spec.yaml")

        # As Python 3.12 does at exit.
        def refuse(thread):
            raise RuntimeError("can't create new thread at interpreter shutdown")

        threading.Thread.start = refuse
        """,
        retry_locations=B,
        hedge_after="0.1s",
    )
    assert process.wait(60) == 0
    assert standing(cloud) == [B]


@pytest.mark.slow
def test_a_forked_child_leaves_its_parents_clusters_alone(cloud, script):
    process = script("""
        with provisioner.clusters("spec.yaml"):
            if os.fork() == 0:
                sys.exit()
            print(os.wait()[1])
            time.sleep(600)
    """)
    assert process.stdout.readline() == "0\n"
    assert standing(cloud) == [A]


@pytest.mark.slow
def test_importing_everything_installs_no_handler_and_loads_no_google_library(script):
    process = script("""
        from provisioner import *

        assert all(name in globals() for name in provisioner.__all__)
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert threading.active_count() == 1
        assert not [name for name in sys.modules if name.startswith(("google.", "kubernetes"))]
    """)
    assert process.wait(60) == 0


@pytest.mark.slow
def test_a_users_mypy_sees_the_types(monkeypatch):
    pytest.importorskip("mypy")
    monkeypatch.setenv("MYPYPATH", str(Path(provisioner.__file__).parents[1]))
    Path("user.py").write_text(
        "import provisioner\n"
        "with provisioner.clusters('spec.yaml', on_event=print) as run:\n"
        "    reveal_type(run.clusters[0].location)\n"
        "provisioner.up('spec.yaml', endpiont='')\n"
        "provisioner.upp\n"
    )
    # Reading the dependencies would take a minute, and adds nothing here.
    options = ["--no-site-packages", "--follow-imports=silent", "--cache-dir", os.devnull]
    command = [sys.executable, "-m", "mypy", *options, "user.py"]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    assert 'str"' in said.splitlines()[0]
    assert 'user.py:4: error: Unexpected keyword argument "endpiont"' in said
    assert 'user.py:5: error: Module has no attribute "upp"' in said
    assert "Found 2 errors" in said

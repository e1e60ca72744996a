"""Only Google may hold up a delete: not a log, a file, a lock, a token or the bucket."""

import contextlib
import os
import signal
import sys
from pathlib import Path

import filelock
import psutil
import pytest

from tests.faults.conftest import PROVISION, TERM, program, standing
from tests.support.pipes import Log
from tests.support.runs import A, B

pytestmark = pytest.mark.slow

HOLD = "sh", "-c", "touch started; exec sleep 600"
RUN = *PROVISION, "run", "spec.yaml", "--run-id", "job"
PYTEST = (
    sys.executable,
    "-m",
    "pytest",
    "-s",
    "-p",
    "no:cacheprovider",
    "--provision-spec=spec.yaml",
)
started = Path("started").exists


def write_test(body):
    Path("pytest.ini").write_text("[pytest]\n")
    Path("test_it.py").write_text(f"import os, time\ndef test_it(gke_cluster):\n    {body}\n")


@pytest.mark.parametrize("door", ["up", "run", "pytest"])
def test_a_signal_deletes_and_exits_although_nothing_reads_the_log(cloud, write_spec, start, door):
    write_spec(setup=[list(HOLD)] if door == "up" else [])
    write_test("open('started', 'w').close()\n    while True: print('.'); time.sleep(0.02)")
    commands = {"up": (*PROVISION, "up", "spec.yaml"), "run": (*RUN, "--", *HOLD), "pytest": PYTEST}
    with Log() as log:
        process = start(*commands[door], stdout=log.writer, stderr=log.writer)
        process.until(started)
        log.stall()
        process.send_signal(TERM)
        assert (process.wait(60), standing(cloud)) == (2 if door == "pytest" else 143, [])


@pytest.mark.parametrize("door", ["run", "pytest"])
def test_an_unwritable_working_folder_does_not_stop_down(cloud, start, monkeypatch, door):
    Path(".provision").write_text("a file, where the folder should be")
    monkeypatch.setenv("PROVISION_STATE", "state")
    write_test("assert os.path.exists(os.environ['KUBECONFIG'])")
    done = start(*((*RUN, "--", "true") if door == "run" else PYTEST)).finish()
    assert "Traceback" not in done.out + done.err
    assert (done.code, len(cloud.history), standing(cloud)) == (0, 1, [])


@pytest.mark.parametrize(
    "verb", ["down --run-id job", "janitor", "status --all", "extend 1h --run-id job"]
)
def test_commands_work_in_a_deleted_working_directory(cloud, provision, monkeypatch, verb):
    state = Path("state").absolute()
    provision("up", "spec.yaml", "--run-id", "job", "--state", state)
    if verb == "janitor":
        cloud.fault("clusters.delete", status=403, times=1)
        provision("down", "--no-wait")
    (gone := Path("gone").absolute()).mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    assert provision(*verb.split(), "--state", state).code == 0
    assert standing(cloud) == ([A] if verb.startswith(("status", "extend")) else [])


def test_run_deletes_although_its_command_removed_the_working_directory(cloud, start):
    Path("job").mkdir()
    command = "run", "../spec.yaml", "--", "rm", "-rf", Path("job").absolute()
    done = start(*PROVISION, *command, cwd="job").finish()
    assert "Traceback" not in done.err
    assert (done.code, standing(cloud)) == (0, [])


def test_a_temporary_folder_that_takes_no_file_fails_setup_plainly(
    cloud, write_spec, provision, monkeypatch
):
    write_spec(setup=[["true"]], teardown=[["true"]])
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.tempdir", os.devnull)
        up = provision("up", "spec.yaml")
    assert (up.code, "Check TMPDIR" in up.err, standing(cloud)) == (1, True, [])


@pytest.mark.parametrize("command", ["status", "extend 1h", "janitor", "spares drain", "down"])
def test_a_command_asks_for_googles_time_before_it_has_a_token(cloud, provision, command):
    provision("up", "spec.yaml")
    assert provision(*command.split(), "--token-command", "echo token").code == 0


def test_down_rides_out_a_token_command_that_fails_once(cloud, provision):
    provision("up", "spec.yaml")
    once = "sh -c 'test -e failed && echo token || { touch failed; exit 1; }'"
    assert (provision("down", "--token-command", once).code, cloud.clusters()) == (0, [])


def test_down_blames_a_token_command_that_keeps_failing_and_not_the_roles(cloud, provision):
    provision("up", "spec.yaml")
    down = provision("down", "--token-command", "false", "--timeout", "5s")
    assert (down.code, "--token-command (false) exited with 1" in down.err) == (4, True)
    assert "roles/" not in down.err


@pytest.mark.usefixtures("bucket")
def test_a_bucket_that_hangs_during_the_tests_does_not_delay_the_delete(cloud, start):
    run = start(*RUN, "--", "sh", "-c", "touch started; until test -e go; do sleep 0.02; done")
    run.until(started)
    cloud.fault("storage.*", kind="hang")
    before = len(cloud.requests)
    Path("go").touch()
    run.until(lambda: not standing(cloud))
    # Had the delete waited for the bucket, there would be a row of tries before it.
    calls = [request.call for request in cloud.requests[before:]]
    assert sum(call.startswith("storage") for call in calls[: calls.index("clusters.delete")]) <= 3
    assert run.finish().code == 0


def test_a_signal_deletes_while_another_process_holds_the_write_locks(cloud, start):
    run = start(*RUN, "--", *HOLD)
    run.until(started)
    with contextlib.ExitStack() as locks:
        for path in (
            *Path(".provision/locks").glob("*.lock"),
            *Path(".provision").glob("*.lock"),
            *Path().rglob(".reports.lock"),
        ):
            locks.enter_context(filelock.FileLock(path))
        run.send_signal(TERM)
        assert (run.finish().code, standing(cloud)) == (143, [])


def test_a_backtracking_retry_pattern_does_not_freeze_up(cloud, write_spec, start):
    write_spec(retry_patterns=[r"(\w+\s*)+NOPE"])
    cloud.fail(A, "custom", message="many plain words and no match " * 20)
    assert (start(*PROVISION, "up", "spec.yaml").finish().code, standing(cloud)) == (1, [])


def test_a_signal_reaches_what_the_command_of_run_has_started(cloud, start):
    run = start(*RUN, "--", "sh", "-c", "sh -c 'touch started; exec sleep 600'; touch more")
    run.until(started)
    tests = psutil.Process(run.pid).children(recursive=True)
    run.send_signal(TERM)
    # The pipes close only when every process that has them has ended.
    assert (run.finish().code, standing(cloud), len(tests)) == (143, [], 2)
    assert not Path("more").exists()


def test_at_a_thread_limit_the_block_still_runs_and_its_cluster_goes(cloud, write_spec, start):
    write_spec(readiness=True)
    limited = program("""
        def refuse(thread):
            raise RuntimeError("can't start new thread")

        threading.Thread.start = refuse
        with provisioner.clusters("spec.yaml", token_command="echo token") as run:
            print(run.state)
    """)
    done = start(*limited).finish()
    assert (done.code, done.out, standing(cloud)) == (0, "ready\n", [])


@pytest.mark.parametrize("during", ["setup", "block"])
def test_ctrl_c_under_asyncio_is_no_failure_and_waits_for_nothing(cloud, write_spec, start, during):
    write_spec(setup=[list(HOLD)] if during == "setup" else [])
    process = start(
        *program("""
            async def main():
                with provisioner.clusters("spec.yaml", keep="on-failure"):
                    pathlib.Path("started").touch()
                    await asyncio.sleep(600)

            asyncio.run(main())
        """)
    )
    process.until(started)
    process.send_signal(signal.SIGINT)
    assert (process.finish().code, standing(cloud)) == (-signal.SIGINT, [])


def test_an_error_that_ctrl_c_causes_under_asyncio_is_no_failure(cloud, start):
    process = start(
        *program("""
            async def main():
                with provisioner.clusters("spec.yaml", keep="on-failure"):
                    subprocess.run("touch started; exec sleep 600", shell=True, check=True)

            asyncio.run(main())
        """)
    )
    process.until(started)
    os.killpg(process.pid, signal.SIGINT)
    assert (process.finish().code != 0, standing(cloud)) == (True, [])


def test_up_in_a_forked_child_deletes_its_redundant_cluster(cloud, write_spec, start):
    write_spec(retry_locations=B, hedge_after=0)
    cloud.fail(A, "late_capacity", after=2, compute_shows=False)
    # Up does not stay for a loser whose machines it sees to be missing.
    cloud.fault("instanceGroupManagers.get", status=403)
    forking = program("""
        if os.fork() == 0:
            provisioner.up("spec.yaml")
            os._exit(0)
        sys.exit(os.wait()[1])
    """)
    assert (start(*forking).finish().code, standing(cloud)) == (0, [B])


def test_down_in_one_store_leaves_the_block_of_another_to_end_by_itself(cloud, start):
    two = program("""
        provisioner.up("spec.yaml", run_id="ci", state="b")
        with provisioner.clusters("spec.yaml", run_id="ci", state="a") as run:
            gone = provisioner.down("ci", state="b")
            assert [one.name for one in gone.clusters] != [run.clusters[0].name]
    """)
    assert (start(*two).finish().code, len(cloud.history), standing(cloud)) == (0, 2, [])

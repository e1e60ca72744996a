"""The transport against a loopback server that is slow, crowded or strict about tokens."""

import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from provisioner import threads
from provisioner.errors import Failure, ProvisionError
from provisioner.gke import credentials
from provisioner.gke.classification import advice
from provisioner.gke.credentials import Identity
from provisioner.gke.google_transport import GoogleTransport
from provisioner.gke.transport import ErrorReply, NoReply
from provisioner.runtime import Runtime

CLUSTER = "projects/p/locations/us-central1-a/clusters/c"
CALLS = [("clusters.delete", CLUSTER), ("compute.get", "projects/p/zones")]
OK = b'HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{"name": "op"}' + b" " * 86
REJECTED = b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\n{}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.tokens.append(self.headers.get("Authorization", "").removeprefix("Bearer "))
        with contextlib.suppress(OSError):
            self.server.answer(self)

    do_DELETE = do_GET


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@pytest.fixture
def server():
    with Server(("127.0.0.1", 0), Handler) as server:
        server.url, server.tokens = f"http://127.0.0.1:{server.server_port}", []
        server.ended = threading.Event()
        server.answer = lambda to: to.wfile.write(REJECTED if server.tokens[-1] == "bad" else OK)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.ended.set()
        server.shutdown()


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_PAUSES_BEFORE_COMMAND", (0, 0, 0))
    return tmp_path / "token.sh"


def connect(server, script, text):
    script.write_text(text)
    identity = Identity(server.url, f"sh {script}")
    return identity, GoogleTransport(identity, Runtime().clock)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("at_once", [0, OK.index(b"{")], ids=["headers", "body"])
def test_a_dripping_reply_does_not_outlast_the_timeout(server, call, at_once):
    def drip(to):
        to.wfile.write(OK[:at_once])
        for byte in OK[at_once:]:
            server.ended.wait(0.03)
            to.wfile.write(bytes([byte]))

    server.answer = drip
    with pytest.raises(NoReply) as caught:
        GoogleTransport(Identity(server.url), Runtime().clock).send(*call, None, 0.2)
    assert caught.value.sent


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_128_calls_go_at_once_and_keep_their_connections(server, call, caplog):
    everyone = threading.Barrier(128, timeout=30)
    server.answer = lambda to: (everyone.wait(), to.wfile.write(OK))
    transport = GoogleTransport(Identity(server.url), Runtime().clock)
    with ThreadPoolExecutor(128) as pool:
        replies = list(pool.map(lambda _: transport.send(*call, None, 30), range(128)))
    assert replies == [{"name": "op"}] * 128
    assert "pool is full" not in caplog.text


@pytest.mark.parametrize("call", CALLS)
def test_a_local_endpoint_is_never_proxied(server, call, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "example.invalid")
    paths = []
    server.answer = lambda to: (paths.append(to.path), to.wfile.write(OK))
    GoogleTransport(Identity(server.url), Runtime().clock).send(*call, None, 5)
    assert paths[0].startswith("/")
    assert os.environ["no_proxy"] == "example.invalid"


def test_a_call_is_sent_when_no_thread_can_start(server, script, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "start_task", refuse)
    _, transport = connect(server, script, "echo good")
    assert transport.send(*CALLS[0], None, 5) == {"name": "op"}


def test_a_token_command_that_fails_once_is_run_again(server, script):
    _, transport = connect(server, script, "[ -e ran ] && echo good || { touch ran; exit 1; }")
    transport.send(*CALLS[0], None, 5)
    assert server.tokens == ["good"]


def test_a_token_command_that_keeps_failing_gets_advice_about_itself(server, script):
    _, transport = connect(server, script, "echo no credentials >&2; exit 1")
    with pytest.raises(ProvisionError) as caught:
        transport.send(*CALLS[0], None, 5)
    assert "token command by hand" in advice(Failure(caught.value.error_class, str(caught.value)))


HANG = "while [ -e $0 ]; do sleep 0.05; done; echo late"


@pytest.mark.parametrize("renewal", ["exit 1", HANG])
def test_the_old_token_is_tried_when_its_renewal_fails_or_hangs(server, script, renewal):
    identity, transport = connect(server, script, "echo old")
    identity.token()
    identity.credentials.expiry = credentials._utc_now()
    identity._renewal_began -= 60
    script.write_text(f"echo >> runs; {renewal}")
    try:
        for call in CALLS:
            transport.send(*call, None, 5)
    finally:
        script.unlink()
    assert server.tokens == ["old", "old"]
    assert 1 <= len(Path("runs").read_text()) <= 3


def test_a_hanging_token_command_keeps_the_timeout_and_nothing_is_sent_later(server, script):
    identity, transport = connect(server, script, HANG)
    try:
        with pytest.raises(ProvisionError, match="Could not get a token within"):
            transport.send(*CALLS[0], None, 0.1)
    finally:
        script.unlink()
    assert identity.token() == "late"
    time.sleep(0.05)
    assert not server.tokens


@pytest.mark.parametrize("call", CALLS)
def test_a_rejected_token_is_renewed_once(server, script, call):
    identity, transport = connect(server, script, "echo bad")
    with pytest.raises(ErrorReply):
        transport.send(*call, None, 5)
    script.write_text("echo good")
    transport.send(*call, None, 5)
    script.write_text("echo needless")
    assert (identity.renew("bad"), server.tokens) == ("good", ["bad", "bad", "good"])


DATE, DATED = 1_700_000_000, "Tue, 14 Nov 2023 22:13:20 GMT"


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(("status", "body"), [(200, "{}"), (200, "<p>"), (401, "{}"), (503, "")])
def test_every_reply_tells_the_time(server, call, status, body):
    head = f"HTTP/1.1 {status} X\r\nDate: {DATED}\r\nContent-Length: {len(body)}\r\n\r\n"
    server.answer, clock = lambda to: to.wfile.write((head + body).encode()), Runtime().clock
    with contextlib.suppress(ErrorReply, NoReply):
        GoogleTransport(Identity(server.url), clock).send(*call, None, 5)
    assert clock.google_now() == pytest.approx(DATE, abs=60)


def test_the_time_is_not_taken_from_a_proxys_cache(server):
    def cache(to):
        fresh = to.headers["Cache-Control"] == "no-cache"
        date = DATED if fresh else "Sat, 01 Jan 2000 00:00:00 GMT"
        to.wfile.write(f"HTTP/1.1 404 X\r\nDate: {date}\r\nContent-Length: 0\r\n\r\n".encode())

    server.answer, clock = cache, Runtime().clock
    GoogleTransport(Identity(server.url), clock).ask_time(5)
    assert clock.google_now() == pytest.approx(DATE, abs=60)


@pytest.mark.parametrize("call", CALLS)
def test_a_proxys_error_page_does_not_move_a_clock_that_google_has_set(server, call):
    clock = Runtime().clock
    clock.note_reply(DATED, clock.ticks())
    clock.set()
    page = b"HTTP/1.1 502 X\r\nDate: Fri, 01 Jan 2100 00:00:00 GMT\r\nContent-Length: 0\r\n\r\n"
    server.answer = lambda to: to.wfile.write(page)
    with pytest.raises(ErrorReply):
        GoogleTransport(Identity(server.url), clock).send(*call, None, 5)
    assert [clock.now(), clock.google_now()] == pytest.approx([DATE, DATE], abs=60)


@pytest.mark.parametrize("call", CALLS)
def test_a_date_to_retry_after_is_by_googles_clock(server, call):
    head = f"HTTP/1.1 429 X\r\nDate: {DATED}\r\nRetry-After: {DATED.replace(':13:', ':18:')}\r\n"
    server.answer = lambda to: to.wfile.write(f"{head}Content-Length: 0\r\n\r\n".encode())
    with pytest.raises(ErrorReply) as caught:
        GoogleTransport(Identity(server.url), Runtime().clock).send(*call, None, 5)
    assert caught.value.retry_after == pytest.approx(300, abs=60)

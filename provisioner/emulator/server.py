"""Serves HTTP/1.1 on loopback ports, with one thread that accepts and one for each connection."""

from __future__ import annotations

import selectors
import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from typing import Any

from provisioner.emulator.wire import Reply, encoded
from provisioner.threads import start_thread

HOST = "127.0.0.1"
App = Callable[[str, str, bytes, Mapping[str, str]], Reply]


@dataclass(frozen=True)
class _Listener:
    app: App
    tls: ssl.SSLContext | None
    stopping: threading.Event


class Server:
    """Owns its listening sockets and connections. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._connections: set[socket.socket] = set()
        self._selector = selectors.DefaultSelector()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._selector.register(self._wake_reader, selectors.EVENT_READ)
        self._acceptor = start_thread(self._accept, "emulator")

    def listen(self, app: App, port: int = 0, tls: ssl.SSLContext | None = None) -> socket.socket:
        port_socket = socket.create_server((HOST, port), backlog=socket.SOMAXCONN)
        port_socket.setblocking(False)
        with self._lock:
            self._selector.register(
                port_socket, selectors.EVENT_READ, _Listener(app, tls, self._stopping)
            )
        self._wake_writer.send(b".")  # Not every kind of selector sees a new socket while it waits.
        return port_socket

    def close(self, port_socket: socket.socket) -> None:
        with self._lock:
            if port_socket in self._selector.get_map():
                self._selector.unregister(port_socket)
            port_socket.close()

    def stop(self) -> None:
        self._stopping.set()
        self._wake_writer.send(b".")
        self._acceptor.join()
        with self._lock:
            for key in list(self._selector.get_map().values()):
                _socket_of(key).close()
            self._selector.close()
            self._wake_writer.close()
            for connection in self._connections:
                with suppress(OSError):
                    # This wakes the connection's thread, which then tears down its own TLS state.
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _accept(self) -> None:
        while not self._stopping.is_set():
            for key, _ in self._selector.select():
                if key.fileobj is self._wake_reader:
                    self._wake_reader.recv(4096)
                    continue
                with suppress(OSError):  # The client has left, or the port was closed meanwhile.
                    self._start_serving(_socket_of(key).accept()[0], key.data)

    def _start_serving(self, connection: socket.socket, listener: _Listener) -> None:
        connection.setblocking(True)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if listener.tls:
            # The handshake happens at the first read, so a silent client holds up nobody else.
            connection = listener.tls.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        with self._lock:
            self._connections.add(connection)
        start_thread(lambda: self._serve(connection, listener), "emulator")

    def _serve(self, connection: socket.socket, listener: _Listener) -> None:
        try:
            with suppress(OSError):  # Clients may vanish at any time.
                _Handler(connection, listener)
        finally:
            with self._lock:
                self._connections.discard(connection)
                connection.close()


def _socket_of(key: selectors.SelectorKey) -> socket.socket:
    assert isinstance(key.fileobj, socket.socket)
    return key.fileobj


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, connection: socket.socket, listener: _Listener) -> None:
        self._listener = listener
        super().__init__(connection, (HOST, 0), None)  # type: ignore[arg-type]

    def _answer(self) -> None:
        try:
            body = self._read_body()
        except ValueError:
            self.send_error(400, "Bad body length")
            return
        reply = self._listener.app(self.command, self.path, body, dict(self.headers))
        if self._listener.stopping.wait(0 if reply.drips else reply.delay) or reply.dropped:
            self.close_connection = True
            return
        payload = encoded(reply.body)
        self.send_response_only(reply.status)
        self.send_header("Date", reply.date or self.date_time_string())
        for name, value in {"Content-Type": "application/json", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        if not reply.drips:
            self.wfile.write(payload)
            return
        for byte in payload:
            if self._listener.stopping.wait(reply.delay / len(payload)):
                self.close_connection = True
                return
            self.wfile.write(bytes([byte]))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self._read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self._read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _read(self, size: int) -> bytes:
        # A request that was cut short must not take effect.
        if size < 0 or len(data := self.rfile.read(size)) < size:
            raise ValueError(size)
        return data

    def log_message(self, format: str, *args: Any) -> None:
        """Print nothing: `Cloud.requests` is the log."""

"""A loopback server that stands in for every host, and keeps the create that gcloud sends."""

from __future__ import annotations

import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

from provisioner.spec.request.fields import Json

_CREATE = re.compile(r"/v1\w*/projects/([^/]+)/(?:locations|zones)/([^/]+)/clusters")
_POOL_CREATE = re.compile(rf"{_CREATE.pattern}/([^/]+)/nodePools")


@dataclass(frozen=True)
class Create:
    """A create request: the project and location of its path, and the API's Cluster."""

    project: str
    location: str
    cluster: Json
    # The request only adds pools, so `cluster` holds nothing but those and its name.
    existing: bool = False


class Recorder(ThreadingHTTPServer):
    """Serves within its `with` block. It forwards nothing, and refuses the create that it keeps."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.create: Create | None = None

    def __enter__(self) -> Recorder:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Recorder

    def do_GET(self) -> None:
        if "/services/" in self.path:
            # gcloud asks Service Usage whether GKE's API is enabled.
            self._reply(200, {"state": "ENABLED"})
        else:
            self._refuse()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        if found := _CREATE.fullmatch(path):
            self.server.create = Create(found[1], found[2], json.loads(body)["cluster"])
        elif found := _POOL_CREATE.fullmatch(path):
            cluster = {"name": found[3], "nodePools": [json.loads(body)["nodePool"]]}
            self.server.create = Create(found[1], found[2], cluster, existing=True)
        self._refuse()

    def do_CONNECT(self) -> None:
        self._refuse()

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the requests out of standard error."""

    def _refuse(self) -> None:
        message = f"provision import lets gcloud reach no host, and it asked for {self.path}"
        self._reply(400, {"error": {"code": 400, "message": message}})

    def _reply(self, status: int, document: Json) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

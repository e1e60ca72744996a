"""A Kubernetes API held in memory, with a clock that moves only when something sleeps."""

import json
import re
from urllib.parse import parse_qsl, urlsplit

import pytest

from provisioner.errors import NotReadyError
from provisioner.health import Expectation, Kube, await_ready
from provisioner.health.checks.expectation import parse_selector

ROUTE = re.compile(r"/(?:api|apis/[\w.]+)/v1/(?:namespaces/([^/]+)/)?(\w+)(?:/([^/]+))?(/log)?")


def refusal(code, message):
    return code, json.dumps({"kind": "Status", "code": code, "message": message}).encode()


class FakeCluster:
    def __init__(self, *objects):
        self.objects = {}
        self.named = {"default", "kube-system"}
        # By pod name, or by "NAME previous".
        self.logs = {}
        # Sees each request's path first. It may raise, or return a status and a body.
        self.intercept = lambda path: None
        self.requests = []
        self.now = 0.0
        self.changes = []
        self.kube = Kube("https://cluster.test", self.respond)
        self.put(*objects)

    def put(self, *objects):
        for each in objects:
            metadata = each["metadata"]
            self.objects[
                f"{each['kind'].lower()}s", metadata.get("namespace"), metadata["name"]
            ] = each

    def at(self, moment, *objects):
        self.changes.append((moment, objects))

    def sleep(self, seconds):
        before, self.now = self.now, self.now + seconds
        for moment, objects in self.changes:
            if before < moment <= self.now:
                self.put(*objects)

    def wait(self, expectation=None, *, timeout=600, poll=5, **options):
        """Return how long the cluster took to be ready."""
        options = {"sleep": self.sleep, "clock": lambda: self.now, **options}
        await_ready(self.kube, expectation or Expectation(), timeout=timeout, poll=poll, **options)
        return self.now

    def failure(self, expectation=None, **options):
        with pytest.raises(NotReadyError) as raised:
            self.wait(expectation, **options)
        return raised.value

    def respond(self, target, timeout=None):
        self.requests.append(target)
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        if reply := self.intercept(url.path):
            return reply
        if url.path == "/readyz":
            return 200, b"ok"
        if not (route := ROUTE.fullmatch(url.path)):
            return refusal(404, "the server could not find the requested resource")
        namespace, resource, name, log = route.groups()
        if log:
            text = self.logs.get(f"{name} previous" if "previous" in query else name)
            return (200, text.encode()) if text else refusal(400, "no such log")
        if found := self.objects.get((resource, namespace, name)):
            return 200, json.dumps(found).encode()
        if name:
            return (200, b"{}") if name in self.named else refusal(404, f"{name} not found")
        return 200, json.dumps(self._page(resource, namespace, query)).encode()

    def _page(self, resource, namespace, query):
        selector = parse_selector(query.get("labelSelector"))
        field, _, node = query.get("fieldSelector", "").partition("=")
        matching = [
            each
            for (kind, home, _), each in self.objects.items()
            if kind == resource
            and namespace in (None, home)
            and all(part.met_by(each["metadata"].get("labels", {})) for part in selector)
            and (field != "spec.nodeName" or each["spec"].get("nodeName", "") == node)
        ]
        start = int(query.get("continue", 0))
        end = start + int(query["limit"])
        more = (
            {"continue": str(end), "remainingItemCount": len(matching) - end}
            if matching[end:]
            else {}
        )
        return {"metadata": more, "items": matching[start:end]}

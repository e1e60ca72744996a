"""Checks requests and replies against Google's discovery documents.

`check_request` and `check_reply` raise AssertionError. `watch(cloud)` applies both to every call.
"""

import json
import re
from functools import cache
from urllib.parse import parse_qsl, unquote

from googleapiclient.discovery_cache import get_static_doc

# Google's own clients send this, although no document declares it.
UNDECLARED_PARAMETERS = {"$alt"}
TYPES = {
    "object": dict,
    "array": list,
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "any": object,
}


def check_request(method, target, body=None):
    """Check a request's route, parameters and body. `target` is its path with its query."""
    document, described, path_values = _find(method, target)
    parameters = document["parameters"] | described.get("parameters", {})
    faults = []
    for name, value in (*path_values.items(), *parse_qsl(target.partition("?")[2])):
        if name not in parameters and name not in {*path_values, *UNDECLARED_PARAMETERS}:
            faults.append(f"{name}: unknown parameter")
        elif not re.fullmatch(parameters.get(name, {}).get("pattern", "(?s).*"), value):
            faults.append(f"{name}: {value!r} does not match its pattern")
    body = json.loads(body or "{}") if isinstance(body, bytes | str) else body
    if body and "request" not in described:
        faults.append("this method takes no body")
    elif body:
        faults += _faults(document, described["request"], body, "body", request=True)
    assert not faults, f"{method} {target}: {'; '.join(faults)}"


def check_reply(method, target, status, body):
    document, described, _ = _find(method, target)
    if status < 400:
        faults = list(_faults(document, described["response"], body, "reply", request=False))
    else:  # The documents do not describe errors, so this is the shape that recordings show.
        error = body["error"]
        complete = all(one.keys() == {"domain", "reason", "message"} for one in error["errors"])
        faults = [] if error["code"] == status and error["message"] and complete else [str(error)]
    assert not faults, f"{method} {target}: {'; '.join(faults)}"


def watch(cloud):
    """Check each call to Google from now on, and return the list that collects the faults.

    It does not raise, since it may run in a server's thread. Call it before an Emulator starts.
    Replies that are delayed, dropped or not JSON are passed over, as is Cloud Storage.
    """
    faults, handle = [], cloud.handle

    def checked(method, target, body=None, headers=None):
        reply = handle(method, target, body, headers)
        if target.startswith(("/v1/", "/compute/")):
            try:
                check_request(method, target, body)
                if not reply.delay and isinstance(reply.body, dict):
                    check_reply(method, target, reply.status, reply.body)
            except AssertionError as fault:
                faults.append(str(fault))
        return reply

    cloud.handle = checked
    return faults


def _find(method, target):
    path = target.partition("?")[0]
    api = "container"
    if path.startswith("/compute/"):
        api = "compute"
    elif "/services/" in path:
        api = "serviceusage"
    elif path.endswith(":testIamPermissions"):
        api = "iam" if "/serviceAccounts/" in path else "cloudresourcemanager"
    document, methods = _load(api)
    parts = _split(path)
    for template, described in methods.get((method, len(parts)), ()):
        pairs = list(zip(template, parts, strict=True))
        if all(want == part or (want[:1] == "{" and part[:1] != ":") for want, part in pairs):
            values = {want[1:-1]: unquote(part) for want, part in pairs if want[:1] == "{"}
            return document, described, values
    raise AssertionError(f"{method} {path} is no method of {api}")


def _split(path):
    return re.split(r"/|(?=:[a-zA-Z]+$)", path.lstrip("/"))


@cache
def _load(api):
    """Return an API's document, and its methods by HTTP method and number of path segments."""
    document, methods = json.loads(get_static_doc(api, "v1")), {}
    resources = [document]
    for resource in resources:
        resources += resource.get("resources", {}).values()
        for described in resource.get("methods", {}).values():
            template = _split(
                document["servicePath"] + described.get("flatPath", described["path"])
            )
            key = described["httpMethod"], len(template)
            methods.setdefault(key, []).append((template, described))
    return document, methods


def _faults(document, schema, value, where, request):
    schema = document["schemas"][schema["$ref"]] if "$ref" in schema else schema
    whole_number = schema.get("format") in ("int64", "uint64")
    if request and type(value) is int and (whole_number or "enum" in schema):
        return  # Google takes these as numbers too, and its libraries send enums so.
    wrong_bool = isinstance(value, bool) and schema["type"] in ("integer", "number")
    if wrong_bool or not isinstance(value, TYPES[schema["type"]]):
        yield f"{where}: {value!r} is not of type {schema['type']}"
    elif schema["type"] == "object":
        for key, inner in value.items():
            known = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            if known is None:
                yield f"{where}.{key}: unknown field"
            elif key == "kind" and inner != known.get("default", inner):
                yield f"{where}.kind: {inner} is not {known['default']}"
            else:
                yield from _faults(document, known, inner, f"{where}.{key}", request)
    elif schema["type"] == "array":
        for index, inner in enumerate(value):
            yield from _faults(document, schema["items"], inner, f"{where}[{index}]", request)
    elif value not in schema.get("enum", [value]):
        yield f"{where}: {value!r} is not in its enum"
    elif whole_number and not re.fullmatch(r"-?\d+", value):
        yield f"{where}: {value!r} is not a whole number"
    elif "pattern" in schema and not re.fullmatch(schema["pattern"], str(value)):
        yield f"{where}: {value!r} does not match its pattern"

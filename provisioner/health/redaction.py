"""Makes text from a cluster safe to print and to publish."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from provisioner.text import without_escapes

MASK = "[redacted]"

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SENSITIVE = r"(?:password|passwd|secret|token|credential|(?:api|access|private)[-_]?key)s?"
# Each pattern keeps its first group and loses the rest.
_CREDENTIALS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
        r"(?i)(\bbearer\s+)(?!token\b)[\w.~+/=-]{4,}",
        r"(?i)(\bauthorization\W{1,4}basic\s+)[\w+/=]+",
        r"()\beyJ[\w-]{8,}\.[\w-]+\.[\w-]*",
        r"()\b(?:ya29\.|AIza|gh[pousr]_)[\w.-]{10,}",
        r"(://[^\s/:@]{0,200}:)[^\s/@]{1,200}(?=@)",
        rf"""(?i)({_SENSITIVE}(?:_key)?(?:=|["']: ?))(?:"[^"\n]*"|'[^'\n]*'|[^\s,&]+)""",
        # Only at the end of a line, since "fetching token: no route to host" is no secret.
        rf"(?im)({_SENSITIVE}: )\S+$",
    )
]
_SECRET_NAME = re.compile(rf"(?i){_SENSITIVE}(?![a-z])|_(?:key|pass|passphrase|pat|pwd|auth)$")
_SENSITIVE_FLAG = re.compile(rf"(?i)--?[\w-]*{_SENSITIVE}[= ](\S+)")


def literals_of(pod_spec: Mapping[str, Any]) -> tuple[str, ...]:
    """Return what a pod's own text must not repeat: its environment and its secret arguments."""
    found: list[str] = []
    for group in ("initContainers", "containers", "ephemeralContainers"):
        for container in pod_spec.get(group) or ():
            for variable in container.get("env") or ():
                value = variable.get("value")
                # A container's name is shown anyway, and masking it would hide the culprit.
                if not value or value == container["name"]:
                    continue
                if len(value) < 4 or value in ("true", "false"):
                    # Masking every "1" would leave nothing to read.
                    found.append(f"{variable['name']}={value}")
                found += _lines_to_mask(value)
            words = [*(container.get("command") or ()), *(container.get("args") or ())]
            found += [value for value in _SENSITIVE_FLAG.findall(" ".join(words)) if len(value) > 3]
    return tuple(found)


def scrub(text: str, literals: Iterable[str] = ()) -> str:
    """Remove terminal controls, the given literals, and whatever looks like a credential."""
    text = _CONTROLS.sub("", without_escapes(text))
    present = sorted({literal for literal in literals if literal in text}, key=len, reverse=True)
    if present:
        text = re.sub("|".join(map(re.escape, present)), MASK, text)
    for pattern in _CREDENTIALS:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def redact(text: str, environment: Mapping[str, str] | None = None) -> str:
    """Scrub a command's output, also of the values of its variables that have secret names."""
    secrets = (value for name, value in (environment or {}).items() if _SECRET_NAME.search(name))
    return scrub(text, (line for value in secrets for line in _lines_to_mask(value)))


def _lines_to_mask(value: str) -> list[str]:
    # The end of a log may hold only some lines of a long value.
    lines = map(str.strip, value.splitlines())
    return [line for line in lines if len(line) > 3 and line not in ("true", "false")]


def one_line(text: object, literals: Iterable[str] = (), limit: int = 500) -> str:
    """Scrub first and shorten second, so that no cut leaves half of a secret unrecognised."""
    line = " ".join(scrub(str(text), literals).split())
    # The start of an error names its subject and the end its cause, so the middle is cut.
    half = (limit - 3) // 2
    return line if len(line) <= limit else f"{line[: limit - 3 - half]}...{line[-half:]}"

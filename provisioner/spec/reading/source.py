"""Reads the text of a spec from a file or from standard input."""

import re
import sys

from provisioner.spec.reading.tree import Where
from provisioner.text import decoded

MAX_BYTES = 1024 * 1024
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")


def read_text(path: str) -> tuple[str, str]:
    """Return the name to use in messages, and the text."""
    name = "<stdin>" if path == "-" else path
    try:
        data = _read_bytes(path)
        if len(data) > MAX_BYTES:
            Where(name).stop("larger than 1 MiB, which is the limit for a spec.")
        text = re.sub(r"\r\r?\n|\r", "\n", decoded(data))
    except FileNotFoundError:
        Where(name).stop("no such file. `provision init` writes a spec to start from.")
    except IsADirectoryError:
        Where(name).stop("is a directory. Name a spec file.")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        Where(name, line).stop("not text in UTF-8 or UTF-16. Save it as UTF-8.")
    except (OSError, ValueError) as error:
        Where(name).stop(f"cannot be read: {getattr(error, 'strerror', None) or error}.")
    if control := _CONTROL.search(text):
        where = Where(name, text.count("\n", 0, control.start()) + 1)
        where.stop(f"holds the control character U+{ord(control[0]):04X}. A spec is plain text.")
    return name, text


def _read_bytes(path: str) -> bytes:
    if path != "-":
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    if sys.stdin is None:
        raise ValueError("it is closed")
    # A host program may have replaced standard input with a stream that has only text.
    data: bytes | str = getattr(sys.stdin, "buffer", sys.stdin).read(MAX_BYTES + 1)
    return data.encode() if isinstance(data, str) else data

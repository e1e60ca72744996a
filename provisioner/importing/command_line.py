"""Finds the commands to import in what the user gave: words, or pasted text."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from provisioner.errors import SpecError, UsageError
from provisioner.importing import Imported
from provisioner.importing.gcloud.importer import import_gcloud
from provisioner.importing.gcloud.lines import Line, creates_a_cluster, creates_a_pool, read_line
from provisioner.importing.kubetest2 import flags as kubetest2_flags
from provisioner.importing.kubetest2.importer import import_kubetest2
from provisioner.importing.shell import gcloud_properties
from provisioner.importing.shell.commands import Command, commands_in
from provisioner.importing.writing import read_back, spec_text

_PROGRAM = re.compile(r"(?:\S*/)?(gcloud|kubetest2|kubetest2-gke|kubetest2-provision)")
# These commands of gcloud sign in, read or clean up, so a spec lacks nothing without them.
_ADDS_NOTHING = re.compile(
    r"(auth|components|info|version|config get|config get-value)( |$)|$"
    r"|((?!create|update|upgrade|resize|set|add-|enable)[-\w]+ )*?"
    r"(describe|list|wait|get-credentials|get-server-config|clusters delete)( |$)"
)
_EXPECTED = (
    "Expected `gcloud container clusters create ...`, `create-auto`, `node-pools create ...` "
    "or `kubetest2 gke ...`."
)


def import_text(text: str) -> Imported:
    return _import(commands_in(text, os.environ))


def import_words(words: Sequence[str]) -> Imported:
    """A single word is a whole line that was put in quotes."""
    if len(words) == 1:
        return import_text(words[0])
    # The shell turns a backslash that is left in a joined line into a space before the next word.
    kept = [re.sub(r"^\s+(?=-|$)", "", word) for word in words if not word.isspace()]
    return _import([Command(kept)])


def _import(commands: list[Command]) -> Imported:
    creates = [one for one in commands if _creates(_from_the_program(one.words))]
    pools = [one for one in commands if _adds_a_pool(one.words)]
    if len(creates) > 1:
        raise UsageError(f"{len(creates)} commands create clusters. Import one at a time.")
    if not creates:
        # The program or its track may be a variable that cannot be read. Without such a create, a
        # pool would seem to be for a cluster that exists.
        for one in commands:
            needed = {"clusters", "create"} <= set(one.words) and "container" in one.words
            named = not pools and {"clusters", "gke", "node-pools"} & set(one.words)
            if one.problem and (needed or named):
                raise UsageError(one.problem)
        if not pools:
            raise UsageError(f"There is no command to import. {_EXPECTED}")
    if creates and not _is_gcloud(words := _readable_words(creates[0])):
        imported, pools = _import_kubetest2(words), []
    else:
        imported = _import_gcloud(creates, pools)
    others = filter(None, (_not_carried(one) for one in commands if one not in creates + pools))
    return replace(imported, not_carried=(*imported.not_carried, *others))


def _import_gcloud(creates: list[Command], pools: list[Command]) -> Imported:
    """A pool that cannot be read is named, as long as something else gives a spec."""
    lines = [_read(one) for one in creates]
    unread: list[tuple[str, UsageError]] = []
    for command in pools:
        try:
            line = _read(command)
        except UsageError as error:
            unread.append((_label(_from_the_program(command.words)), error))
            continue
        if command.conditional and not any(one.conditional for one in creates):
            name = line.create.cluster["nodePools"][0]["name"]
            notice = f"The script may not always create the pool {name}, but the spec does."
            line = replace(line, notices=(*line.notices, notice))
        lines.append(line)
    if not lines:
        raise unread[0][1]
    imported = import_gcloud(lines)
    named = (f"{label}: {' '.join(str(error).split())}" for label, error in unread)
    return replace(imported, not_carried=(*imported.not_carried, *named))


def _readable_words(command: Command) -> list[str]:
    if command.problem:
        raise UsageError(command.problem)
    return _from_the_program(command.words)


def _read(command: Command) -> Line:
    words = _readable_words(command)
    before = gcloud_properties.given_on_the_line(command.words[: -len(words)])
    return read_line(words, {**command.properties, **before})


def _label(words: list[str]) -> str:
    return " ".join([word for word in words if not word.startswith("-")][:5])[:60]


def _not_carried(command: Command) -> str | None:
    """Say why a command beside the create may matter to the cluster, if it may."""
    line = command.words
    if command.opaque:
        return f"{' '.join(line[:2])[:60]}: it is not run, so the spec lacks what it may set."
    # gcloud may be called through a function, or through a variable that cannot be read.
    names_a_group = "node-pools" in line or ("container", "clusters") in pairwise(line)
    words = _from_the_program(line) or (line if names_a_group else [])
    if not words or gcloud_properties.property_set_by(words):
        return None
    named = [word for word in words if not word.startswith("-")]
    path = " ".join(re.sub(r"\s", "_", word) for word in named[1:])
    if _ADDS_NOTHING.match(path) and not {"node-pools", "create"} <= set(line):
        return None
    # Another of gcloud's commands may add to the cluster, as `clusters update` does.
    return f"{_label(words)}: this command is not imported."


def _from_the_program(words: list[str]) -> list[str]:
    """Drop what stands before the program, such as `time` or a variable's assignment."""
    return next((words[at:] for at, word in enumerate(words) if _PROGRAM.fullmatch(word)), [])


def _is_gcloud(words: list[str]) -> bool:
    return words[0].endswith("gcloud")


def _creates(words: list[str]) -> bool:
    if not words:
        return False
    if _is_gcloud(words):
        return creates_a_cluster(words[1:])
    return not words[0].endswith("kubetest2") or words[1:2] in (["gke"], ["provision"])


def _adds_a_pool(line: list[str]) -> bool:
    words = _from_the_program(line)
    # These programs only print the command, or complete it from their input.
    as_written = not {"echo", "printf", "xargs"} & set(line[: len(line) - len(words)])
    return bool(words) and as_written and _is_gcloud(words) and creates_a_pool(words[1:])


def _import_kubetest2(words: list[str]) -> Imported:
    line = kubetest2_flags.parse(words[2:] if words[0].endswith("kubetest2") else words[1:])
    flags, imported = line.flags, import_kubetest2(line, None)
    # A spec has no place for these, although `kubetest2-provision` honours them.
    outside = {
        "--gcp-service-account: set GOOGLE_APPLICATION_CREDENTIALS.": flags.gcp_service_account,
        "--environment: give provision a URL as --endpoint.": flags.environment != "prod",
        "--down-timeout: give `provision down` a --timeout.": flags.down_timeout,
    }
    not_carried = [*imported.not_carried, *(text for text, given in outside.items() if given)]
    try:
        read_back(spec_text(imported.document))
    except SpecError as error:
        not_carried += error.faults
    tests = "The tests are no part of a spec. Run them with: provision run SPEC -- COMMAND"
    notices = (*imported.notices, *([tests] if flags.test else ()))
    return Imported(imported.document, tuple(not_carried), notices)

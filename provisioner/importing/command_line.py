"""Finds the command to import in what the user gave: words, or pasted text."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from provisioner.errors import SpecError, UsageError
from provisioner.importing import Imported
from provisioner.importing.gcloud.importer import import_gcloud, is_create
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
_EXPECTED = "Expected `gcloud container clusters create ...`, `create-auto` or `kubetest2 gke ...`."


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
    if not creates:
        # The program or its track may be a variable that cannot be read.
        hidden = (one.problem for one in commands if {"clusters", "gke"} & set(one.words))
        raise UsageError(next(filter(None, hidden), f"There is no command to import. {_EXPECTED}"))
    if len(creates) > 1:
        raise UsageError(f"{len(creates)} commands create clusters. Import one at a time.")
    create, words = creates[0], _from_the_program(creates[0].words)
    if create.problem:
        raise UsageError(create.problem)
    properties = {
        **create.properties,
        **gcloud_properties.given_on_the_line(create.words[: -len(words)]),
    }
    imported = import_gcloud(words, properties) if _is_gcloud(words) else _import_kubetest2(words)
    others = filter(None, (_not_carried(one) for one in commands if one is not create))
    return replace(imported, not_carried=(*imported.not_carried, *others))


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
    # Another of gcloud's commands may add to the cluster, as `node-pools create` does.
    return f"{' '.join(named[:5])[:60]}: only the create is imported."


def _from_the_program(words: list[str]) -> list[str]:
    """Drop what stands before the program, such as `time` or a variable's assignment."""
    return next((words[at:] for at, word in enumerate(words) if _PROGRAM.fullmatch(word)), [])


def _is_gcloud(words: list[str]) -> bool:
    return words[0].endswith("gcloud")


def _creates(words: list[str]) -> bool:
    if not words:
        return False
    if _is_gcloud(words):
        return is_create(words[1:])
    return not words[0].endswith("kubetest2") or words[1:2] in (["gke"], ["provision"])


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

"""What assignments and the shell's own commands do to variables."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from provisioner.errors import UsageError
from provisioner.importing.shell.variables import ASSIGNMENT, Change, Place, Variables

_DECLARING = ("export", "readonly", "local", "declare", "typeset")
_SETTING_THEIR_ARGUMENTS = ("read", "unset", "mapfile", "readarray", "getopts")


class Word(NamedTuple):
    text: str
    # Why its value cannot be told. The text is then as it was written.
    problem: str | None = None

    @property
    def value(self) -> str | None:
        return None if self.problem else self.text


def follow(variables: Variables, words: Sequence[Word], here: Place) -> bool:
    """Apply one command, and say whether it only assigns."""
    program, arguments = _program(words)
    texts = [word.text for word in arguments]
    for word in words[: len(words) - len(arguments)]:
        if (found := ASSIGNMENT.match(word.text)) and program is None:
            _assign(variables, word, here)
        elif found and program != "read":
            # It holds for this command alone, which may be a function.
            variables.assign(found["name"], Change(here, None))
    if program in _DECLARING:
        _declare(variables, program, arguments, here)
    elif program == "let":
        variables.follow_arithmetic(" ".join(texts), here)
    elif program == "set" and any(re.fullmatch("-[a-z]*a[a-z]*|allexport", one) for one in texts):
        variables.export_all()
    elif program in ("cd", "pushd", "popd"):
        variables.assign("PWD", Change(here, None))
    elif program in _SETTING_THEIR_ARGUMENTS or (program, texts[:1]) == ("printf", ["-v"]):
        for name in texts[1:2] if program == "printf" else texts:
            variables.assign(name.partition("[")[0], Change(here, None))
    return program is None or program in _DECLARING


def sets_unknown_variables(words: Sequence[Word]) -> bool:
    """Whether only running the command would show which variables it sets."""
    program, arguments = _program(words)
    if program in _DECLARING and program != "export" and "n" in _options(arguments):
        return True
    names: Sequence[Word] = ()
    if program in (*_DECLARING, "unset"):
        names = arguments
    elif program in _SETTING_THEIR_ARGUMENTS:
        names = arguments[-1:]
    elif program == "printf" and arguments[:1] == [Word("-v")]:
        names = arguments[1:2]
    hidden = any(one.problem and not re.match(r'"?\w+(\+?=|\[)', one.text) for one in names)
    return hidden or program in ("source", ".", "eval")


def _program(words: Sequence[Word]) -> tuple[str | None, list[Word]]:
    def stands_before(word: Word) -> bool:
        return word.text in ("builtin", "command", "time") or bool(ASSIGNMENT.match(word.text))

    rest = list(dropwhile(stands_before, words))
    return (rest[0].text if rest else None), rest[1:]


def _options(arguments: Sequence[Word]) -> set[str]:
    return {letter for one in arguments if one.text.startswith("-") for letter in one.text[1:]}


def _declare(variables: Variables, program: str, arguments: list[Word], here: Place) -> None:
    options = _options(arguments)
    for word in arguments:
        if not (found := re.match(r'"?(\w+)', word.text)):
            continue
        name = found[1]
        if program == "local":
            variables.make_local(name, here)
        if program == "export" or "x" in options:
            variables.export(name)
        # These options change whatever is assigned later, too.
        if options & set("ilu"):
            variables.distrust(name)
        if ASSIGNMENT.match(word.text) and not options & set("nfp"):
            _assign(variables, word, here)
        elif word.problem or "n" in options or program not in ("export", "readonly"):
            variables.assign(name, Change(here, None, word.problem))


def _assign(variables: Variables, word: Word, here: Place) -> None:
    found = ASSIGNMENT.match(word.text)
    assert found
    before, problem = "", word.problem
    try:
        before = (variables.get(found["name"], here) or "") if found["append"] else ""
    except UsageError as error:
        problem = problem or str(error)
    value = None if problem or found["index"] else before + found["value"]
    variables.assign(found["name"], Change(here, value, problem))

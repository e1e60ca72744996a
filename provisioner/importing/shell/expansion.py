"""Works out what one word of a script stands for, or raises UsageError if only a shell could."""

from __future__ import annotations

from collections.abc import Iterator

import regex

from provisioner.errors import UsageError
from provisioner.importing.shell.variables import Place, Variables

_VARIABLE = (
    r"(?P<computed>\$\w*(?:\\\n)+[\w{(])|"
    r"\$(?P<name>[A-Za-z_][A-Za-z_0-9]*)|\$\{(?P<name>[A-Za-z_][A-Za-z_0-9]*)"
    r"(?:(?P<operator>:?[-=+?])(?P<default>(?:[^{}]|\{(?&default)\})*+))?\}"
)
_IN_QUOTES = regex.compile(
    rf"""\\\n|\\(?P<quoted>[$`"\\])|{_VARIABLE}|(?P<computed>\$[-({{\[0-9@*#?$!]|`)|(?P<text>.)""",
    regex.DOTALL,
)
_UNQUOTED = regex.compile(
    rf"""\\\n|\\(?P<quoted>.)|'(?P<quoted>[^']*)'|{_VARIABLE}|(?P<home>^~(?=/|$))"""
    r"""|\$?"(?P<double>(?:\\.|\$\{(?&default)\}|[^"\\])*+)"|\$'(?P<ansi>(?:\\[nt]|[^'\\])*)'"""
    r"""|(?P<computed>\$[-({\[0-9@*#?$!']|[`'"]|[<>]\(|(?<=^|^\w+=|:)~)|(?P<text>.)""",
    regex.DOTALL,
)
_USED_BEFORE_IT_IS_SET = regex.compile(r"\$\{?(\w+)\b.*\$\{\1:?=", regex.DOTALL)
_BRACES = regex.compile(r"\{[^{}]*(?:,|\.\.).*\}")
# A flag that looks like a pattern matches no file, so a shell leaves it as it is.
_FILE_PATTERN = regex.compile(r"(?!-)[^*?[]*(?:[*?]|\[.+\])")

# Some text, and whether quotes keep it from being split or taken as a pattern.
_Piece = tuple[str, bool]


def fields_of(word: str, variables: Variables, here: Place) -> list[str]:
    """Return the arguments that a command gets for this word."""
    if _BRACES.search("".join(token["text"] or "_" for token in _UNQUOTED.finditer(word))):
        raise _needs_a_shell(word)
    fields: list[list[_Piece]] = [[]]
    for text, quoted in _pieces(word, variables, here, split=True):
        if text or quoted:
            fields[-1].append((text, quoted))
        else:
            fields.append([])
    for field in fields:
        bare = "".join("_" * len(text) if quoted else text for text, quoted in field)
        if _FILE_PATTERN.match(bare):
            raise _needs_a_shell(word)
    return ["".join(text for text, _ in field) for field in fields if field]


def value_of(word: str, variables: Variables, here: Place) -> str:
    """Return what an assignment of this word stores."""
    return "".join(text for text, _ in _pieces(word, variables, here, split=False))


def _pieces(
    word: str, variables: Variables, here: Place, *, split: bool, in_quotes: bool = False
) -> Iterator[_Piece]:
    """With `split`, an empty piece that is not quoted ends a field."""
    if "${{" in word:
        excerpt = word[word.index("${{") :][:30]
        raise UsageError(f"{excerpt!r} is filled in by GitHub. Write the value there.")
    if _USED_BEFORE_IT_IS_SET.search(word):
        raise _needs_a_shell(word)
    for token in (_IN_QUOTES if in_quotes else _UNQUOTED).finditer(word):
        found = token.groupdict()
        if found["computed"]:
            raise _needs_a_shell(word[token.start() :])
        if name := found["name"] or (found.get("home") and "HOME"):
            value, operator = variables.get(name, here), found["operator"] or ""
            is_set = bool(value) if ":" in operator else value is not None
            if operator.endswith("+" if is_set else ("-", "=")):
                default = found["default"]
                if in_quotes and regex.fullmatch(r'"[^"]*"', default):
                    default = default[1:-1]
                elif "\\" in default or (in_quotes and '"' in default):
                    raise _needs_a_shell(token[0])
                yield from _pieces(default, variables, here, split=split, in_quotes=in_quotes)
            elif operator.endswith("+"):
                continue
            elif value is None or not is_set:
                raise UsageError(
                    f"The line uses ${name}, which is not set. Export it, or write its value."
                )
            elif in_quotes or not split or found["home"]:
                yield value, True
            else:
                yield from _split(value, variables.separators(value, here))
        elif found.get("double") is not None:
            yield "", True
            yield from _pieces(found["double"], variables, here, split=False, in_quotes=True)
        elif found.get("ansi") is not None:
            yield found["ansi"].replace("\\n", "\n").replace("\\t", "\t"), True
        elif found["quoted"] is not None:
            yield found["quoted"], True
        elif text := found["text"]:
            may_split = split and not in_quotes and text in " \t\n"
            yield from _split(text, variables.separators(text, here) if may_split else "")


def _split(value: str, separators: str) -> Iterator[_Piece]:
    return (("" if character in separators else character, False) for character in value)


def _needs_a_shell(text: str) -> UsageError:
    excerpt = text[:30].partition("\n")[0]
    return UsageError(
        f"{excerpt!r} needs a shell, and import runs none. Write the value in its place, or let "
        "your shell work it out: provision import -- gcloud ..."
    )

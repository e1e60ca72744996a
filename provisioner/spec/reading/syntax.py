"""Parses text as one YAML document, and says how to mend a syntax error."""

import json
import re

import yaml

from provisioner.spec.reading.tree import Where

MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_CHARACTERS = 4_000_000
TOO_DEEP = f"nested more than {MAX_DEPTH} deep, or an alias refers to itself."
TOO_LARGE = (
    f"too large. With aliases and variables expanded, the most is {MAX_VALUES:,} keys and values "
    f"and {MAX_CHARACTERS:,} characters."
)

TAG = "tag:yaml.org,2002:"
# JSON escapes an emoji as a surrogate pair, which is the one part of JSON that YAML refuses.
_SURROGATE_PAIR = re.compile(r"(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_JSON_COMMENT = re.compile(r"(?:^|[,{\[])[ \t]{0,80}/[/*]", re.MULTILINE)
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def compose(text: str, file: str) -> yaml.Node:
    if text.lstrip().startswith("{"):
        text = _SURROGATE_PAIR.sub(lambda match: json.loads(f'"{match[0]}"'), text)
    try:
        _check_shape(text, file)
        documents = [d for d in yaml.compose_all(text, Loader=_LOADER) if d.tag != f"{TAG}null"]
    except yaml.MarkedYAMLError as error:
        Where.stop(*_explain(error, text, file))
    except (yaml.YAMLError, ValueError) as error:
        Where(file).stop(f"not valid YAML: {error}")
    if not documents:
        Where(file).stop("is empty. `provision init` writes a spec to start from.")
    if len(documents) > 1:
        where = Where(file, line_of(documents[1]))
        where.stop("a second YAML document. List every profile under one `up`.")
    root: yaml.Node = documents[0]
    return root


def _check_shape(text: str, file: str) -> None:
    """Refuse from the event stream what would overflow the stack of the recursive composer."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, Loader=_LOADER)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            Where(file, line_of(event)).stop(TOO_DEEP)
        if count > MAX_VALUES:
            Where(file).stop(TOO_LARGE)


def _explain(error: yaml.MarkedYAMLError, text: str, file: str) -> tuple[Where, str]:
    lines = text.rstrip("\n").split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    if "nesting depth" in str(error.problem):  # Newer libyaml looks ahead and objects first.
        return Where(file, line), TOO_DEEP
    context = error.context or ""
    if error.context_mark and error.context_mark.line + 1 != line:
        context += f" that starts on line {error.context_mark.line + 1}"
    source = lines[line - 1]
    indent = source[: len(source) - len(source.lstrip())]
    if indent.strip(" "):
        advice = "Indent with plain spaces, not tabs or no-break spaces."
    elif spaces := re.search("[:-]\xa0", "\n".join(lines[:line])):
        line = text.count("\n", 0, spaces.start()) + 1
        advice = "This line has a no-break space (U+00A0). Type a plain space."
    elif source.startswith("```"):
        advice = "Remove the Markdown fence around the spec."
    elif comment := _JSON_COMMENT.search("\n".join(lines[:line])):
        line = text.count("\n", 0, comment.start()) + 1
        advice = "Start a comment with #, in JSON too."
    elif "escape" in str(error.problem):
        advice = "Put text with backslashes in single quotes."
    else:
        advice = "Check the indentation, and quote text that holds `: ` or starts with * or &."
    problem = " ".join(part for part in (error.problem, context) if part)
    return Where(file, line), f"not valid YAML: {problem}. {advice}"


def line_of(part: object) -> int:
    """Return the line of a YAML node or event, or 0 for anything else."""
    mark = part.start_mark if isinstance(part, yaml.Node | yaml.Event) else None
    return mark.line + 1 if mark else 0

"""Finds the code blocks of the README and the docs. A block's language says how it is checked:

sh, python   It is run.
yaml         It is a spec, and comes up. If its first line is a comment that names a file, it is
             a scenario (`# scenario.yaml`) or part of a CI configuration (`# .github/...`,
             `# .gitlab-ci.yml`, `# prow/...`).
any other    It is only shown. `console` is for commands that no test can run.
"""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MAINTAINER_PAGES = [
    ROOT / name
    for name in ("CONTRIBUTING.md", "benchmarks/README.md", "tests/guarantees/README.md")
]


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def name_of(path):
    return str(path.relative_to(ROOT))


def blocks(*languages):
    return [
        pytest.param(token.content, id=f"{name_of(page)}:{token.map[0] + 1}")
        for page in PAGES
        for token in parse(page)
        if token.type == "fence" and token.info in languages
    ]


def files(*patterns):
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return [pytest.param(path.read_text("utf-8"), id=name_of(path)) for path in paths]


def yaml_of(kind):
    """Return the YAML blocks and files that are of one kind: spec, scenario or ci."""
    found = blocks("yaml", "yml") + files("specs/*.y*ml", "examples/**/*.y*ml")
    return [found for found in found if _kind(found.id, *found.values) == kind]


def _kind(name, text):
    if name.startswith("examples/scenarios/") or text.startswith("# scenario.yaml"):
        return "scenario"
    recipe = re.match("examples/(github|gitlab|prow|janitor|spares)/", name)
    return "ci" if recipe or re.match(r"# (\.github/|\.gitlab-ci\.yml|prow/)", text) else "spec"

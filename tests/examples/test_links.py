"""Relative links in the README and the docs lead to a file, and to a heading in it."""

import re
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.examples.pages import MAINTAINER_PAGES, PAGES, name_of, parse

pytestmark = pytest.mark.examples


def anchors(page):
    """Name the headings as GitHub does."""
    seen = Counter()
    for opening, heading in pairwise(parse(page)):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def resolves(page, link):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    if not (target.exists() and url.fragment and target.suffix == ".md"):
        return target.exists()
    return unquote(url.fragment) in anchors(target)


@pytest.mark.parametrize("page", PAGES + MAINTAINER_PAGES, ids=name_of)
def test_a_page_has_no_broken_link(page):
    inline = [child for token in parse(page) for child in token.children or ()]
    links = filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline))
    assert [link for link in links if not resolves(page, link)] == []

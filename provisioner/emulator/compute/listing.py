"""Builds one page of a Compute list, plain or aggregated over zones and regions."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import islice
from operator import itemgetter

from provisioner.emulator.compute.filters import Filter
from provisioner.emulator.wire import LINK, ApiError, Json, Request

_MAX_RESULTS = 500
_NO_RESULTS = {"warning": {"code": "NO_RESULTS_ON_PAGE", "message": "No results on this page."}}
_UNREACHABLE = {"warning": {"code": "UNREACHABLE", "message": "The scope is unreachable."}}

by_link = itemgetter("selfLink")


def under(items: list[Json], path: str) -> list[Json]:
    """Return the items of one collection's path, out of items that are sorted `by_link`."""
    # `0` is the character after `/`, so PATH/ and PATH0 enclose every link under PATH.
    start, end = (bisect_left(items, LINK + path + mark, key=by_link) for mark in "/0")
    return items[start:end]


def plain_list(
    request: Request, kind: str, path: str, items: Sequence[Json], page_size: int
) -> Json:
    """Return the page that the request asks for. `items` are sorted `by_link`."""
    if request.query.get("filter") and request.query.get("orderBy"):
        raise ApiError(400, "Specifying both a list filter and sort order is not supported.")
    page, more = _page(request, items, page_size)
    document = {"kind": f"compute#{kind}List", "id": path, "selfLink": LINK + path, **more}
    return {**document, "items": page} if page else document


def aggregated_list(
    request: Request,
    kind: str,
    collection: str,
    items: Sequence[Json],
    scopes: Iterable[str],
    unreachable: Sequence[str],
    page_size: int,
) -> Json:
    """Return a page by scope, such as `zones/us-east1-b`. `items` are sorted `by_link`."""
    page, more = _page(request, items, page_size)
    found: Json = {}
    for item in page:
        scope = "/".join(item["selfLink"].removeprefix(LINK).split("/")[2:-2])
        found.setdefault(scope, {collection: []})[collection].append(item)
    path = f"projects/{request.params['project']}/aggregated/{collection}"
    by_scope = dict.fromkeys(scopes, _NO_RESULTS) | found | dict.fromkeys(unreachable, _UNREACHABLE)
    document: Json = {"kind": f"compute#{kind}AggregatedList", "id": path, "selfLink": LINK + path}
    document |= {"items": by_scope, **more}
    return {**document, "unreachables": list(unreachable)} if unreachable else document


def _page(request: Request, items: Sequence[Json], page_size: int) -> tuple[list[Json], Json]:
    size = request.number("maxResults") or _MAX_RESULTS
    if size > _MAX_RESULTS:
        raise ApiError(400, f"Invalid value for field 'maxResults': '{size}'. At most 500.")
    # The token names the last item sent, so that a delete between two pages hides nothing.
    token = request.query.get("pageToken", "")
    try:
        start = bisect_right(items, bytes.fromhex(token).decode(), key=by_link)
    except ValueError:
        raise ApiError(400, f"Invalid value for field 'pageToken': '{token}'.") from None
    matching = filter(Filter(request.query.get("filter", "")).matches, islice(items, start, None))
    page = list(islice(matching, min(size, page_size)))
    more = next(matching, None) is not None
    return page, {"nextPageToken": by_link(page[-1]).encode().hex()} if more else {}

"""Lays a history out as text and as JSON."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from provisioner.durations import format_duration
from provisioner.fleet.history import History
from provisioner.fleet.reordering import Reordering, reorderings
from provisioner.fleet.tally import DAY, LocationFigures
from provisioner.fleet.tries import UNKNOWN_MACHINES
from provisioner.text import counted, single_line, wrapped

_BARS = "·▁▂▃▄▅▆▇█"
_MOST_BARS = 32
_HEADER = ("ATTEMPTS", "READY", "FAILED", "MEDIAN", "P95")


def document(history: History) -> dict[str, Any]:
    tally = history.tally
    return {
        "since": history.since,
        "until": history.until,
        "emulated": history.emulated,
        "left_out": history.left_out,
        "runs": tally.runs,
        "ready": tally.ready,
        "saved_by_failover": tally.saved_by_failover,
        "wasted_cluster_hours": round(tally.wasted_seconds / 3600, 3),
        "served_by_spare": tally.served_by_spare,
        "spare_share": tally.served_by_spare / tally.ready if tally.ready else None,
        "locations": [
            _location_document(*key, one) for key, one in sorted(tally.locations.items())
        ],
        "advice": [
            {
                "profiles": one.profiles,
                "machines": _known(one.need.machines),
                "better": one.better._asdict(),
                "worse": one.worse._asdict(),
            }
            for one in reorderings(tally)
        ],
        "problems": [*history.corrupt, *history.unreadable],
    }


def _location_document(machines: str, location: str, figures: LocationFigures) -> dict[str, Any]:
    failures = sorted(figures.failures.items())
    return {
        "location": location,
        "machines": _known(machines),
        "attempts": figures.attempts,
        "ready": len(figures.times_to_ready),
        "failures": {name: days.total() for name, days in failures},
        "failures_by_day": {
            name: {_date(day): days[day] for day in sorted(days)} for name, days in failures
        },
        "median_time_to_ready": figures.median,
        "p95_time_to_ready": figures.p95,
    }


def lines(history: History, store: str) -> Iterator[str]:
    tally, period = history.tally, format_duration(history.until - history.since)
    if not tally.runs:
        advice = "--since looks further back, and --state names another store."
        yield from wrapped(f"No run began in the last {period} in {store}. {advice}")
        return
    where = " on an emulator" * history.emulated
    yield f"{counted(tally.runs, 'run')}{where} in the last {period}"
    share = f" ({tally.served_by_spare / tally.ready:.0%})" if tally.ready else ""
    yield f"  Got their clusters    {tally.ready:,}"
    yield f"  Saved by a failover   {tally.saved_by_failover:,}"
    yield f"  Served by a spare     {tally.served_by_spare:,}{share}"
    yield f"  Cluster-hours wasted  {tally.wasted_seconds / 3600:,.1f}"
    if history.left_out:
        other = "in Google Cloud" if history.emulated else "on an emulator"
        yield f"  Left out              {counted(history.left_out, 'run')} {other}"
    # Runs that all got a spare, or that failed before any attempt, tried no location.
    if tally.locations:
        yield from _tables(history)
    for reordering in reorderings(tally):
        yield ""
        yield from wrapped(_advice(reordering))


def _tables(history: History) -> Iterator[str]:
    rows = sorted(history.tally.locations.items())
    spans = _spans(history)
    charted = [days for _, figures in rows for days in figures.failures.values()]
    highest = max((max(_heights(days, spans)) for days in charted), default=0)
    width = max(len("LOCATION"), *(len(single_line(location)) for (_, location), _ in rows))

    def row(first: str, cells: Sequence[str]) -> str:
        figures = "".join(cell.rjust(10) for cell in cells)
        return f"  {single_line(first).ljust(width)}{figures}".rstrip()

    for machines, group in groupby(rows, key=lambda row: row[0][0]):
        yield ""
        yield from wrapped(machines.replace(",", ", "))
        yield row("LOCATION", _HEADER)
        for (_, location), figures in group:
            counts = figures.attempts, len(figures.times_to_ready), figures.failed
            times = ("" if t is None else format_duration(t) for t in (figures.median, figures.p95))
            yield row(location, [*(f"{count:,}" for count in counts), *times])
            for name, days in sorted(figures.failures.items(), key=lambda x: (-x[1].total(), x[0])):
                bars = (_BARS[math.ceil(8 * n / (highest or 1))] for n in _heights(days, spans))
                yield f"    {''.join(bars)}  {days.total():,} {name}"
    yield ""
    yield "MEDIAN and P95 are times to ready."
    if charted:
        each = "day" if len(spans[0]) == 1 else f"{len(spans[0])} days"
        yield from wrapped(
            f"Charts have a bar for each {each} from {_date(spans[0][0])} (UTC). "
            f"The tallest is {counted(highest, 'failure')}."
        )


def _spans(history: History) -> list[range]:
    """Return the days that each bar covers. A long period is cut to the days that have runs."""
    first, last = int(history.since // DAY), int(history.until // DAY)
    if last - first >= _MOST_BARS:
        first = min(int(history.tally.earliest // DAY), last)
    step = math.ceil((last - first + 1) / _MOST_BARS)
    return [range(day, day + step) for day in range(first, last + 1, step)]


def _heights(days: Counter[int], spans: Sequence[range]) -> list[int]:
    return [sum(count for day, count in days.items() if day in span) for span in spans]


def _advice(one: Reordering) -> str:
    better, worse, more = one.better, one.worse, len(one.profiles) - 3
    profiles = ", ".join(one.profiles[:3]) + f" and {more:,} more" * (more > 0)
    machines = one.need.machines + " and further pools" * bool(one.need.profile_with_pools)
    return (
        f"Put {better.location} before {worse.location} for {profiles} ({machines}): "
        f"it had no room in {better.failed:,} of {better.attempts:,} attempts, "
        f"and {worse.location} in {worse.failed:,} of {worse.attempts:,}."
    )


def _known(machines: str) -> str | None:
    return None if machines == UNKNOWN_MACHINES else machines


def _date(day: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(day * DAY))

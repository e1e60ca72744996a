"""Shows events: a live table on a terminal, and timestamped lines anywhere else."""

from __future__ import annotations

import os
import sys
import time
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from provisioner.cli.output import Stream
from provisioner.durations import format_duration
from provisioner.text import printable

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

    from provisioner.results import Event

_MAX_ROWS = 20
_STATE_STYLES = {
    "ready": "green",
    "failed": "red",
    "stockout": "yellow",
    "delete_pending": "yellow",
    "deleting": "dim",
}
_KIND_STYLES = {
    "warning": "yellow",
    "attempt_suspected": "yellow",
    "attempt_failed": "yellow",
    "attempt_won": "green",
    "ready": "bold green",
}


class _Row(NamedTuple):
    state: str
    since: float
    waiting_for: str = ""


class Progress:
    """Any thread may call it. All drawing happens in the stream's own thread."""

    def __init__(self, stream: Stream) -> None:
        terminal = sys.stderr is not None and sys.stderr.isatty()
        self._fancy = terminal and os.environ.get("TERM") != "dumb" and not os.environ.get("CI")
        self._stream = stream
        self._live: Live | None = None
        # By a cluster's name and location.
        self._rows: dict[tuple[str, str], _Row] = {}

    def show(self, event: Event) -> None:
        prefix = "warning: " if event.kind == "warning" else ""
        line = printable(f"{time.strftime('%H:%M:%S', time.localtime(event.time))} {prefix}{event}")
        if not self._fancy:
            self._stream.write(line)
        elif event.kind in ("cluster", "resource", "progress"):
            self._stream.run(partial(self._update_row, event))
        elif event.kind != "heartbeat":
            self._stream.run(partial(self._print, line, _KIND_STYLES.get(event.kind)))

    def close(self) -> None:
        """Give the terminal back. Later events are plain lines."""
        if self._fancy:
            self._fancy = False
            self._stream.run(lambda: self._live.stop() if self._live else None)

    def _print(self, line: str, style: str | None) -> None:
        self._display().console.print(line, style=style, markup=False, soft_wrap=True)

    def _update_row(self, event: Event) -> None:
        key = event.cluster or "", event.location or ""
        row = self._rows.get(key, _Row("running", time.monotonic()))
        if event.kind != "progress":
            row = _Row(event.state or row.state, time.monotonic())
        elif event.error_class == "stockout":
            row = row._replace(state="stockout")
        else:
            row = row._replace(waiting_for=event.message.partition(": ")[2])
        # A new dict, since rich's own thread reads the old one.
        rows = {**self._rows, key: row}
        # What is not a cluster has a row only while something is happening to it.
        over = ("gone", "running") if event.kind == "resource" else ("gone",)
        self._rows = {k: one for k, one in rows.items() if k != key or one.state not in over}
        self._display()

    def _display(self) -> Live:
        from rich.console import Console
        from rich.live import Live

        if self._live is None:
            console = Console(stderr=True, highlight=False, emoji=False)
            self._live = Live(
                console=console, get_renderable=self._table, transient=True, redirect_stdout=False
            )
            self._live.start()
        return self._live

    def _table(self) -> Table:
        from rich.table import Column, Table
        from rich.text import Text

        rows = list(self._rows.items())
        # Names and zones differ only at their ends, so only the last column may be cut short.
        table = Table(
            Column("CLUSTER", no_wrap=True),
            Column("LOCATION", overflow="fold"),
            Column("STATE", no_wrap=True),
            Column("FOR", no_wrap=True),
            Column("", ratio=1),
            box=None,
            show_header=bool(rows),
            expand=True,
            pad_edge=False,
        )
        for (name, location), row in rows[:_MAX_ROWS]:
            state = Text(row.state.replace("_", " "), _STATE_STYLES.get(row.state, "cyan"))
            waited = format_duration(int(time.monotonic() - row.since))
            note = Text(printable(row.waiting_for), no_wrap=True, overflow="ellipsis")
            table.add_row(name, location, state, waited, note)
        if len(rows) > _MAX_ROWS:
            table.add_row(f"and {len(rows) - _MAX_ROWS} more")
        return table

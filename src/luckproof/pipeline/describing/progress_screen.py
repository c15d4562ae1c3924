"""Statuses on a screen: a live table on a terminal, and plain lines anywhere else."""

import sys
import threading
from collections.abc import Callable, Sequence
from typing import Self, TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from luckproof.pipeline.runs.status import HEADINGS, EndpointStatus
from luckproof.records.tally import Tally

_REFRESH_S = 0.5
_PLAIN_LINES_EVERY_S = 30


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> Table:
    grid = Table(box=None, pad_edge=False)
    for position, heading in enumerate(headings):
        grid.add_column(heading, justify="left" if position < text_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*map(Text, row))  # Text, so that a server's brackets are never read as markup.
    return grid


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> None:
    Console(width=None if sys.stdout.isatty() else 200).print(_table(headings, rows, text_columns))


def show(statuses: Sequence[EndpointStatus], stream: TextIO) -> None:
    if stream.isatty():
        Console(file=stream).print(_panel(statuses))
    else:
        for status in statuses:
            print(status.line(), *status.notes(), sep="\n", file=stream)


def show_unfinished(statuses: Sequence[EndpointStatus]) -> None:
    print("\nThe run is not finished. Every reply so far is kept.", file=sys.stderr)
    show(statuses, sys.stderr)


class Watch(threading.Thread):
    """Shows progress while a run works, and stays out of the way otherwise."""

    def __init__(self, read: Callable[[], list[EndpointStatus]]) -> None:
        super().__init__(daemon=True)
        self._read = read
        self._ended = threading.Event()
        self.step = ""
        """What is being done, where that is not making calls."""

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self.join()

    def run(self) -> None:
        if sys.stderr.isatty():
            self._show_live()
        else:
            self._show_changes()

    def _show_changes(self) -> None:
        """Prints only the lines that have changed: a batch can stand still for a day, and fill the log."""
        shown: list[str] = []
        while not self._ended.wait(_PLAIN_LINES_EVERY_S):
            statuses = self._read()
            running = [status for status in statuses if status.state == "running"]
            notes = [note for status in running for note in status.notes()]
            lines = [_total(statuses).line(), *notes] if running else [self.step]
            for line in lines:
                if line and line not in shown:
                    print(line, file=sys.stderr)
            shown = lines

    def _show_live(self) -> None:
        with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live:
            while not self._ended.wait(_REFRESH_S):
                statuses = self._read()
                has_begun = any(status.state != "waiting" and status.tally.attempts for status in statuses)
                is_running = any(status.state == "running" for status in statuses)
                parts = [_panel(statuses)] if has_begun or is_running else []
                live.update(Group(*parts, Text(self.step, "dim")), refresh=True)


def _total(statuses: Sequence[EndpointStatus]) -> EndpointStatus:
    if len(statuses) == 1:
        return statuses[0]
    return EndpointStatus(
        "all endpoints",
        all(status.simulated for status in statuses),
        f"{sum(status.finished for status in statuses)} of {len(statuses)} done",
        sum(status.tally.answered if status.finished else status.planned for status in statuses),
        sum(status.calls_per_second for status in statuses),
        Tally.total(status.tally for status in statuses),
    )


def _panel(statuses: Sequence[EndpointStatus]) -> Group:
    notes = (Text(note, "yellow") for status in statuses for note in status.notes())
    rows = [*statuses, _total(statuses)] if len(statuses) > 1 else statuses
    return Group(_table(HEADINGS, [status.cells() for status in rows], text_columns=2), *notes)

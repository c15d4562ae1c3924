"""A table of plain text, which the page, Markdown and LaTeX each escape in their own way."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from luckproof.protocol.calls import Json
from luckproof.report.numbers import interval, verdict_of


@dataclass
class Table:
    name: str
    title: str
    header: list[str]
    caption: str = ""
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def figure(self, row: Json | None, as_rate: bool = False) -> str:
        """An estimate with its interval. Its note, which explains any gap, goes under the table."""
        if row is None:
            return "not planned"
        return interval(row, as_rate) + self.mark(row["note"])

    def with_verdicts(self, rows: Iterable[Json | None]) -> list[str]:
        """Two cells for each row: its figure and its verdict."""
        return [cell for row in rows for cell in (self.figure(row), verdict_of(row) if row else "")]

    def mark(self, note: str | None) -> str:
        if not note:
            return ""
        if note not in self.notes:
            self.notes.append(note)
        return f" (note {self.notes.index(note) + 1})"

    @property
    def footnotes(self) -> list[str]:
        return [f"Note {number}. {note}" for number, note in enumerate(self.notes, 1)]

    def without_empty_columns(self) -> "Table":
        keep = [n for n in range(len(self.header)) if any(row[n] for row in self.rows)]
        rows = [[row[n] for n in keep] for row in self.rows]
        return Table(self.name, self.title, [self.header[n] for n in keep], self.caption, rows, self.notes)

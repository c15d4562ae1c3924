"""How numbers and lines are written, so that the terminal, the page and the paper agree."""

from collections.abc import Iterable

from luckproof.analysis.notes import Reason, reasons_of
from luckproof.protocol.calls import Json

VISIBLE = 0.0005
"""The smallest value that shows in three decimals."""
_SINGLE_QUOTES = str.maketrans('“”"', "‘’'")


def signed(value: float) -> str:
    # A limit of +0.0003 decides a verdict, so it must not read as +0.000.
    if 0 < abs(value) < 0.00005:
        return f"{value:+.1e}"
    digits = 4 if 0 < abs(value) < VISIBLE else 3
    return f"{value:+.{digits}f}" if value else "0.000"


def amount(value: float) -> str:
    """A number to three decimals like an estimate, where those are neither too many nor too few."""
    if abs(value) >= 100:
        return f"{value:,.1f}"
    return f"{value:.3g}" if abs(value) < 0.01 else f"{value:.3f}"


def percent(value: float) -> str:
    return f"{100 * value:.{2 if 0 < value < VISIBLE else 1}f}%"


def interval(row: Json, as_rate: bool = False) -> str:
    write = percent if as_rate else signed
    if row["estimate"] is None:
        return "unavailable" if reasons_of(row) == [Reason.NOT_ASKED] else "no estimate"
    if row.get("low") is None or row.get("high") is None:
        return write(row["estimate"]) + (" (no interval)" if "n" in row else "")
    return f"{write(row['estimate'])} [{write(row['low'])}, {write(row['high'])}]"


def verdict_of(row: Json) -> str:
    return (row["verdict"] or "") + (", fragile" if row.get("fragile") else "")


def quote(text: str) -> str:
    """The authors' words in quotation marks. No mark inside them can end the quotation."""
    return f"“{text.translate(_SINGLE_QUOTES)}”"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(*texts: str | None) -> str:
    """Joins the texts that are not empty, with a space between them."""
    return " ".join(filter(None, texts))


def paragraphs(parts: Iterable[Iterable[str]]) -> list[str]:
    """The lines that are not empty, for the terminal, with an empty one between the parts."""
    lines: list[str] = []
    for part in parts:
        if filled := list(filter(None, part)):
            lines += [*filled, ""]
    return lines[:-1]

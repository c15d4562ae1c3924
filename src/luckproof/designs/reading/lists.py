"""Several values as one answer: in a row, or one under another. A list is read whole or not at all."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from luckproof.designs.reading.plain import Options, plain
from luckproof.designs.reading.readings import Reading
from luckproof.designs.reading.values import EXPLAINS, read_value

_MARKER = re.compile(r"(\s*)(?:\**(\d{1,3})[.)]\**|([-*•+])) +")
_NOTHING = re.compile(r"(?:none(?: of (?:them|these|the above))?|\[ ?\])(?!\w)", re.IGNORECASE)
_BEFORE_AN_ITEM = re.compile(r"(?:(?:option|choice) )?(?P<bracket>[(\[])?", re.IGNORECASE)
_ASIDE = re.compile(r" \([^()]*\)")
_BETWEEN = re.compile(r" ?(?:[,;]|-?>|→|≻) ?(?:and )?(?:then )?| (?:and |& )?(?:then )?", re.IGNORECASE)
_ENDS = re.compile(r"$|[\])]|[.!](?: |$)|(?: -|,)? (?:because|since)\b| - ", re.IGNORECASE)
_BACKWARDS = re.compile(
    r"\b(?:(?:worst|least|lowest|last)(?: \w+)? (?:to|first)|reversed?|tied?)\b", re.IGNORECASE
)
_TEXT_ITEM = r"""\s*+(?:and )?("[^"]*"|“[^”]*”|'[^']*'|(?:\([^()]*\)|[^()"“,])++)\s*(?:,|$)"""
_IS_PROSE = re.compile(r"[a-z]{3}[.!?] |\b(?:because|since|or|etc)\b| > |\.\.\.|…|\?$")


@dataclass(frozen=True)
class Several:
    options: Options
    every: Sequence[Any] = ()
    """What a ranking must hold, once each."""

    def at_start(self, text: str) -> tuple[Any, str] | None:
        found = self._column(text) if "\n" in text else self._row(text)
        return found if found and self.allows(found[0]) else None

    def is_changed_by(self, value: Any, remark: str) -> bool:
        return bool(_BACKWARDS.search(remark))

    def allows(self, values: list[Any]) -> bool:
        return not self.every or (len(values) == len(self.every) and set(values) == set(self.every))

    def _column(self, text: str) -> tuple[list[Any], str] | None:
        values = [read_value(item, [], self.options, "answer").value for item in _items_of_a_column(text)]
        return (values, "") if values and None not in values else None

    def _row(self, text: str) -> tuple[list[Any], str] | None:
        values: list[Any] = []
        rest = ahead = re.sub(r"(?<=\d),(?=\d{1,2}\b)", ", ", text.removeprefix("- "))
        while item := self._item(ahead, len(values) + 1):
            values.append(item[0])
            rest = item[1]
            if not (between := _BETWEEN.match(rest)):
                break
            ahead = rest[between.end() :]
        if not values:
            return ([], text[nothing.end() :]) if (nothing := _NOTHING.match(text)) else None
        is_whole = _ENDS.match(rest) and not self._names_more(rest, values)
        return (values, rest) if is_whole else None

    def _item(self, text: str, place: int) -> tuple[Any, str] | None:
        for start in (re.sub(rf"^{place}[.):] ", "", text), text):
            if not (found := self.options.at_start(start) or self._announced(start)):
                continue
            if not (aside := _ASIDE.match(found[1])):
                return found
            with_aside = read_value(start.removesuffix(found[1]) + aside[0], [], self.options, "answer")
            if with_aside.value is not None and not _BACKWARDS.search(aside[0]):
                return found[0], found[1][aside.end() :]
        return None

    def _announced(self, text: str) -> tuple[Any, str] | None:
        before = _BEFORE_AN_ITEM.match(text)
        if not before or not (found := self.options.at_start(text[before.end() :])):
            return None
        if before["bracket"]:
            return (found[0], found[1][1:]) if found[1].startswith((")", "]")) else None
        return found

    def _names_more(self, rest: str, values: list[Any]) -> bool:
        unexplained = EXPLAINS.split(rest, maxsplit=1)[0]
        starts = (word.start() for word in re.finditer(r"(?<!\w)(?!a )\w", unexplained))
        named = (self.options.at_start(unexplained[start : start + 200]) for start in starts)
        return any(found and found[0] not in values for found in named)


def with_columns_joined(pairs: list[tuple[str, str]], label: re.Pattern[str] | None) -> list[tuple[str, str]]:
    """Lines, plain and as written. Each numbered or bulleted list becomes one, with its line breaks."""
    joined: list[tuple[str, str]] = []
    first: re.Match[str] | None = None
    start = 0
    for line, written in pairs:
        marker = _MARKER.match(written)
        if label and label.search(line):
            first = marker = None
        elif first and written[: len(first[1]) + 2].isspace():
            continue  # Indented under an item, it is that item's reason.
        if marker and marker[3]:
            line = "- " + plain(written[marker.end() :])
        joined.append((line, written))
        if marker and first and marker[3] == first[3] and marker[2] != "1":
            # Prose between two items is taken in, and so spoils the list, which would else be cut short.
            lines, as_written = zip(*joined[start:], strict=True)
            joined[start:] = [("\n".join(lines), "\n".join(as_written))]
        elif marker:
            first, start = marker, len(joined) - 1
        elif line.endswith(":"):
            first = None
    return joined


def split_texts(text: str) -> Reading:
    """A list of any texts. With no options to go by, only its punctuation tells where an item ends."""
    text = text.strip()
    if _NOTHING.fullmatch(plain(text).rstrip(".")):
        return Reading([])
    if "\n" in text or (_MARKER.match(text) and not re.search(r"\s2[.)] ", text)):
        items = _items_of_a_column(text)
    else:
        items = _items_of_a_row(text)
    return Reading(items) if items and all(items) else Reading(None, "unclear")


def _items_of_a_column(text: str) -> list[str]:
    """The items of a list, one on each line. Empty unless every line is one, and numbers count up from 1."""
    markers = [_MARKER.match(line) for line in text.split("\n")]
    items = [
        plain(marker.string[marker.end() :])
        for place, marker in enumerate(markers, 1)
        if marker and int(marker[2] or place) == place
    ]
    return items if len(items) == len(markers) else []


def _items_of_a_row(text: str) -> list[str]:
    try:
        if isinstance(items := json.loads(text), list):
            return [] if any(isinstance(i, list | dict | None) for i in items) else list(map(as_text, items))
    except (ValueError, RecursionError):
        pass
    text = re.sub(r"^\[(.*)\]$", r"\1", text.removesuffix("."))
    mark = ";" if ";" in text else ","
    pattern = re.compile(_TEXT_ITEM.replace(",", mark))
    items, at = [], 0
    while item := pattern.match(text, at):
        items.append(item[1])
        at = item.end()
    unquoted = [item for item in items if item[0] not in "\"“'"]
    is_unclear = (
        at < len(text)
        or text.endswith(mark)
        or any(_IS_PROSE.search(item) or _MARKER.match(item) for item in unquoted)
        or (mark == "," and re.search(r"\d,\d{3}\b", text))
        or (unquoted[-1:] == items[-1:] and " and " in "".join(items[-1:]))
    )
    return [] if is_unclear else [plain(item) for item in items]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

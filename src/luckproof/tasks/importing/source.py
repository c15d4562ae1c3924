"""What every reader gives, and what the user says about its columns."""

import hashlib
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import takewhile
from typing import NamedTuple

from luckproof.errors import InputError
from luckproof.protocol.calls import Json
from luckproof.protocol.text import one_line
from luckproof.protocol.validation import did_you_mean
from luckproof.report.numbers import counted

EMPTY, NOT_A_NUMBER, ERROR = "empty", "not_a_number", "error"
_LONGEST_LABEL = 80
_TRUTH = {"true": 1.0, "false": 0.0}
_NOTHING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"}
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?")
_STARTS_AS_A_NUMBER = re.compile(r"[-+−–(<>~=$€£' ]*[.,]?\d")
_WHOLE = re.compile(r"-?[0-9]+\.0")

FILE, ROW = "file", "row"
"""Columns that every source gets, unless it has its own: the file's name, and the row's place in it."""
ITEMS = "items"
"""A column of a tool's runs, which names each run's set of items after its task."""
PLAIN_TABLE = (
    "Results of any other kind can be converted to a plain table, with one row for each result:\n"
    "    item,arm,score\n    q1,before,0\n    q1,after,1\n"
    "That is read with --world item --factor arm --measure score."
)

Wanted = Mapping[str, bool]
"""The columns that are needed, and for each whether it is read as a number."""


class NoNumber(Exception):
    """A cell holds no number, so its answer is missing. The argument is the cause."""


def text_of(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else str(cell)


def label_of(cell: object) -> str:
    """The name of a world, a level or a model. A spreadsheet's TRUE and pandas's 3.0 are true and 3."""
    text = unicodedata.normalize("NFC", text_of(cell)).strip()
    if text.lower() in _TRUTH:
        return text.lower()
    if _WHOLE.fullmatch(text):
        return text[:-2]
    if len(text) <= _LONGEST_LABEL and text.isprintable():
        return text
    # A whole prompt may serve as a name. The hash keeps apart those that start alike.
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
    return f"{one_line(text)[: _LONGEST_LABEL - 30]}… {digest[:12]}"


def told_apart(texts: Sequence[str]) -> list[str]:
    """A name for each of several long texts: the words at which it departs from those most like it."""
    words = [text.split() for text in texts]
    shared_end = _shared_start(*(one[::-1] for one in words))
    names = []
    for one in words:
        start = max((_shared_start(one, other) for other in words if other is not one), default=0)
        part = one[start : len(one) - shared_end]
        if not part:  # The others only add to it.
            names.append(f"… {' '.join(one[max(start - 3, 0) : start + 3])[:_LONGEST_LABEL]} (nothing added)")
            continue
        said = " ".join(part)
        is_cut = shared_end or len(said) > _LONGEST_LABEL - 20
        names.append(f"{'… ' if start else ''}{said[: _LONGEST_LABEL - 20]}{' …' if is_cut else ''}")
    return [
        one_line(name) if names.count(name) == 1 else f"{one_line(name)} ({number})"
        for number, name in enumerate(names, 1)
    ]


def _shared_start(*texts: Sequence[str]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*texts, strict=False))))


def number_of(cell: object) -> float:
    """A cell's number. Raises NoNumber if it has none, and ValueError on a spelling such as 0,5 or 85%."""
    if not isinstance(cell, int | float | Decimal):
        text = text_of(cell).strip().lower()
        if text in _TRUTH:
            return _TRUTH[text]
        if not _DECIMAL.fullmatch(text):
            if _STARTS_AS_A_NUMBER.match(text):
                raise ValueError(text)
            raise NoNumber(EMPTY if text in _NOTHING else NOT_A_NUMBER)
        cell = text
    value = float(Decimal(cell) if isinstance(cell, int) else cell)  # A huge integer gives infinity so.
    if not math.isfinite(value):
        raise NoNumber(EMPTY if math.isnan(value) else NOT_A_NUMBER)
    return value


def in_rows(counts: Mapping[str, int]) -> list[str]:
    """Each text with the number of rows that have it, the commonest first."""
    return [f"“{text}” in {counted(count, 'row')}" for text, count in Counter(counts).most_common()]


def require_columns(flag: str, named: Iterable[str], columns: Collection[str]) -> None:
    for column in named:
        if column not in columns:
            raise InputError(f"`{column}` is no column.", flag, did_you_mean(column, columns))


class Row(NamedTuple):
    line: int
    """The row's line in a text file, and otherwise its number."""
    cells: Json
    fault: str | None = None
    """Why the row has no result, if the tool says so. An error's words are in the cell `error`."""


@dataclass(frozen=True)
class Source:
    name: str
    columns: Sequence[str]
    rows: Callable[[Wanted], Iterator[Row]]
    skipped: set[str] = field(default_factory=set)
    """Sentences on what is no row, such as a cut last line. Reading the rows adds to them."""


@dataclass(frozen=True)
class Roles:
    world: Sequence[str] = ()
    factors: Sequence[str] = ()
    measures: Sequence[str] = ()
    endpoint: str | None = None
    cluster: str | None = None
    of_worlds: Sequence[str] = ()
    """Columns by which the plan splits the worlds."""
    where: Sequence[str] = ()
    """Expressions that a row must meet."""
    accepted: Sequence[str] = ()
    """The names of what may differ besides the factor."""
    is_wide: bool = False
    counts_errors: bool = False

    @property
    def columns(self) -> list[str]:
        """The columns that say which item, condition, endpoint and cluster a row belongs to."""
        named = [*self.world, *self.factors, *self.of_worlds, self.endpoint, self.cluster]
        return list(dict.fromkeys(column for column in named if column))

    def accepts(self, name: str) -> bool:
        """Whether the user accepted this name. `limits.time` is accepted by either of its parts too."""
        return any(f".{given}." in f".{name}." for given in self.accepted)


@dataclass
class Reading:
    """The rows that were found, and what the user is to be told of them. Each step adds to that."""

    kind: str
    """The kind of source in words, such as "Inspect's logs"."""
    sources: list[Source]
    roles: Roles
    is_table: bool = True
    """Whether the rows come from plain tables, and not from a tool's runs."""
    files: Sequence[Json] = ()
    """The name, size and hash of each file that was read."""
    summaries: Sequence[str] = ()
    """The files that hold no rows, but a run's settings and means."""
    left_out: dict[str, str] = field(default_factory=dict)
    """For each file that does not count, a sentence that names it and the reason."""
    scores: Sequence[str] = ()
    """The columns that a tool calls scores. Between 0 and 1 they are shares, where a cost is not."""
    settings: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The columns that say how a row was made, each with the wider settings that it changes with."""
    weighs_tasks_equally: bool = False
    choices: list[str] = field(default_factory=list)
    """Sentences on what was chosen for the user. This and what follows go into `import_folder.About`."""
    doubts: list[str] = field(default_factory=list)
    account: list[str] = field(default_factory=list)
    unstored: Counter[str] = field(default_factory=Counter)

    @property
    def columns(self) -> list[str]:
        given = [column for source in self.sources for column in source.columns]
        return list(dict.fromkeys([*given, FILE, ROW]))


def all_failed(causes: Counter[str]) -> InputError:
    each = "; ".join(f"“{cause}” in {count:,}" for cause, count in causes.most_common(3))
    way_out = "Mend that cause, and run them again."
    return InputError(f"All {causes.total():,} calls failed: {each}.", way_out=way_out)


def cause_of(error: object) -> str:
    """The start of an error's words, without anything as long as a key or a request's id."""
    return re.sub(r"[\w*-]*\d[\w*-]{15,}", "…", " ".join(text_of(error)[:300].split()))[:100]


def flattened(value: Json, prefix: str = "") -> Json:
    """Flattens nested objects: `{"scores": {"f1": 1}}` gets the column `scores.f1`."""
    flat: Json = {}
    for key, item in value.items():
        if isinstance(item, dict):
            flat |= flattened(item, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = item
    return flat

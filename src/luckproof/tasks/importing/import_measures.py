"""A row's values: its measures, the marks of a failed call that void them, and labels that correct them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
from jinja2 import nodes

from luckproof.designs.script import LANGUAGE
from luckproof.errors import InputError, Place
from luckproof.protocol.calls import Json
from luckproof.protocol.text import some
from luckproof.tasks.importing import import_folder
from luckproof.tasks.importing.conditions import TRUTHS
from luckproof.tasks.importing.source import (
    EMPTY,
    NOT_A_NUMBER,
    NoNumber,
    Source,
    cause_of,
    in_rows,
    label_of,
    number_of,
    require_columns,
    text_of,
)

NUMBER, TEXT, EITHER = "number", "text", "either"
"""How a column is read. A CSV does not say, so it follows from what the expression does with it."""
_NAMED = re.compile(r"([A-Za-z]\w*)\s*=(?!=)(.+)", re.DOTALL)
_GIVE_TEXT = {"capitalize", "lower", "string", "title", "trim", "upper"}
_TAKE_TEXT = {*_GIVE_TEXT, "count", "first", "last", "length", "words"}
_MOST_WORDS = 1000
_QUOTED = re.compile(r"`([^`]+)`")
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
"""A character of a script without spaces: Thai, Lao, Tibetan, Burmese, Khmer, Japanese or Chinese."""

_ERROR_TEXT = re.compile(
    r"[\s\[<(_*]*((api|http|request|connection|rate.?limit|timeout|server|internal|bad|parse|judge|openai)"
    r"[\w .]{0,20}?)?"
    r"(error|exception|timeout)([\s\]>)_*.!]*$|\s*[:\]>(]| code| \d{3}\b| -)|Traceback \(most",
    re.IGNORECASE,
)
"""What a script writes in place of a reply."""
_ON_A_SCALE = re.compile(
    r"(?<![a-z])(score|rating|grade|likert|stars|acc|accuracy|percent|pct)s?(?![a-z])", re.I
)
_AMOUNT = re.compile(
    r"(?i:(cost|price|usd|latenc(y|ie)|duration|elapsed|time|second|token|loss)(e?s)?)(?![a-z])"
)
"""The name of a cost, a time or the like. It ends a word, as in `runtime` and not in `sentiment`."""
_TOPS_OF_SCALES = (1, 5, 10, 100)

REPLY = re.compile(
    r"((model|llm|raw|actual|final)[._ ]?)?(reply|response|output|completion|answer|prediction|generation)"
    r"([._ ]?text)?",
    re.IGNORECASE,
)
_OF_A_CALL = (
    r"(?i)((api|call|request|http|llm|model|judge|grader|eval|parse|generation|run|response|result|exit"
    r"|has|had|is)[._ ]?)?"
)
_ERROR = re.compile(_OF_A_CALL + r"(error|err|exception|traceback)([._ ]?(message|msg|text))?")
_STATUS = re.compile(
    _OF_A_CALL + r"(status([._ ]?code)?|(finish|stop)[._ ]?reason|errors|error[._ ]?(type|code))"
)
_NO_ERROR = {"", "false", "no", "0", "none", "null", "nan", "na", "n/a", "-", "[]", "{}", "ok"}
_FAILED = re.compile(
    r"(?i)(?<![a-z])(?<!no.)(error|errored|exception|time_?out|timed.out|rate.?limit|crashed)|^[45]\d\d$"
)
_ENDED_WELL = re.compile(
    r"(?i)ok|success(ful)?|succeeded|completed?|done|finished|200|stop|stop_sequence|end_turn|eos|length|max_tokens"
    r"|tool_calls|tool_use"
)
_GRADE = re.compile(r"(?i)pass(ed)?|fail(ed)?|(in)?correct|wrong|(un)?(re)?solved")

_LABEL, _BY = "label", "by"
_UNEVEN_LABELS = 1.25


class Formula:
    """An expression over a row's cells. A column whose name has spaces or signs stands in `backticks`."""

    def __init__(self, text: str, flag: str, columns: Collection[str]) -> None:
        quoted = {f"quoted_{n}": name for n, name in enumerate(dict.fromkeys(_QUOTED.findall(text)))}
        for variable, name in quoted.items():
            text = text.replace(f"`{name}`", variable)
        compiled = LANGUAGE.implementations[LANGUAGE.newest].expression
        try:
            self.expression = compiled(text, flag, {*quoted, *(c.partition(".")[0] for c in columns)})
        except InputError as error:
            if odd := [column for column in columns if column in text and _written(column) != column]:
                problem = error.problems[0]
                way_out = f"{problem.way_out} Put such a name in backticks, as in `{odd[0]}`.".strip()
                raise InputError.of([replace(problem, way_out=way_out)]) from None
            raise
        self.reads: dict[str, str] = {}
        self._paths: dict[str, list[str]] = {}
        for variable, kind in _columns_read(self.expression.root, NUMBER):
            column = quoted.get(variable, variable)
            require_columns(flag, [column], columns)
            self.reads[column] = kind if self.reads.get(column, kind) == kind else EITHER
            self._paths[variable] = [column, *variable.split(".")]
        self.counts_words = any(node.name == "words" for node in self.expression.tree.find_all(nodes.Filter))

    def __call__(self, values: Json) -> Any:
        variables: Json = {}
        for column, *parents, last in self._paths.values():
            place = variables
            for parent in parents:
                place = place.setdefault(parent, {})
            place[last] = values[column]
        return self.expression(variables)

    def holds(self, cells: Json) -> bool:
        """Whether a row meets the formula. An empty cell is an empty text, and fails as a number."""
        values = {column: _as_it_is(cells.get(column), kind) for column, kind in self.reads.items()}
        try:
            return bool(self(values))
        except InputError:
            if any(kind != TEXT and isinstance(values[column], str) for column, kind in self.reads.items()):
                return False
            raise


def _written(column: str) -> str:
    """The column's name as an expression needs it."""
    return column if re.fullmatch(r"[\w.]+", column) else f"`{column}`"


def _as_it_is(cell: object, kind: str) -> Any:
    if isinstance(cell, list):
        return cell
    try:
        return text_of(cell).strip() if kind == TEXT else number_of(cell)
    except NoNumber as missing:
        return "" if missing.args[0] == EMPTY else text_of(cell).strip()
    except ValueError:
        if kind == NUMBER:
            cause = f"`{label_of(cell)}` is no plain number, and could be misread."
            raise InputError(cause, "--where") from None
        return text_of(cell).strip()


class Measure:
    """One --measure: a column or an expression, perhaps after `NAME=`."""

    def __init__(self, given: str, columns: Collection[str]) -> None:
        named = None if given in columns else _NAMED.fullmatch(given)
        self.text = named[2].strip() if named else given
        self.words = Counter[str]()
        """How often each word stood where a number was expected."""
        self._formula, self.reads, self.is_count = None, {self.text: NUMBER}, False
        if re.fullmatch(r"[\w .]+", self.text) and not re.search(r"\b(not|and|or|if|in|is)\b", self.text):
            require_columns("--measure", [self.text], columns)
        elif self.text not in columns:
            self._formula = Formula(self.text, "--measure", columns)
            root, self.reads = self._formula.expression.root, self._formula.reads
            self.is_count = isinstance(root, nodes.Filter) and root.name in ("words", "length", "count")
        self.text_columns = [column for column, kind in self.reads.items() if kind != NUMBER]
        self.label = named[1] if named else self.text
        self.name = re.sub(r"[^A-Za-z0-9_.-]+", "_", self.label).strip("_.-")[:40] or "measure"

    def value(self, cells: Json) -> float:
        """A row's value. Raises NoNumber where a cell is missing, or the arithmetic has no result."""
        if self._formula is None:
            return self._number(self.text, cells.get(self.text))
        values = {column: self._read(column, cells.get(column), kind) for column, kind in self.reads.items()}
        try:
            value = self._formula(values)
        except InputError as error:
            if isinstance(error.__cause__, ArithmeticError):
                raise NoNumber(NOT_A_NUMBER) from None
            raise
        if value is not None and not isinstance(value, int | float):
            raise InputError(
                f"it gives {value!r:.60}, and must give a number, or true or false.", "--measure"
            )
        return number_of(value)

    def described(self, values: np.ndarray, is_score: bool, arms: Collection[str]) -> Json:
        """Its entry in the design. `is_score` says that a tool calls it one. `arms` are those of --wide."""
        found = values[~np.isnan(values)]
        if not len(found):
            cause, way_out = f"`{self.text}` is a number in no row.", ""
            if words := [word for word, _ in self.words.most_common() if not _ERROR_TEXT.match(word)]:
                cause += f" It holds {some(words)}."
                test = f"{_written(next(iter(self.reads)))} == {words[0]!r}"
                way_out = f'To count one of these, write it as a test, such as --measure "{test}".'
            raise InputError(cause, "--measure", way_out)
        is_binary = bool(np.isin(found, (0, 1)).all()) and not self.is_count
        limits = [0, 1] if is_binary else self._scale(found, is_score, " ".join(arms) or self.text)
        return {"label": self.label, "value": self.text, "range": limits, "binary": is_binary}

    def _scale(self, found: np.ndarray, is_score: bool, names: str) -> list[int | None]:
        """The range that the values are taken to have, such as 0 to 5, with None for an open end.

        Without its ends, a steady small gain would hide that a few other items can lose everything.
        """
        if self.is_count or found.min() < 0 or (_AMOUNT.search(names) and not is_score):
            return [None, None]
        tops = _TOPS_OF_SCALES if is_score or _ON_A_SCALE.search(names) else [1]
        return next(([0, top] for top in tops if found.max() <= top), [None, None])

    def _read(self, column: str, cell: object, kind: str) -> Any:
        if isinstance(cell, list):
            return cell
        if kind == NUMBER:
            return self._number(column, cell)
        text = text_of(cell)
        if not text.strip():
            raise NoNumber(EMPTY)
        if self._formula and self._formula.counts_words and 4 * len(_UNSPACED.findall(text)) > len(text):
            raise InputError(
                f"`{column}` is in a script without spaces between its words, so `words` cannot count them.",
                way_out=f'Count its characters, with --measure "{column}|length".',
            )
        try:
            return number_of(cell) if kind == EITHER else text
        except (NoNumber, ValueError):
            return text.strip()

    def _number(self, column: str, cell: object) -> float:
        try:
            return number_of(cell)
        except NoNumber as missing:
            if missing.args[0] == NOT_A_NUMBER and len(self.words) < _MOST_WORDS:
                self.words[label_of(cell)] += 1
            raise
        except ValueError:
            raise InputError(
                f"`{label_of(cell)}` in the column `{column}` is no plain number, and could be misread.",
                way_out="Write numbers as 1234.5, with no unit, decimal comma or mark between thousands.",
            ) from None


def _columns_read(node: nodes.Node, kind: str) -> Iterator[tuple[str, str]]:
    """Each column in an expression, with how it is read. `kind` holds if the node itself is a column."""
    if column := _column(node):
        yield column, kind
        return
    children, kind = list(node.iter_child_nodes()), NUMBER
    if isinstance(node, nodes.Compare):
        children = [node.expr, *(operand.expr for operand in node.ops)]
        if any(map(_is_text, children)) or any("in" in o.op and _column(o.expr) for o in node.ops):
            kind = TEXT
        elif all(map(_column, children)) and all(operand.op in ("eq", "ne") for operand in node.ops):
            kind = EITHER
    elif isinstance(node, nodes.Getitem | nodes.Concat) or getattr(node, "name", None) in _TAKE_TEXT:
        kind = TEXT
    for child in children:
        yield from _columns_read(child, kind)


def _column(node: nodes.Node) -> str | None:
    if isinstance(node, nodes.Getattr):
        parent = _column(node.node)
        return parent and f"{parent}.{node.attr}"
    return node.name if isinstance(node, nodes.Name) else None


def _is_text(node: nodes.Node) -> bool:
    if isinstance(node, nodes.List | nodes.Tuple):
        return any(map(_is_text, node.items))
    if isinstance(node, nodes.Filter):
        return node.name in _GIVE_TEXT
    return isinstance(node, nodes.Getitem | nodes.Concat) or isinstance(getattr(node, "value", None), str)


class Failures:
    """Reads the marks of a failed call. A mark that could mean a result as well is refused."""

    def __init__(self, columns: Collection[str], measures: Sequence[Measure]) -> None:
        self._errors = list(filter(_ERROR.fullmatch, columns))
        self._statuses = list(filter(_STATUS.fullmatch, columns))
        measured = [column for measure in measures for column in measure.text_columns]
        self._replies = list(dict.fromkeys([*filter(REPLY.fullmatch, columns), *measured]))
        self._sought = {word for m in measures for word in re.findall("['\"](.*?)['\"]", m.text.lower())}
        self.columns = [*self._errors, *self._statuses, *self._replies]
        self._seen = {column: Counter[str]() for column in (*self._errors, *self._statuses)}
        graded = [c for m in measures if any(map(REPLY.fullmatch, m.text_columns)) for c in m.text_columns]
        self.truths = [column for column in graded if column.lower() in (*TRUTHS, _LABEL)]
        """The columns of right answers with which a measure compares a reply."""

    def see_truths(self, rows: Iterable[Json]) -> None:
        """Notes the right answers that are one word such as `error`. A reply of that word is no failure."""
        truths = (text_of(cells.get(column)).strip().lower() for cells in rows for column in self.truths)
        self._sought.update(truth for truth in truths if truth.isalpha() and _ERROR_TEXT.match(truth))

    def cause(self, cells: Json) -> str | None:
        for column in self._errors:
            text = label_of(cells.get(column))
            if text.lower() not in _NO_ERROR and not re.fullmatch(r"[-\d.e]+", text):
                return column if text.lower() in ("true", "yes") else cause_of(cells[column])
        for column in self._statuses:
            text = label_of(cells.get(column))
            if _FAILED.search(re.sub("(?<=[a-zI])(?=E[a-z])", " ", text)):  # As in `RateLimit Error`.
                return cause_of(text)
        for reply in map(cells.get, self._replies):
            is_error = isinstance(reply, str) and _ERROR_TEXT.match(reply)
            if is_error and str(reply).strip().lower() not in self._sought:
                return cause_of(reply)
        return None

    def see_result(self, cells: Json) -> None:
        for column, seen in self._seen.items():
            if len(seen) < _MOST_WORDS:
                seen[label_of(cells.get(column))] += 1

    def require_known(self, settled: Collection[str]) -> None:
        for column, seen in self._seen.items():
            marks = [mark for mark in seen if mark.lower() not in _NO_ERROR]
            is_known = all(map(_ENDED_WELL.fullmatch, marks)) or all(map(_GRADE.fullmatch, marks))
            if len(seen) > 1 and not is_known and column not in settled:
                usual = next((m for m in seen if m not in marks or _ENDED_WELL.fullmatch(m)), marks[0])
                raise InputError(
                    f"The column `{column}` is {some(in_rows(seen))}, and all of those have a score. Some "
                    "may be no results.",
                    way_out=f'Keep those that are, as in --where "{column} == {usual!r}", or count them all '
                    f"with --accept {column}.",
                )


class GivenLabels:
    """The table of --labels. Each of its rows must fit one row of the results."""

    def __init__(self, source: Source, measure: Measure, columns: Collection[str]) -> None:
        self._name, self._measure, self.skipped = source.name, measure, source.skipped
        if len(measure.reads) != 1:
            cause = f"a label stands in for one column, and `{measure.text}` reads several."
            raise InputError(cause, "--labels")
        (judged,) = measure.reads
        label = _LABEL if _LABEL in source.columns else judged
        self.columns = [
            name for name in source.columns if name in columns and name not in (label, judged, _BY)
        ]
        if label not in source.columns or not self.columns:
            raise InputError(
                f"it needs a column `{_LABEL}`, and those columns of the results that together name one row. "
                f"It has: {some(source.columns, 20)}.",
                source.name,
            )
        self._given: dict[tuple[str, ...], dict[str, float | None]] = {}
        self._unmatched: dict[tuple[str, ...], int] = {}
        self._by_row: dict[int, dict[str, float]] = {}
        for row in source.rows(dict.fromkeys([*self.columns, _BY], False) | {label: True}):
            key, by, where = self._key(row.cells), label_of(row.cells.get(_BY)), Place(source.name, row.line)
            if by in self._given.setdefault(key, {}):
                way_out = f"If two people labelled it, name them in a column `{_BY}`."
                raise InputError(f"this row is labelled in line {self._unmatched[key]} too.", where, way_out)
            self._given[key][by] = self._value(judged, row.cells.get(label), where)
            self._unmatched.setdefault(key, row.line)
        self.labellers = list(dict.fromkeys(by for given in self._given.values() for by in given))

    def match(self, row: int, cells: Json) -> None:
        """Gives this row of the results its labels, if it was chosen for any."""
        if (key := self._key(cells)) not in self._given:
            return
        if self._unmatched.pop(key, None) is None:
            way_out = f"Add the column that tells them apart to {self._name}."
            raise InputError(f"the label for {', '.join(key)} fits more than one row.", way_out=way_out)
        self._by_row[row] = {by: value for by, value in self._given[key].items() if value is not None}

    def stored_columns(self, groups: np.ndarray, measure: Json) -> Json:
        """The labels of every row. `groups` has each row's group of items."""
        if lines := [str(line) for line in self._unmatched.values()]:
            cause = f"no row of the results has the {', '.join(self.columns)} of line {some(lines)}."
            raise InputError(cause, self._name)
        # The correction gives every label of a cell one weight, whatever group its item is in.
        shares = np.bincount(groups[list(self._by_row)], minlength=groups.max() + 1) / np.bincount(groups)
        if shares.max() > _UNEVEN_LABELS * shares.min():
            cause = f"they cover {shares.min():.0%} of one group of items and {shares.max():.0%} of another."
            raise InputError(cause, "--labels", "Label the same share of each.")
        means = {row: fmean(labels.values()) for row, labels in self._by_row.items() if labels}
        if not means:
            raise InputError("every label is empty.", "--labels")
        least, most = min(means.values()), max(means.values())
        if measure["range"] == [0, 1] and (least < 0 or most > 1):
            cause = f"they run from {least:g} to {most:g}, and `{measure['value']}` from 0 to 1."
            raise InputError(cause, "--labels", "Give them on the judge's scale.")
        rows = range(len(groups))
        each = (list(self._by_row.get(row, {}).items()) for row in rows)
        return {
            import_folder.IS_CHOSEN: pa.array(row in self._by_row for row in rows),
            import_folder.LABEL: pa.array(map(means.get, rows), pa.float64()),
            import_folder.EACH_LABEL: pa.array(each, pa.map_(pa.string(), pa.float64())),
        }

    def _key(self, cells: Json) -> tuple[str, ...]:
        return tuple(label_of(cells.get(column)) for column in self.columns)

    def _value(self, judged: str, label: object, where: Place) -> float | None:
        try:
            return self._measure.value({judged: label})
        except NoNumber as missing:
            if missing.args[0] == EMPTY:
                return None
            raise InputError(
                f"`{label_of(label)}` is no number.", where, "Leave a skipped label empty."
            ) from None
        except InputError as error:
            raise error.prefixed(where) from None

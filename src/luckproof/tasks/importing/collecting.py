"""From the sources' rows to the one table that is stored and analysed. It keeps names and numbers only."""

import math
import re
import sys
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from luckproof.errors import InputError, Place
from luckproof.protocol.calls import OK, Json
from luckproof.protocol.text import some
from luckproof.report.numbers import counted
from luckproof.tasks.importing import import_folder
from luckproof.tasks.importing.conditions import (
    QUESTIONS,
    TRUTHS,
    Compared,
    Identities,
    Passages,
    settings_among,
)
from luckproof.tasks.importing.import_folder import Design, Texts, stored_name
from luckproof.tasks.importing.import_measures import NUMBER, REPLY, Failures, Formula, GivenLabels, Measure
from luckproof.tasks.importing.source import (
    ERROR,
    FILE,
    ITEMS,
    PLAIN_TABLE,
    ROW,
    NoNumber,
    Reading,
    Row,
    Source,
    Wanted,
    all_failed,
    cause_of,
    in_rows,
    label_of,
    require_columns,
    text_of,
    told_apart,
)
from luckproof.tasks.importing.table_files import TooManyRows

_COLUMN, _VALUE, _REPEATS = "column", "value", "repeats"
_MOST_SHORTENED = 100
_LONGEST_TEXT, _ALL_TEXTS = 4000, 8_000_000
_SHOWN = re.compile("|".join([REPLY.pattern, "prompt", "prompt_sent", "text", *QUESTIONS, *TRUTHS]), re.I)
"""The columns whose texts the page shows."""


def _lengthen(reading: Reading) -> None:
    """For --wide: a column for each arm becomes a row for each."""
    roles, arms = reading.roles, list(dict.fromkeys(reading.roles.measures))
    require_columns("--measure", arms, {column for source in reading.sources for column in source.columns})
    if len(arms) < 2:
        raise InputError("--wide compares columns.", way_out="Name two or more, each with its own --measure.")

    def long(source: Source) -> Source:
        own_arms = [arm for arm in arms if arm in source.columns]

        def rows(wanted: Wanted) -> Iterator[Row]:
            for row in source.rows({**wanted, **dict.fromkeys(arms, True)}):
                for arm in own_arms:
                    yield row._replace(cells=row.cells | {_COLUMN: arm, _VALUE: row.cells.get(arm)})

        return replace(source, columns=[*source.columns, _COLUMN, _VALUE], rows=rows) if own_arms else source

    reading.sources = list(map(long, reading.sources))
    reading.roles = replace(
        roles, world=roles.world or [ROW], factors=[_COLUMN, *roles.factors], measures=[_VALUE]
    )


def _require_roles(reading: Reading) -> None:
    roles, columns = reading.roles, reading.columns
    if not (roles.world and roles.measures):
        raise InputError(
            "A table needs --world (the column that names each item, or `row` if each row is one) and "
            "--measure (its result), and --factor for what is compared. Its columns are: "
            f"{some(columns, 40)}.",
            way_out=PLAIN_TABLE,
        )
    require_columns("--world", roles.world, columns)
    require_columns("--factor", roles.factors, columns)
    require_columns("--endpoint", filter(None, [roles.endpoint]), columns)
    require_columns("--cluster", filter(None, [roles.cluster]), columns)
    require_columns("--plan", roles.of_worlds, columns)
    used = [*roles.factors, roles.endpoint]
    if twice := [column for column in used if used.count(column) > 1]:
        raise InputError(f"`{twice[0]}` is named twice among --factor and --endpoint.", way_out="Keep one.")


def _keep_sources_with(reading: Reading, needed: Sequence[str]) -> None:
    left_out = {}
    for source in reading.sources:
        if lacking := [column for column in needed if column not in (*source.columns, FILE, ROW)]:
            left_out[source.name] = f"{source.name}: it has no column `{lacking[0]}`."
    reading.sources = [source for source in reading.sources if source.name not in left_out]
    reading.left_out = left_out | reading.left_out
    if not reading.sources:
        reasons = " ".join(islice(left_out.values(), 5))
        raise InputError(f"No table has all the columns that are named. {reasons}")


class Collector:
    """Goes through the rows once, and then makes their table. What it finds is added to the reading."""

    def __init__(self, reading: Reading, labels: Source | None) -> None:
        self.arms = reading.roles.measures if reading.roles.is_wide else ()
        if reading.roles.is_wide:
            _lengthen(reading)
        _require_roles(reading)
        self.reading, self.roles = reading, reading.roles
        self.measures = [Measure(given, reading.columns) for given in self.roles.measures]
        self.filters = [Formula(given, "--where", reading.columns) for given in self.roles.where]
        self.given = GivenLabels(labels, self.measures[0], reading.columns) if labels else None
        measured = {column: kind == NUMBER for m in self.measures for column, kind in m.reads.items()}
        named = self.roles.columns
        _keep_sources_with(reading, [*named, *measured])
        free = [column for column in reading.columns if column not in (*named, *measured)]
        if reading.is_table:
            reading.settings = settings_among(free, reading.columns)
        watched = list(reading.settings) if reading.is_table else [*reading.settings, ITEMS]
        self.required = [column for column in named if column not in self.roles.of_worlds]
        self.failures = Failures(free if reading.is_table else (), self.measures)
        self.identities = Identities([column for column in reading.columns if column not in named])
        self.filtered = [column for formula in self.filters for column in formula.reads]
        self.passages = self._passages([*self.roles.world, *self.roles.of_worlds, *free])
        as_text = [*named, *watched, *self.identities.columns, *self.failures.columns, *self.filtered]
        as_text += self.passages.columns
        self.wanted = dict.fromkeys([*as_text, *(self.given.columns if self.given else ())], False) | measured
        self.long_levels: dict[str, dict[str, str]] = {factor: {} for factor in self.roles.factors}
        self.errors = Counter[str]()
        self.texts: Texts = {}
        # Each of these has an entry for every row that counts.
        self.names: dict[str, list[str]] = {column: [] for column in (*named, *watched)}
        self.worlds, self.statuses, self.sources = list[str](), list[str](), list[str]()
        self.values = [array("d") for _ in self.measures]
        self.lines, self.ordinals = array("i"), array("i")

    def collect(self) -> tuple[pa.Table, Design]:
        roles, reading = self.roles, self.reading
        self._read()
        self.failures.require_known([*self.filtered, *filter(roles.accepts, self.failures.columns)])
        reading.doubts += [*self.identities.doubts(), *self._doubts()]
        compared = Compared(reading, self.worlds, self.names)
        self._require_even_repeats(compared)
        self.passages.require_unshared(self.worlds, compared.together(compared.dealt).nunique())
        reading.account += self._account_of_files()
        self.kept_ordinals = np.asarray(self.ordinals)[compared.is_kept]
        dealt = [*compared.dealt, ITEMS] if reading.weighs_tasks_equally else compared.dealt
        design = Design(
            world=list(roles.world),
            factors=list(map(stored_name, roles.factors)),
            of_worlds=list(map(stored_name, roles.of_worlds)),
            endpoint=compared.endpoint,
            cluster=roles.cluster,
            measures={},
            labellers=self.given.labellers if self.given else None,
            dealt=list(map(stored_name, dealt)),
            stratum=ITEMS if reading.weighs_tasks_equally else None,
        )
        for texts in self.long_levels.values():
            if 1 < len(texts) <= _MOST_SHORTENED:
                design.shortened.update(zip(texts, told_apart(list(texts.values())), strict=True))
        columns = {
            import_folder.WORLD_ID: pa.array(compared.worlds, pa.string()),
            import_folder.STATUS: pa.array(self.statuses),
            import_folder.SOURCE: pa.array(self.sources),
        }
        stored = {stored_name(column): column for column in (*roles.factors, *roles.of_worlds, *dealt)}
        ours = {import_folder.ENDPOINT: design.endpoint, import_folder.CLUSTER: design.cluster}
        for name, column in (stored | ours).items():
            if column:
                columns[name] = pa.array([design.shortened.get(label, label) for label in self.names[column]])
        columns[import_folder.SOURCE_ROW] = pa.array(np.asarray(self.lines))
        for measure, values in zip(self.measures, map(np.asarray, self.values), strict=True):
            if (name := stored_name(measure.name)) in columns:
                way_out = f"Give another, as in NAME={measure.text}."
                raise InputError(f"the name `{name}` is taken.", "--measure", way_out)
            columns[name] = pa.array(values, from_pandas=True)
            design.measures[name] = measure.described(values, measure.text in reading.scores, self.arms)
        if self.given:
            judged = design.measures[stored_name(self.measures[0].name)]
            columns |= self.given.stored_columns(compared.together(dealt).to_numpy(), judged)
        return pa.table(columns).filter(compared.is_kept), design

    def _passages(self, columns: Sequence[str]) -> Passages:
        if self.roles.cluster or not self.reading.is_table:
            return Passages((), {})
        columns = [
            c for c in columns if not (c in (FILE, ROW) or REPLY.fullmatch(c) or self.roles.accepts(c))
        ]
        return Passages(columns, next((cells for _, cells in self._cells_at([0], columns)), {}))

    def _rows(self, wanted: Wanted) -> Iterator[tuple[str, Row, Json]]:
        for source in self.reading.sources:
            stem = re.sub(r"\.\w+(\.gz)?$", "", source.name)
            prefix = f"{source.name}:" if len(self.reading.sources) > 1 else ""
            for row in source.rows(wanted):
                yield source.name, row, {FILE: stem, ROW: f"{prefix}{row.line}", **row.cells}

    def _read(self) -> None:
        if truths := self.failures.truths:
            self.failures.see_truths(cells for _, _, cells in self._rows(dict.fromkeys(truths, False)))
        for ordinal, (source, row, cells) in enumerate(self._rows(self.wanted)):
            if ordinal == import_folder.MAX_ROWS:
                raise TooManyRows(source)
            try:
                if self.filters and not all(formula.holds(cells) for formula in self.filters):
                    self.reading.unstored["left out by --where"] += 1
                    continue
                self._add_row(row, cells, source)
            except InputError as error:
                raise error.prefixed(f"{source}:{row.line}") from None
            self.ordinals.append(ordinal)
        if not self.lines:
            cause = "--where leaves out every row." if self.reading.unstored else "it has no rows."
            raise InputError(cause, self.reading.sources[0].name)
        if self.errors.total() == len(self.lines):
            raise all_failed(self.errors)

    def _add_row(self, row: Row, cells: Json, source: str) -> None:
        labels = {column: label_of(cells.get(column)) for column in self.names}
        for column in self.required:
            # A sample that was never run has an id and nothing else.
            if not labels[column] and not (row.fault and column == self.roles.cluster):
                way_out = f"Fill it, or leave such rows out with --where \"`{column}` != ''\"."
                raise InputError(f"`{column}` is empty, so this row has no place.", way_out=way_out)
        for column, names in self.names.items():
            names.append(sys.intern(labels[column]))  # So that a million rows hold each name once.
        parts = [labels[column] for column in self.roles.world]
        self.worlds.append(sys.intern(parts[0] if len(parts) == 1 else text_of(parts)))
        for factor, texts in self.long_levels.items():
            if "… " in labels[factor]:
                texts.setdefault(labels[factor], text_of(cells[factor]))
        self.statuses.append(self._add_values(row, cells))
        self.sources.append(source)
        if self.given:
            self.given.match(len(self.lines), cells)
        self.lines.append(row.line)
        self.passages.see(self.worlds[-1], cells)
        if self.identities.columns:
            self.identities.see(self.worlds[-1], cells, source)

    def _add_values(self, row: Row, cells: Json) -> str:
        """Adds the row's value of each measure, NaN where it is missing. Returns the row's status."""
        error = (cause_of(cells.get(ERROR)) or ERROR) if row.fault == ERROR else self.failures.cause(cells)
        fault = row.fault or (ERROR if error else None)
        is_read = not fault or (fault == ERROR and self.roles.counts_errors)
        status = None if is_read else fault
        for measure, values in zip(self.measures, self.values, strict=True):
            try:
                values.append(measure.value(cells) if is_read else math.nan)
            except NoNumber as missing:
                values.append(math.nan)
                status = status or fault or missing.args[0]
        if error and not is_read:
            self.errors[error if len(self.errors) < 1000 else ERROR] += 1
        if not (status or error):
            self.failures.see_result(cells)
        return status or OK

    def _doubts(self) -> Iterator[str]:
        for measure in self.measures:
            if measure.words:
                words = some(in_rows(measure.words))
                yield f"For {measure.label}, what is no number counts as missing: {words}."

    def _account_of_files(self) -> Iterator[str]:
        reading = self.reading
        if reading.files:
            names = dict.fromkeys(source.name for source in reading.sources)
            yield f"Read: {counted(len(names), 'file')} ({some(names, 4)})."
        if reading.summaries:
            yield f"Their settings and means are from {some(reading.summaries, 4)}."
        yield from (f"Left out: {reason}" for reason in islice(reading.left_out.values(), 10))
        if rest := list(reading.left_out)[10:]:
            yield f"Left out too: {some(rest, 20)}."
        yield from sorted({line for source in reading.sources for line in source.skipped})
        yield from self.given.skipped if self.given else ()
        if self.roles.where:
            yield f"Only rows count where {' and '.join(self.roles.where)}."
        if self.roles.counts_errors:
            yield "A row with an error counts as it was scored."

    def _require_even_repeats(self, compared: Compared) -> None:
        """Refuses a second result for an item where most have one, since it may be from an earlier try."""
        if not self.reading.is_table or self.roles.accepts(_REPEATS):
            return
        scored = compared.worlds[~np.isnan(self.values[0])]
        places = scored.groupby([scored, compared.together([compared.endpoint]), compared.cells]).ngroup()
        counts = places.value_counts(sort=False)
        repeated = counts.index[counts > 1]
        if not 0 < len(repeated) <= (counts == 1).sum():
            return
        first, second = places.index[places == repeated[0]][:2]
        ordinals = self.ordinals[first], self.ordinals[second]
        (_, one), (_, other) = self._cells_at(ordinals, self.reading.columns)
        apart = [f"`{c}`" for c in one | other if c != ROW and text_of(one.get(c)) != text_of(other.get(c))]
        raise InputError(
            f"the item `{scored[second]}` has a second result in one condition, where most have one "
            f"({counted(len(repeated), 'such case')}). The two rows differ in {some(apart) or 'nothing'}.",
            Place(self.sources[second], self.lines[second]),
            "Leave out stale rows with --where, name what tells two items apart with a second --world, or "
            f"average them with --accept {_REPEATS}.",
        )

    def _cells_at(self, ordinals: Collection[int], columns: Sequence[str]) -> Iterator[tuple[int, Json]]:
        """The cells of the rows at these positions, read again since all texts would fill the memory."""
        rows = islice(self._rows(dict.fromkeys(columns, False)), max(ordinals) + 1)
        return ((ordinal, cells) for ordinal, (_, _, cells) in enumerate(rows) if ordinal in ordinals)

    def texts_of(self, stored_rows: Collection[int]) -> Texts:
        """The questions and replies of those rows, cut to a size that the page can hold."""
        known = [c for c in self.reading.columns if _SHOWN.fullmatch(c) and not self.wanted.get(c)]
        measured = [column for measure in self.measures for column in measure.text_columns]
        compared = (*self.roles.factors, *self.reading.settings)
        columns = [column for column in dict.fromkeys([*known, *measured]) if column not in compared]
        if not (columns and stored_rows):
            return {}
        half = min(_LONGEST_TEXT, _ALL_TEXTS // len(stored_rows) // len(columns)) // 2
        numbers = {int(self.kept_ordinals[number]): number for number in stored_rows}
        for ordinal, cells in self._cells_at(numbers, columns):
            kept = self.texts[str(numbers[ordinal])] = {}
            for column in columns:
                if text := text_of(cells.get(column)):
                    kept[column] = text if len(text) <= 2 * half else f"{text[:half]}\n[…]\n{text[-half:]}"
        return self.texts

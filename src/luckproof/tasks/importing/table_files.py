"""Tables of results, row by row: CSV, JSON, JSON Lines, Parquet, xlsx and DataFrames."""

import codecs
import gzip
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from luckproof.errors import InputError, Place
from luckproof.protocol.calls import Json
from luckproof.protocol.csv_rows import DOT_OR_THOUSANDS, TOTAL, Line, check_header, csv_lines, delimiter_of
from luckproof.tasks.importing.import_folder import MAX_ROWS
from luckproof.tasks.importing.source import PLAIN_TABLE, Row, Source, Wanted, flattened, text_of

if TYPE_CHECKING:
    import pandas as pd

MAX_JSON_BYTES = 2**30
"""The size of the largest JSON value, which is read into memory whole."""
_BATCH_ROWS = 2000


def tables_at(path: Path, name: str, left_out: dict[str, str]) -> list[Source]:
    """A file's table, or the sheets of a workbook. A sheet that is no table is added to `left_out`."""
    readers = {".csv": from_csv, ".tsv": from_csv, ".parquet": _from_parquet, ".json": _from_json}
    readers |= {".jsonl": _from_json_lines, ".ndjson": _from_json_lines}
    if ending_of(path) in readers:
        return [readers[ending_of(path)](path, name)]
    if ending_of(path) not in (".xlsx", ".xlsm"):
        raise InputError("it is not of a kind that is read.", name, PLAIN_TABLE)
    sheets, sources, refusals = _sheets_of(path, name, left_out), [], {}
    for title, lines in sheets.items():
        sheet = f"{name}[{title}]" if len(sheets) > 1 else name
        try:
            sources.append(_from_sheet(lines, sheet, title))
        except InputError as error:
            refusals[sheet] = str(error)
    if not sources:
        raise InputError(" ".join(refusals.values()) or f"{name}: it has no rows.")
    left_out |= refusals
    return sources


def table_at(path: Path) -> Source:
    first, *others = tables_at(path, str(path), {})
    if others:
        raise InputError("it has several sheets.", str(path), "Keep one.")
    return first


def ending_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path, name: str) -> Iterator[IO[str]]:
    open_: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with open_(path, "rb") as raw:
            is_wide = raw.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with open_(path, "rt", encoding="utf-16" if is_wide else "utf-8-sig") as file:
            yield file
    except UnicodeError:
        raise InputError("this is not UTF-8 text.", name, "Save the file as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read ({getattr(error, 'strerror', None) or error}).", name) from None


class TooManyRows(InputError):
    def __init__(self, name: str) -> None:
        cause = f"there are more rows than the limit of {MAX_ROWS:,}."
        super().__init__(cause, name, "Keep a sample of the items.")


def _require_few_rows(path: Path, name: str, rows: Iterable[object]) -> None:
    """Refuses a file of more than `MAX_ROWS` rows. Its lines are counted first, which is quicker."""
    with opened(path, name) as file:
        if any(islice(file, MAX_ROWS, None)) and any(islice(rows, MAX_ROWS, None)):
            raise TooManyRows(name)


def parsed(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error}).", where) from None


def json_document(path: Path, name: str) -> Any:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError("larger than the limit of 1 GB for a .json file.", name, "Use .jsonl or .eval.")
    with opened(path, name) as file:
        return parsed(file.read(), name)


def json_lines(path: Path, name: str, skipped: set[str]) -> Iterator[tuple[int, Json]]:
    with opened(path, name) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                value = parsed(line, f"{name}:{number}")
            except InputError:
                if number == 1 or file.read(1000).strip():
                    raise
                skipped.add(_cut(name, number))
                return
            yield number, _object(value, name, number)


def _cut(name: str, number: int) -> str:
    return f"The last line of {name} (line {number:,}) is cut short, and is left out."


def _object(value: Any, name: str, number: int) -> Json:
    if not isinstance(value, dict):
        raise InputError('each row must be an object, such as {"item": 1, "score": 0}.', f"{name}:{number}")
    return value


def _from_json_lines(path: Path, name: str) -> Source:
    with opened(path, name) as file:
        _require_few_rows(path, name, (line for line in file if line.strip()))
    skipped: set[str] = set()

    def rows(wanted: Wanted) -> Iterator[Row]:
        return (Row(number, flattened(row)) for number, row in json_lines(path, name, skipped))

    if not (columns := columns_in(rows({}))):
        raise InputError("it has no rows.", name)
    return Source(name, columns, rows, skipped)


def _from_json(path: Path, name: str) -> Source:
    if not (objects := _objects_in(json_document(path, name))):
        raise InputError("it holds no rows, and no results of a tool that is known.", name, PLAIN_TABLE)
    rows = [Row(number, flattened(_object(row, name, number))) for number, row in enumerate(objects, 1)]
    return Source(name, columns_in(rows), lambda wanted: iter(rows))


def _objects_in(value: Any) -> list[Any]:
    """The rows of a JSON value: a list, objects or values by `key`, or the one list among settings."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else []
    lists = {key: item for key, item in value.items() if _is_objects(item)}
    if lists and len(lists) == len(value):
        return [{"key": key} | row for key, rows in lists.items() for row in rows]
    if len(lists) == 1:
        around = {key: item for key, item in value.items() if key not in lists}
        return [around | row for rows in lists.values() for row in rows]
    if len(value) == 1:
        return _objects_in(*value.values())
    if all(isinstance(item, dict) for item in value.values()):
        return [{"key": key} | row for key, row in value.items()]
    if not any(isinstance(item, dict | list) for item in value.values()):
        return [{"key": key, "value": item} for key, item in value.items()]
    return []


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def columns_in(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row.cells))


def from_csv(path: Path, name: str) -> Source:
    with opened(path, name) as file:
        first = next((line for line in file if line.strip(",;\t \n")), "")
    if "\0" in first:
        raise InputError("this is not UTF-8 text (it holds NUL bytes).", name, "Save the file as UTF-8.")
    delimiter, skipped = delimiter_of(first), set[str]()

    def lines(skip: int) -> Iterator[Line]:
        with opened(path, name) as file:
            yield from islice(csv_lines(file, name, delimiter), skip, None)

    start = list(islice(lines(0), 2))
    header, where = _header(start, name)
    if len(header) == 1 and first.startswith("#"):
        raise InputError("this is a comment.", where, "Delete what stands above the columns' names.")
    _require_few_rows(path, name, lines(1))
    check_header(header, start[1:], where)

    def without_a_cut_end() -> Iterator[Line]:
        body = lines(1)
        last = next(body)
        try:
            for line in body:
                yield last
                last = line
        except InputError as error:  # A quote that is open in any earlier line would swallow rows.
            with opened(path, name) as file:
                end = sum(1 for _ in file)
            if error.problems[0].place != Place(name, end):
                raise
            skipped.add(_cut(name, end))
        if any(header[len(last[1]) :]) and not TOTAL.fullmatch(last[1][0].strip()):
            skipped.add(_cut(name, last[0]))
        else:
            yield last

    def rows(wanted: Wanted) -> Iterator[Row]:
        for column in filter(wanted.get, wanted):
            if delimiter == ";" and column in header:
                _refuse_dots_between_thousands(lines(1), name, column, header.index(column))
        return _rows_under(header, where, without_a_cut_end(), wanted)

    return Source(name, [column for column in header if column], rows, skipped)


def _header(lines: list[Line], name: str) -> tuple[list[str], Place]:
    if len(lines) < 2:
        raise InputError("it has no rows under a line of column names.", name)
    number, cells = lines[0]
    return [cell.strip() for cell in cells], Place(name, number)


def _rows_under(
    header: list[str], where: Place, lines: Iterator[Line], wanted: Iterable[str]
) -> Iterator[Row]:
    places, totals = {column: header.index(column) for column in wanted if column in header}, []
    while batch := list(islice(lines, _BATCH_ROWS)):
        check_header(header, batch, where)
        for number, cells in batch:
            if TOTAL.fullmatch(cells[0].strip()):
                totals.append(number)
            yield Row(number, {column: cells[at] for column, at in places.items()})
    if totals and totals == [number]:
        way_out = "Delete it, or move it up."
        raise InputError("it looks like a row of totals.", Place(where.file, number), way_out)


def _refuse_dots_between_thousands(lines: Iterable[Line], name: str, column: str, at: int) -> None:
    """Refuses a column of numbers like 1.234: between semicolons, a dot often separates thousands."""
    dotted = [(number, cells[at].strip()) for number, cells in lines if at < len(cells) and "." in cells[at]]
    if dotted and all(DOT_OR_THOUSANDS.fullmatch(cell) for _, cell in dotted):
        number, cell = dotted[0]
        cause = f"`{cell}` in the column `{column}` could be read two ways."
        way_out = "Write numbers as 1234.5, in a file with commas between cells."
        raise InputError(cause, Place(name, number), way_out)


def _sheets_of(path: Path, name: str, left_out: dict[str, str]) -> dict[str, list[Line]]:
    """The lines of each sheet that has any, as a CSV would give them. A formula gives its last value."""
    import openpyxl

    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = {}
            for sheet in book.worksheets:
                if sheet.sheet_state != "visible":  # It may hold old results that its owner has forgotten.
                    left_out[f"{name}[{sheet.title}]"] = f"{name}[{sheet.title}]: it is hidden."
                    continue
                sheet.reset_dimensions()  # Some programs write wrong ones.
                rows = enumerate(sheet.iter_rows(values_only=True), 1)
                lines = [(n, list(map(text_of, cells))) for n, cells in rows]
                sheets[sheet.title] = [line for line in lines if any(map(str.strip, line[1]))]
    except (OSError, zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"cannot be read as xlsx ({error}).", name, "Save it again.") from None
    return {title: lines for title, lines in sheets.items() if lines}


def _from_sheet(lines: list[Line], name: str, title: str) -> Source:
    header, where = _header(lines, name)
    filled = ((number, cells + [""] * (len(header) - len(cells))) for number, cells in lines[1:])
    columns = [column for column in header if column]
    rows = [
        Row(row.line, {"sheet": title} | row.cells) for row in _rows_under(header, where, filled, columns)
    ]
    return Source(name, list(dict.fromkeys([*columns, "sheet"])), lambda wanted: iter(rows))


def _from_parquet(path: Path, name: str) -> Source:
    def batches() -> Iterator[pa.Table]:
        try:
            with pq.ParquetFile(path) as file:
                if file.metadata.num_rows > MAX_ROWS:
                    raise TooManyRows(name)
                for batch in file.iter_batches(_BATCH_ROWS):
                    table = pa.Table.from_batches([batch])
                    while any(pa.types.is_struct(column.type) for column in table.schema):
                        table = table.flatten()
                    yield table
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot be read as Parquet ({error}).", name) from None

    columns = _distinct(next(batches(), pa.table({})).column_names, name)

    def rows(wanted: Wanted) -> Iterator[Row]:
        kept = [column for column in wanted if column in columns]
        cells = (row for table in batches() for row in table.select(kept).to_pylist())
        return (Row(number, row) for number, row in enumerate(cells, 1))

    return Source(name, columns, rows)


def from_frame(frame: "pd.DataFrame") -> Source:
    name = "the DataFrame"
    if len(frame) > MAX_ROWS:
        raise TooManyRows(name)
    if indexes := [level for level in frame.index.names if level and level not in frame.columns]:
        frame = frame.reset_index(indexes)
    columns = _distinct(list(map(str, frame.columns)), name)

    def rows(wanted: Wanted) -> Iterator[Row]:
        kept = frame.set_axis(columns, axis="columns")[[column for column in wanted if column in columns]]
        for start in range(0, len(kept), _BATCH_ROWS):
            part = kept.iloc[start : start + _BATCH_ROWS].astype(object)
            for number, cells in enumerate(part.where(part.notna(), None).to_dict("records"), start + 1):
                yield Row(number, cells)

    return Source(name, columns, rows)


def _distinct(columns: list[str], name: str) -> list[str]:
    if len(set(columns)) < len(columns):
        twice = next(column for column in columns if columns.count(column) > 1)
        raise InputError(f"the column `{twice}` is there twice.", name, "Rename or delete one.")
    return columns

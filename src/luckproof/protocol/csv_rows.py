"""A CSV as spreadsheets save it, into typed JSON Lines. What could be read two ways is refused."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from luckproof.errors import InputError, Place
from luckproof.protocol.protocols import MAX_WORLDS
from luckproof.protocol.validation import require_known

MAX_COLUMNS = 200
TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+][0-9]{1,2})?")
_NUMBER_WITH_MARKS = re.compile(r"-?[0-9]{1,3}([,.'’ \u00a0\u202f][0-9]{3})+([,.][0-9]+)?|-?[0-9]+,[0-9]+")
DOT_OR_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_FORMULA_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A")
_DELIMITERS = ",;\t"
_NO_DELIMITER = "\0"
_TITLE = "this line has one cell and the next has more, so it looks like a title."
_NAMES_FIRST = "The first line must hold the columns' names: delete what stands above them."

Line = tuple[int, list[str]]
Unclear = dict[str, InputError]
"""For each column with a failed formula, or numbers that read two ways: the error to raise if it is used."""


def check_size(rows: int, path: str) -> None:
    if rows < 2:
        raise InputError(
            f"it has {rows} row(s) of data. Each row is a world, and it takes two or more.", path
        )
    if rows > MAX_WORLDS:
        raise InputError(
            f"it has more rows than the limit of {MAX_WORLDS:,}.", path, "Keep a sample of them."
        )


def typed_csv(
    text: str, path: str, as_text: Collection[str], as_typed: bool, unclear: Unclear | None = None
) -> str:
    """The rows as JSON Lines.

    Without `as_typed`, as in version 1 of the language, a quoted cell loses its outer spaces too. With
    `unclear`, a column of unclear numbers is noted there and read as text, since it may not be used.
    """
    text = unicodedata.normalize("NFC", text)
    first = next((line for line in text.split("\n") if line.strip(",;\t ")), "")
    delimiter = delimiter_of(first)
    if as_typed and delimiter not in _outside_quotes(first):
        _refuse_a_title(text, path)
        delimiter = _NO_DELIMITER
    (header_line, header), *lines = _lines(text, path, delimiter, as_typed) or [(1, [])]
    header = [name.strip() for name in header]
    check_size(len(lines), path)
    check_header(header, lines, Place(path, header_line))
    for name in sorted(as_text):
        require_known(name, header, f"`as_text` names `{name}`, which is no column.", path)
    columns = {name: position for position, name in enumerate(header) if name}
    for name, position in columns.items():
        cells = [(number, row[position]) for number, row in lines]
        if name not in as_text and (error := _unclear_numbers(cells, name, path, delimiter)):
            if unclear is None:
                raise error
            unclear[name], as_text = error, [*as_text, name]
        if unclear is not None and name not in as_text and (error := _failed_formula(cells, name, path)):
            unclear[name] = error
    _refuse_units_and_totals(lines, [at for name, at in columns.items() if name not in as_text], path)
    objects = []
    for _, row in lines:
        fields = (f"{json.dumps(name)}: {_literal(row[at], name in as_text)}" for name, at in columns.items())
        objects.append("{" + ", ".join(fields) + "}\n")
    return "".join(objects)


def delimiter_of(first_line: str) -> str:
    return max(_DELIMITERS, key=_outside_quotes(first_line).count)


def _outside_quotes(text: str) -> str:
    return re.sub(r'"[^"]*"', "x", text)


def _refuse_a_title(text: str, path: str) -> None:
    """Refuses a title: a lone name above lines that all have a delimiter. One before a space is prose."""
    lines = [(n, line) for n, line in enumerate(_outside_quotes(text).split("\n"), 1) if line.strip()]
    for mark in _DELIMITERS:
        if len(lines) > 1 and all(re.search(f"{mark}(?! )", line) for _, line in lines[1:]):
            way_out = f"{_NAMES_FIRST} If the file has one column, put quotes around each cell."
            raise InputError(_TITLE, Place(path, lines[0][0]), way_out)


def _lines(text: str, path: str, delimiter: str, as_typed: bool) -> list[Line]:
    if as_typed:  # The reader does not tell which cells had quotes, so the others are trimmed before it.
        cell = rf'(?:^|(?<={delimiter}))(?: *+("(?:[^"]|"")*+") *|([^{delimiter}\n]*))'
        text = re.sub(cell, lambda found: found[1] or found[2].strip(), text, flags=re.MULTILINE)
    lines = list(islice(csv_lines(io.StringIO(text), path, delimiter), MAX_WORLDS + 2))
    return lines if as_typed else [(number, [cell.strip() for cell in cells]) for number, cells in lines]


def csv_lines(file: Iterable[str], name: str, delimiter: str) -> Iterator[Line]:
    """The cells of each row that is not blank, with the number of the line on which it starts."""
    csv.field_size_limit(2**30)
    reader, line = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        way_out = "Check the quotes from this line on."
        raise InputError(f"not valid CSV ({error}).", Place(name, line), way_out) from None


def check_header(header: list[str], lines: list[Line], where: Place) -> None:
    """Checks a header against its lines, and fills up each line that lacks only cells without a name."""
    path, names = where.file, [name for name in header if name]
    if len(header) > MAX_COLUMNS:
        raise InputError(f"it has more columns than the limit of {MAX_COLUMNS}.", where)
    below = lines[0][1] if lines else header
    is_ragged = any(header[len(below) :]) or any(below[len(header) :])
    if is_ragged and re.match("#.", header[0]):
        raise InputError("this is a comment.", where, _NAMES_FIRST)
    if len(names) == 1 and sum(map(bool, lines[0][1])) > 1:
        raise InputError(_TITLE, where, _NAMES_FIRST)
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"the column `{twice}` is there twice.", where, "Rename or delete one.")
    for number, cells in lines:
        if unnamed := [n for n, cell in enumerate(cells) if cell and (n >= len(header) or not header[n])]:
            raise InputError(
                f"cell {unnamed[0] + 1} has no column name above it.",
                Place(path, number),
                "Name that column, or delete what stands above the names. If a text or a decimal comma was "
                "split here, put quotes around the text, or write 1.5 for 1,5.",
            )
        if any(header[len(cells) :]):
            raise InputError(
                "it has fewer cells than there are columns.", Place(path, number), "Fill or delete it."
            )
        cells += [""] * (len(header) - len(cells))


def _unclear_numbers(
    cells: list[tuple[int, str]], column: str, path: str, delimiter: str
) -> InputError | None:
    filled = [(number, cell) for number, cell in cells if cell]
    if not all(NUMBER.fullmatch(cell) or _NUMBER_WITH_MARKS.fullmatch(cell) for _, cell in filled):
        return None
    unclear = [(number, cell) for number, cell in filled if not NUMBER.fullmatch(cell)]
    dotted = [(number, cell) for number, cell in filled if "." in cell]
    # Where semicolons separate cells, a dot often separates thousands.
    if delimiter == ";" and all(DOT_OR_THOUSANDS.fullmatch(cell) for _, cell in dotted):
        unclear += dotted
    if not unclear:
        return None
    line, cell = unclear[0]
    return InputError(
        f"`{cell}` in the column `{column}` has a decimal comma or a mark between thousands, so it could be "
        "read two ways.",
        Place(path, line),
        "Write numbers as 1234.5 (in a file with commas between cells), or keep the column as text: "
        f"`worlds: {{as_text: [{column}]}}`.",
    )


def _failed_formula(cells: list[tuple[int, str]], column: str, path: str) -> InputError | None:
    for line, cell in cells:
        if _FORMULA_ERROR.fullmatch(cell):
            cause = f"`{cell}` in the column `{column}` is what a spreadsheet shows where a formula fails."
            way_out = f"Mend the cell, or if that text is meant, write `worlds: {{as_text: [{column}]}}`."
            return InputError(cause, Place(path, line), way_out)
    return None


def _refuse_units_and_totals(lines: list[Line], columns: list[int], path: str) -> None:
    """Refuses a first row of units or a last row of totals, which would silently become a world."""
    (first_line, first), *rest = lines
    numeric = [at for at in columns if len(rest) > 1 and all(NUMBER.fullmatch(row[at]) for _, row in rest)]
    words = [first[at] for at in numeric if first[at] and not NUMBER.fullmatch(first[at])]
    # A world may have `None` for a number. But it is not in brackets, and the world's other cells are filled.
    is_bare = len(set(first)) > 1 and sum(map(bool, first)) == len(words)
    if words and (is_bare or all(re.fullmatch(r"\(.*\)|\[.*\]", word) for word in words)):
        cause = "it has text where all later rows have numbers, like a row of units."
        raise InputError(cause, Place(path, first_line), "Delete it, or list those columns under `as_text`.")
    totals = [number for number, row in lines if any(map(TOTAL.fullmatch, row))]
    if totals == [lines[-1][0]]:
        way_out = "Delete it, or if it is a world, move it up."
        raise InputError("it looks like a row of totals.", Place(path, totals[0]), way_out)


def _literal(cell: str, as_text: bool) -> str:
    if not as_text and (NUMBER.fullmatch(cell) or cell.lower() in ("true", "false")):
        return cell.lower() if cell.isalpha() else cell
    return json.dumps(cell, ensure_ascii=False)

"""Read a file of transcripts in one pass: JSON Lines, or JSON that spans lines, plain or compressed."""

import codecs
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

from luckproof.tasks.importing.tools.eval_archive import sample_texts
from luckproof.tasks.repeats.recognising import holds_conversations
from luckproof.tasks.repeats.transcript import TOO_DEEP

MAX_CHARACTERS = 64_000_000
"""The longest line, or the longest file that is not JSON Lines: either is held in memory whole."""
_NOT_UTF8 = re.compile("[\udc80-\udcff\0]")
_VALUE = re.compile(r"[^\s,]")
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_NOT_READ = (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh", b"PAR1")
WHOLE_FILE = 0
"""Stands for a line's number where a problem is of the whole file."""


@dataclass(frozen=True)
class Entry:
    """The JSON of one conversation or one event, or why its line cannot be read."""

    line: int
    data: Any = None
    problem: str | None = None


def read_entries(path: Path) -> Iterator[Entry]:
    try:
        with path.open("rb") as raw:
            start = raw.peek(4)
            if start.startswith(_ZIP):
                for number, text in enumerate(sample_texts(raw, MAX_CHARACTERS), 1):
                    yield from (replace(entry, line=number) for entry in _values(1, text))
            else:
                plain = gzip.GzipFile(fileobj=raw) if start.startswith(_GZIP) else raw
                yield from _entries(_lines(_decoded(plain)))
    except (gzip.BadGzipFile, zlib.error, EOFError):
        yield Entry(WHOLE_FILE, problem="this gzip file is damaged or cut off. Compress the original again.")
    except OSError as error:
        yield Entry(WHOLE_FILE, problem=f"cannot be read ({error.strerror}).")
    except UnicodeError:
        yield Entry(WHOLE_FILE, problem="this UTF-16 text is damaged. Save the file as UTF-8.")
    except ValueError as error:
        yield Entry(WHOLE_FILE, problem=str(error))


def _decoded(raw: io.BufferedReader | gzip.GzipFile) -> TextIO:
    start = raw.peek(4)
    if start.startswith((_ZIP, _GZIP, *_NOT_READ)):
        raise ValueError(
            "this is a table, or compressed in a way that is not read. Give JSON, plain or in gzip."
        )
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return io.TextIOWrapper(raw, "utf-16")
    return io.TextIOWrapper(raw, "utf-8", errors="surrogateescape")  # So that a bad byte spoils one line.


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    for number in itertools.count(1):
        line = rest = file.readline(MAX_CHARACTERS + 1)
        if not line:
            return
        while rest and not rest.endswith("\n"):
            rest = file.readline(2**20)
        # Files that were joined with `cat` keep their byte-order marks.
        yield number, line if len(line) > MAX_CHARACTERS else line.lstrip("\ufeff")


def _entries(lines: Iterator[tuple[int, str]]) -> Iterator[Entry]:
    opening = list(itertools.islice((pair for pair in lines if pair[1].strip()), 1))
    if opening and _spans_lines(opening[0][1]):
        yield from _whole_file(*opening[0], lines)
        return
    for number, line in itertools.chain(opening, lines):
        if len(line) > MAX_CHARACTERS:
            yield Entry(number, problem=f"longer than the limit of {MAX_CHARACTERS:,} characters.")
        elif line.strip():
            yield from _values(number, line.rstrip())


def _spans_lines(first: str) -> bool:
    """Whether the first line opens JSON that goes on below. One that was cut off mostly ends mid-value."""
    line = first.strip()
    if line.startswith(("[", "{")) and len(first) <= MAX_CHARACTERS:
        try:
            json.loads(line)
        except json.JSONDecodeError as error:
            return error.pos == len(line) and line.endswith(("[", "{", ",", "}", "]"))
        except (ValueError, RecursionError):
            pass
    return False


def _whole_file(number: int, first: str, lines: Iterator[tuple[int, str]]) -> Iterator[Entry]:
    text = io.StringIO()
    for line in itertools.chain([first], (line for _, line in lines)):
        if text.tell() + len(line) > MAX_CHARACTERS:
            limit = f"JSON that spans lines is read up to {MAX_CHARACTERS:,} characters."
            yield Entry(number, problem=f"this line is not whole. {limit} Put each conversation on one line.")
            return
        text.write(line)
    for entry in _values(number, text.getvalue().rstrip()):
        if entry.problem:
            note = f"Line {number} is not whole JSON, so the file was read as one text, which stops here."
            entry = Entry(entry.line, problem=f"{entry.problem} {note}")
        yield entry


def _values(line: int, text: str) -> Iterator[Entry]:
    """Each conversation in the text, with the line on which it begins."""
    if bad := _NOT_UTF8.search(text):
        yield Entry(
            line + text.count("\n", 0, bad.start()), problem="not UTF-8 text. Save the file as UTF-8."
        )
        return
    counted = 0
    try:
        for start, data in _starts(text):
            line, counted = line + text.count("\n", counted, start), start
            yield Entry(line, data)
    except json.JSONDecodeError as error:
        cause = "it is cut off" if error.pos == len(text) else error.msg.removesuffix(" at")
        problem = f"not JSON ({cause}, at column {error.colno})."
        yield Entry(line + text.count("\n", counted, error.pos), problem=problem)
    except RecursionError:
        yield Entry(line, problem=TOO_DEEP)
    except ValueError:
        yield Entry(line, problem="it holds a number of thousands of digits.")


def _starts(text: str) -> Iterator[tuple[int, Any]]:
    decoder, end = json.JSONDecoder(), 0
    while (start := _next_value(text, end)) < len(text):
        data, end = decoder.raw_decode(text, start)
        if not holds_conversations(data):
            yield start, data
            continue
        inner_end = start + 1
        for inner in data:
            inner_start = _next_value(text, inner_end)
            inner_end = decoder.raw_decode(text, inner_start)[1]
            yield inner_start, inner


def _next_value(text: str, position: int) -> int:
    found = _VALUE.search(text, position)
    return found.start() if found else len(text)

"""A record's tables, with that of raw replies: Parquet, and CSV that is safe in a spreadsheet."""

import csv
import io
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from luckproof.errors import RecordError
from luckproof.protocol.calls import Column, Json, Reply
from luckproof.protocol.files import write_atomically
from luckproof.protocol.text import LongText, compact
from luckproof.records.run_journals import RunJournals, endpoint_of

FORMAT = "1"
TOLERANCE = 1e-8
_BATCH_ROWS = 2_000
_BATCH_ROWS_WITH_STATE = 200
"""Fewer rows at once, since each may hold a state of 250,000 characters."""
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_LONGEST_STATE_IN_CSV = 2_000
_ONLY_IN_PARQUET = "[long: see the Parquet file]"
_ZSTD_LEVEL = 3
"""The lowest level at which zstd finds even the longest state again in the next row."""
REPLIES = "replies"
REPLY_COLUMNS = (
    Column("call", "string", "The call's key, as in the `call` column of the study's tables."),
    Column("stage", "string", "The stage that made the call."),
    Column("endpoint", "string", "The id of the endpoint that answered."),
    Column("world", "integer", "The world's number."),
    Column("text", "string", "The reply's text, before parsing."),
    Column("tool_calls", "string", "Its native tool calls, as a JSON list with `name` and `arguments`."),
    Column("status", "string", "ok, or why the reply cannot be used as it stands: refused, cut_off, ..."),
    Column("logprob", "number", "The log-probability of a scored continuation, in nats."),
    Column("input_tokens", "integer", "The prompt's tokens, where they were reported."),
    Column("output_tokens", "integer", "The reply's tokens, where they were reported."),
    Column("served_model", "string", "The model that the provider says it served."),
)


def reply_rows(journals: RunJournals) -> Iterator[Json]:
    """Yields a row for each reply, in the journals' order. A large run's texts would not fit in memory."""
    for journal in journals.all():
        stage, endpoint = journal.path.parent.name, endpoint_of(journal.path)
        for call, answer in journal.answers.items():
            outcome = journal.entry_at(answer.outcome_at)
            reply = Reply(**outcome["reply"])
            input_tokens, output_tokens = outcome.get("usage") or (None, None)
            yield {
                "call": f"{stage}/{endpoint}/{call}",
                "stage": stage,
                "endpoint": endpoint,
                "world": int(call.partition("/")[0]),
                "text": reply.text,
                "tool_calls": json.dumps(reply.tool_calls, ensure_ascii=False) if reply.tool_calls else None,
                "status": reply.status,
                "logprob": reply.logprob,
                "input_tokens": input_tokens,
                "output_tokens": output_tokens,
                "served_model": outcome.get("served_model"),
            }


def write_parquet(path: Path, columns: Sequence[Column], rows: Iterable[Json]) -> None:
    write_atomically(path, parquet_bytes(columns, rows))


def parquet_bytes(columns: Sequence[Column], rows: Iterable[Json]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = {"string": pa.string(), "integer": pa.int64(), "number": pa.float64(), "boolean": pa.bool_()}
    schema = pa.schema([(c.name, types[c.type]) for c in columns], {"luckproof_format": FORMAT})
    buffer, remaining = io.BytesIO(), iter(rows)
    with pq.ParquetWriter(buffer, schema, compression="zstd", compression_level=_ZSTD_LEVEL) as writer:
        while batch := list(itertools.islice(remaining, _batch_rows(schema.names))):
            writer.write_table(pa.Table.from_pylist(list(map(_with_whole_state, batch)), schema))
    return buffer.getvalue()


def _batch_rows(names: Sequence[str]) -> int:
    return _BATCH_ROWS_WITH_STATE if "state" in names else _BATCH_ROWS


def _with_whole_state(row: Json) -> Json:
    return row | {"state": str(row["state"])} if isinstance(row.get("state"), LongText) else row


def read_parquet(path: Path) -> list[Json]:
    return list(parquet_rows(path))


def parquet_rows(path: Path) -> Iterator[Json]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            # Of two columns with one name, a row would show only one.
            if len(set(file.schema_arrow.names)) != len(file.schema_arrow):
                raise RecordError(f"{path.name} has two columns of the same name.")
            for batch in file.iter_batches(_batch_rows(file.schema_arrow.names)):
                for row in batch.to_pylist():
                    if isinstance(row.get("state"), str):
                        row["state"] = compact(row["state"])
                    yield row
    except (OSError, pa.ArrowException) as error:
        raise RecordError(f"{path.name} is missing or cannot be read ({type(error).__name__}).") from None


def csv_text(columns: Sequence[Column], rows: Iterable[Json]) -> str:
    text = io.StringIO()
    write_csv(text, columns, rows)
    return text.getvalue()


def write_csv(file: TextIO, columns: Sequence[Column], rows: Iterable[Json]) -> None:
    writer = csv.writer(file)
    writer.writerow(map(csv_name, columns))
    writer.writerows([_cell(row[column.name]) for column in columns] for row in map(_for_csv, rows))


def _for_csv(row: Json) -> Json:
    """The row with a note in place of a long state, since a CSV would repeat a transcript in every round."""
    is_long = isinstance(state := row.get("state"), str | LongText) and len(state) > _LONGEST_STATE_IN_CSV
    return row | {"state": _ONLY_IN_PARQUET} if is_long else row


def csv_name(column: Column) -> str:
    """The column's name in a CSV's header. It may be a user's, so it is guarded like any text."""
    return str(_cell(column.name))


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value + 0.0:.12g}"
    if isinstance(value, str) and (
        value.lstrip().startswith(_FORMULA_STARTS) or value[:1] in ("'", "\t", "\r")
    ):
        return "'" + value
    return value


def read_csv(path: Path, columns: Sequence[Column]) -> list[Json]:
    return list(csv_rows(path, columns))


def csv_rows(path: Path, columns: Sequence[Column]) -> Iterator[Json]:
    """The inverse of `csv_text`, except that empty text reads as None."""
    readers: Json = {
        "string": lambda text: text.removeprefix("'"),
        "integer": int,
        "number": float,
        "boolean": {"true": True, "false": False}.__getitem__,
    }
    csv.field_size_limit(2**30)
    try:
        with path.open(encoding="utf-8", newline="") as file:
            lines = csv.reader(file)
            # Releases 1 and 2 wrote the names unguarded.
            if next(lines, None) not in (list(map(csv_name, columns)), [column.name for column in columns]):
                raise ValueError("its columns differ")
            for line in lines:
                cells = zip(columns, line, strict=True)
                yield {column.name: readers[column.type](text) if text else None for column, text in cells}
    except (OSError, ValueError, KeyError, csv.Error) as error:
        raise RecordError(f"{path.name} is missing or cannot be read ({error}).") from None


def require_same(
    name: str, stored: Iterable[Json], recomputed: Iterable[Json], *, is_csv: bool = False
) -> None:
    """Raises unless a stored table equals its recomputed one. Neither is ever held whole in memory."""
    for number, (found, expected) in enumerate(itertools.zip_longest(stored, recomputed), 1):
        if found is None:
            raise RecordError(f"{name} has {number - 1:,} rows, but the journal gives more.")
        if expected is None:
            raise RecordError(f"{name} has more than the {number - 1:,} rows that the journal gives.")
        if is_csv and found.get("state") == _ONLY_IN_PARQUET:  # Releases 2 and 3 wrote every state whole.
            expected = _for_csv(expected)
        if found == expected:
            continue
        if found.keys() != expected.keys():
            raise RecordError(f"{name} has other columns than its study defines.")
        for column, value in expected.items():
            if not _same(found[column], value):
                label = ", ".join(str(part) for part in list(expected.values())[:2])
                raise RecordError(
                    f"{name}, row {number} ({label}), column `{column}`: it holds {found[column]!r:.80}, "
                    f"but the journal gives {value!r:.80}."
                )


def _same(found: Any, expected: Any) -> bool:
    if isinstance(found, float) and isinstance(expected, float):
        return math.isclose(found, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return bool(found == expected) or (found in ("", None) and expected in ("", None))

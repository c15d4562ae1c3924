"""A researcher's own table of worlds, and the excerpt of it that a record holds."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from luckproof.errors import InputError, Place
from luckproof.protocol.calls import Json
from luckproof.protocol.csv_rows import MAX_COLUMNS, Unclear, check_size, typed_csv
from luckproof.protocol.materials import Materials, excerpt_path, sha256_text
from luckproof.protocol.yaml_text import TypedFloat

Field = Sequence[str]
"""The keys that lead from a row to a value. With no key, it is the whole row."""
EACH = "*"
"""The key that stands for every item of a list."""
_MAX_DEPTH = 20


@dataclass(frozen=True)
class Excerpt:
    """The part of a table that a study uses."""

    rows: int | None
    """How many of the first rows it holds, or None for all."""
    fields: Sequence[Field]
    as_text: list[str]

    def of(self, text: str, path: str) -> str:
        """The excerpt of a table's text, as JSON Lines."""
        unclear: Unclear = {}
        rows = _typed_rows(text, path, self.as_text, unclear)[: self.rows]
        for column in _pruned(rows[0], self.fields):
            if column in unclear:
                raise unclear[column]
        return "".join(f"{_json_text(_pruned(row, self.fields))}\n" for row in rows)

    def is_all_of(self, text: str, path: str) -> bool:
        return self.of(text, path) == Excerpt(None, [()], self.as_text).of(text, path)

    def freeze(self, materials: Materials, path: str) -> None:
        text = materials.tables[path]
        materials.used[excerpt_path(path)] = self.of(text, path)
        # Lists, as a manifest gives them back, so that an amendment can see that nothing has changed.
        excerpt = asdict(self) | {"fields": [list(field) for field in self.fields]}
        materials.sources[path] = {"sha256": sha256_text(text), "excerpt": excerpt}


def read_rows(
    materials: Materials, path: str, named_by: str, as_text: list[str], unclear: Unclear | None = None
) -> list[Json]:
    """A table's rows: the excerpt's once there is one, and else all. An empty cell is the empty text."""
    _require_a_table(path, named_by)
    excerpt = excerpt_path(path)
    if excerpt in materials.used or materials.is_given(excerpt):
        return _json_rows(materials.text(excerpt, named_by), excerpt)
    return _typed_rows(materials.table(path, named_by), path, as_text, unclear)


def read_frozen_whole(
    materials: Materials, path: str, named_by: str, as_text: list[str], as_typed: bool
) -> list[Json]:
    """A table's rows, read so that the whole file is frozen, and for a CSV its typed rows too."""
    text = materials.text(path, named_by)
    _require_a_table(path, named_by)
    if _is_csv(path):
        recipe = {"csv": text, "as_text": as_text} | ({"as_typed": True} if as_typed else {})
        path, text = materials.built(
            "rows", recipe, lambda: typed_csv(text, path, as_text, as_typed), slow=False
        )
    return _json_rows(text, path)


def _is_csv(path: str) -> bool:
    return path.lower().endswith((".csv", ".tsv"))


def _require_a_table(path: str, named_by: str) -> None:
    if not (_is_csv(path) or path.lower().endswith((".jsonl", ".ndjson"))):
        way_out = "In a spreadsheet, save as CSV UTF-8."
        raise InputError(f"{path} must be a .csv or .jsonl file.", named_by, way_out)


def _typed_rows(text: str, path: str, as_text: list[str], unclear: Unclear | None) -> list[Json]:
    if _is_csv(path):
        text = typed_csv(text, path, as_text, as_typed=True, unclear=unclear)
    return _json_rows(text, path)


def _json_rows(text: str, path: str) -> list[Json]:
    """The rows of a JSON Lines text, each filled up so that it has every column."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    check_size(len(lines), path)
    rows = [_json_row(line, Place(path, number)) for number, line in lines]
    blank = {column: "" for row in rows for column in row}
    if len(blank) > MAX_COLUMNS:
        raise InputError(f"it has more columns than the limit of {MAX_COLUMNS}.", path)
    return [blank | {column: value for column, value in row.items() if value is not None} for row in rows]


def _json_row(line: str, where: str) -> Json:
    try:
        row = json.loads(line, parse_float=TypedFloat, parse_constant=TypedFloat)
        json.dumps(row, ensure_ascii=False).encode()  # Half a character pair cannot be stored.
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error}).", where, "Each line must be one whole object.") from None
    if not isinstance(row, dict):
        raise InputError('each line must be one object, such as {"river": "Nile", "km": 6650}.', where)
    _check_depth(row, where)
    return row


def _check_depth(value: Any, where: str, depth: int = 0) -> None:
    if depth > _MAX_DEPTH:
        raise InputError(f"it is nested over {_MAX_DEPTH} deep.", where)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, where, depth + 1)


def _pruned(value: Any, fields: Sequence[Field]) -> Any:
    """The value with only these fields of it."""
    if not all(fields):
        return value
    keys = {field[0] for field in fields}
    if isinstance(value, list) and keys == {EACH}:
        return [_pruned(item, [field[1:] for field in fields]) for item in value]
    if isinstance(value, dict) and EACH not in keys:
        return {
            key: _pruned(item, [field[1:] for field in fields if field[0] == key])
            for key, item in value.items()
            if key in keys
        }
    return value


def _json_text(value: Any) -> str:
    """The value as JSON, with its numbers as they were typed. `json.dumps` would write 19.90 as 19.9."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json_text(key)}: {_json_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json_text, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)

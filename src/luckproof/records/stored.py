"""Reading stored JSON as a declared type: a dataclass, a TypedDict, or a list or dict of those."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from luckproof.errors import RecordError

T = TypeVar("T")
RESTORE = "Restore it from a copy."


class _Versioned(msgspec.Struct):
    format: int


def decode(raw: bytes | str, kind: type[T]) -> T:
    """Parses JSON as a `kind`, or raises `ValueError`. Keys that the type does not declare are dropped."""
    try:
        # Python's own parser, since it wrote these files: msgspec's refuses NaN and half a surrogate pair.
        return msgspec.convert(json.loads(raw), kind)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def sound_lines(lines: Iterable[bytes | str], kind: type[T]) -> Iterator[T]:
    """Decodes each line as a `kind`, and skips any other line, such as a merge or a crash can leave."""
    for line in lines:
        with suppress(ValueError):
            yield decode(line, kind)


def read_stored(path: Path, kind: type[T], name: str, newest: int | None = None, way_out: str = RESTORE) -> T:
    """A file's content, or a `RecordError` that calls it `name`. `newest` is the last known `format`."""
    try:
        raw = path.read_bytes()
        if newest:
            require_known_format(name, decode(raw, _Versioned).format, newest)
        return decode(raw, kind)
    except (OSError, ValueError):
        raise RecordError(f"{name} is missing or damaged.", way_out=way_out) from None


def require_known_format(name: str, version: int, newest: int) -> None:
    if version not in range(1, newest + 1):
        raise RecordError(f"{name} has format {version}.", way_out="Upgrade luckproof to read it.")

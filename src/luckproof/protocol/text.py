"""Read a text file the same way whichever editor or system saved it."""

import codecs
import re
import sys
from collections import UserString
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from luckproof.errors import InputError, Place

MAX_FILE_BYTES = 32 * 2**20
_SHORT = 2000
_PIECE = re.compile(r"(?s).{1,256}[^\\.。]{0,2000}")
"""A piece of a long text. It ends with a sentence or a JSON line, so equal stretches give equal pieces."""


class NotTextError(InputError):
    """A file is binary, or in an encoding that is not read."""


def decode(raw: bytes, name: str) -> str:
    """The text with LF line ends and no byte-order mark: the form that is frozen and hashed."""
    encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise NotTextError("this is not UTF-8 text.", Place(name, line), "Save the file as UTF-8.") from None
    if "\0" in text:
        raise NotTextError("this is not UTF-8 text (it holds NUL bytes).", name, "Save the file as UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, name: str) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}).", name) from None
    if len(raw) > MAX_FILE_BYTES:
        raise InputError(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MB.", name)
    return decode(raw, name)


def one_line(text: str) -> str:
    """The text as one printable line, so that a stranger's cannot drive the terminal or fake our lines."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def printable(text: str, kept: str = "\n\t") -> str:
    """Escapes each character that could drive the terminal, unless it is among `kept`."""
    return "".join(c if c.isprintable() or c in kept else ascii(c)[1:-1] for c in text)


def some(names: Collection[str], most: int = 5) -> str:
    """The first few names between commas, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(islice(names, most)) + more


class LongText(UserString):
    """A text whose pieces are in memory once, however many texts have them. `str` gives it whole."""

    def __init__(self, text: str) -> None:
        self._pieces = tuple(map(sys.intern, _PIECE.findall(text)))

    @property
    def data(self) -> str:  # type: ignore[override]
        return "".join(self._pieces)


def compact(text: str | None) -> str | LongText | None:
    """A loop's state in a form that saves memory. One that holds a transcript repeats it every round."""
    return LongText(text) if text and len(text) > _SHORT else text

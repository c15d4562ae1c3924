"""The samples in an Inspect `.eval` file, which is a zip archive."""

import copy
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO

_ZSTANDARD = 93
_HEADERS = {"_journal/start.json", "header.json"}


def sample_texts(file: IO[bytes], most_bytes: int) -> Iterator[str]:
    """Each sample's JSON text. Raises ValueError on a damaged archive, or one that is no Inspect log."""
    return _texts(file, most_bytes, lambda name: name.startswith("samples/") and name.endswith(".json"))


def header_text(file: IO[bytes], most_bytes: int) -> str:
    """The JSON text of the log's header. A log that was cut short has only the one from its start."""
    return list(_texts(file, most_bytes, _HEADERS.__contains__))[-1]


def _texts(file: IO[bytes], most_bytes: int, is_wanted: Callable[[str], bool]) -> Iterator[str]:
    try:
        with zipfile.ZipFile(file) as archive:
            # A sample that was run again is saved again, under the same name.
            members = {member.filename: member for member in archive.infolist()}
            if not members.keys() & _HEADERS:
                raise ValueError("this archive is not an Inspect log. Unpack it, and name the folder.")
            for name, member in members.items():
                if not is_wanted(name):
                    continue
                if member.file_size > most_bytes:
                    raise ValueError(f"{name!r} is larger than the limit of {most_bytes:,} bytes.")
                yield _read(archive, member).decode(errors="surrogateescape")
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(f"this archive cannot be read ({error}).") from None


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.compress_type != _ZSTANDARD:
        return archive.read(member)
    # zipfile unpacks Zstandard only from Python 3.14, so it is asked for the packed bytes.
    import pyarrow

    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC
    stream = pyarrow.CompressedInputStream(pyarrow.BufferReader(archive.read(packed)), "zstd")
    content: bytes = stream.read(member.file_size)
    if zlib.crc32(content) != member.CRC:
        raise zipfile.BadZipFile(f"wrong checksum for {member.filename!r}")
    return content

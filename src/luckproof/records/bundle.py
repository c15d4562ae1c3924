"""A bundle is a BagIt bag (RFC 8493) whose payload is a run's folder, with the journals compressed."""

import gzip
import re
import shutil
import stat
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from luckproof.errors import InputError, RecordError
from luckproof.protocol.files import sha256_file, write_atomically

MAX_FILES = 50_000
MAX_BYTES = 64 * 2**30
# Journals shrink some 10 to 50 times, and a bomb about 1,000 times. Anything small is let through.
_MAX_RATIO = 300
_ALWAYS_ALLOWED = 64 * 2**20
_CHUNK = 2**20
_PACKED_ALREADY = (".gz", ".parquet", ".png")
# What is unsafe on any system: dots alone, separators, drive and stream marks, control characters.
_UNSAFE_PART = r"[. ]*|.*[\\:\x00-\x1f].*"
# Elsewhere these are plain names, and a debate may well have a stage called `con`.
_UNSAFE_ON_WINDOWS = r".*[. ]|con|prn|aux|nul|com\d|lpt\d"
PAYLOAD = "data"
FOLDER_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")
"""What file managers leave in a folder that they show."""
_DECLARATION, _INFO = "bagit.txt", "bag-info.txt"
_MANIFEST, _TAG_MANIFEST = "manifest-sha256.txt", "tagmanifest-sha256.txt"


def _allowance(packed_bytes: int) -> int:
    return min(MAX_BYTES, _ALWAYS_ALLOWED + _MAX_RATIO * packed_bytes)


def files_under(folder: Path, links: bool = False) -> dict[str, Path]:
    """A folder's files by relative path, in a fixed order. Links are refused, or with `links` listed."""
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        special = path.is_symlink() or not (path.is_file() or path.is_dir())
        if special and not links:
            raise RecordError(f"{name} is a link or a device, and a record holds only plain files.")
        if special or path.is_file():
            found[name] = path
    return dict(sorted(found.items()))


def write_zip(archive: Path, files: dict[str, Path]) -> None:
    with zipfile.ZipFile(archive, "w") as packed:
        for name, path in files.items():
            entry = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | 0o644) << 16
            is_packed = name.endswith(_PACKED_ALREADY)
            entry.compress_type = zipfile.ZIP_STORED if is_packed else zipfile.ZIP_DEFLATED
            entry.file_size = path.stat().st_size
            with path.open("rb") as source, packed.open(entry, "w") as target:
                shutil.copyfileobj(source, target, _CHUNK)


def unpack_zip(archive: Path, folder: Path) -> Path:
    """Unpacks a zip, and returns its top folder. Entries are vetted first, and none outgrows its size."""
    try:
        with zipfile.ZipFile(archive) as packed:
            _vet(archive, packed.infolist(), shutil.disk_usage(folder).free)
            for entry in packed.infolist():
                if not entry.is_dir():
                    (folder / entry.filename).parent.mkdir(parents=True, exist_ok=True)
                    with packed.open(entry) as source, (folder / entry.filename).open("xb") as target:
                        shutil.copyfileobj(source, target, _CHUNK)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{archive.name} is refused: it holds two entries of the same name.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError):
        cause = f"{archive.name} is not a zip archive, or is damaged."
        raise InputError(cause, way_out="Fetch it again.") from None
    tops = list(folder.iterdir())
    return tops[0] if len(tops) == 1 and tops[0].is_dir() else folder


def _vet(archive: Path, entries: list[zipfile.ZipInfo], free: int) -> None:
    refused = f"{archive.name} is refused:"
    if len(entries) > MAX_FILES:
        raise InputError(f"{refused} it holds {len(entries):,} files, and the limit is {MAX_FILES:,}.")
    unsafe = re.compile(
        f"(?is){_UNSAFE_PART}" + (f"|{_UNSAFE_ON_WINDOWS}" if sys.platform == "win32" else "")
    )
    for entry in entries:
        if any(unsafe.fullmatch(part) for part in entry.filename.removesuffix("/").split("/")):
            raise InputError(f"{refused} the path {entry.filename!r:.100} could escape its folder.")
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise InputError(f"{refused} {entry.filename!r:.100} is a link or a device.")
        # The other methods are unpacked without a bound on memory.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{refused} it is compressed by another method than deflate.")
    size = sum(entry.file_size for entry in entries)
    if size > _allowance(archive.stat().st_size):
        raise InputError(f"{refused} it would unpack to {size:,} bytes, which is absurd for its size.")
    if size > free:
        cause = f"{archive.name} needs {size:,} bytes to unpack."
        raise InputError(cause, way_out="Set TMPDIR to a larger disk.")


def write_gzip(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with (
        source.open("rb") as plain,
        target.open("wb") as file,
        gzip.GzipFile(filename="", mode="wb", fileobj=file, compresslevel=6, mtime=0) as packed,
    ):
        shutil.copyfileobj(plain, packed, _CHUNK)


def unpack_gzip(source: Path, target: Path, limit: int) -> int:
    """Unpacks a gzip file, and returns its size. Its stated size may be false, so the bytes are counted."""
    target.parent.mkdir(parents=True, exist_ok=True)
    size = 0
    try:
        with source.open("rb") as file, gzip.GzipFile(fileobj=file) as packed, target.open("wb") as plain:
            while chunk := packed.read(_CHUNK):
                size += len(chunk)
                if size > min(limit, _allowance(file.tell())):
                    raise InputError(f"{source.name} is refused: it unpacks to an absurd size.")
                plain.write(chunk)
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise RecordError(f"{source.name} is damaged: it cannot be unpacked.") from None
    return size


@dataclass(frozen=True)
class Opened:
    """A record, ready to be read."""

    folder: Path
    """The record's files, laid out as a run's folder."""
    bagged_files: int | None = None
    registration_only: bool = False


def finish_bag(bag: Path, date: str, identifier: str) -> None:
    """Adds the tag files to a folder that holds its payload."""
    payload = files_under(bag)
    size = sum(path.stat().st_size for path in payload.values())
    info = f"Bagging-Date: {date}\nExternal-Identifier: {identifier}\nPayload-Oxum: {size}.{len(payload)}\n"
    write_atomically(bag / _DECLARATION, "BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n")
    write_atomically(bag / _INFO, info)
    write_atomically(bag / _MANIFEST, _checksums(payload))
    write_atomically(bag / _TAG_MANIFEST, _checksums({n: bag / n for n in (_INFO, _DECLARATION, _MANIFEST)}))


def _check_bag(bag: Path) -> dict[str, Path]:
    """Checks a bag's checksums, and returns its payload. A listed path outside the bag is never opened."""
    files = files_under(bag)
    payload = {name: path for name, path in files.items() if name.startswith(f"{PAYLOAD}/")}
    listed = _read_checksums(bag, _MANIFEST)
    if unlisted := payload.keys() - listed.keys():
        raise RecordError(f"{min(unlisted)} is in the bundle, but not in its {_MANIFEST}.")
    if beside := files.keys() - {*payload, _DECLARATION, _INFO, _MANIFEST, _TAG_MANIFEST, *FOLDER_LITTER}:
        raise RecordError(
            f"{min(beside)} lies beside the bundle's {PAYLOAD}/, where nothing is checked.",
            way_out="Move it out.",
        )
    for name, digest in [*listed.items(), *_read_checksums(bag, _TAG_MANIFEST).items()]:
        if name not in files:
            raise RecordError(f"{name} is missing from the bundle.")
        if sha256_file(files[name]) != digest:
            raise RecordError(f"{name} differs from its checksum in the bundle.")
    return {name.removeprefix(f"{PAYLOAD}/"): path for name, path in payload.items()}


@contextmanager
def open_record(path: Path) -> Iterator[Opened]:
    """Opens a run's folder, a registration, a bundle, or a zip of one. Nothing at `path` is written to."""
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} does not exist.", way_out="Give a run's folder, a bundle or its archive.")
    with tempfile.TemporaryDirectory(prefix="luckproof-") as temporary:
        scratch, folder = Path(temporary), record_folder(path)
        if path.is_file():
            (scratch / "archive").mkdir()
            folder = unpack_zip(path, scratch / "archive")
        if is_bag(folder):
            payload = _check_bag(folder)
            packed = sum(file.stat().st_size for file in ([path] if path.is_file() else payload.values()))
            _lay_out(payload, scratch / "run", _allowance(packed))
            yield Opened(scratch / "run", len(payload))
        elif (folder / "manifest.json").exists():
            for name, file in files_under(folder).items():
                copy_file(file, scratch / "run/registration" / name)
            yield Opened(scratch / "run", registration_only=True)
        elif (folder / "registration").is_dir() or (folder / "journal").is_dir():
            for part in ("registration", "journal", "seals"):
                files_under(folder / part)
            yield Opened(folder)
        else:
            way_out = "Give a run's folder (records/NAME/confirmatory), a bundle or its archive."
            raise InputError(f"{path} is not a record.", way_out=way_out)


def is_bag(folder: Path) -> bool:
    return (folder / _DECLARATION).exists() or (folder / _MANIFEST).exists()


def record_folder(path: Path) -> Path:
    """The resolved path or, if that is a bag's payload folder, the bag."""
    path = path.resolve()
    return path.parent if path.name == PAYLOAD and (path.parent / _DECLARATION).exists() else path


def copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _lay_out(payload: dict[str, Path], folder: Path, limit: int) -> None:
    for name, path in payload.items():
        if not name.endswith(".jsonl.gz"):
            copy_file(path, folder / name)
        elif (plain := name.removesuffix(".gz")) in payload:
            raise RecordError(f"{plain} is in the bundle twice, plain and compressed.")
        else:
            limit -= unpack_gzip(path, folder / plain, limit)


def _checksums(files: dict[str, Path]) -> str:
    return "".join(f"{sha256_file(path)}  {name}\n" for name, path in files.items())


def _read_checksums(bag: Path, name: str) -> dict[str, str]:
    try:
        lines = (bag / name).read_bytes().decode().replace("\r\n", "\n").split("\n")
        return {path: digest for digest, path in (line.split(maxsplit=1) for line in lines if line)}
    except (OSError, ValueError):
        raise RecordError(f"The bundle's {name} is missing or damaged.") from None
